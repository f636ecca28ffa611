"""Cells that have been looked at, and wait for their columns' types."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tfx_sequences._src.columnar.columns import Column
from tfx_sequences._src.engine.counters import Counters
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.tables import forms, merged
from tfx_sequences._src.tables.bare_values import Written, bare_values
from tfx_sequences._src.tables.cells import Cells
from tfx_sequences._src.tables.convert import Converted, convert
from tfx_sequences._src.tables.decimals import Decimals
from tfx_sequences._src.tables.empty_cells import filled
from tfx_sequences._src.tables.joined import joined
from tfx_sequences._src.tables.numerals import plain_numerals
from tfx_sequences._src.tables.readings import STORED_AS_TEXT, Observation, Reading


class _Numbers(NamedTuple):
    """A column of plain numbers. `lengths` are as in `Column`."""

    values: Decimals
    lengths: np.ndarray | int
    spellings: merged.Spellings


class Observed(NamedTuple):
    """Columns of bare values, with what was `written` in case they turn out to be text.

    `cells` lacks the columns that are in `numbers`.
    """

    cells: Cells
    numbers: dict[str, _Numbers]
    written: dict[str, Written]

    def converted(
        self, readings: Mapping[str, Reading], options: TableOptions, counters: Counters
    ) -> Converted:
        """The typed columns. Notes their spellings in `counters`."""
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
            spellings[name] = merged.spellings(cells, name, readings[name])
        counters.absorb(merged.noted(spellings, readings))
        if names := self.written.keys() & set(options.drop_if_missing):
            lacking = np.logical_or.reduce([converted.table[name].lengths == 0 for name in names])
            converted.dropped["ambiguous_times"] &= ~lacking
            converted.dropped["rows_missing_a_value"] = lacking
        return converted


def observed(parts: Sequence[Cells], options: TableOptions) -> tuple[Observed, list[Observation]]:
    """Joins like parts, and notes what each column shows."""
    whole, declared = joined(parts), options.declared_types
    cells, written = _bare(whole, whole.columns.keys() - declared.keys(), options)
    texts, numbers, seen = {}, {}, []
    for name, column in cells.columns.items():
        may_be_numbers = declared.get(name, "float") in ("int", "float")
        if numerals := plain_numerals(column.values) if may_be_numbers else None:
            spellings = {} if name in declared else merged.number_spellings(cells, name, numerals)
            lengths = np.array(column.lengths) if column.width is None else column.width
            numbers[name] = _Numbers(Decimals.of(numerals), lengths, spellings)
            found = [forms.observe(cells, name, numerals)]
        else:
            texts[name] = column
            observe = forms.observe_times if declared.get(name) == "time" else forms.observe
            found = [observe(cells, name)]
            # One file's text would hide the next one's numbers. Years that differ by file show no
            # order.
            filled_parts = [part for part in parts if len(part.lines)]
            if len(filled_parts) > 1 and (found[0].keys() == {"text"} or "year_first" in found[0]):
                changed = written.keys() & {name}
                found = [observe(_bare(part, changed, options)[0], name) for part in filled_parts]
            if name in written and cells.typed.get(name) == "text":
                found.append({STORED_AS_TEXT: whole.place(name, 0)})
        seen += [Observation(name, cells.style, evidence) for evidence in found]
    return Observed(dataclasses.replace(cells, columns=texts), numbers, written), seen


def _bare(
    cells: Cells, names: Iterable[str], options: TableOptions
) -> tuple[Cells, dict[str, Written]]:
    """With these columns as they are unless they are text, and their cells that have changed."""
    columns, written = {}, {}
    for name in (name for name in names if cells.typed.get(name) != "name"):
        column, changed = bare_values(cells.columns[name], options)
        if changed:
            fill = options.fill_missing.get(name)
            columns[name], written[name] = filled(column, fill) if fill else column, changed
    if not columns:
        return cells, written
    return dataclasses.replace(cells, columns={**cells.columns, **columns}), written
