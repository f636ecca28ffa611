"""Tells apart the two passes through the hour that repeats when the clocks go back.

Each part of a table records its rows in and around that hour. Together, the order of those rows
shows where the clock goes back, however the file was divided.
"""

import collections
import itertools
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.tables.cells import Place
from tfx_sequences._src.time import zones

_HALF_HOUR = 1800 * zones.SECOND


class NearClockChange(NamedTuple):
    """A time in or near a repeated hour.

    Attributes:
        row, value: Its row in its part of the table, and its index among the column's values.
        clock: The local time.
        later: The later of its two moments, or None if it has only one.
        identifiers: The texts and integers of its row, which may include the name of a series.
    """

    place: Place
    row: int
    value: int
    clock: int
    later: int | None
    identifiers: tuple[Any, ...] = ()


class InferredHours(NamedTuple):
    """The repeated times that belong to the second pass, and those that nothing settles."""

    second: set[Place]
    unclear: set[Place]


def unclear_error(place: Place) -> DataError:
    return place.error(
        "comes twice where the clocks change, and the order of the rows does not show which one "
        'this is. Give such times their offsets, or pass ambiguous_times="drop" to leave them out.',
        ambiguous_times=["drop"],
    )


def come_twice(clocks: np.ndarray, zone: str) -> np.ndarray:
    """Returns which local times occur twice in a zone."""
    earlier, later = zones.from_wall_clock(clocks, zone)
    return (earlier != later) & (zones.to_wall_clock(earlier, zone) == clocks)


def are_near(clocks: np.ndarray, zone: str) -> np.ndarray:
    """Returns which local times lie within an hour of one that occurs twice."""
    return np.any([come_twice(clocks + n * _HALF_HOUR, zone) for n in range(-2, 3)], axis=0)


def infer(nearby: Iterable[NearClockChange]) -> InferredHours:
    """Infers the passes from what all parts have recorded, in any order."""
    changes: dict[Hashable, dict[Place, NearClockChange]] = collections.defaultdict(dict)
    for each in sorted(nearby, key=lambda each: (each.place.order, each.clock, each.identifiers)):
        # `unpivot` repeats a line. No clock changes near noon, so that divides the changes.
        night = (each.clock + zones.DAY // 2) // zones.DAY
        changes[each.place.path, each.place.column, night].setdefault(each.place, each)
    inferred = InferredHours(set(), set())
    for rows in (list(by_place.values()) for by_place in changes.values()):
        if rows[0].clock > rows[-1].clock:  # The newest rows come first.
            rows.reverse()
        for run, series in _runs(rows):
            if (second := _second_pass(run, series)) is None:
                inferred.unclear.update(each.place for each in run)
            else:
                inferred.second.update(each.place for each in second)
    return inferred


def _runs(rows: Sequence[NearClockChange]) -> Iterator[tuple[list[NearClockChange], int]]:
    """Yields each run of repeated times, and how many rows share a time next to it."""
    groups = [list(group) for _, group in itertools.groupby(rows, lambda r: r.later is None)]
    for before, group, after in zip([[], *groups], groups, [*groups[1:], []], strict=False):
        if group[0].later is not None:
            yield group, max(_equal_at_start(before[::-1]), _equal_at_start(after), 1)


def _equal_at_start(rows: Sequence[NearClockChange]) -> int:
    return sum(1 for _ in itertools.takewhile(lambda row: row.clock == rows[0].clock, rows))


def _second_pass(run: Sequence[NearClockChange], series: int) -> Sequence[NearClockChange] | None:
    """Returns the rows of a run's second pass, or None if their order does not show it."""
    steps = np.diff([each.clock for each in run])
    back = np.flatnonzero(steps < 0)
    if not len(back) and series == 1:
        back = np.flatnonzero(steps == 0)
    if len(back) == 1:
        return run[back[0] + 1 :]
    if steps.any() or len(run) != 2 * series:
        return None
    # Hourly rows of several series all show one time. A column that names each twice tells.
    candidates = set()
    for identifiers in zip(*(each.identifiers for each in run), strict=True):
        if set(collections.Counter(identifiers).values()) == {2}:
            last_places = {name: at for at, name in enumerate(identifiers)}
            candidates.add(frozenset(last_places.values()))
    return [run[at] for at in candidates.pop()] if len(candidates) == 1 else None
