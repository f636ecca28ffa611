"""Sorts a range, and resolves ties: rows with the same key and order values, from any span."""

import enum
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfx_sequences._src.columnar.columns import HIDDEN, Column, Table
from tfx_sequences._src.columnar.hashing import hash_rows
from tfx_sequences._src.errors import DataError
from tfx_sequences._src.io.examples_folder import Delivery
from tfx_sequences._src.sequences.order import (
    KEY,
    SPLIT,
    VALUES,
    describe,
    differs_from_previous,
    order_columns,
)
from tfx_sequences._src.sequences.ranges import Sequences, sorted_by
from tfx_sequences._src.sequences.runs import overlap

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
