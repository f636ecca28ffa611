"""Picks each sequence's newest windows, for `split_last` and `max_windows`.

That takes a *round* for each split, the newest first, and one for `max_windows`. A sequence may
cross ranges, so before a round each range learns what later ones have of its last sequence.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tfx_sequences._src.engine.counters import Counters
from tfx_sequences._src.engine.stages import Barrier, Each, Stage
from tfx_sequences._src.options.window import WindowOptions
from tfx_sequences._src.sequences.order import TIME
from tfx_sequences._src.sequences.runs import Break
from tfx_sequences._src.transforms.window.choosing import ACROSS_SPLITS, Choice, choose
from tfx_sequences._src.transforms.window.neighbors import Later, SortedRows
from tfx_sequences._src.transforms.window.windows import Windows

_NEVER = np.iinfo(np.int64).max


class _Round(NamedTuple):
    """Takes so many of each sequence's newest windows for a split, or else drops the others."""

    windows: int
    split: int | None = None


class _FirstSequence(NamedTuple):
    """The windows that a range's first sequence has for the next round, and where it lies.

    Attributes:
        label_starts: For a split, where the labels of as many as it can take begin.
    """

    number: int
    windows: int
    label_starts: np.ndarray
    began_earlier: bool
    fills_range: bool


def _rounds(o: WindowOptions) -> list[_Round]:
    """Lists the rounds. The splits follow each other as they are given, but `test` is the last."""
    counts = o.split_last or {}
    in_order = sorted(enumerate(counts, start=1), key=lambda split: split[1] == "test")
    rounds = [_Round(counts[name], index) for index, name in reversed(in_order)]
    return [*rounds, _Round(o.max_windows)] if o.max_windows else rounds


def stages(options: WindowOptions) -> list[Stage]:
    """Returns stages that fill in `SortedRows.later`."""
    found: list[Stage] = []
    for one in _rounds(options):
        count = Each(functools.partial(_count_newest, one))
        found += [count, Barrier(functools.partial(_count_later, one)), Each(_note_later)]
    return found


def chosen_windows(rows: SortedRows, counters: Counters) -> tuple[Windows, Choice]:
    """Chooses a range's windows, with all the rounds that it has been prepared for."""
    windows = Windows(rows.table, rows.breaks, rows.neighbors, rows.plan)
    choice = choose(windows, counters)
    if rows.plan.options.split_last:
        choice.splits[:] = 0
    for one, later in zip(_rounds(rows.plan.options), rows.later, strict=False):
        choice = _after_round(windows, choice, one, later, counters)
    return windows, choice


def _takes_part(choice: Choice, one: _Round) -> np.ndarray:
    return (choice.splits == 0) | (one.split is None)


def _after_round(
    windows: Windows, choice: Choice, one: _Round, later: Later, counters: Counters
) -> Choice:
    takes_part, sequence = _takes_part(choice, one), windows.sequence_of(choice.last)
    last_sequence = int(windows.sequence_of(np.array(windows.table.rows - 1)))
    so_far = np.cumsum(takes_part)
    newer = so_far[np.searchsorted(sequence, sequence, side="right") - 1] - so_far
    taken = takes_part & (newer + (sequence == last_sequence) * later.windows < one.windows)
    if one.split is None:
        counters.add("dropped", "windows_beyond_max_windows", count=(~taken).sum())
        return choice.only(taken)

    starts, ends = _label_bounds(windows, choice.last)
    boundaries = np.append(np.full(last_sequence, _NEVER), later.label_start)
    np.minimum.at(boundaries, sequence[taken], starts[taken])
    crosses = takes_part & ~taken & (ends > boundaries[sequence])
    counters.add("dropped", ACROSS_SPLITS, count=crosses.sum())
    return Choice(choice.last, np.where(taken, one.split, choice.splits)).only(~crosses)


def _label_bounds(windows: Windows, last: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the `(start, end]` that each label covers, in numbers that all ranges share."""
    horizons = windows.horizons
    if horizons.deadline is not None:
        return windows.table[TIME].numpy()[last], horizons.deadline[last]
    offset = windows.neighbors.first_row - windows.first - 1
    return horizons.first[last] + offset, horizons.stop[last] + offset


def _count_newest(one: _Round, rows: SortedRows) -> Iterator[tuple[SortedRows, _FirstSequence]]:
    windows, choice = chosen_windows(rows, Counters())
    last = choice.last[_takes_part(choice, one) & (windows.sequence_of(choice.last) == 0)]
    starts = _label_bounds(windows, last[:0] if one.split is None else last[-one.windows :])[0]
    begins = windows.breaks >= Break.SPLIT
    yield rows, _FirstSequence(rows.number, len(last), starts, not begins[0], not begins[1:].any())


def _count_later(one: _Round, counters: Counters, ranges: list[_FirstSequence]) -> dict[int, Later]:
    later, windows, starts = {}, 0, np.zeros(0, np.int64)
    for part in sorted(ranges, key=lambda part: -part.number):
        later[part.number] = Later(windows, starts.min(initial=_NEVER))
        if not part.fills_range:
            windows, starts = 0, starts[:0]
        windows, starts = (
            windows + part.windows,
            np.append(part.label_starts, starts)[-one.windows :],
        )
        if not part.began_earlier:
            windows, starts = 0, starts[:0]
    return later


def _note_later(element: tuple[SortedRows, dict[int, Later]]) -> Iterator[SortedRows]:
    rows, later = element
    yield rows._replace(later=(*rows.later, later[rows.number]))
