"""Reads raw rows in the types that they had in training, which a few rows may not reveal."""

import dataclasses
import logging
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from tfx_sequences._src.columnar.columns import HIDDEN, TYPES, Column, Table
from tfx_sequences._src.engine import memory
from tfx_sequences._src.errors import DataError, OptionError, quoted
from tfx_sequences._src.formats.recipe_v1 import reader_defaults
from tfx_sequences._src.options.table import TableOptions, Unpivot
from tfx_sequences._src.recipe.stored import Step
from tfx_sequences._src.report.document import describe_drops
from tfx_sequences._src.tables.cells import CellError, Cells, emptied
from tfx_sequences._src.tables.discovery import TableFile, find_tables
from tfx_sequences._src.tables.inference.conversion import convert, observe_cells
from tfx_sequences._src.tables.inference.fitted import FittedReadings
from tfx_sequences._src.tables.inference.readings import ColumnReading, infer_readings
from tfx_sequences._src.tables.inference.repeated_hours import InferredHours, infer
from tfx_sequences._src.tables.missing import fill_or_drop_missing
from tfx_sequences._src.tables.reader import read_reshaped, reshape
from tfx_sequences._src.tables.readers.arrow import (
    Frame,
    Records,
    float_columns,
    frame_cells,
    frame_of,
    without_outer_blanks,
)

RawRows: TypeAlias = str | os.PathLike[str] | Frame | Records

# A column of text, which is there only if a cell does not fit its trained type. That cell is
# missing, and its row has a phrase here, such as "'ERR' in 'load' is not a number".
UNREADABLE = HIDDEN + "unreadable"

_KINDS = {"int": "int", "bool": "int", "float": "float"}  # Times are stored as text.

_logger = logging.getLogger("tfx_sequences")


class NoRows(DataError):
    def __init__(self, message: str = "the table has no rows.") -> None:
        super().__init__(message)


