"""Collects the evidence of some cells, and converts them once their columns' types are known."""

import collections
import dataclasses
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_sequences._src.columnar.columns import TYPES, Column, Table, first_failure
from tfx_sequences._src.columnar.schema import is_whole
from tfx_sequences._src.engine.counters import Counters
from tfx_sequences._src.options.resample import FALSE, TRUE
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.tables.cells import CellError, Cells, Place, failing_indices, join_cells
from tfx_sequences._src.tables.inference import collisions, epochs, forms
from tfx_sequences._src.tables.inference.forms import are_numbers, plain_numbers
from tfx_sequences._src.tables.inference.numerals import Decimals, as_float32, plain_numerals
from tfx_sequences._src.tables.inference.readings import STORED_AS_TEXT, ColumnReading, Observation
from tfx_sequences._src.tables.inference.repeated_hours import NearClockChange
from tfx_sequences._src.tables.inference.timestamps import convert_times
from tfx_sequences._src.tables.missing import OriginalCells, cleaned_values, fill_empty_rows
from tfx_sequences._src.time.times import format_times

_EXPECTED = {
    "int": "an integer",
    "float": "a number",
    "bool": "true or false",
    **{name: f"a number of {unit.name} since 1970" for name, unit in epochs.UNITS.items()},
}
_RANGES = {"int": " within int64", "float": " within float32"}


class ConvertedRows(NamedTuple):
    """Some rows with typed columns.

    Attributes:
        table: All rows. A time in a repeated hour has its earlier moment until it is inferred.
        dropped: Which rows to leave out, by reason. No row has two reasons.
        near_changes: The times that `ambiguous_times="infer"` needs.
    """

    table: Table
    dropped: dict[str, np.ndarray]
    near_changes: list[NearClockChange]

    def with_second_passes(self, second: Collection[Place]) -> "ConvertedRows":
        """Gives each time that is in `second` its later moment."""
        table, by_column = self.table, collections.defaultdict(list)
        for each in (each for each in self.near_changes if each.place in second):
            by_column[each.place.column].append(each)
        for name, found in by_column.items():
            column = table[name]
            chosen = np.isin(np.arange(len(column.values)), [each.value for each in found])
            later = format_times(np.array([each.later for each in found])).cast(TYPES["text"])
            values = pc.replace_with_mask(column.values, pa.array(chosen), later)
            table = table.with_columns({name: Column(values, column.rows, column.lengths)})
        return self._replace(table=table)

    def kept(self) -> Table:
        if not (masks := [rows for rows in self.dropped.values() if rows.any()]):
            return self.table
        return self.table.take(np.flatnonzero(~np.logical_or.reduce(masks)))


def convert(
    cells: Cells,
    readings: Mapping[str, ColumnReading],
    options: TableOptions,
    ready: Mapping[str, Column] | None = None,
) -> ConvertedRows:
    """Converts the cells, and adds the columns that are `ready`. Raises `CellError`."""
    rows = len(cells.lines)
    columns = {**dict.fromkeys(readings, Column.missing(rows)), **(ready or {})}
    ambiguous = np.zeros(rows, bool)
    near_changes: list[NearClockChange] = []
    for name, column in cells.columns.items():
        if not len(column.values):
            continue
        if readings[name].type == "time":
            moments = convert_times(cells, name, readings[name], options)
            values = moments.texts.cast(TYPES["text"])
            ambiguous[cells.rows_of(name, moments.to_drop)] = True
            near_changes += moments.near_changes
        else:
            values = _convert_column(cells, name, readings[name], name in options.column_types)
        columns[name] = Column(values, rows, column.lengths)
    table = Table(rows, columns)
    if near_changes:
        identifiers = table.select([n for n, r in readings.items() if r.type in ("text", "int")])
        for at, row in enumerate(identifiers.take([each.row for each in near_changes]).to_dicts()):
            near_changes[at] = near_changes[at]._replace(identifiers=(*map(tuple, row.values()),))
    return ConvertedRows(table, {"ambiguous_times": ambiguous}, near_changes)


def _convert_column(cells: Cells, name: str, reading: ColumnReading, is_declared: bool) -> pa.Array:
    values, mark = cells.columns[name].values, reading.mark(cells.style)
    if reading.type == "text":
        return values.cast(TYPES["text"])

    def converter(texts: pa.Array) -> pa.Array:
        texts = texts.cast(pa.string())
        if reading.type == "bool":
            return _booleans(texts)
        plain = plain_numbers(texts, mark)
        # No form was checked for a declared type, so 1,5 could lose its comma and become 15.
        if is_declared and (plain is not texts or not mark):
            _require(are_numbers(texts, mark))
        if reading.type in epochs.UNITS:
            return _epoch_times(plain, reading)
        if reading.type == "int":
            return _integers(plain)
        if (floats := as_float32(plain.cast(pa.float64()).to_numpy())) is None:
            raise pa.ArrowInvalid("a value is beyond float32")
        return floats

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
        error, problem, lambda: failing_indices(converter, values, _may_fit(values, reading, mark))
    )


