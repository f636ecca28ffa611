"""Reads rows that an ExampleGen has stored as the model's own reader would have read them.

TableExampleGen infers types from the table at hand. One bad cell can thus make text of a column
that held numbers in training, and that must become a status as it does for `Predictor`.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from tfx_sequences._src.columnar.columns import Column, Table
from tfx_sequences._src.errors import DataError
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.recipe.stored import Step, StoredRecipe
from tfx_sequences._src.serving.reading import RowReader
from tfx_sequences._src.time.times import parse_times

_KEEP_THEIR_SPELLING = ("text", "int")


class StoredRows(NamedTuple):
    """The tables of an Examples artifact, and the recipe that says how they were made."""

    tables: Iterable[Table]
    recipe: StoredRecipe

    def read(self, reader: RowReader, steps: Sequence[Step]) -> Table:
        """Returns the rows in the types of training, for a model with this reader and steps."""
        self._check_raw(steps)
        table = Table.concat(list(self.tables))
        table = table.select([name for name in table.columns if name in reader.types])
        types = {name: column.kind for name, column in table.columns.items() if column.kind}
        first = self.recipe.steps[0] if self.recipe.steps else None
        options: Mapping[str, Any] = {}
        if first and first.component == TableOptions.SUBJECT:
            types, options = {**types, **first.learnt["types"]}, first.options
            _check_reading(first, table, reader, steps[0])
        is_alike = all(types.get(name) == reader.types[name] for name in table.columns)
        if not table.rows or (is_alike and options == steps[0].options):
            return table
        arrays = {
            name: _as_arrow(column, _is_time(types.get(name)) and _is_time(reader.types[name]))
            for name, column in table.columns.items()
        }
        return reader.read(pa.table(arrays)) if arrays else table

    def _check_raw(self, steps: Sequence[Step]) -> None:
        """Refuses rows that have been through a step already. A filter may only choose rows."""
        for done in self.recipe.steps:
            like = [step for step in steps if step.component == done.component]
            if done.component == "FilterMapper":
                like = [step for step in like if step.code == done.code]
            if like and done.component != TableOptions.SUBJECT:
                raise DataError(
                    f"the rows have been through a {done.component}, and the model repeats that "
                    "step itself. Pass the raw rows, as TableExampleGen writes them."
                )


def _check_reading(step: Step, table: Table, reader: RowReader, trained: Step) -> None:
    """Refuses what TableExampleGen has changed in a way that cannot be undone."""
    if trained.component != TableOptions.SUBJECT:
        return
    if (zone := step.options.get("timezone")) != reader.options.timezone:
        raise DataError(
            f"the rows were read with timezone={zone!r}, and those of training with "
            f"timezone={reader.options.timezone!r}. Give TableExampleGen the options of training."
        )
    for name, column in table.columns.items():
        found = step.learnt["types"].get(name, "text")
        if reader.types[name] == "text" and found not in _KEEP_THEIR_SPELLING and column.values:
            raise DataError(
                f"{name!r} was text in training, but has been read as {found}, which changes its "
                f'spelling. Give TableExampleGen column_types={{{name!r}: "text"}}.'
            )


def _is_time(column_type: str | None) -> bool:
    return column_type is not None and column_type.startswith(("time", "epoch"))


def _as_arrow(column: Column, holds_times: bool) -> pa.Array:
    values = column.values
    if holds_times and column.kind == "text":
        values = pa.array(parse_times(values), pa.timestamp("ns", "UTC"))
    return Column(values, column.rows, column.lengths).to_lists()