class RowReader:
    """Repeats TableExampleGen. Any column may be absent, and later steps say which they need.

    Attributes:
        types: Each column's type in training. Other columns are left out.
        labels: The columns that hold only labels or targets, which a file without a header may
            lack.
        used: The columns whose unreadable cells are noted, by default all.
        keys: The columns that tell sequences apart, or that a join matches.
    """

    def __init__(
        self, options: TableOptions, trained: FittedReadings, labels: Collection[str]
    ) -> None:
        self.options, self.types, self.labels = options, trained.types, labels
        self.used: Collection[str] | None = None
        self.keys: Collection[str] = ()
        self._trained = trained

    @classmethod
    def of(cls, first: Step, labels: Collection[str]) -> "RowReader":
        """Makes a reader from a recipe's first step, or its inputs after another ExampleGen."""
        if first.component != TableOptions.SUBJECT:
            types = {name: feature.type or "float" for name, feature in first.inputs.items()}
            return cls(TableOptions(missing_values=()), FittedReadings(types), labels)
        fitted = {n: value for n, value in first.learnt.items() if n in FittedReadings._fields}
        options = {**reader_defaults(first.learnt), **first.options}
        return cls(TableOptions.parse(options), FittedReadings(**fitted), labels)

    def read(self, rows: RawRows) -> Table:
        """Reads the rows. A faulty file is an error, but a faulty cell is noted in `UNREADABLE`."""
        if isinstance(rows, str | os.PathLike):
            return self._read_files(os.fspath(rows))
        if isinstance(rows, Frame | list | tuple):
            return self._read_frame(rows)
        raise OptionError(
            "rows should be a path, a DataFrame, an Arrow table or a list of dicts, not "
            f"{type(rows).__name__}."
        )

    def detect_columns(self, path: str) -> dict[str, Any]:
        """Detects a table's `types` and `widths`, for a model whose training recorded neither."""
        parts = [cells for some in self._cells_by_file(path).values() for cells in some]
        widths = {name: c.width for cells in parts for name, c in cells.columns.items()}
        declared = {n: kind for n, kind in self.options.declared_types.items() if n in widths}
        changes = {"column_types": declared, "time_formats": {}, "time_columns": {}}
        options = self.options.model_copy(update=changes)
        readings = infer_readings(
            [each for c in parts for each in observe_cells([c], options)[1]], options
        )
        return {"types": {name: found.type for name, found in readings.items()}, "widths": widths}

    def _cells_by_file(self, path: str) -> dict[TableFile, list[Cells]]:
        o = self.options
        files, _ = find_tables(path, "rows", "*", o.format_to_find, o.file_pattern)
        by_file = {f: [c for c in self._cells_of(f) if len(c.lines)] for f in files}
        if not any(by_file.values()):
            raise NoRows
        return {file: parts for file, parts in by_file.items() if parts}

    def _read_files(self, path: str) -> Table:
        tables = []
        for file, parts in self._cells_by_file(path).items():
            table = self._typed(parts)
            if name := self.options.file_name_feature:
                names = np.full(table.rows, file.name, object)
                table = table.with_columns({name: Column.of(names)})
            tables.append(table)
        return Table.concat(tables)

    def _cells_of(self, file: TableFile) -> list[Cells]:
        """Reads a file in the first way that finds the trained columns, or else the first way."""
        o = self.options
        # As text, a row of unreadable cells is not taken for another header.
        names = [*self.types, *(part for parts in o.time_columns.values() for part in parts)]
        as_text: dict[str, Any] = {
            "column_types": {**o.column_types, **dict.fromkeys(names, "text")}
        }
        if self.types and not (o.columns or o.unpivot):  # Further columns may hold anything.
            as_text["columns"] = tuple(names)
        in_header = self.types.keys() - {
            *o.added_features,
            *([*o.unpivot.new_columns, *self.labels] if o.unpivot else ()),
        }
        outcomes: list[list[Cells] | DataError] = []
        for changes in self._ways_of_reading():
            options = o.model_copy(update={**as_text, **changes})
            try:
                parts = list(read_reshaped(file, options, memory.SIZES.block))
            except DataError as error:
                outcomes.append(error)
                continue
            found = {name for cells in parts for name in cells.columns}
            if len(in_header & found) >= min(2, len(in_header)):
                return parts
            outcomes.append(parts)
        if isinstance(outcomes[0], DataError):
            raise outcomes[0]
        return outcomes[0]

    def _ways_of_reading(self) -> Iterator[Mapping[str, Any]]:
        """Yields options to try, since a file may be in a new dialect or too short to show it."""
        o, dialects = self.options, self._trained.dialects
        delimiters = [{"delimiter": d["delimiter"]} for d in dialects if "delimiter" in d]
        # An encoding is tried last, since one of single bytes would also take UTF-8.
        unencoded = [{n: value for n, value in d.items() if n != "encoding"} for d in dialects]
        encodings = [{"encoding": d["encoding"]} for d in dialects]
        # Without a header, nothing would show that a detected delimiter is wrong.
        ways = [*(delimiters if o.column_names else ()), {}, *unencoded, *encodings, *dialects]
        fewer = tuple(name for name in o.column_names if name not in self.labels)
        for way in ways:
            yield way
            if fewer != o.column_names:
                yield {**way, "column_names": fewer}
            if (unpivot := self._unpivot_without(self.labels)) != o.unpivot:
                yield {**way, "unpivot": unpivot}

    def _unpivot_without(self, absent: Collection[str]) -> Unpivot | None:
        unpivot = self.options.unpivot
        kept = tuple(name for name in unpivot.keep if name not in absent) if unpivot else ()
        return unpivot and unpivot.model_copy(update={"keep": kept})

    def _read_frame(self, rows: Frame | Records) -> Table:
        o, types = self.options, {**self.types, **self.options.declared_types}
        parts = [part for names in o.time_columns.values() for part in names]
        only = [*types, *o.added_features, *parts] if not o.unpivot else []
        frame = rows if isinstance(rows, Frame) else frame_of(rows, set(only))
        if not len(frame):
            raise NoRows
        floats = self._plain_floats(frame, types) if only else {}
        cells = frame_cells(frame, o, [name for name in only if name not in floats], self._mark_of)
        for name, column in cells.columns.items():
            if self._trained.dialects or types.get(name) != "text":  # Parquet's texts keep theirs.
                cells.columns[name] = without_outer_blanks(column, o)
        # A frame may have its time in one column already, and may be long already.
        joins = {
            name: names
            for name, names in o.time_columns.items()
            if name not in cells.columns or set(names) <= cells.columns.keys()
        }
        is_wide = o.unpivot and o.unpivot.names_to not in cells.columns
        wide = {"unpivot": self._unpivot_without(set(self.labels) - cells.columns.keys())}
        shape = {"time_columns": joins, **(wide if is_wide else {"unpivot": None, "columns": ()})}
        long = list(reshape([cells], o.model_copy(update=shape), memory.SIZES.block))
        return self._typed(long).with_columns(floats)

    def _mark_of(self, name: str) -> str | None:
        o = self.options
        if o.unpivot and name not in self.types:
            name = o.unpivot.values_to
        is_numeric = self.types.get(name, "text") not in ("text", "bool", "time")
        return (o.decimal or self._trained.only_mark(name)) if is_numeric else None

    def _plain_floats(self, frame: Frame, types: Mapping[str, str]) -> dict[str, Column]:
        """Takes the float columns that no option affects, which need no detour through text."""
        o = self.options
        drops_rows = o.drop_if_missing or o.ambiguous_times == "drop"
        may_be_numbers = any(
            text[-1:].isdigit() or "inf" in text for text in o.missing_values or ()
        )
        if drops_rows or may_be_numbers or o.time_columns:
            return {}
        names = [n for n, kind in types.items() if kind == "float" and n not in o.fill_missing]
        return float_columns(frame, names) if len(names) < len(types) else {}

    def _typed(self, parts: Sequence[Cells]) -> Table:
        """Converts the cells of one file or frame to a table."""
        types = {**self.types, **self.options.declared_types}
        options = self.options.model_copy(update={"column_types": types})
        parts = [self._settled(cells, options) for cells in parts]
        readings = self._trained.readings(parts, options)
        typed = [_TypedCells(cells, readings, options) for cells in parts]
        if nearby := [each for part in typed for each in part.converted.near_changes]:
            inferred = infer(nearby)
            for part in typed:
                part.apply(inferred)
        return Table.concat([part.table(self.used) for part in typed])

    def _settled(self, cells: Cells, o: TableOptions) -> Cells:
        for name in cells.rounded.intersection(self.keys):
            if self.types.get(name) != "float":
                raise DataError(
                    f"the key {name!r} is given as floats, which round integers of its size. Pass "
                    'it as text or as integers, in pandas with dtype="Int64" if one is missing.'
                )
        wanted = {*o.column_types, o.file_name_feature}
        cells.columns = {name: c for name, c in cells.columns.items() if name in wanted}
        absent = set(self.labels) - cells.columns.keys()
        present = {
            "fill_missing": {n: text for n, text in o.fill_missing.items() if n not in absent},
            "drop_if_missing": tuple(n for n in o.drop_if_missing if n not in absent),
        }
        return fill_or_drop_missing(cells, o.model_copy(update=present))


