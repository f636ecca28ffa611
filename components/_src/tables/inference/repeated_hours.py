"""Tells the two passes through an hour that comes twice by the order of a file's rows.

Each part of a table notes its rows within an hour of that hour. Those of all parts together show
where the clock goes back, however the file was divided.
"""

import collections
import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_sequences._src.columnar.columns import TYPES, Column, Table
from tfx_sequences._src.errors import DataError
from tfx_sequences._src.tables.cells import Place
from tfx_sequences._src.time import times, zones

_HALF_HOUR = 1800 * zones.SECOND


class NearClockChange(NamedTuple):
    """A time in or near an hour that comes twice.

    Attributes:
        row, value: its row in its part of the table, and its index among that column's values.
        clock: what the zone's clock shows.
        later: the later of its two moments. None if it has only one.
        labels: its row's texts and integers, among which may be the name of a series.
    """

    place: Place
    row: int
    value: int
    clock: int
    later: int | None
    labels: tuple[Any, ...] = ()


class InferredHours(NamedTuple):
    """Of the times that come twice, those that are the second, and those that nothing settles."""

    second: set[Place]
    unclear: set[Place]


def unclear_error(place: Place) -> DataError:
    return place.error(
        "comes twice where the clocks change, and the order of the rows does not show which one "
        'this is. Give such times their offsets, or pass ambiguous_times="drop" to leave them out.',
        ambiguous_times=["drop"],
    )


def are_near(clocks: np.ndarray, zone: str) -> np.ndarray:
    """Which times on a zone's clock are within an hour of one that comes twice."""
    near = np.zeros(len(clocks), bool)
    for shift in range(-2 * _HALF_HOUR, 3 * _HALF_HOUR, _HALF_HOUR):
        earlier, later = zones.from_wall_clock(clocks + shift, zone)
        near |= (earlier != later) & (zones.to_wall_clock(earlier, zone) == clocks + shift)
    return near


def with_identifiers(nearby: Sequence[NearClockChange], labels: Table) -> list[NearClockChange]:
    if not nearby:
        return []
    rows = labels.take([each.row for each in nearby]).to_dicts()
    return [
        each._replace(labels=tuple(tuple(values) for values in row.values()))
        for each, row in zip(nearby, rows, strict=True)
    ]


def infer(nearby: Iterable[NearClockChange]) -> InferredHours:
    """From what all parts have noted, in any order."""
    changes: dict[tuple[str, str, int], dict[Place, NearClockChange]] = collections.defaultdict(
        dict
    )
    for each in sorted(nearby, key=lambda each: (each.place.order, each.clock, each.labels)):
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


def with_later_moments(
    table: Table, nearby: Iterable[NearClockChange], second: Collection[Place]
) -> Table:
    """With the later moment for each time that is in `second`."""
    by_column = collections.defaultdict(list)
    for each in (each for each in nearby if each.place in second):
        by_column[each.place.column].append(each)
    for name, found in by_column.items():
        column = table[name]
        chosen = np.isin(np.arange(len(column.values)), [each.value for each in found])
        later = times.format_times(np.array([each.later for each in found])).cast(TYPES["text"])
        values = pc.replace_with_mask(column.values, pa.array(chosen), later)
        table = table.with_columns({name: Column(values, column.rows, column.lengths)})
    return table


def _runs(rows: Sequence[NearClockChange]) -> Iterator[tuple[list[NearClockChange], int]]:
    """Each run of times that come twice, and how many rows share a time beside it."""
    groups = [list(group) for _, group in itertools.groupby(rows, lambda r: r.later is None)]
    for at, group in enumerate(groups):
        if group[0].later is not None:
            beside = [
                *(before[::-1] for before in groups[max(at - 1, 0) : at]),
                *groups[at + 1 : at + 2],
            ]
            yield group, max(map(_equal_at_start, beside), default=1)


def _equal_at_start(rows: Sequence[NearClockChange]) -> int:
    return sum(1 for _ in itertools.takewhile(lambda row: row.clock == rows[0].clock, rows))


def _second_pass(run: Sequence[NearClockChange], series: int) -> Sequence[NearClockChange] | None:
    """None unless the rows show it."""
    steps = np.diff([each.clock for each in run])
    back = np.flatnonzero(steps < 0)
    if not len(back) and series == 1:
        back = np.flatnonzero(steps == 0)
    if len(back) == 1:
        return run[back[0] + 1 :]
    if steps.any() or len(run) != 2 * series:
        return None
    # Hourly rows of several series all show one time. A column that names each twice tells.
    answers = set()
    for labels in zip(*(each.labels for each in run), strict=True):
        if set(collections.Counter(labels).values()) == {2}:
            last_places = {label: at for at, label in enumerate(labels)}
            answers.add(frozenset(last_places.values()))
    return [run[at] for at in answers.pop()] if len(answers) == 1 else None
