"""Repeats a recipe's Regridder step on the rows to predict from."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tfx_sequences._src.columnar.block import Block, table_of
from tfx_sequences._src.columnar.columns import Column, Table
from tfx_sequences._src.columnar.hashing import hash_rows
from tfx_sequences._src.engine.counters import Counters
from tfx_sequences._src.engine.in_process import run_in_memory
from tfx_sequences._src.errors import DataError, prefixed
from tfx_sequences._src.formats.recipe_v1 import has_version_1_rules
from tfx_sequences._src.options.regrid import FILLS_TO_NEWEST, RegridOptions
from tfx_sequences._src.recipe.stored import Step
from tfx_sequences._src.sequences.order import KEY, TIME, differs_from_previous
from tfx_sequences._src.serving import statuses
from tfx_sequences._src.serving.histories import LABELLED
from tfx_sequences._src.serving.present import Present
from tfx_sequences._src.time import durations
from tfx_sequences._src.time.clock import Clock
from tfx_sequences._src.time.durations import FixedStep
from tfx_sequences._src.transforms.regrid import events
from tfx_sequences._src.transforms.regrid.filling import SKIPS, Filling, within_reach
from tfx_sequences._src.transforms.regrid.operation import Regridding, RegridPlan
from tfx_sequences._src.transforms.regrid.readings import Readings
from tfx_sequences._src.transforms.regrid.summaries import Aggregates, finished, only_where

_LABELLED_FEATURE = "(labelled)"  # Regridder keeps only features.
_MOST_STEPS_FILLED = 5_000_000


class TooManySteps(DataError):
    """So many empty steps would be filled that they must not be held at once."""


class _ServingRegridding(Regridding):
    """Regrids rows that have their order columns already, with the readings of training.

    Attributes:
        newest: The number of the step up to which sequences of events are filled, if any.
    """

    HIDDEN_OUTPUTS = (KEY, TIME, SKIPS)

    def __init__(
        self, options: RegridOptions, readings: Readings | None, reach: int | None
    ) -> None:
        super().__init__(options)
        self._readings, self._reach, self._surveys = readings, reach, False
        self.newest = np.array([events.NO_STEP])

    def _assign_steps(self, block: Block) -> Iterator[Any]:
        return self._reduce(block.split, table_of(block))

    def _plan(self, counters: Counters, samples: list[Any]) -> tuple[Any, RegridPlan]:
        sorting, plan = super()._plan(counters, samples)
        return sorting, plan._replace(readings=self._readings, newest=self.newest)

    def _within_reach(self, filled: np.ndarray) -> np.ndarray:
        return within_reach(filled, self._reach)

    def _filled(self, filling: Filling, most_rows: int) -> Iterator[Table]:
        return filling.tables(most_rows, self._reach)

    def _finished(self, summaries: Table, plan: RegridPlan) -> dict[str, Column]:
        """Makes infinity, which gets a status, of a sum that is too large or is `inf - inf`."""
        return finished(summaries, plan.aggregates, plan.schema, to_infinity=True)

    def _check_size(self, added_rows: int, size: int) -> None:
        if added_rows > _MOST_STEPS_FILLED:
            raise TooManySteps(
                f"{added_rows:,} empty steps would be filled, and a prediction fills at most "
                f"{_MOST_STEPS_FILLED:,}. Pass fewer rows, or leave out all_windows."
            )
        super()._check_size(added_rows, size)


class _Version1Regridding(_ServingRegridding):
    """Applies the rules that `has_version_1_rules` describes."""

    def grid(self, kind: str | None, oldest: Any = 0, newest: Any = 0) -> durations.TimeStep:
        step = super().grid(kind, oldest, newest)
        return FixedStep(step.size, step.origin) if isinstance(step, FixedStep) else step

    def _tie_ranks(self, table: Table, aggregates: Aggregates) -> dict[str, np.ndarray]:
        tied = super()._tie_ranks(table, aggregates)
        return {name: hash_rows(table.select([name])) for name in tied}

    def _whole_sums(self, steps: Table, plan: RegridPlan) -> dict[str, np.ndarray]:
        return {}


def regridded(
    table: Table,
    step: Step,
    reach: int | None = None,
    present: Present | None = None,
    number: int = 0,
    faults: statuses.Faults | None = None,
) -> Table:
    """Regrids these rows, which may lack the columns that hold labels.

    Where rows are summed or counted, a sequence's newest step is left out unless it is over.

    Args:
        reach: Only so many empty steps are filled at each end of a long hole. `SKIPS` marks the row
            after those that are left out.
        number: The step's place in its recipe, under which `present` knows it.
        faults: With it, rows that would be added up but lie in the future are noted and left out.
    """
    options = RegridOptions.parse(step.options)
    aggregate = options.aggregates({name: c.kind for name, c in table.features.items()})
    if table[LABELLED].kind:
        aggregate[_LABELLED_FEATURE] = "max"
        table = table.with_columns({_LABELLED_FEATURE: table[LABELLED]})
    readings = Readings(**step.learnt["readings"]) if "readings" in step.learnt else None
    rules = _Version1Regridding if has_version_1_rules(step.learnt) else _ServingRegridding
    operation = rules(options.model_copy(update={"aggregate": aggregate}), readings, reach)
    with prefixed(operation.name):
        rows = operation.ordering.with_order_columns(Table(table.rows, table.features))
    kind, happened = rows[options.time].kind, _have_happened(rows, operation.options)
    clock, grid = Clock(options.time, kind, 0, 0), operation.grid(kind)
    present = present or Present()
    if faults is not None and waits_for_its_steps(step):
        future = happened & present.are_future(rows[TIME].numpy(), clock, grid, options.timezone)
        if future.any():
            faults.note(rows, statuses.where(future, "a row lies in the future"))
            rows, happened = rows.take(np.flatnonzero(~future)), happened[~future]
        if not rows.rows:
            return Table(0, {})
    times = rows[TIME].numpy()[happened]
    now = until = None
    if present.now is not None:
        now = until = present.moment(clock, options.timezone)
    elif step.learnt.get(FILLS_TO_NEWEST) or waits_for_its_steps(step):
        until = present.events_complete_until(number, times, kind, grid, options.timezone)
    if step.learnt.get(FILLS_TO_NEWEST) and until is not None:
        operation.newest = grid.index_of(np.array([until])).astype(np.int64) - 1
    steps = run_in_memory(operation, rows).table()
    if waits_for_its_steps(step) and len(times):
        keys = rows[KEY].numpy()[happened]
        running = _running_steps(keys, times, grid, readings, now if readings else until)
        steps = _without(steps, *running, values=[*aggregate, options.count_feature])
    columns = {LABELLED if n == _LABELLED_FEATURE else n: c for n, c in steps.features.items()}
    if reach is not None and SKIPS in steps.columns:
        columns[SKIPS] = steps[SKIPS]
    return Table(steps.rows, columns)


def waits_for_its_steps(step: Step) -> bool:
    """Checks whether this Regridder leaves out a step that is not over yet."""
    return RegridOptions.parse(step.options).adds_up and not has_version_1_rules(step.learnt)


def _running_steps(
    keys: np.ndarray,
    times: np.ndarray,
    grid: durations.TimeStep,
    readings: Readings | None,
    until: Any,
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the sorted keys of the sequences whose newest step is not over, and its number."""
    keys, sequence = np.unique(keys, return_inverse=True)
    newest = np.full(len(keys), times.min())
    np.maximum.at(newest, sequence, times)
    index = grid.index_of(newest)
    ends = grid.start_of(index + 1)
    running = np.full(len(keys), True) if until is None else ends > until
    if readings:
        running &= readings.any_due(keys, newest, ends)
    return keys[running], index[running]


