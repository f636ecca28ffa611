"""Reads rows that an ExampleGen has stored as the model's own reader would have read them.

TableExampleGen infers types from the table at hand. One bad cell can thus make text of a column
that held numbers in training, and that must become a status as it does for `Predictor`.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfx_sequences._src.columnar.columns import Column, Table
from tfx_sequences._src.errors import DataError
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.recipe.stored import Step, StoredRecipe
from tfx_sequences._src.serving.reading import RowReader
from tfx_sequences._src.tables.cells import is_leaf
from tfx_sequences._src.time.times import parse_times


class StoredRows(NamedTuple):
    """The tables of an Examples artifact, and the recipe that says how they were made."""

    tables: Iterable[Table]
    recipe: StoredRecipe

    def read(self, reader: RowReader, steps: Sequence[Step]) -> Table:
        """Returns the rows in the types of training, for a model with this reader and steps."""
        self._check_raw(steps)
        whole = Table.concat(list(self.tables))
        table = whole.select([name for name in whole.columns if name in reader.types])
        types = {name: column.kind for name, column in table.columns.items() if column.kind}
        ours, trained = _table_step(self.recipe.steps), _table_step(steps)
        if ours:
            types.update(ours.learnt["types"])
        if ours and trained:
            _check_reading(ours, whole, reader)
        is_read_alike = not trained or (ours is not None and ours.options == trained.options)
        has_its_types = all(types.get(name) == reader.types[name] for name in table.columns)
        if not table.rows or (is_read_alike and has_its_types):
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


def _table_step(steps: Sequence[Step]) -> Step | None:
    return next((step for step in steps[:1] if step.component == TableOptions.SUBJECT), None)


def _check_reading(step: Step, table: Table, reader: RowReader) -> None:
    """Refuses what TableExampleGen has changed in a way that cannot be undone."""
    if (zone := step.options.get("timezone")) != reader.options.timezone:
        raise DataError(
            f"the rows were read with timezone={zone!r}, and those of training with "
            f"timezone={reader.options.timezone!r}. Give TableExampleGen the options of training."
        )
    for name, column in table.columns.items():
        found, trained = step.learnt["types"].get(name, "text"), reader.types.get(name)
        is_respelt = trained == "text" and found != "text" and column.values
        is_rounded = trained == "int" and column.kind == "float"
        if is_respelt or (is_rounded and (np.abs(column.numpy()) >= 2**24).any()):
            raise _misread(name, trained, found)
        outer = name.partition(".")[0]
        is_used = is_leaf(outer, reader.types) and (reader.used is None or outer in reader.used)
        if not trained and is_used and column.lengths[table[outer].lengths == 0].any():
            raise _misread(outer, reader.types[outer], f"an object with {name!r}")


def _misread(name: str, trained: str | None, found: str) -> DataError:
    return DataError(
        f"{name!r} was {trained} in training, but has been read as {found}, which can change its "
        f'values. Give TableExampleGen column_types={{{name!r}: "text"}}.'
    )


def _is_time(column_type: str | None) -> bool:
    return column_type is not None and column_type.startswith(("time", "epoch"))


def _as_arrow(column: Column, holds_times: bool) -> pa.Array:
    values = column.values
    if holds_times and column.kind == "text":
        values = pa.array(parse_times(values), pa.timestamp("ns", "UTC"))
    return Column(values, column.rows, column.lengths).to_lists()
