"""`report.html`: one file, with no script and nothing to fetch."""

import collections
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from tfx_sequences._src.report import charts, words

_MOST_CLASSES = 12


def render(report: Mapping[str, Any]) -> str:
    """The page of a component's report, or of a run's, which holds its steps' reports."""
    return _environment().get_template("page.html").render(report=report)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(shown=words.shown, label=words.label, svg=_svg)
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
    """The classes that a confusion matrix shows, whether they are true or predicted."""
    windows: collections.Counter[str] = collections.Counter(dict.fromkeys(confusion, 0))
    for truth, row in confusion.items():
        windows[truth] += sum(row.values())
        windows.update(row)
    chosen = dict(windows.most_common(_MOST_CLASSES))
    return [name for name in windows if name in chosen]
