"""Turns sequence keys and order values into columns that can be sorted, subtracted and hashed."""

import dataclasses
import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_sequences._src.columnar.columns import HIDDEN, Column, Table
from tfx_sequences._src.columnar.hashing import hash_rows
from tfx_sequences._src.columnar.schema import single_values
from tfx_sequences._src.errors import DataError, prefixed, quoted, unknown
from tfx_sequences._src.time.times import ISO_8601, parse_times

KEY = HIDDEN + "key"  # A hash of the sequence's key.
TIME = HIDDEN + "time"  # The first order value as a number: nanoseconds, if it is text.
SPLIT = HIDDEN + "split"  # The index of the input's split.
VALUES = HIDDEN + "values"  # A hash of the whole row, which tells ties apart.
_TIE_BREAKER = HIDDEN + "then/"
_ONE_DIGIT_HOUR = r"^(\d:\d\d.*)$"
_TWELVE_HOURS = r"(?i)^\d\d?([:.]\d\d){0,2}[^a-z0-9]*[ap]\.?m\b"


@dataclasses.dataclass(frozen=True)
class Ordering:
    """The features that order the rows, and what to do with rows that tie.

    Attributes:
        merged_values: a sample cell of each feature in which parsing may have merged two values.
    """

    sequence_key: tuple[str, ...]
    order_by: tuple[str, ...]
    ties: Literal["error", "dedupe", "latest", "keep"]
    merged_values: Mapping[str, str] = dataclasses.field(default_factory=dict)

    def with_order_columns(self, table: Table) -> Table:
        """Adds a hash of the key, the first order value as a number, and the tie-breakers."""
        self._require_places(table)
        self._require_exact_keys(table)
        added = {KEY: Column.of(hash_rows(table.select(self.sequence_key)))}
        for place, name in enumerate(self.order_by):
            column = table[name]
            with prefixed(f"order_by {name!r}"):
                if column.kind == "float":
                    _check_precision(column.numpy())
                if place == 0:
                    added[TIME] = Column.of(_as_numbers(column))
                else:
                    added.update(_tie_breakers(f"{_TIE_BREAKER}{place:04d}", column))
        if self.ties != "error":
            added[VALUES] = Column.of(hash_rows(Table(table.rows, table.features)))
        return table.with_columns(added)

    def sequence_name(self, table: Table, row: int) -> str:
        """Names a row's sequence, for messages."""
        key = describe(table, row, self.sequence_key)
        return f"sequence {key}" if key else "the sequence"

    def _require_exact_keys(self, table: Table) -> None:
        for name in self.sequence_key:
            if name in self.merged_values and table[name].kind != "text":
                raise DataError(
                    f"the key {name!r} was read as numbers, which may have made one sequence of "
                    f"two: {self.merged_values[name].rstrip('.')}. "
                    f'Read the table with column_types={{{name!r}: "text"}}.'
                )

    def _require_places(self, table: Table) -> None:
        names = (*self.sequence_key, *self.order_by)
        for name in names:
            if name not in table.columns:
                raise DataError(unknown("feature", name, table.features))
            _, missing = single_values(name, table[name])
            if missing.any():
                where = describe(table, int(missing.argmax()), [n for n in names if n != name])
                row = f"a row with {where}" if where else "a row"
                raise DataError(
                    f"{row} has no value for {name!r}, so it has no place in a sequence. "
                    "Fill it in, or drop such rows with FilterMapper."
                )


def differs_from_previous(table: Table, names: Sequence[str]) -> np.ndarray:
    """Marks the first row, and each that differs from the previous one in these columns."""
    changed = np.zeros(table.rows, bool)
    changed[0] = True
    for name in names:
        values = table[name].values
        changed[1:] |= pc.not_equal(values[1:], values[:-1]).to_numpy(zero_copy_only=False)
    return changed


def order_columns(table: Table) -> list[str]:
    return [TIME, *sorted(name for name in table.columns if name.startswith(_TIE_BREAKER))]


def _check_precision(values: np.ndarray) -> None:
    if len(large := values[np.abs(values) >= 2**24]):
        raise DataError(
            f"the float {large[0]:.0f} is too large for float32 to tell neighbouring times apart. "
            "Store the time as int64 or as ISO 8601 text; for a table, see column_types."
        )


def _as_numbers(column: Column) -> np.ndarray:
    if column.kind == "text":
        return parse_times(column.values)
    return column.numpy().astype(np.float64 if column.kind == "float" else np.int64, copy=False)


def _tie_breakers(name: str, column: Column) -> dict[str, Column]:
    """Makes columns that sort times and times of day as such, and other text as bytes."""
    if column.kind != "text":
        return {name: column}
    if pc.any(halves := pc.match_substring_regex(column.values, _TWELVE_HOURS)).as_py():
        raise DataError(
            f"{quoted(column.values.filter(halves)[0].as_py())} is a time of day, which does not "
            "sort as text. Join it to its date with TableExampleGen's time_columns."
        )
    is_time = pc.match_substring_regex(column.values, ISO_8601)
    times = np.zeros(column.rows, np.int64)
    times[is_time.to_numpy(zero_copy_only=False)] = parse_times(column.values.filter(is_time))
    rest = pc.if_else(is_time, pa.scalar(b"", column.values.type), column.values)
    rest = pc.replace_substring_regex(rest, _ONE_DIGIT_HOUR, r"0\1")
    return {f"{name}/0": Column.of(rest), f"{name}/1": Column.of(times)}


def describe(table: Table, row: int, names: Sequence[str]) -> str:
    """Formats some values of a row, as in `origin='EWR'`."""
    values = table.select(names).take([row]).to_dicts()[0]
    return ", ".join(f"{name}={quoted(value[0])}" for name, value in values.items() if value)


def split_by_key(keys: Table, weights: Mapping[str, int]) -> np.ndarray:
    """Assigns each key the index of a split. Users rely on this hash, so it must never change."""
    names = sorted(weights)
    limits = np.cumsum([weights[name] for name in names])
    encoded = [map(_key_bytes, column.values.to_pylist()) for column in keys.columns.values()]
    digests = (hashlib.sha256(b"\x1f".join(key)).digest() for key in zip(*encoded, strict=True))
    buckets = [int.from_bytes(digest[:8], "big") % int(limits[-1]) for digest in digests]
    as_given = np.array([list(weights).index(name) for name in names])
    return as_given[np.searchsorted(limits, buckets, side="right")]


def _key_bytes(value: Any) -> bytes:
    if isinstance(value, bytes):
        return value
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).encode()