def with_widths(table: Table, widths: Mapping[str, int]) -> Table:
    """Empties the cells that have another number of values, and notes them in `UNREADABLE`."""
    for name, width in widths.items():
        column = table[name]
        if column.width in (0, width) or not (wrong := ~np.isin(column.lengths, (0, width))).any():
            continue
        notes = np.array(table[UNREADABLE].filled(1, "text").numpy())
        notes[wrong] = [
            f"{name!r} has {count} value(s), and had {width} in training".encode()
            for count in column.lengths[wrong]
        ]
        noted = emptied(Column.of(notes), notes == b"")
        table = table.with_columns({name: emptied(column, wrong), UNREADABLE: noted})
    return table


class _TypedCells:
    """Cells converted to their types. Those that do not fit are emptied, and listed in `notes`."""

    def __init__(
        self, cells: Cells, readings: Mapping[str, ColumnReading], options: TableOptions
    ) -> None:
        self.notes: dict[tuple[int, str], str] = {}  # By row and column.
        self._cells, self._readings = cells, readings
        while True:
            try:
                self.converted = convert(self._cells, readings, options)
                return
            except CellError as error:
                if not len(indices := error.find_all()):
                    raise
                column = self._cells.columns[error.column]
                column = self._without(error.column, column, indices, error.problem)
                columns = {**self._cells.columns, error.column: column}
                self._cells = dataclasses.replace(self._cells, columns=columns)

    def apply(self, inferred: InferredHours) -> None:
        table = self.converted.with_second_passes(inferred.second).table
        unclear = [each for each in self.converted.near_changes if each.place in inferred.unclear]
        for name in {each.place.column for each in unclear}:
            indices = np.array([each.value for each in unclear if each.place.column == name])
            column = self._without(name, table[name], indices, "is in an hour that comes twice")
            table = table.with_columns({name: column})
        self.converted = self.converted._replace(table=table)

    def _without(self, name: str, column: Column, indices: np.ndarray, problem: str) -> Column:
        rows, texts = self._cells.rows_of(name, indices), self._cells.columns[name].values
        for row, text in zip(rows.tolist(), texts.take(indices).to_pylist(), strict=True):
            self.notes[row, name] = f"{quoted(text)} in {name!r} {problem}"
        return emptied(column, np.isin(np.arange(column.rows), rows))

    def table(self, used: Collection[str] | None) -> Table:
        """Returns the rows that are kept. A column without any value still has its type."""
        table = self.converted.table
        added = {
            name: Column.missing(table.rows, _KINDS.get(reading.type, "text"))
            for name, reading in self._readings.items()
            if table[name].kind is None
        }
        notes = {r: note for (r, name), note in self.notes.items() if used is None or name in used}
        if notes:
            texts = pa.array([notes[row] for row in sorted(notes)], TYPES["text"])
            lengths = np.bincount(list(notes), minlength=table.rows)
            added[UNREADABLE] = Column(texts, table.rows, lengths)
        dropped = {reason: int(rows.sum()) for reason, rows in self.converted.dropped.items()}
        dropped["rows_missing_a_value"] = self._cells.skipped.get("rows_missing_a_value", 0)
        if dropped := {reason: count for reason, count in dropped.items() if count}:
            _logger.warning("%s: %s.", self._cells.path, describe_drops(dropped))
        return self.converted._replace(table=table.with_columns(added)).kept()