def _have_happened(rows: Table, options: RegridOptions) -> np.ndarray:
    """Marks the past rows. Empty rows, and those with only future values, do not count."""
    if _LABELLED_FEATURE in rows.columns:
        return rows[_LABELLED_FEATURE].filled(1, "int").numpy() > 0
    return events.have_happened(rows, options, options.aggregate)


def _without(steps: Table, keys: np.ndarray, index: np.ndarray, values: list[Any]) -> Table:
    """Ends the history of each of these sequences before its step of that number."""
    if not len(keys):
        return steps
    place = np.searchsorted(keys, steps[KEY].numpy()).clip(max=len(keys) - 1)
    is_cut, ahead = keys[place] == steps[KEY].numpy(), steps[TIME].numpy() - index[place]
    is_over = ~is_cut | (ahead < 0)
    if _LABELLED_FEATURE in steps.columns:  # The rows stay, for the values that are known ahead.
        has_label = steps[_LABELLED_FEATURE].filled(1, "int").numpy() > 0
        is_past = (has_label | (is_cut & (ahead == -1))) & is_over
        return steps.with_columns({_LABELLED_FEATURE: Column.of(is_past.astype(np.int64))})
    # A sequence without an earlier step keeps an empty row, so that it gets a status.
    emptied = {name: only_where(steps[name], is_over) for name in values if name}
    kept = is_over | differs_from_previous(steps, [KEY])
    return steps.with_columns(emptied).take(np.flatnonzero(kept))
