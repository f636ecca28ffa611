"""Runs the steps of a recipe that lie between raw rows and a model."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from tfx_sequences._src.columnar.columns import Column, Table
from tfx_sequences._src.engine.in_process import run_in_memory
from tfx_sequences._src.errors import DataError, listed, prefixed
from tfx_sequences._src.options.times import NO_GAPS
from tfx_sequences._src.options.window import WindowOptions
from tfx_sequences._src.recipe.stored import Step, StoredRecipe
from tfx_sequences._src.sequences.runs import has_any
from tfx_sequences._src.serving.filters import Filter, conformed
from tfx_sequences._src.serving.histories import LABELLED, NO_SPLITS, Windower
from tfx_sequences._src.serving.reading import RawRows, RowReader
from tfx_sequences._src.serving.regridding import regridded, waits_for_its_steps
from tfx_sequences._src.serving.statuses import Faults, moment
from tfx_sequences._src.time.clock import Clock
from tfx_sequences._src.transforms.window.operation import Windowing
from tfx_sequences._src.transforms.window.plan import shape_of

_SHAPING = ("Regridder", "SequenceWindower")
_REPEATED = (*_SHAPING, "FilterMapper")


class RecipeSteps:
    """The steps that serving repeats: all but Oversampler, and those in the model's graph.

    Attributes:
        windower: The last SequenceWindower. Without one, the model's examples are rows.
        filters: The FilterMappers after it, or without one those after the last Regridder.
        row_filters: The steps of all other FilterMappers.
        raw_features: The features of the examples that reach the model.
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
            grids = [step.options["step"] for step in on_rows if step.component == "Regridder"]
            self.windower = Windower(on_rows[-1], outputs[last], grids[-1] if grids else None)
            on_rows = on_rows[:-1]
        self.row_filters = list(filter(_is_filter, on_rows))
        self._on_rows = [
            (step, Filter(step) if _is_filter(step) else None)
            for step in on_rows
            if step.component in _REPEATED
        ]
        self.uses_now = any(waits_for_its_steps(s) for s in on_rows if s.component == "Regridder")
        self._labels = self.windower.options.label_columns if self.windower else []
        self.reader = RowReader.of(recipe.steps[0], self._labels)
        self.reader.used = self._used_columns(recipe)
        self._needed = self._needed_columns()

    def read(self, rows: RawRows) -> Table:
        with prefixed("TableExampleGen"):
            table = self.reader.read(rows)
        if not table.rows:
            raise DataError("the table has no rows.")
        if lacking := self._needed - table.columns.keys():
            raise DataError(
                f"the table has no column {listed(sorted(lacking))}. The model needs these, "
                f"spelt as in training: {listed(sorted(self._needed))}."
            )
        if not (self.windower and self.windower.options.known_future):
            return table
        # This is recorded now, since a sum over a step without labels is 0.
        labelled = has_any(table, self._labels)
        may_come_later = self.row_filters or not table.columns.keys() >= set(self._labels)
        if labelled.any() or not may_come_later:
            return table.with_columns({LABELLED: Column.of(labelled.astype(np.int64))})
        return table

    def prepare(self, table: Table, faults: Faults | None, all_windows: bool, now: Any) -> Table:
        """Runs the steps before the windower. `faults` records the rows without key or time."""
        for step, row_filter in self._on_rows:
            if not table.rows:
                return table
            if row_filter:
                table = row_filter.on_rows(table)
                continue
            if faults is not None:
                table, faults = self._placed(table, faults, step.options), None
            table = conformed(table, {name: feature.type for name, feature in step.inputs.items()})
            if step.component == "Regridder":
                table = self._regridded(table, step, all_windows, now)
            else:
                table = _windowed(table, step)
        if faults is not None and self.windower and table.rows:
            return self._placed(table, faults, dict(self.windower.options))
        return table

    def _placed(self, table: Table, faults: Faults, options: Mapping[str, Any]) -> Table:
        time, *_ = order_by = options["order_by"]
        unread = time if self.reader.types.get(time) == "text" else None
        names = [*options.get("sequence_key", ()), *order_by]
        return faults.without_placeless(table, names, unread)

    def _regridded(self, table: Table, step: Step, all_windows: bool, now: Any) -> Table:
        reach = None
        if self.windower and step is self._on_rows[-1][0] and not all_windows:
            reach = shape_of(self.windower.options).reach + 1  # The newest window needs no more.
        if now is not None:
            time, zone = step.options["order_by"][0], step.options.get("timezone")
            now = moment(now, Clock(time, table[time].kind, 0, 0), zone)
        return regridded(table, step, reach, now)

    def keeps_keys(self, given: Table, keys: Table) -> bool:
        """Tells whether the sequences' `keys` can be compared with those in the `given` rows."""
        changed = {name for step in self.row_filters for name in step.learnt.get("changed", ())}
        return bool(keys.columns) and all(
            name not in changed and given[name].kind == key.kind and given[name].lengths.max() <= 1
            for name, key in keys.columns.items()
        )

    def _needed_columns(self) -> set[str]:
        """Returns the table's columns without which no window can be made, where that is known."""
        if not self.windower or self.row_filters:
            return set()
        return {*self.windower.options.input_columns(self.windower.columns)} & {*self.reader.types}

    def _used_columns(self, recipe: StoredRecipe) -> Collection[str] | None:
        """Returns the columns that predictions depend on, or None if a filter may read any."""
        if self.row_filters:
            return None
        if not self.windower:
            return None if self.filters or self._on_rows else recipe.model_inputs or None
        shaping = [step.options for step in recipe.steps if step.component in _SHAPING]
        places = [name for o in shaping for name in (*o.get("sequence_key", ()), *o["order_by"])]
        o = self.windower.options
        inputs = o.input_columns(self.windower.columns)
        return {*places, *inputs, *(o.label_columns if o.known_future else ())}


def _is_filter(step: Step) -> bool:
    return step.component == "FilterMapper"


def _windowed(table: Table, step: Step) -> Table:
    """Runs a SequenceWindower whose windows are the rows of a later one."""
    options = WindowOptions.parse(step.options)
    changes = {**NO_SPLITS, "allow_empty": True, "max_gap": options.max_gap or NO_GAPS}
    return run_in_memory(Windowing(options.model_copy(update=changes)), table).table()
