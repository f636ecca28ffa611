"""Sorts a range of rows, resolves their ties, and finds where runs and sequences begin.

A run is a part of a sequence without a gap. Blank rows before a sequence's first value or after its
last are not part of it.
"""

import enum
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tfx_sequences._src.columnar.columns import HIDDEN, Column, Table
from tfx_sequences._src.columnar.hashing import hash_rows
from tfx_sequences._src.errors import DataError
from tfx_sequences._src.io.examples_folder import Delivery
from tfx_sequences._src.sequences.order import (
    KEY,
    SPLIT,
    TIME,
    VALUES,
    describe,
    differs_from_previous,
    order_columns,
)
from tfx_sequences._src.sequences.ranges import Sequences, sorted_by
from tfx_sequences._src.time.durations import TimeStep


class Break(enum.IntEnum):
    """What lies between a row and the one before it. Each kind also ends a run."""

    NONE = 0
    GAP = 1
    SPLIT = 2  # The same key in another of the input's splits, which is a sequence of its own.
    KEY = 3


def find_breaks(table: Table, sequences: Sequences, max_gap: TimeStep | None) -> np.ndarray:
    """Returns the `Break` before each sorted row. That of the first row is `KEY`."""
    breaks = np.zeros(table.rows, np.int8)
    if max_gap is not None:
        times = table[TIME].numpy()
        breaks[1:] = max_gap.exceeded(times[:-1], times[1:])
    breaks[differs_from_previous(table, [SPLIT])] = Break.SPLIT
    breaks[differs_from_previous(table, [KEY, *sequences.ordering.sequence_key])] = Break.KEY
    return breaks


def check_overlap(table: Table, breaks: np.ndarray, sequences: Sequences) -> None:
    """Refuses a key whose rows return to a split that they have left."""
    starts = np.flatnonzero(breaks >= Break.SPLIT)
    splits = table[SPLIT].numpy()[starts]
    visits = np.cumsum(breaks[starts] == Break.KEY) * len(sequences.splits) + splits
    again = np.ones(len(starts), bool)
    again[np.unique(visits, return_index=True)[1]] = False
    if again.any():
        i = int(again.argmax())
        raise overlap(table, starts[i], splits[[i - 1, i]], sequences)


def overlap(table: Table, row: int, splits: Sequence[int], sequences: Sequences) -> DataError:
    first, second = sorted(sequences.splits[split] for split in splits)
    return DataError(
        f"{sequences.ordering.sequence_name(table, row)} has rows in both {first!r} and {second!r} "
        "whose times overlap. If these are two series, add what tells them apart to sequence_key. "
        "Else the input was split row by row, as ExampleGen does by default, so windows would skip "
        "rows and leak between splits. Pass split_at or split_by_sequence to split anew, or set "
        "partition_feature_name in ExampleGen's split_config."
    )


def has_any(table: Table, names: Iterable[str]) -> np.ndarray:
    """Marks the rows that have a value in at least one of these columns."""
    found = np.zeros(table.rows, bool)
    for column in (table[name] for name in names):
        present = ~column.is_missing()
        found |= present if column.width == 1 else column.count_in_rows(present) > 0
        if found.all():
            break
    return found


