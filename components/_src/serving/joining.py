"""Repeats a recipe's Joiner step on the rows to predict from."""

import logging
from collections.abc import Collection

import numpy as np

from tfx_sequences._src.columnar.block import Block
from tfx_sequences._src.columnar.columns import HIDDEN, Column, Table
from tfx_sequences._src.engine.in_process import run_in_memory
from tfx_sequences._src.engine.operation import Upstream
from tfx_sequences._src.errors import listed
from tfx_sequences._src.options.join import JoinOptions
from tfx_sequences._src.recipe.stored import Step, StoredRecipe
from tfx_sequences._src.serving.filters import conformed
from tfx_sequences._src.transforms.join.operation import OTHER, Joining

_ROW = HIDDEN + "row"

_logger = logging.getLogger("tfx_sequences")


class Join:
    """A Joiner step, and the steps before it.

    Args:
        unused: The columns that no prediction depends on.

    Attributes:
        other: The recipe of the other table.
        needed: The features that it adds and that predictions depend on.
    """

    def __init__(self, step: Step, before: StoredRecipe, unused: Collection[str]) -> None:
        self.options, self.other = JoinOptions.parse(step.options), step.other or StoredRecipe()
        self.needed = [name for name in step.learnt["features"] if name not in unused]
        self._before, self._inputs = before, step.inputs

    def __str__(self) -> str:
        return f"the table that gives {listed(self.needed)}"

    def apply(self, rows: Table, other: Table) -> Table:
        """Returns the rows in their order, with the needed features."""
        o = self.options
        # A count that is needed is an input, so the newest row must not count later events.
        o = o.model_copy(
            update={"max_age": None} if o.count_feature else {"features": (*self.needed,)}
        )
        rows = conformed(rows, {name: self._inputs[name].type for name in o.places})
        other = conformed(other, {name: f.type for name, f in self.other.features.items()})
        rows = rows.with_columns({_ROW: Column.of(np.arange(rows.rows))})
        operation = Joining(o, None, Upstream(self._before), Upstream(self.other))
        run = run_in_memory(operation, [Block("rows", rows), Block(OTHER, other)])
        if operation.summarize(run.counters).figures.get("rows_matched") == 0:
            _logger.warning("Joiner: no row has a match in %s.", self)
        joined = run.table()
        names = [name for name in joined.columns if name != _ROW]
        return joined.select(names).take(np.argsort(joined[_ROW].numpy()))
