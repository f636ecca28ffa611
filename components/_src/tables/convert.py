"""Cells as typed columns."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_sequences._src.columnar.columns import TYPES, Column, Table, first_failure
from tfx_sequences._src.columnar.schema import is_whole
from tfx_sequences._src.options.resample import FALSE, TRUE
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.tables import epochs
from tfx_sequences._src.tables.cells import CellError, Cells, Place, failures
from tfx_sequences._src.tables.forms import are_numbers, plain_numbers
from tfx_sequences._src.tables.moments import read_moments
from tfx_sequences._src.tables.readings import Reading
from tfx_sequences._src.tables.repeated_hours import Nearby, with_labels, with_later_moments
from tfx_sequences._src.time.times import format_times

_EXPECTED = {
    "int": "an integer",
    "float": "a number",
    "bool": "true or false",
    **{name: f"a number of {unit.name} since 1970" for name, unit in epochs.UNITS.items()},
}
_RANGES = {"int": " within int64", "float": " within float32"}


class Converted(NamedTuple):
    """Some rows in their types.

    Attributes:
        table: all rows, with the earlier moment for each time that is yet to be inferred.
        dropped: by reason, which rows to leave out. No row has two reasons.
        near_changes: the times that `ambiguous_times="infer"` goes by.
    """

    table: Table
    dropped: dict[str, np.ndarray]
    near_changes: list[Nearby]

    def with_second_passes(self, second: Collection[Place]) -> "Converted":
        return self._replace(table=with_later_moments(self.table, self.near_changes, second))

    def kept(self) -> Table:
        if not (masks := [rows for rows in self.dropped.values() if rows.any()]):
            return self.table
        return self.table.take(np.flatnonzero(~np.logical_or.reduce(masks)))


def convert(
    cells: Cells,
    readings: Mapping[str, Reading],
    options: TableOptions,
    ready: Mapping[str, Column] | None = None,
) -> Converted:
    """The cells in their types, beside the columns that are `ready`. Raises `CellError`."""
    rows = len(cells.lines)
    columns = {**dict.fromkeys(readings, Column.missing(rows)), **(ready or {})}
    ambiguous = np.zeros(rows, bool)
    near_changes: list[Nearby] = []
    for name, column in cells.columns.items():
        if not len(column.values):
            continue
        if readings[name].type == "time":
            moments = read_moments(cells, name, readings[name], options)
            values = moments.texts.cast(TYPES["text"])
            ambiguous[cells.rows_of(name, moments.to_drop)] = True
            near_changes += moments.near_changes
        else:
            values = _converted(cells, name, readings[name], name in options.column_types)
        columns[name] = Column(values, rows, column.lengths)
    table = Table(rows, columns)
    labels = [name for name, reading in readings.items() if reading.type in ("text", "int")]
    near_changes = with_labels(near_changes, table.select(labels))
    return Converted(table, {"ambiguous_times": ambiguous}, near_changes)


def _converted(cells: Cells, name: str, reading: Reading, is_declared: bool) -> pa.Array:
    values, mark = cells.columns[name].values, reading.mark(cells.style)
    if reading.type == "text":
        return values.cast(TYPES["text"])

    def converter(texts: pa.Array) -> pa.Array:
        texts = texts.cast(pa.string())
        if reading.type == "bool":
            return _booleans(texts)
        plain = plain_numbers(texts, mark)
        # A detected type has seen each cell's form. Here 1,5 could lose its comma and become 15.
        if is_declared and (plain is not texts or not mark):
            _require(are_numbers(texts, mark))
        if reading.type in epochs.UNITS:
            return _epoch_times(plain, reading)
        return _integers(plain) if reading.type == "int" else _floats(plain)

    try:
        return converter(values)
    except pa.ArrowInvalid:
        place = cells.place(name, first_failure(converter, values, pa.ArrowInvalid))
    problem = f"is not {_EXPECTED[reading.type]}"
    error = place.error(
        f"{problem}{_RANGES.get(reading.type, '')}. Correct it, list it in missing_values, or pass "
        f'column_types={{{name!r}: "text"}}.',
        column_types=["text"],
    )
    raise CellError(
        error, problem, lambda: failures(converter, values, _may_fit(values, reading, mark))
    )


def _may_fit(values: pa.Array, reading: Reading, mark: str) -> np.ndarray:
    """Rules out most values that do not fit, all at once."""
    if values.type != pa.string() or reading.type == "bool":
        return np.ones(len(values), bool)
    fit = are_numbers(values, mark)
    numbers = plain_numbers(values.filter(pa.array(fit)), mark).cast(pa.float64()).to_numpy()
    if reading.type == "int":
        fit[fit.copy()] = numbers == np.floor(numbers)
    elif reading.is_recent:
        fit[fit.copy()] = ~_in_another_unit(numbers, reading.type)
    return fit


def _epoch_times(numbers: pa.Array, reading: Reading) -> pa.Array:
    if reading.is_recent:
        _require(~_in_another_unit(numbers.cast(pa.float64()).to_numpy(), reading.type))
    return format_times(epochs.nanoseconds(numbers, epochs.UNITS[reading.type])).cast(TYPES["text"])


def _in_another_unit(numbers: np.ndarray, own: str) -> np.ndarray:
    others = [unit.is_recent(numbers) for name, unit in epochs.UNITS.items() if name != own]
    return np.logical_or.reduce(others)


def _require(conditions: np.ndarray) -> None:
    if not conditions.all():
        raise pa.ArrowInvalid("a value does not fit")


def _booleans(values: pa.Array) -> pa.Array:
    index = pc.index_in(pc.utf8_lower(values), pa.array([*TRUE, "1", *FALSE, "0"])).fill_null(-1)
    _require(index.to_numpy() >= 0)
    return pc.less_equal(index, len(TRUE)).cast(pa.int64())


def _integers(values: pa.Array) -> pa.Array:
    try:
        return values.cast(pa.int64())
    except pa.ArrowInvalid:  # Such as 12.0 or 1.7e9.
        values = pc.replace_substring_regex(values, r"\.0*$", "")
    powers = pc.match_substring_regex(values, "[eE]")
    floats = values.filter(powers).cast(pa.float64())
    _require(is_whole(floats.to_numpy()))
    exact = pc.if_else(powers, "0", values).cast(pa.int64())
    return pc.replace_with_mask(exact, powers, floats.cast(pa.int64(), safe=False))


def _floats(values: pa.Array) -> pa.Array:
    doubles = values.cast(pa.float64()).to_numpy()
    with np.errstate(over="ignore"):
        floats = doubles.astype(np.float32)
    _require(np.isinf(floats) == np.isinf(doubles))
    return pa.array(floats)
