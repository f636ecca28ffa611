"""Cells that have been looked at, and wait for their columns' types."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tfx_sequences._src.engine.tally import Tally
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.records.columns import Column, Table
from tfx_sequences._src.tables import forms, merged
from tfx_sequences._src.tables.cells import Cells
from tfx_sequences._src.tables.convert import convert
from tfx_sequences._src.tables.decimals import Decimals
from tfx_sequences._src.tables.joined import joined
from tfx_sequences._src.tables.numerals import plain_numerals
from tfx_sequences._src.tables.readings import Observation, Reading, declared_types


class _Numbers(NamedTuple):
    """A column of plain numbers. `lengths` are as in `Column`."""

    values: Decimals
    lengths: np.ndarray | int
    spellings: merged.Spellings


class Observed(NamedTuple):
    """`cells` lacks the columns that are in `numbers`."""

    cells: Cells
    numbers: dict[str, _Numbers]

    def converted(
        self, readings: Mapping[str, Reading], options: TableOptions, tally: Tally
    ) -> tuple[Table, np.ndarray]:
        """The typed columns, and which rows to keep. Notes their spellings in `tally`."""
        rows, declared = len(self.cells.lines), declared_types(options)
        texts, ready, spellings = dict(self.cells.columns), {}, {}
        for name, numbers in self.numbers.items():
            reading = readings[name]
            values = numbers.values.as_type(reading.type, reading.mark(self.cells.style))
            if values is None:
                texts[name] = Column(numbers.values.texts(), rows, numbers.lengths)
            else:
                ready[name] = Column(values, rows, numbers.lengths)
                spellings[name] = numbers.spellings
        texts = {name: texts[name] for name in readings if name in texts}
        cells = dataclasses.replace(self.cells, columns=texts)
        table, keep = convert(cells, readings, options)
        for name in texts.keys() - declared.keys():
            spellings[name] = merged.spellings(cells, name, readings[name])
        tally.absorb(merged.noted(spellings, readings))
        return table.with_columns(ready), keep


def observed(parts: Sequence[Cells], options: TableOptions) -> tuple[Observed, list[Observation]]:
    """Joins like parts, and notes what each column shows."""
    cells, declared = joined(parts), declared_types(options)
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
            found = _evidence(cells, parts, name, declared.get(name) == "time")
        seen += [Observation(name, cells.style, evidence) for evidence in found]
    return Observed(dataclasses.replace(cells, columns=texts), numbers), seen


def _evidence(
    cells: Cells, parts: Sequence[Cells], name: str, is_time: bool
) -> list[forms.Evidence]:
    observe = forms.observe_times if is_time else forms.observe
    found = observe(cells, name)
    filled = [part for part in parts if len(part.lines)]
    # One file's text would hide the next one's numbers. Years that differ by file show no order.
    if len(filled) > 1 and (found.keys() == {"text"} or "year_first" in found):
        return [observe(part, name) for part in filled]
    return [found]
