"""How far summed or counted events reach. Up to there, a step without a row is a step of 0."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.engine.counters import Counters
from tfx_sequences._src.options.regrid import FILLS_TO_NEWEST, UNFINISHED_STEP, RegridOptions
from tfx_sequences._src.time.durations import Days, TimeStep
from tfx_sequences._src.time.zones import DAY, to_wall_clock
from tfx_sequences._src.transforms.regrid.summaries import present

NO_STEP = np.iinfo(np.int64).min


def have_happened(rows: Table, options: RegridOptions, names: Iterable[str]) -> np.ndarray:
    """Marks the rows that are counted, or have one of these values. Others may be of the future."""
    has_values = [present(rows[name]) for name in names]
    return np.any([np.full(rows.rows, bool(options.count_feature)), *has_values], axis=0)


def _complete_until(times: np.ndarray, kind: str | None, zone: str | None) -> np.ndarray:
    """Takes events as complete up to the newest. A date or an integer covers its whole unit."""
    newest = times.max(keepdims=True)
    if kind == "text" and not (to_wall_clock(times, zone) % DAY).any():
        return Days(1, zone).after(newest)
    return newest + 1 if kind == "int" else newest


def measure(
    split: str, times: np.ndarray, kind: str | None, grid: TimeStep, zone: str | None
) -> Counters:
    """Measures the times of the events in one block."""
    if not len(times):
        return Counters()
    newest, until = times.max(keepdims=True), _complete_until(times, kind, zone)
    maxima = {("newest_event",): newest, ("until",): until, ("step", split): grid.index_of(newest)}
    counters = Counters(maxima={path: value.item() for path, value in maxima.items()})
    return counters.add("blocks_with_exact_times", count=until.item() == newest.item())


def newest_steps(counters: Counters, splits: Sequence[str]) -> np.ndarray:
    """Returns the number of the step that holds each split's newest event."""
    return np.array([counters.maxima.get(("step", split), NO_STEP) for split in splits])


def has_any(counters: Counters) -> bool:
    return ("newest_event",) in counters.maxima


def complete_until(counters: Counters) -> Any:
    """Returns the time up to which all the events that were measured are complete."""
    # Unless all times are dates, one that lies at midnight does not stand for its day.
    is_exact = counters.counts["blocks_with_exact_times",]
    return counters.maxima["newest_event" if is_exact else "until",]


def fitted(counters: Counters, grid: TimeStep, options: RegridOptions) -> dict[str, Any]:
    """Records whether sequences were filled up to the newest step, and whether that is over."""
    newest, until = counters.maxima["newest_event",], complete_until(counters)
    start, end = grid.start_of(grid.index_of(np.array([newest])) + np.arange(2)).tolist()
    is_over = until - start >= options.min_coverage * (end - start)
    filled = {FILLS_TO_NEWEST: True} if options.max_fill else {}
    return filled if is_over else {**filled, UNFINISHED_STEP: start}
