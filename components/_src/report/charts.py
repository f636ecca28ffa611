"""Describes charts as small JSON values, which `drawing` and the page's templates render."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

_MOST_BARS = 30


def bars(title: str, groups: Mapping[str, Mapping[str, int]]) -> dict[str, Any]:
    """Describes a group of bars for each name. Of many groups, only the largest are kept."""
    largest = sorted(groups, key=lambda name: -next(iter(groups[name].values())))[:_MOST_BARS]
    if len(largest) < len(groups):
        title += f" (the largest {len(largest)} of {len(groups):,})"
    shown = {name: dict(values) for name, values in groups.items() if name in largest}
    return {"type": "bars", "title": title, "groups": shown}


def timeline(
    title: str, rows: Mapping[str, Any], boundaries: Mapping[str, float], ends: Sequence[Any]
) -> dict[str, Any]:
    """Describes each sequence's runs and gaps, as fractions of the time between the two `ends`."""
    shown = {name: at for name, at in boundaries.items() if 0 <= at <= 1}
    return {"type": "timeline", "title": title, "rows": rows, "boundaries": shown, "ends": [*ends]}


class Band(NamedTuple):
    """The area between two lines."""

    name: str
    x: Iterable[float]
    low: Iterable[float]
    high: Iterable[float]


def lines(
    title: str,
    series: Mapping[str, Any],
    *,
    x: Mapping[str, Any] | None = None,
    axes: Sequence[str] = ("step", ""),
    x_is_time: bool = False,
    band: Band | None = None,
) -> dict[str, Any]:
    """Describes lines over steps 0, 1, ..., or over each series' own `x`. NaN leaves a gap.

    Times are in seconds since 1970.
    """
    drawn = {
        name: _rows((x or {}).get(name, range(len(values))), values)
        for name, values in series.items()
    }
    chart: dict[str, Any] = {"type": "lines", "title": title, "series": drawn, "axes": [*axes]}
    if x_is_time:
        chart["x_is_time"] = True
    if band:
        chart["band"] = {"name": band.name, "rows": _rows(band.x, band.low, band.high)}
    return chart


def points(title: str, x: Any, y: Any, axes: Sequence[str]) -> dict[str, Any]:
    """Describes a scatter plot in which perfect predictions lie on the diagonal."""
    return {"type": "points", "title": title, "rows": _rows(x, y), "axes": [*axes]}


def with_unit(name: str, unit: str | None) -> str:
    return f"{name} ({unit})" if unit else name


def _rows(x: Iterable[float], *values: Iterable[float]) -> list[list[float | None]]:
    return [
        [_rounded(at, 15), *(_rounded(value, 7) for value in row)]
        for at, *row in zip(x, *values, strict=True)
    ]


def _rounded(value: Any, digits: int) -> float | None:
    return float(f"{value:.{digits}g}") if math.isfinite(value) else None
