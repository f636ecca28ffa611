"""Runs the steps of a recipe that lie between raw rows and a model."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from tfx_sequences._src.columnar.columns import Column, Table
from tfx_sequences._src.engine.in_process import run_in_memory
from tfx_sequences._src.errors import DataError, OptionError, listed, prefixed
from tfx_sequences._src.options.times import NO_GAPS
from tfx_sequences._src.options.window import WindowOptions
from tfx_sequences._src.recipe.stored import Step, StoredRecipe
from tfx_sequences._src.sequences.runs import has_any
from tfx_sequences._src.serving.filters import Filter, conformed
from tfx_sequences._src.serving.histories import LABELLED, NO_SPLITS, Windower
from tfx_sequences._src.serving.joining import Join
from tfx_sequences._src.serving.present import Present
from tfx_sequences._src.serving.reading import NoRows, RawRows, RowReader, with_widths
from tfx_sequences._src.serving.regridding import regridded, waits_for_its_steps
from tfx_sequences._src.serving.statuses import Faults, check_readable
from tfx_sequences._src.serving.stored_rows import StoredRows
from tfx_sequences._src.transforms.window.operation import Windowing
from tfx_sequences._src.transforms.window.plan import shape_of

_SHAPING = ("Joiner", "Regridder", "SequenceWindower")
_REPEATED = (*_SHAPING, "FilterMapper")


class RecipeSteps:
    """The steps that serving repeats: all but Oversampler, and those in the model's graph.

    Attributes:
        windower: The last SequenceWindower. Without one, the model's examples are rows.
        filters: The FilterMappers after it, or without one those after all steps that shape rows.
        row_filters: The steps of all other FilterMappers.
        raw_features: The features of the examples that reach the model.
    """

    def __init__(self, recipe: StoredRecipe) -> None:
        if not recipe.steps:
            raise DataError("its recipe has no steps.")
        self._recipe, names = recipe, [step.component for step in recipe.steps]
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
        self._changed_by_filters = {
            name for step in self.row_filters for name in step.learnt.get("changed", ())
        }
        self._labels = self.windower.options.label_columns if self.windower else []
        self._on_rows: list[tuple[Step, Filter | Join | None]] = []
        for at, step in enumerate(on_rows):
            if step.other:
                before = StoredRecipe(steps=recipe.steps[:at])
                join = Join(step, before, self._unused(step, on_rows[at + 1 :], recipe))
                self._on_rows += [(step, join)] if join.needed else []
            elif step.component in _REPEATED:
                self._on_rows.append((step, Filter(step) if _is_filter(step) else None))
        self._joins = {
            join: _OtherTable(join) for _, join in self._on_rows if isinstance(join, Join)
        }
        # For each Joiner, whether predictions need its table.
        self._is_needed = [any(s is t for t, _ in self._on_rows) for s in on_rows if s.other]
        self.uses_now = any(waits_for_its_steps(s) for s in on_rows if s.component == "Regridder")
        self.reader = RowReader.of(recipe.steps[0], self._labels)
        self.reader.used = self._used_columns(recipe)
        self.reader.keys = {
            *recipe.with_role("key"),
            *(name for step in recipe.steps for name in _places(step, ("sequence_key", "on"))),
        }
        self._needed = self._needed_columns()
        raw = outputs[0] if names[0] == "TableExampleGen" else recipe.steps[0].inputs
        self._widths = {
            name: feature.width
            for name, feature in raw.items()
            if feature.width and (self.reader.used is None or name in self.reader.used)
        }

    def require(self, names: set[str]) -> None:
        """Says that these features of the last step's rows are all that will be used."""
        self._needed = names & self.reader.types.keys()
        self.reader.used = None if self._on_rows else names
        self._widths = {name: width for name, width in self._widths.items() if name in names}

    def grouping_columns(self) -> list[str]:
        """Returns raw columns that are equal in any two rows which some step brings together."""
        keys = [set(self.windower.options.sequence_key)] if self.windower else []
        for step, repeater in self._on_rows:
            if isinstance(repeater, Join) and repeater.options.count_feature:
                keys.append(set(repeater.options.on))
            elif not repeater:
                keys.append(set(step.options.get("sequence_key", ())))
        unchanged = self.reader.types.keys() - (self._changed_by_filters if keys else ())
        return sorted(unchanged.intersection(*keys))

    def read(self, rows: RawRows | StoredRows) -> Table:
        return self.admit(self.typed(rows))

    def typed(self, rows: RawRows | StoredRows) -> Table:
        """Returns the rows in the types and widths of training."""
        if isinstance(rows, StoredRows):
            return with_widths(rows.read(self.reader, self._recipe.steps), self._widths)
        with prefixed("TableExampleGen"):
            return with_widths(self.reader.read(rows), self._widths)

    def admit(self, table: Table) -> Table:
        """Checks that `typed` rows have the needed columns, and marks those with a label."""
        if not table.rows:
            raise NoRows
        if lacking := self._needed - table.columns.keys():
            raise DataError(
                f"the table has no column {listed(sorted(lacking))}. The model needs these, "
                f"spelt as in training: {listed(sorted(self._needed))}."
            )
        has_future = self.windower and self.windower.options.known_future
        if not has_future or table.columns.keys().isdisjoint(self._labels):
            return table
        # This is recorded now, since a sum over a step without labels is 0.
        labelled = has_any(table, self._labels)
        return table.with_columns({LABELLED: Column.of(labelled.astype(np.int64))})

    def read_others(self, others: Sequence[RawRows | StoredRows | None], now: Any) -> list[Table]:
        """Reads the tables of the joins that predictions depend on."""
        if not isinstance(others, list | tuple):
            raise OptionError("others should be a list, with a table for each Joiner.")
        if len(others) == len(self._is_needed):
            others = list(itertools.compress(others, self._is_needed))
        if others and not self._joins:
            raise OptionError("this model joins no table. Leave out others, or --other.")
        if len(others) != len(self._joins) or any(rows is None for rows in others):
            wanted = ", and then ".join(map(str, self._joins))
            raise OptionError(f"this model joins {wanted}. Pass just that as others, or --other.")
        return [
            table.read(rows, now) for table, rows in zip(self._joins.values(), others, strict=True)
        ]

    def prepare(
        self,
        table: Table,
        others: Sequence[Table],
        faults: Faults | None,
        all_windows: bool,
        present: Present,
    ) -> Table:
        """Runs the steps before the windower. `faults` records the rows that have no place."""
        other_of, checks_places = dict(zip(self._joins, others, strict=True)), True
        for number, (step, repeater) in enumerate(self._on_rows):
            if faults is not None and checks_places and isinstance(repeater, Join):
                time = repeater.options.order_by[:1]
                if time and self.reader.types.get(time[0]) == "text":
                    table = faults.without_placeless(table, time, time[0])
            elif faults is not None and checks_places and not repeater:
                table, checks_places = self._placed(table, faults, step.options), False
            if not table.rows:
                return table
            if isinstance(repeater, Filter):
                table = repeater.on_rows(table)
            elif isinstance(repeater, Join):
                table = repeater.apply(table, other_of[repeater])
            else:
                table = conformed(table, {name: f.type for name, f in step.inputs.items()})
                if step.component == "Regridder":
                    table = regridded(
                        table, step, self._reach(number, all_windows), present, number, faults
                    )
                else:
                    table = _windowed(table, step)
        if faults is not None and checks_places and self.windower and table.rows:
            return self._placed(table, faults, dict(self.windower.options))
        return table

    def _placed(self, table: Table, faults: Faults, options: Mapping[str, Any]) -> Table:
        time, *_ = order_by = options["order_by"]
        unread = time if self.reader.types.get(time) == "text" else None
        names = [*options.get("sequence_key", ()), *order_by]
        return faults.without_placeless(table, names, unread)

    def _reach(self, number: int, all_windows: bool) -> int | None:
        """Returns how many steps of this Regridder the newest window needs, if that is all."""
        if self.windower and number + 1 == len(self._on_rows) and not all_windows:
            return shape_of(self.windower.options).reach + 1
        return None

    def keeps_keys(self, given: Table, keys: Table) -> bool:
        """Tells whether the sequences' `keys` can be compared with those in the `given` rows."""
        changed = self._changed_by_filters
        return bool(keys.columns) and all(
            name not in changed and given[name].kind == key.kind and given[name].lengths.max() <= 1
            for name, key in keys.columns.items()
        )

    def _unused(self, join: Step, later: Sequence[Step], recipe: StoredRecipe) -> set[str]:
        """Returns the features of a Joiner that give only labels, or that nothing reads."""
        added = set(join.learnt["features"])
        places = {name for step in later for name in _places(step)}
        if self.windower:
            inputs = {*self.windower.options.input_columns(self.windower.columns)}
        else:
            inputs = {*(recipe.model_inputs or added)}
        may_be_read = any(map(_is_filter, later)) or (self.filters and not self.windower)
        return (added.intersection(self._labels) if may_be_read else added) - inputs - places

    def _needed_columns(self) -> set[str]:
        """Returns the table's columns without which no window can be made, where that is known."""
        if not self.windower or self.row_filters:
            return set()
        keys = [name for join in self._joins for name in join.options.places]
        inputs = self.windower.options.input_columns(self.windower.columns)
        return {*keys, *inputs} & {*self.reader.types}

    def _used_columns(self, recipe: StoredRecipe) -> Collection[str] | None:
        """Returns the columns that predictions depend on, or None if a filter may read any."""
        if self.row_filters:
            return None
        if not self.windower:
            return None if self.filters or self._on_rows else recipe.model_inputs or None
        places = [name for step, _ in self._on_rows for name in _places(step)]
        o = self.windower.options
        inputs = o.input_columns(self.windower.columns)
        return {*places, *inputs, *(o.label_columns if o.known_future else ())}


