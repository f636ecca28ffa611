"""Draws charts as SVG that can be embedded in a page."""

import functools
import io
import json
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.dates
import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_BLUE, _ORANGE, _GREEN, _GREY, _INK = "#2a6fb0", "#e0761f", "#2e9470", "#9aa7b5", "#5b6877"
_STYLE = {
    "axes.prop_cycle": f"cycler(color={[_BLUE, _ORANGE, _GREEN, _GREY]})",
    "axes.edgecolor": "#c5cdd6",
    "axes.labelcolor": _INK,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.formatter.limits": (-4, 8),
    "axes.formatter.useoffset": False,
    "font.sans-serif": ["DejaVu Sans"],
    "font.size": 8,
    "grid.color": "#eef1f4",
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "svg.fonttype": "none",  # Text stays text.
    "svg.hashsalt": "",  # The same chart gives the same bytes.
    "text.color": _INK,
    "text.parse_math": False,  # A dollar sign in a name is no formula.
    "xtick.color": _INK,
    "ytick.color": _INK,
}
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])
_SECONDS_IN_A_DAY = 86_400
_LONGEST_LABEL = 32

Chart = Mapping[str, Any]


def svg(chart: Chart) -> str:
    """Draws a chart that `charts.lines`, `charts.points` or `charts.timeline` describes."""
    return _svg(json.dumps(chart))


@functools.lru_cache(maxsize=256)  # A run's page repeats those of its steps.
def _svg(text: str) -> str:
    chart, output = json.loads(text), io.StringIO()
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser's fonts draw it.
        figure = {"lines": _lines, "points": _points, "timeline": _timeline}[chart["type"]](chart)
        figure.savefig(output, format="svg", metadata=_NO_METADATA)
    width, height = figure.get_size_inches() * 72
    # Inside HTML it needs no prologue, and no namespaces.
    content = re.split(r"<svg [^>]*>", output.getvalue(), maxsplit=1)[1]
    return f'<svg viewBox="0 0 {width:g} {height:g}">' + re.sub(r"\n *", " ", content)


def _figure(width: float, height: float, left: float) -> tuple[Figure, Axes]:
    """Makes a figure of a size in inches. Fixed margins save measuring every label."""
    figure, bottom, top, right = Figure((width, height)), 0.48, 0.26, 0.2
    inner = (width - left - right) / width, (height - bottom - top) / height
    axes = figure.add_axes((left / width, bottom / height, *inner))
    axes.set_axisbelow(True)
    return figure, axes


def _plane(labels: Sequence[str]) -> tuple[Figure, Axes]:
    figure, axes = _figure(4.9, 2.6, left=0.8)
    axes.set_xlabel(_shortened(labels[0], 2 * _LONGEST_LABEL))
    axes.set_ylabel(_shortened(labels[1], _LONGEST_LABEL))
    axes.locator_params(nbins=6, steps=[1, 2, 5, 10])
    axes.grid(axis="y")
    return figure, axes


def _columns(rows: Sequence[Sequence[float | None]], count: int) -> np.ndarray:
    return np.array(rows, np.float64).reshape(-1, count).T


def _lines(chart: Chart) -> Figure:
    figure, axes = _plane(chart["axes"])
    x_unit = _SECONDS_IN_A_DAY if chart.get("x_is_time") else 1
    shown: dict[str, Any] = {}
    steps_are_whole = True
    for name, rows in chart["series"].items():
        x, y = _columns(rows, 2)
        known = np.pad(np.isfinite(y), 1)
        alone = np.flatnonzero(known[1:-1] & ~known[:-2] & ~known[2:]).tolist()
        (shown[name],) = axes.plot(x / x_unit, y, marker="." if alone else "", markevery=alone)
        steps_are_whole &= bool((x == np.round(x)).all())
    if band := chart.get("band"):
        x, low, high = _columns(band["rows"], 3)
        if len(x) == 1:
            shown[band["name"]] = axes.vlines(x / x_unit, low, high, _ORANGE, alpha=0.3, lw=6)
        else:
            shown[band["name"]] = axes.fill_between(
                x / x_unit, low, high, color=_ORANGE, alpha=0.2, lw=0
            )
    if chart.get("x_is_time"):
        _with_dates(axes, most_ticks=7)
    else:
        axes.locator_params(axis="x", integer=steps_are_whole)
    _legend(axes, shown)
    return figure


def _points(chart: Chart) -> Figure:
    figure, axes = _plane(chart["axes"])
    x, y = _columns(chart["rows"], 2)
    (points,) = axes.plot(x, y, ".", markersize=3, alpha=0.6)
    ends = axes.get_xlim()
    (diagonal,) = axes.plot(ends, ends, color=_GREY, linewidth=1)
    _legend(axes, {"a window": points, "perfect": diagonal})
    return figure


def _timeline(chart: Chart) -> Figure:
    rows = chart["rows"]
    figure, axes = _figure(10.2, 0.74 + 0.22 * max(len(rows), 1), left=2.1)
    is_time = all(isinstance(end, str) and end for end in chart["ends"])
    first, last = (
        pd.Timestamp(end).timestamp() / _SECONDS_IN_A_DAY if is_time else float(end or 0)
        for end in chart["ends"]
    )
    span = last - first or max(abs(first) * 1e-9, 1)  # Adding 1 would not change a large float.
    shown = {}
    for line, (name, row) in enumerate(rows.items()):
        runs = [(first + start * span, (stop - start) * span) for start, stop in row["runs"]]
        shown["rows"] = axes.broken_barh(runs, (line - 0.35, 0.7), color=_BLUE, lw=0)
        if gaps := [(first + at * span, span / 400) for at in row["gaps"]]:
            shown["gap"] = axes.broken_barh(gaps, (line - 0.35, 0.7), color=_ORANGE, lw=0)
        label = _shortened(name, _LONGEST_LABEL)
        axes.text(-0.01, line, label, transform=axes.get_yaxis_transform(), ha="right", va="center")
    for name, at in chart["boundaries"].items():
        axes.axvline(first + at * span, color="#1d2733", linestyle="--", linewidth=1)
        axes.text(first + at * span, -0.65, name, ha="center", va="bottom")
    axes.set(xlim=(first, first + span), ylim=(max(len(rows), 1) - 0.4, -0.6), yticks=[])
    axes.set_xlabel("time (UTC)" if is_time else "time")
    if is_time:
        _with_dates(axes, most_ticks=14)
    else:
        axes.xaxis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
    figure.legend(list(shown.values()), list(shown), loc="lower left", ncols=2)
    return figure


def _with_dates(axes: Axes, most_ticks: int) -> None:
    """Labels the x axis with dates, given days since 1970."""
    locator = matplotlib.dates.AutoDateLocator(minticks=3, maxticks=most_ticks)
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(matplotlib.dates.ConciseDateFormatter(locator))


def _shortened(text: str, most: int) -> str:
    """Fits text on one line of at most `most` characters."""
    line = "".join(letter if letter.isprintable() else " " for letter in text)
    return line if len(line) <= most else line[: most - 1] + "\N{HORIZONTAL ELLIPSIS}"


def _legend(axes: Axes, shown: Mapping[str, Any]) -> None:
    axes.legend(
        list(shown.values()),
        [_shortened(name, _LONGEST_LABEL) for name in shown],
        loc="lower right",
        bbox_to_anchor=(1, 1),
        borderaxespad=0,
        ncols=max(len(shown), 1),
    )
