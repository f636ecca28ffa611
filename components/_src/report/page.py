"""`report.html`: one file, with no script and nothing to fetch."""

import functools
import itertools
import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from tfx_sequences._src.report import charts

_MOST_ITEMS = 60
_WIDTH, _HEIGHT = 360, 160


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
    environment.filters.update(shown=_shown, words=lambda name: name.replace("_", " "))
    environment.globals.update(plot=_plot, row_charts=_row_charts, width=_WIDTH, height=_HEIGHT)
    return environment


def _shown(value: Any, nested: bool = False) -> str:
    """Any JSON value as a short line of text."""
    if isinstance(value, Mapping | list):
        pairs = value.items() if isinstance(value, Mapping) else ((None, item) for item in value)
        items = [
            ("" if key is None else f"{key}: ") + _shown(item, nested=True)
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


def _row_charts(report: Mapping[str, Any]) -> list[dict[str, Any]]:
    sides = {"in": report["rows_in"], "out": report["rows_out"]}
    rows = {
        split: {side: counts[split] for side, counts in sides.items() if split in counts}
        for split in {**sides["in"], **sides["out"]}
    }
    dropped = {why.replace("_", " "): {"dropped": n} for why, n in report["dropped"].items()}
    return [charts.bars("Rows in and out", rows), charts.bars("Dropped, by reason", dropped)]


def _plot(series: Mapping[str, Sequence[Sequence[float | None]]]) -> dict[str, Any]:
    """SVG paths for lines, and the values at the ends of the axes."""
    known = [
        (x, y) for points in series.values() for x, y in points if x is not None and y is not None
    ]
    (left, right), (low, high) = (
        (min(values), max(values)) for values in zip(*known or [(0, 0)], strict=True)
    )
    paths = {}
    for name, points in series.items():
        path, pen = [], "M"
        for x, y in points:
            if x is None or y is None:
                pen = "M"
                continue
            across, up = (
                (x - left) / (right - left or math.inf),
                (y - low) / (high - low or math.inf),
            )
            path.append(
                f"{pen}{across * _WIDTH:.1f},{(1 - up) * _HEIGHT:.1f}" + "h0" * (pen == "M")
            )
            pen = "L"
        paths[name] = "".join(path)
    return {"paths": paths, "x": (left, right), "y": (low, high)}