def _may_fit(values: pa.Array, reading: ColumnReading, mark: str) -> np.ndarray:
    """Returns which values may be convertible. It rules out most others at once."""
    if values.type != pa.string() or reading.type == "bool":
        return np.ones(len(values), bool)
    fit = are_numbers(values, mark)
    numbers = plain_numbers(values.filter(pa.array(fit)), mark).cast(pa.float64()).to_numpy()
    if reading.type == "int":
        fit[fit.copy()] = numbers == np.floor(numbers)
    elif reading.is_recent:
        fit[fit.copy()] = ~_in_another_unit(numbers, reading.type)
    return fit


def _epoch_times(numbers: pa.Array, reading: ColumnReading) -> pa.Array:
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
    except pa.ArrowInvalid:  # Some are written like 12.0 or 1.7e9.
        values = pc.replace_substring_regex(values, r"\.0*$", "")
    powers = pc.match_substring_regex(values, "[eE]")
    floats = values.filter(powers).cast(pa.float64())
    _require(is_whole(floats.to_numpy()))
    exact = pc.if_else(powers, "0", values).cast(pa.int64())
    return pc.replace_with_mask(exact, powers, floats.cast(pa.int64(), safe=False))


class _NumberColumn(NamedTuple):
    """A column of plain numbers. `lengths` are as in `Column`."""

    values: Decimals
    lengths: np.ndarray | int
    spellings: collisions.Spellings


class ObservedCells(NamedTuple):
    """Cells whose evidence has been collected, and which wait for their columns' types.

    Attributes:
        cells: The cleaned columns, except for those in `numbers`.
        written: The cells that cleaning changed, in case their column turns out to be text.
    """

    cells: Cells
    numbers: dict[str, _NumberColumn]
    written: dict[str, OriginalCells]

    def converted(
        self, readings: Mapping[str, ColumnReading], options: TableOptions, counters: Counters
    ) -> ConvertedRows:
        """Returns the typed rows, and records their spellings in `counters`."""
        rows, declared = len(self.cells.lines), options.declared_types
        texts, ready, spellings = dict(self.cells.columns), {}, {}
        for name, numbers in self.numbers.items():
            reading = readings[name]
            values = numbers.values.as_type(reading.type, reading.mark(self.cells.style))
            if values is None:
                texts[name] = Column(numbers.values.texts(), rows, numbers.lengths)
            else:
                ready[name] = Column(values, rows, numbers.lengths)
                spellings[name] = numbers.spellings
        for name, written in self.written.items():
            if readings[name].type == "text":
                texts[name] = written.restored(texts[name])
        texts = {name: texts[name] for name in readings if name in texts}
        cells = dataclasses.replace(self.cells, columns=texts)
        converted = convert(cells, readings, options, ready)
        for name in texts.keys() - declared.keys():
            spellings[name] = collisions.spellings(cells, name, readings[name])
        counters.absorb(collisions.spelling_counters(spellings, readings))
        if names := self.written.keys() & set(options.drop_if_missing):
            lacking = np.logical_or.reduce([converted.table[name].lengths == 0 for name in names])
            converted.dropped["ambiguous_times"] &= ~lacking
            converted.dropped["rows_missing_a_value"] = lacking
        return converted


def observe_cells(
    parts: Sequence[Cells], options: TableOptions
) -> tuple[ObservedCells, list[Observation]]:
    """Joins parts that have one `join_key`, and returns them with each column's evidence."""
    whole, declared = join_cells(parts), options.declared_types
    cells, written = _cleaned(whole, whole.columns.keys() - declared.keys(), options)
    filled = [part for part in parts if len(part.lines)]
    texts, numbers, seen = {}, {}, []
    for name, column in cells.columns.items():
        may_be_numbers = declared.get(name, "float") in ("int", "float")
        if numerals := plain_numerals(column.values) if may_be_numbers else None:
            ways = {} if name in declared else collisions.number_spellings(cells, name, numerals)
            lengths = np.array(column.lengths) if column.width is None else column.width
            numbers[name] = _NumberColumn(Decimals.of(numerals), lengths, ways)
            found = [forms.observe(cells, name, numerals)]
        else:
            texts[name] = column
            observe = forms.observe_times if declared.get(name) == "time" else forms.observe
            found = [observe(cells, name)]
            # Files are observed apart where one file's text would hide the next one's numbers, or
            # where years that differ by file would suggest a wrong order.
            if len(filled) > 1 and (found[0].keys() == {"text"} or "year_first" in found[0]):
                changed = written.keys() & {name}
                found = [observe(_cleaned(part, changed, options)[0], name) for part in filled]
            if name in written and cells.typed.get(name) == "text":
                found.append({STORED_AS_TEXT: whole.place(name, 0)})
        seen += [Observation(name, cells.style, evidence) for evidence in found]
    return ObservedCells(dataclasses.replace(cells, columns=texts), numbers, written), seen


def _cleaned(
    cells: Cells, names: Iterable[str], options: TableOptions
) -> tuple[Cells, dict[str, OriginalCells]]:
    """Applies `cleaned_values` to these columns. Also returns the cells that changed."""
    columns, written = {}, {}
    for name in (name for name in names if cells.typed.get(name) != "name"):
        column, changed = cleaned_values(cells.columns[name], options)
        if changed:
            fill = options.fill_missing.get(name)
            columns[name] = fill_empty_rows(column, fill) if fill else column
            written[name] = changed
    return dataclasses.replace(cells, columns={**cells.columns, **columns}), written
