"""The steps of a recipe that lie between raw rows and a model."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from tfx_sequences._src.engine.in_process import run_stages
from tfx_sequences._src.engine.operation import Operation
from tfx_sequences._src.errors import DataError, prefixed
from tfx_sequences._src.operations.windowing.operation import Windowing
from tfx_sequences._src.options.window import WindowOptions
from tfx_sequences._src.recipe.stored import Feature, Step, StoredRecipe
from tfx_sequences._src.records.block import Block, table_of
from tfx_sequences._src.records.columns import Column, Table
from tfx_sequences._src.serving.filters import Filter, conformed
from tfx_sequences._src.serving.histories import (
    ANSWERED,
    Windower,
    answer_columns,
    has_any,
    without_splits,
)
from tfx_sequences._src.serving.reading import RowReader, Rows
from tfx_sequences._src.serving.regridding import regridded

_SHAPING = ("Regridder", "SequenceWindower")
_REPEATED = (*_SHAPING, "FilterMapper")


class Steps:
    """A model's graph repeats BatchNormalizer, and Oversampler is for training. These are the rest.

    Attributes:
        windower: the last SequenceWindower. Without one, the model's examples are rows.
        filters: those that follow it, or without one those that follow the last Regridder.
        row_filters: the steps of the others.
        raw_features: the features of the examples that come out, if they are recorded.
    """

    def __init__(self, recipe: StoredRecipe) -> None:
        if not recipe.steps:
            raise DataError("its recipe has no steps.")
        names = [step.component for step in recipe.steps]
        stop = names.index("BatchNormalizer") if "BatchNormalizer" in names else len(names)
        for name in set(_SHAPING) & set(names[stop:]):
            raise DataError(f"{name} comes after BatchNormalizer, which only the model can repeat.")
        outputs = [*(step.inputs for step in recipe.steps[1:]), recipe.features]
        self.raw_features = outputs[stop - 1] if stop else recipe.steps[0].inputs

        last = max((at for at in range(stop) if names[at] in _SHAPING), default=-1)
        self.filters = [Filter(s) for s in recipe.steps[last + 1 : stop] if _is_filter(s)]
        self.windower: Windower | None = None
        on_rows = recipe.steps[: last + 1]
        if on_rows and on_rows[-1].component == "SequenceWindower":
            self.windower = _windower(on_rows, outputs[last])
            on_rows = on_rows[:-1]
        self.row_filters = list(filter(_is_filter, on_rows))
        self._on_rows = [self._repeat(step) for step in on_rows if step.component in _REPEATED]
        self._answers = answer_columns(self.windower.options) if self.windower else []
        self.reader = RowReader.of(recipe.steps[0], self._answers)

    def read(self, rows: Rows) -> Table:
        with prefixed("TableExampleGen"):
            table = self.reader.read(rows)
        if not table.rows:
            raise DataError("the table has no rows.")
        if not (self.windower and self.windower.options.known_future):
            return table
        # Noted now, since a sum over a step without answers is 0.
        answered = has_any(table, self._answers)
        may_come_later = self.row_filters or not table.columns.keys() >= set(self._answers)
        if answered.any() or not may_come_later:
            return table.with_columns({ANSWERED: Column.of(answered.astype(np.int64))})
        return table

    def prepare(self, table: Table) -> Table:
        """The rows as the windower gets them."""
        for repeat in self._on_rows:
            table = repeat(table) if table.rows else table
        return table

    @staticmethod
    def _repeat(step: Step) -> Callable[[Table], Table]:
        if _is_filter(step):
            return Filter(step).on_rows
        kinds = {name: feature.type for name, feature in step.inputs.items()}
        if step.component == "Regridder":
            return lambda table: regridded(conformed(table, kinds), step)
        windowing = Windowing(without_splits(WindowOptions.parse(step.options)))
        return lambda table: _run(windowing, conformed(table, kinds))


def _is_filter(step: Step) -> bool:
    return step.component == "FilterMapper"


def _windower(steps: Sequence[Step], written: Mapping[str, Feature]) -> Windower:
    """For the last of these steps."""
    grids = [step.options["step"] for step in steps if step.component == "Regridder"]
    kinds = {name: feature.type for name, feature in written.items()}
    options = WindowOptions.parse(steps[-1].options)
    grid, smallest_step = (
        grids[-1] if grids else None,
        (steps[-1].learnt.get("typical_steps") or [None])[0],
    )
    return Windower(options, list(steps[-1].inputs), kinds, grid, smallest_step)


def _run(operation: Operation, table: Table) -> Table:
    with prefixed(operation.name):
        blocks, _ = run_stages([Block("rows", table)], operation.stages())
    return Table.concat([table_of(block) for block in blocks])
