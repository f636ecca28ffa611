"""Matches the rows of one range with those of the other table, and tells what crosses its ends.

Both tables are cut at the same keys and times, so rows at one time always lie in one range. In a
join by key alone, the other table's rows lie before all times.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from tfx_sequences._src.columnar.columns import HIDDEN, Column, Table
from tfx_sequences._src.columnar.hashing import hash_rows
from tfx_sequences._src.columnar.schema import Schema
from tfx_sequences._src.errors import DataError, quoted
from tfx_sequences._src.options.join import JoinOptions
from tfx_sequences._src.sequences.order import (
    KEY,
    SPLIT,
    TIME,
    VALUES,
    describe,
    differs_from_previous,
    order_columns,
)
from tfx_sequences._src.sequences.ranges import search_between, sorted_by
from tfx_sequences._src.time.clock import Clock
from tfx_sequences._src.time.durations import TimeStep

TAKEN = HIDDEN + "taken/"  # Before the name of a feature that is taken from the other table.
NO_ROWS = Table(0, {})
MATCHED, TOO_OLD, UNMATCHED = range(3)


class JoinPlan(NamedTuple):
    """What is known of both tables.

    Attributes:
        splits: Those of `examples`, which the `SPLIT` column indexes.
        other: The schema of the other table.
    """

    options: JoinOptions
    splits: list[str]
    other: Schema
    clock: Clock | None
    max_age: TimeStep | None

    @property
    def added(self) -> list[str]:
        return self.options.features_added(self.other.features)


class Around(NamedTuple):
    """The nearest rows in earlier and in later ranges that a range may match. Each has 0 or 1."""

    before: Table = NO_ROWS
    after: Table = NO_ROWS


def around_each(ends: Mapping[int, Table]) -> dict[int, Around]:
    """Finds the rows around each range, given each one's first and last, if it has any."""
    before, after, nearest = {}, {}, NO_ROWS
    for number in sorted(ends):
        before[number], nearest = nearest, ends[number].take([1]) if ends[number].rows else nearest
    nearest = NO_ROWS
    for number in sorted(ends, reverse=True):
        after[number], nearest = nearest, ends[number].take([0]) if ends[number].rows else nearest
    return {number: Around(before[number], after[number]) for number in ends}


def first_and_last(table: Table) -> Table:
    return table.take([0, table.rows - 1]) if table.rows else NO_ROWS


def sorted_other(other: Table, plan: JoinPlan) -> Table:
    """Sorts the rows to look up, and refuses two of which either could be the match."""
    if not other.rows:
        return other
    o = plan.options
    place = [KEY, *o.on, *order_columns(other)]
    other = sorted_by(other, place)
    tied = ~differs_from_previous(other, place)
    if tied.any() and o.order_by:
        values = hash_rows(other.select([TAKEN + name for name in plan.added]))
        tied &= values != np.roll(values, 1)
    if not tied.any():
        return other
    row = int(tied.argmax())
    key = describe(other, row, o.on)
    if not (plan.clock and o.order_by):
        raise DataError(
            f"other has two rows for {key}, and each key may have one. Add what tells them apart "
            "to on, or pass order_by to take the newest as of each row's time."
        )
    time = quoted(plan.clock.show(other[TIME].numpy()[row].item()))
    raise DataError(
        f"other has two different rows at {time}{key and ' for '}{key}. Add what tells them apart "
        "to on, or a tie-breaker to order_by."
    )


def looked_up(rows: Table, other: Table, plan: JoinPlan) -> tuple[dict[str, Column], np.ndarray]:
    """Takes from sorted `other` the newest row at or before each row's time.

    Returns:
        The features, and for each row `MATCHED`, `TOO_OLD` or `UNMATCHED`.
    """
    outcome, match = np.full(rows.rows, UNMATCHED), np.zeros(rows.rows, np.int64)
    if other.rows and KEY in rows.columns:
        times, (low, high) = rows[TIME].numpy(), _rows_of_key(other, rows, plan.options.on)
        match = search_between(other[TIME].numpy(), times, low, high, "right") - 1
        outcome[match >= low] = MATCHED
        if plan.max_age:
            outcome[(match >= low) & plan.max_age.exceeded(other[TIME].numpy()[match], times)] = (
                TOO_OLD
            )
    found = np.flatnonzero(outcome == MATCHED)
    columns = {}
    for name in plan.added:
        columns[name] = Column.missing(rows.rows, plan.other[name].kind)
        if len(found) and (column := other[TAKEN + name].take(match[found])).kind:
            columns[name] = column.spread(outcome == MATCHED)
    return columns, outcome


def sorted_rows(rows: Table, plan: JoinPlan) -> Table:
    """Sorts the rows that events are counted on. Their values settle any tie that is left."""
    if not rows.rows:
        return rows
    place = [KEY, *plan.options.on, *order_columns(rows)]
    rows = sorted_by(rows, place)
    if differs_from_previous(rows, place).all():
        return rows
    hashes = Column.of(hash_rows(Table(rows.rows, rows.features)))
    return sorted_by(rows.with_columns({VALUES: hashes}), [*place, VALUES, SPLIT])


def counted(rows: Table, events: Table, plan: JoinPlan) -> tuple[np.ndarray, int]:
    """Counts each event on the first of the sorted rows at or after it, or else on its key's last.

    Returns:
        The count for each row, and the number of events that lie too long after their key's last.
    """
    if not (rows.rows and events.rows):
        return np.zeros(rows.rows, np.int64), 0
    times, happened = rows[TIME].numpy(), events[TIME].numpy()
    low, high = _rows_of_key(rows, events, plan.options.on)
    row = search_between(times, happened, low, high, "left")
    is_after = (row == high) & (low < high)
    is_late = is_after & (
        plan.max_age.exceeded(times[high - 1], happened) if plan.max_age else True
    )
    matched = (row - is_after)[(low < high) & ~is_late]
    return np.bincount(matched, minlength=rows.rows), int(is_late.sum())


def _rows_of_key(table: Table, asked: Table, on: Sequence[str]) -> tuple[Any, Any]:
    """Returns where the rows of each asked key begin and end in a sorted table."""
    keys, wanted = table[KEY].numpy(), asked[KEY].numpy()
    low, high = (np.searchsorted(keys, wanted, side) for side in ("left", "right"))
    for name in on:  # Two keys may share a hash.
        found = table[name].values.take(np.minimum(low, table.rows - 1))
        high = np.where(
            pc.equal(found, asked[name].values).to_numpy(zero_copy_only=False), high, low
        )
    return low, high