def values_around(has_value: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Marks the sorted rows whose sequence has a value at or before them, and at or after them.

    Args:
        starts: marks the first row of each sequence.
    """
    so_far, sequence = np.cumsum(has_value), np.cumsum(starts) - 1
    earlier = (so_far - has_value)[starts]
    at_end = np.append(earlier[1:], so_far[-1])
    return so_far > earlier[sequence], so_far - has_value < at_end[sequence]


AGE = HIDDEN + "age"  # The `Delivery.age` of a row's span.
ARRIVAL = HIDDEN + "arrival"  # An `Arrival`. Only a component with a history has this column.


class Arrival(enum.IntEnum):
    """Whether earlier runs of the pipeline have seen a row."""

    EARLIER = 0  # The history has this row.
    CORRECTED = 1  # The history has another row in its place.
    NEW = 2  # The history has none in its place.


def with_delivery(table: Table, delivery: Delivery, has_history: bool) -> Table:
    """Adds the `AGE` and `ARRIVAL` columns. Rows of `examples` are `NEW` until `sort_range`."""
    added = {AGE: Column.of(np.full(table.rows, delivery.age, np.int32))}
    if has_history:
        arrival = Arrival.EARLIER if delivery.is_history else Arrival.NEW
        added[ARRIVAL] = Column.of(np.full(table.rows, arrival, np.int8))
    return table.with_columns(added)


class SortedRange(NamedTuple):
    """Sorted rows, and how many were dropped for an equal row or for a newer, different one."""

    table: Table
    duplicates: int = 0
    superseded: int = 0


class TieError(DataError):
    """Rows have the same key and order values. `rows` holds the surplus ones of all sequences."""

    rows: Table


def sort_range(pieces: Sequence[Table], sequences: Sequences) -> SortedRange:
    """Sorts a range and resolves its ties. Rows with equal times are always in the same range."""
    table, ties = Table.concat(pieces), sequences.ordering.ties
    place = [KEY, *sequences.ordering.sequence_key, *order_columns(table)]
    age = [AGE] if ties == "latest" and AGE in table.columns else []
    # Of equal rows the history's comes first, so that a row which is sent again is not new.
    table = sorted_by(table, place + age + [n for n in (VALUES, ARRIVAL) if n in table.columns])

    tied = ~differs_from_previous(table, place)
    if not tied.any():
        return SortedRange(table)
    rivals = tied & ~differs_from_previous(table, age)
    if (across := rivals & differs_from_previous(table, [SPLIT])).any():
        row = int(across.argmax())
        raise overlap(table, row, table[SPLIT].numpy()[[row - 1, row]], sequences)
    if ties == "keep":
        return SortedRange(table)
    wrong = rivals if ties == "error" else rivals & differs_from_previous(table, [VALUES])
    if wrong.any():
        error = TieError(_tie_message(table, int(wrong.argmax()), sequences))
        error.rows = table.take(np.flatnonzero(wrong))
        raise error
    return _first_of_each_place(table, tied)


def _first_of_each_place(table: Table, tied: np.ndarray) -> SortedRange:
    winners, place = np.flatnonzero(~tied), np.cumsum(~tied) - 1
    values, splits, winner = table[VALUES].numpy(), table[SPLIT].numpy(), winners[place]
    differs = (values != values[winner]) | (splits != splits[winner])
    kept = table.take(winners)
    if ARRIVAL in table.columns:
        arrival = table[ARRIVAL].numpy()
        earlier = np.flatnonzero(arrival == Arrival.EARLIER)
        # In each place, the history's first row is the one that earlier runs have used.
        known, firsts = np.unique(place[earlier], return_index=True)
        arrival = arrival[winners]
        arrival[known] = np.where(differs[earlier[firsts]], Arrival.CORRECTED, Arrival.EARLIER)
        kept = kept.with_columns({ARRIVAL: Column.of(arrival)})
    return SortedRange(kept, int((tied & ~differs).sum()), int(differs.sum()))


def _tie_message(table: Table, row: int, sequences: Sequences) -> str:
    """Describes a tie. Keeping both rows is advised last, since that could merge two series."""
    ordering, clock = sequences.ordering, sequences.clock
    pair = table.take([row - 1, row])
    whole_rows = [VALUES] if VALUES in pair.columns else list(pair.features)
    hashes = hash_rows(pair.select(whole_rows))
    rows = "rows" if ordering.ties == "error" else "different rows"
    where = " in one span and version" if ordering.ties == "latest" else ""
    fault = (
        f"{ordering.sequence_name(table, row)} has two {rows} at "
        f"{describe(table, row, ordering.order_by)}{where}."
    )
    if clock.kind == "float":
        fault += f" Their times may have differed: {clock.too_coarse()}"
    if hashes[0] == hashes[1]:
        return f'{fault} They are equal in every feature; ties="dedupe" keeps one.'
    if len(set(pair[AGE].values.to_pylist())) > 1:
        fault += ' If the one in the newer span corrects the other, pass ties="latest".'
    return (
        f"{fault} If they belong to two series, add what tells those apart to sequence_key. "
        "If they are two events of one, add a tie-breaker to order_by, or combine them with "
        'Regridder; ties="keep" keeps both, in an arbitrary order.'
    )
