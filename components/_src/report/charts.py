"""Charts as small JSON values. The page's template draws them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

_MOST_BARS = 30


def bars(title: str, groups: Mapping[str, Mapping[str, int]]) -> dict[str, Any]:
    """A group of bars for each name; only the largest groups, if there are many."""
    largest = sorted(groups, key=lambda name: -next(iter(groups[name].values())))[:_MOST_BARS]
    if len(largest) < len(groups):
        title += f" (the largest {len(largest)} of {len(groups):,})"
    shown = {name: dict(values) for name, values in groups.items() if name in largest}
    return {"type": "bars", "title": title, "groups": shown}


def timeline(
    title: str, rows: Mapping[str, Any], boundaries: Mapping[str, float], ends: Sequence[Any]
) -> dict[str, Any]:
    """Runs and gaps by sequence. Places are fractions of the time between the two `ends`."""
    shown = {name: at for name, at in boundaries.items() if 0 <= at <= 1}
    return {"type": "timeline", "title": title, "rows": rows, "boundaries": shown, "ends": [*ends]}


def lines(
    title: str,
    series: Mapping[str, Any],
    *,
    x: Mapping[str, Any] | None = None,
    axes: Sequence[str] = ("step", ""),
) -> dict[str, Any]:
    """Lines over steps 0, 1, ..., or over a series' own `x`. A value that is NaN is a gap."""
    points = {
        name: [
            [_rounded(at), _rounded(value)]
            for at, value in zip((x or {}).get(name, range(len(values))), values, strict=True)
        ]
        for name, values in series.items()
    }
    return {"type": "lines", "title": title, "series": points, "axes": [*axes]}


def _rounded(value: Any) -> float | None:
    return float(f"{value:.7g}") if math.isfinite(value) else None
