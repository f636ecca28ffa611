"""Raw rows in the types that they had in training, which a few rows may not show."""

import logging
import os
from collections.abc import Collection, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from tfx_sequences._src.engine import memory
from tfx_sequences._src.errors import DataError, OptionError
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.recipe.stored import Step
from tfx_sequences._src.records.columns import Column, Table
from tfx_sequences._src.report.document import describe_drops
from tfx_sequences._src.tables import forms
from tfx_sequences._src.tables.cells import Cells
from tfx_sequences._src.tables.convert import convert
from tfx_sequences._src.tables.discovery import TableFile, find_tables
from tfx_sequences._src.tables.empty_cells import with_empty_cells_settled
from tfx_sequences._src.tables.frames import Frame, float_columns, frame_cells
from tfx_sequences._src.tables.readings import Reading, decide, declared_types
from tfx_sequences._src.tables.sources import read_shaped, shaped

Rows: TypeAlias = str | os.PathLike[str] | Frame

_KINDS = {"int": "int", "bool": "int", "float": "float"}  # Times are stored as text.

_logger = logging.getLogger("tfx_sequences")


class RowReader:
    """Repeats TableExampleGen. Any column may be absent; later steps say which they need.

    Attributes:
        types: each column's type in training. If there are any, other columns are left out.
        answers: the columns that only hold answers, which a file without a header may lack.
    """

    def __init__(
        self, options: TableOptions, types: Mapping[str, str], answers: Collection[str]
    ) -> None:
        self.options, self.types, self.answers = options, types, answers

    @classmethod
    def of(cls, first: Step, answers: Collection[str]) -> "RowReader":
        """For a recipe's first step. If another ExampleGen came before, that step's inputs tell."""
        if first.component != TableOptions.SUBJECT:
            types = {name: feature.type or "float" for name, feature in first.inputs.items()}
            return cls(TableOptions(missing_values=()), types, answers)
        orders = set(first.learnt.get("day_first", {}).values())
        learnt = {"day_first": orders.pop()} if len(orders) == 1 else {}
        options = TableOptions.parse({**learnt, **first.options})
        return cls(options, first.learnt.get("types", {}), answers)

    def read(self, rows: Rows) -> Table:
        if isinstance(rows, str | os.PathLike):
            return self._read_files(os.fspath(rows))
        if isinstance(rows, Frame):
            return self._read_frame(rows)
        raise OptionError(
            f"rows should be a path, a DataFrame or an Arrow table, not {type(rows).__name__}."
        )

    def _read_files(self, path: str) -> Table:
        o = self.options
        files, _ = find_tables(path, "rows", "*", o.format_to_find, o.file_pattern)
        named = [(file.name, cells) for file in files for cells in self._cells_of(file)]
        parts = [self._settled(cells) for _, cells in named]
        readings = self._decide(parts, o)
        tables = [_converted(cells, readings, o) for cells in parts]
        if o.file_name_feature:
            tables = [
                table.with_columns({o.file_name_feature: _repeated(name, table.rows)})
                for (name, _), table in zip(named, tables, strict=True)
            ]
        return Table.concat(tables)

    def _cells_of(self, file: TableFile) -> list[Cells]:
        o = self.options
        try:
            return list(read_shaped(file, o, memory.SIZES.block))
        except DataError as error:
            fewer = tuple(name for name in o.column_names if name not in self.answers)
            if fewer == o.column_names:
                raise
            try:
                without_answers = o.model_copy(update={"column_names": fewer})
                return list(read_shaped(file, without_answers, memory.SIZES.block))
            except DataError:
                raise error from None

    def _read_frame(self, frame: Frame) -> Table:
        o, types = self.options, {**self.types, **declared_types(self.options)}
        made = [name for name in (o.file_name_feature,) if name]
        parts = [part for names in o.time_columns.values() for part in names]
        only = [*types, *made, *parts] if self.types and not o.unpivot else []
        floats = self._plain_floats(frame, types) if only else {}
        cells = frame_cells(frame, o, [name for name in only if name not in floats])
        # A frame may have its time in one column already, and may be long already.
        joins = {
            name: names
            for name, names in o.time_columns.items()
            if name not in cells.columns or set(names) <= cells.columns.keys()
        }
        is_wide = o.unpivot and o.unpivot.names_to not in cells.columns
        shape = {"time_columns": joins, **({} if is_wide else {"unpivot": None, "columns": ()})}
        tables = []
        for part in shaped([cells], o.model_copy(update=shape), memory.SIZES.block):
            part = self._settled(part)
            tables.append(_converted(part, self._frame_readings(part, types), o))
        return Table.concat(tables).with_columns(floats)

    def _plain_floats(self, frame: Frame, types: Mapping[str, str]) -> dict[str, Column]:
        """The columns that no option touches, and that would come back from text as they are."""
        o = self.options
        drops_rows = o.drop_if_missing or o.ambiguous_times == "drop"
        if drops_rows or o.missing_values or o.time_columns:
            return {}
        names = [n for n, kind in types.items() if kind == "float" and n not in o.fill_missing]
        return float_columns(frame, names) if len(names) < len(types) else {}

    def _frame_readings(self, cells: Cells, types: Mapping[str, str]) -> dict[str, Reading]:
        """Only times that are text need to be looked at."""
        readings = {}
        for name in cells.columns:
            kind = types.get(name, "text")
            if cells.typed.get(name) == "time":
                readings[name] = Reading("time")
            elif kind != "time":
                readings[name] = Reading(kind, {cells.style: "."})
        if len(readings) == len(cells.columns):
            return readings
        spelt = {name: c for name, c in cells.columns.items() if name not in readings}
        times = Cells(cells.path, cells.style, cells.lines, spelt)
        return {**readings, **self._decide([times], self.options)}

    def _settled(self, cells: Cells) -> Cells:
        o = self.options
        if self.types:
            wanted = {*self.types, *declared_types(o), o.file_name_feature}
            cells.columns = {name: c for name, c in cells.columns.items() if name in wanted}
        absent = set(self.answers) - cells.columns.keys()
        present = {
            "fill_missing": {n: text for n, text in o.fill_missing.items() if n not in absent},
            "drop_if_missing": tuple(n for n in o.drop_if_missing if n not in absent),
        }
        return with_empty_cells_settled(cells, o.model_copy(update=present))

    def _decide(self, parts: Sequence[Cells], o: TableOptions) -> dict[str, Reading]:
        if not any(len(cells.lines) for cells in parts):
            raise DataError("the table has no rows.")
        present = {name for cells in parts for name in cells.columns}
        types = {n: kind for n, kind in {**self.types, **o.column_types}.items() if n in present}
        options = o.model_copy(
            update={
                "column_types": types,
                "time_formats": {n: form for n, form in o.time_formats.items() if n in present},
                "time_columns": {n: names for n, names in o.time_columns.items() if n in present},
            }
        )
        declared, seen = declared_types(options), []
        for cells in parts:
            for name in cells.columns:
                observe = forms.observe_times if declared.get(name) == "time" else forms.observe
                seen.append((name, cells.style, observe(cells, name)))
        return decide(seen, options)


def _converted(cells: Cells, readings: Mapping[str, Reading], options: TableOptions) -> Table:
    """A column without any value still has its type."""
    table = convert(cells, readings, options)
    dropped = {
        "rows_missing_a_value": cells.skipped.get("rows_missing_a_value", 0),
        "ambiguous_times": len(cells.lines) - table.rows,
    }
    if dropped := {reason: count for reason, count in dropped.items() if count}:
        _logger.warning("%s: %s.", cells.path, describe_drops(dropped))
    empty = {
        name: Column.missing(table.rows, _KINDS.get(reading.type, "text"))
        for name, reading in readings.items()
        if table[name].kind is None
    }
    return table.with_columns(empty)


def _repeated(text: str, rows: int) -> Column:
    return Column.of(np.array([text], object)).take(np.zeros(rows, int))