class _OtherTable:
    """Reads a Joiner's other table, and repeats the steps that it went through."""

    def __init__(self, join: Join) -> None:
        self._join, recipe = join, join.other
        if any(step.other for step in recipe.steps):
            raise DataError(f"{join} was itself joined. Join each table to the rows instead.")
        # Rows from another ExampleGen have no steps, and are read by their types.
        steps = recipe.steps or (Step(component="", options={}, inputs=recipe.features),)
        self._steps = RecipeSteps(recipe.model_copy(update={"steps": steps}))
        o = join.options
        self._steps.reader.keys = {*self._steps.reader.keys, *(o.other_on or o.on)}
        if not (self._steps.filters or self._steps.row_filters):
            taken = [] if o.count_feature else [*o.order_by[1:], *join.needed]
            self._steps.require({*o.other_places, *taken})

    def read(self, rows: RawRows | StoredRows, now: Any) -> Table:
        with prefixed(str(self._join)):
            try:
                table = self._steps.read(rows)
            except NoRows:
                return Table(0, {})
            check_readable(table)  # An older row could stand in for such a one unnoticed.
            table = self._steps.prepare(table, [], None, True, Present(now))
            for step in self._steps.filters:
                table = step.on_rows(table) if table.rows else table
            return Table(table.rows, table.features)


def _is_filter(step: Step) -> bool:
    return step.component == "FilterMapper"


def _places(step: Step, options: Sequence[str] = ("sequence_key", "on", "order_by")) -> list[str]:
    """Returns the columns that a step takes for keys and times."""
    return [name for option in options for name in step.options.get(option, ())]


def _windowed(table: Table, step: Step) -> Table:
    """Runs a SequenceWindower whose windows are the rows of a later one."""
    options = WindowOptions.parse(step.options)
    changes = {**NO_SPLITS, "allow_empty": True, "max_gap": options.max_gap or NO_GAPS}
    return run_in_memory(Windowing(options.model_copy(update=changes)), table).table()
