"""Sequence keys and order values, as columns that sort and subtract."""

import dataclasses
import hashlib
import math
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_sequences._src.errors import DataError, OptionError, prefixed, quoted, unknown
from tfx_sequences._src.options.window import WindowOptions, nanoseconds, number
from tfx_sequences._src.records.classes import single_values
from tfx_sequences._src.records.columns import HIDDEN, Column, Table
from tfx_sequences._src.records.hashing import hash_rows
from tfx_sequences._src.records.times import ISO_8601, format_times, parse_times

KEY, TIME, SPLIT, VALUES = (HIDDEN + name for name in ("key", "time", "split", "values"))
_TIE_BREAKER = HIDDEN + "then/"


def with_order_columns(table: Table, options: WindowOptions) -> Table:
    """Adds a hash of the key, the first order value as a number, and the tie-breakers."""
    for name in (*options.sequence_key, *options.order_by):
        if name not in table.columns:
            raise DataError(unknown("feature", name, table.features))
        column, missing = single_values(name, table[name])
        if missing.any():
            others = [n for n in (*options.sequence_key, *options.order_by) if n != name]
            where = describe(table, int(missing.argmax()), others)
            raise DataError(
                f"a row {where and f'with {where} '}has no value for {name!r}, so it has no place "
                "in a sequence. Fill it in, or drop such rows with FilterMapper."
            )
    added = {KEY: Column.of(hash_rows(table.select(options.sequence_key)))}
    for place, name in enumerate(options.order_by):
        column = table[name]
        with prefixed(f"order_by {name!r}"):
            if column.kind == "float":
                _check_precision(column.numpy())
            if place == 0:
                added[TIME] = Column.of(_as_numbers(column))
            else:
                added.update(_tie_breakers(f"{_TIE_BREAKER}{place:04d}", column))
    if options.ties != "error":
        added[VALUES] = Column.of(hash_rows(table))
    return table.with_columns(added)


def order_columns(table: Table) -> list[str]:
    return [TIME, *sorted(name for name in table.columns if name.startswith(_TIE_BREAKER))]


def _check_precision(values: np.ndarray) -> None:
    if len(large := values[np.abs(values) >= 2**24]):
        raise DataError(
            f"the float {large[0]:.0f} is too large for float32 to tell neighbouring times apart. "
            "Store the time as int64 or as ISO 8601 text."
        )


def _as_numbers(column: Column) -> np.ndarray:
    if column.kind == "text":
        return parse_times(column.values)
    return column.numpy().astype(np.float64 if column.kind == "float" else np.int64, copy=False)


def _tie_breakers(name: str, column: Column) -> dict[str, Column]:
    """Text that is a time compares as one; other text, such as an event's id, as bytes."""
    if column.kind != "text":
        return {name: column}
    is_time = pc.match_substring_regex(column.values, ISO_8601)
    times = np.zeros(column.rows, np.int64)
    times[is_time.to_numpy(zero_copy_only=False)] = parse_times(column.values.filter(is_time))
    rest = pc.if_else(is_time, pa.scalar(b"", column.values.type), column.values)
    return {f"{name}/0": Column.of(rest), f"{name}/1": Column.of(times)}


def describe(table: Table, row: int, names: Any) -> str:
    """Some values of a row, as in `origin='EWR'`."""
    values = table.select(names).take([row]).to_dicts()[0]
    return ", ".join(f"{name}={quoted(value[0])}" for name, value in values.items() if value)


def sequence_name(table: Table, row: int, options: WindowOptions) -> str:
    key = describe(table, row, options.sequence_key)
    return f"sequence {key}" if key else "the sequence"


def split_by_key(keys: Table, weights: Mapping[str, int]) -> np.ndarray:
    """Each key's index among the splits. Users rely on this hash: it must never change."""
    names = sorted(weights)
    limits = np.cumsum([weights[name] for name in names])
    spelt = [map(_key_bytes, column.values.to_pylist()) for column in keys.columns.values()]
    digests = (hashlib.sha256(b"\x1f".join(key)).digest() for key in zip(*spelt, strict=True))
    buckets = [int.from_bytes(digest[:8], "big") % int(limits[-1]) for digest in digests]
    as_given = np.array([list(weights).index(name) for name in names])
    return as_given[np.searchsorted(limits, buckets, side="right")]


def _key_bytes(value: Any) -> bytes:
    if isinstance(value, bytes):
        return value
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).encode()


@dataclasses.dataclass(frozen=True)
class Clock:
    """Converts between options and the numbers in the `TIME` column."""

    name: str
    kind: str | None
    oldest: Any
    newest: Any

    def distance(self, option: str, given: Any) -> Any:
        value = nanoseconds(given) if self.kind == "text" else number(given)
        if value is None:
            wanted = 'a duration such as "1h"' if self.kind == "text" else "a number in its unit"
            raise OptionError(
                f"{option} is {given!r}, but {self.name!r} is {self.kind}: pass {wanted}."
            )
        return value

    def moment(self, given: Any) -> Any:
        """The least time that is not before a boundary."""
        if isinstance(given, str) and given.startswith("-"):
            exact = Fraction(self.newest) - Fraction(self.distance("split_at", given[1:]))
        elif self.kind == "text" and isinstance(given, str):
            with prefixed("split_at"):
                exact = Fraction(int(parse_times(pa.array([given]))[0]))
        else:
            if self.kind == "text" or number(given) is None:
                raise OptionError(
                    f"split_at is {given!r}, but {self.name!r} is {self.kind}: "
                    "pass a value of the same kind."
                )
            exact = Fraction(number(given) or 0)
        if self.kind == "float":
            return float(np.float32(float(exact)))
        return min(max(math.ceil(exact), -(2**63) + 1), 2**63 - 1)

    def show(self, time: Any) -> Any:
        if self.kind == "text":
            return format_times(np.array([time]))[0].as_py()
        return self.show_step(time)

    def show_step(self, step: Any) -> Any:
        """In seconds for text times, else in the feature's unit."""
        if self.kind == "float":
            return float(str(np.float32(step)))
        return step / 1e9 if self.kind == "text" else step
