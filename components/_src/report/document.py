"""Creates, stores and reads a report: `report.json`, and `report.html`, which fetches nothing."""

import collections
import functools
import html
import itertools
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.formats import versions
from tfx_sequences._src.io import filesystem
from tfx_sequences._src.report import charts
from tfx_sequences._version import __version__

_MOST_CLASSES = 12
_MOST_ITEMS = 60

# For keys that do not read well with spaces for their underscores.
_LABELS = {
    "aggregates": "How rows were combined",
    "batch_keys": "Keys with their own statistics",
    "boundaries": "Splits begin at",
    "classes": "Examples by class",
    "coverage": "Share within the band",
    "day_first": "Dates read day first",
    "files": "Files read",
    "groups": "Groups searched for neighbours",
    "history": "Earlier spans",
    "longest_run": "Rows in the longest run",
    "mae": "MAE",
    "mase": "MASE",
    "merged_values": "Values that may have merged",
    "missing": "Missing values",
    "not_finite": "Values that are not finite",
    "passed_over": "Files passed over",
    "relative_mae": "MAE over the baseline's",
    "rmse": "RMSE",
    "rows_by_dialect": "Rows by file layout",
    "rows_needed": "Rows that a window needs",
    "runs": "Runs without a gap",
    "short_runs": "Runs too short for a window",
    "synthetic": "Synthetic examples",
    "text_because": "Read as text because of",
    "types": "Column types",
    "unlabelled": "Examples without a label",
    "unseen_keys": "Examples with a key unseen in training",
}


def render(report: Mapping[str, Any]) -> str:
    """Renders the report of a component, or that of a run, which holds its steps' reports."""
    return _environment().get_template("page.html").render(report=report)


def framed(page: str) -> str:
    """Returns a page as HTML for a notebook. A frame keeps their styles apart."""
    frame = f'<iframe sandbox srcdoc="{html.escape(page)}" width="100%" height="640"></iframe>'
    return f"<div>{frame}</div>"


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(shown=_shown, label=label, svg=_svg)
    environment.globals.update(row_charts=_row_charts, commonest=_commonest)
    return environment


def _svg(chart: Mapping[str, Any]) -> str:
    from tfx_sequences._src.report import drawing  # Reading a report should not load Matplotlib.

    return drawing.svg(chart)


def _row_charts(report: Mapping[str, Any]) -> list[dict[str, Any]]:
    sides = {"in": report["rows_in"], "out": report["rows_out"]}
    rows = {
        split: {side: counts[split] for side, counts in sides.items() if split in counts}
        for split in {**sides["in"], **sides["out"]}
    }
    dropped = {why.replace("_", " "): {"dropped": n} for why, n in report["dropped"].items()}
    return [charts.bars("Rows in and out", rows), charts.bars("Dropped, by reason", dropped)]


def _commonest(confusion: Mapping[str, Mapping[str, int]]) -> list[str]:
    """Chooses the classes that a confusion matrix shows: the commonest, true or predicted."""
    windows: collections.Counter[str] = collections.Counter(dict.fromkeys(confusion, 0))
    for truth, row in confusion.items():
        windows[truth] += sum(row.values())
        windows.update(row)
    chosen = dict(windows.most_common(_MOST_CLASSES))
    return [name for name in windows if name in chosen]


def label(key: str) -> str:
    """Returns the heading for one of the report's own keys. Users' names are never reworded."""
    return _LABELS.get(key, key.replace("_", " ").capitalize())


def _shown(value: Any, nested: bool = False) -> str:
    """Formats any JSON value as a short line of text."""
    if isinstance(value, Mapping | list):
        pairs = value.items() if isinstance(value, Mapping) else ((None, item) for item in value)
        items = [
            ("" if key is None else f"{_shown(key)}: ") + _shown(item, nested=True)
            for key, item in itertools.islice(pairs, _MOST_ITEMS)
        ]
        more = [f"and {len(value) - len(items):,} more"] * (len(value) > len(items))
        line = ", ".join(items + more)
        return f"({line})" if nested else line or "none"
    if isinstance(value, bool) or value is None:
        return "none" if value is None else json.dumps(value)
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:.4g}"
    return f"{value:,}" if isinstance(value, int) else value.encode(errors="replace").decode()


JSON_NAME, HTML_NAME = "report.json", "report.html"
SAMPLE_OF = "sample_of"  # The key of the total count of windows, if a step saw only a sample.


def new_report(component: str, **parts: Any) -> dict[str, Any]:
    return {
        "format_version": versions.REPORT.version,
        "package_version": __version__,
        "component": component,
        **parts,
    }


def write_report(uri: str, report: Mapping[str, Any], attachments: Mapping[str, Any]) -> None:
    filesystem.make_folder(uri)
    for name, content in {**attachments, JSON_NAME: report}.items():
        filesystem.write(os.path.join(uri, name), json.dumps(content, indent=1, allow_nan=False))
    filesystem.write(os.path.join(uri, HTML_NAME), render(report))
    filesystem.remove_markers(uri)


def read_report(uri: str) -> dict[str, Any]:
    content = filesystem.read(path := os.path.join(uri, JSON_NAME))
    try:
        report = json.loads(content)
    except ValueError:
        raise DataError(
            f"{path} is cut off or damaged. Run the pipeline again without its cache, as "
            "`tfx-sequences run --no-cache` does."
        ) from None
    versions.REPORT.check(report, f"the report in {uri}")
    return report


def describe_drops(dropped: Mapping[str, int]) -> str:
    reasons = [f"{count:,} {reason.replace('_', ' ')}" for reason, count in dropped.items()]
    return f"dropped {', '.join(reasons) or 'nothing'}"


def describe_rows(rows: Mapping[str, int]) -> str:
    return ", ".join(f"{split} {count:,}" for split, count in rows.items())


def summary(report: Mapping[str, Any]) -> str:
    rows_in, dropped = sum(report["rows_in"].values()), describe_drops(report["dropped"])
    figures = report.get("figures", {})
    total = figures.get(SAMPLE_OF)
    sample = f", a sample of {total:,}" if total else ""
    line = f"{rows_in:,} in{sample}; out: {describe_rows(report['rows_out'])}; {dropped}"
    unmatched = {what: figures.get(f"{what}_without_match") for what in ("rows", "events")}
    return line + "".join(f"; {n:,} {what} without a match" for what, n in unmatched.items() if n)
