"""Sorting one range, and finding where its runs and sequences begin."""

import enum
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.operations.windowing.order import (
    KEY,
    SPLIT,
    TIME,
    VALUES,
    describe,
    order_columns,
    sequence_name,
)
from tfx_sequences._src.operations.windowing.survey import Survey
from tfx_sequences._src.ops.window import is_gap
from tfx_sequences._src.records.columns import Table


class Break(enum.IntEnum):
    """What lies between a row and the one before it. Each kind also ends a run."""

    NONE = 0
    GAP = 1
    SPLIT = 2  # The same key in another of the input's splits, which is a sequence of its own.
    KEY = 3


def sort_range(pieces: Sequence[Table], survey: Survey) -> Table:
    """The rows in order, with ties settled. Rows with equal times are always in one range."""
    table, options = Table.concat(pieces), survey.options
    place = [KEY, *options.sequence_key, *order_columns(table)]
    names = place + ([VALUES] if VALUES in table.columns else [])
    keys = pa.RecordBatch.from_pydict({str(i): table[n].values for i, n in enumerate(names)})
    order = pc.sort_indices(keys, sort_keys=[(name, "ascending") for name in keys.schema.names])
    table = table.take(order.to_numpy())

    tied = ~_changes(table, place)
    if (across := tied & _changes(table, [SPLIT])).any():
        row = int(across.argmax())
        raise overlap(table, row, table[SPLIT].numpy()[[row - 1, row]], survey)
    if options.ties == "keep" or not tied.any():
        return table
    wrong = tied if options.ties == "error" else tied & _changes(table, [VALUES])
    if wrong.any():
        row, deduping = int(wrong.argmax()), options.ties == "dedupe"
        ways = 'ties="keep"' if deduping else 'ties="dedupe" or ties="keep"'
        raise DataError(
            f"{sequence_name(table, row, options)} has two {'different ' * deduping}rows at "
            f"{describe(table, row, options.order_by)}. "
            f"Pass {ways}, or add a tie-breaker to order_by."
        )
    return table.take(np.flatnonzero(~tied))


def find_breaks(table: Table, survey: Survey) -> np.ndarray:
    """The `Break` before each sorted row. The first row's is `KEY`."""
    breaks = np.zeros(table.rows, np.int8)
    if survey.max_gap is not None:
        times = tf.constant(table[TIME].numpy())
        breaks[1:] = is_gap(times[:-1], times[1:], survey.max_gap).numpy()
    breaks[_changes(table, [SPLIT])] = Break.SPLIT
    breaks[_changes(table, [KEY, *survey.options.sequence_key])] = Break.KEY
    return breaks


def _changes(table: Table, names: Sequence[str]) -> np.ndarray:
    changed = np.zeros(table.rows, bool)
    changed[0] = True
    for name in names:
        values = table[name].values
        changed[1:] |= pc.not_equal(values[1:], values[:-1]).to_numpy(zero_copy_only=False)
    return changed


def check_overlap(table: Table, breaks: np.ndarray, survey: Survey) -> None:
    """Refuses a key whose rows return to a split that they have left."""
    starts = np.flatnonzero(breaks >= Break.SPLIT)
    splits = table[SPLIT].numpy()[starts]
    visits = np.cumsum(breaks[starts] == Break.KEY) * len(survey.splits) + splits
    again = np.ones(len(starts), bool)
    again[np.unique(visits, return_index=True)[1]] = False
    if again.any():
        i = int(again.argmax())
        raise overlap(table, starts[i], splits[[i - 1, i]], survey)


def overlap(table: Table, row: int, splits: Sequence[int], survey: Survey) -> DataError:
    first, second = sorted(survey.splits[split] for split in splits)
    return DataError(
        f"{sequence_name(table, row, survey.options)} has rows in both {first!r} and {second!r} "
        "whose times overlap. The input was split row by row, as ExampleGen does by default, so "
        "windows would skip rows and leak between splits. Pass split_at or split_by_sequence to "
        "split anew, or set partition_feature_name in ExampleGen's split_config."
    )
