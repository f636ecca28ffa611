"""Makes the windows to predict from, and explains why a sequence has none at its newest row.

All rows form one sorted range, which SequenceWindower's own `Windows` fills and assembles.
"""

import dataclasses
import functools
import logging
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from tfx_sequences._src.columnar.columns import HIDDEN, Column, Table
from tfx_sequences._src.columnar.hashing import hash_rows
from tfx_sequences._src.columnar.schema import FeatureSchema, Schema
from tfx_sequences._src.engine.counters import Counters
from tfx_sequences._src.errors import listed, text
from tfx_sequences._src.options.window import KNOWN, WindowOptions
from tfx_sequences._src.packed.pack import Pack
from tfx_sequences._src.recipe.stored import Feature, Step
from tfx_sequences._src.report.document import describe_drops
from tfx_sequences._src.sequences.order import KEY, SPLIT, TIME, Ordering, describe
from tfx_sequences._src.sequences.ranges import Sequences
from tfx_sequences._src.sequences.runs import (
    Break,
    TieError,
    find_breaks,
    has_any,
    sort_range,
    values_around,
)
from tfx_sequences._src.serving import statuses
from tfx_sequences._src.serving.schedule import TrainedTiming, extend_runs
from tfx_sequences._src.serving.statuses import OK
from tfx_sequences._src.time.clock import Clock
from tfx_sequences._src.transforms.regrid.filling import SKIPS
from tfx_sequences._src.transforms.window.neighbors import Neighbors
from tfx_sequences._src.transforms.window.plan import WindowPlan
from tfx_sequences._src.transforms.window.series import missing_values
from tfx_sequences._src.transforms.window.windows import Windows

LABELLED = HIDDEN + "labelled"  # 1 in the rows that had a label or a target when they were read.

_EMPTIED = "the filter drops all its rows"
_BLOCKED = HIDDEN + "blocked"  # Text that says why a row's sequence has no window.
# Serving makes no splits, so every option that asks for some is reset to its default.
NO_SPLITS = {n: f.default for n, f in WindowOptions.model_fields.items() if n.startswith("split_")}

_logger = logging.getLogger("tfx_sequences")


@dataclasses.dataclass
class Histories:
    """Windows without labels, in order of sequence and time.

    Attributes:
        keys: A row for each sequence.
        windows: They are not cut out yet, since together they can be far larger than the rows.
        faults, problems: By sequence, a status for its raw rows, and one for its newest window.
        waiting: By sequence, the last row of a history that lacks only its future rows, or -1.
        sequence, is_newest, row, status: For each window, its sequence's number, whether it ends at
            that sequence's newest row, its last row, and how its times differ from training's.
        times: The time of each row, as a number.
        horizon: The `[windows, horizon]` times, masked where unknown. It is empty unless needed.
    """

    keys: Table
    faults: np.ndarray
    problems: np.ndarray
    waiting: np.ndarray
    windows: Pack | None
    sequence: np.ndarray
    is_newest: np.ndarray
    row: np.ndarray
    status: np.ndarray
    times: np.ndarray
    clock: Clock
    horizon: np.ma.MaskedArray

    def add_lost(self, given: Table, faults: statuses.Faults) -> None:
        """Adds the sequences with these keys of which a filter or a fault has left no row."""
        hashes, firsts = np.unique(hash_rows(given), return_index=True)
        lost = given.take(firsts[~np.isin(hashes, hash_rows(self.keys))])
        why = faults.of(lost)
        self.keys = Table.concat([self.keys, lost])
        self.faults = np.append(self.faults, statuses.all_ok(lost.rows))
        self.problems = np.append(self.problems, np.where(why == OK, _EMPTIED, why))
        self.waiting = np.append(self.waiting, np.full(lost.rows, -1))


class Windower:
    """Repeats a recipe's SequenceWindower step.

    Args:
        written: The features of the windows in training.
        grid: The `step` of the Regridder that the rows come from, if any.
    """

    def __init__(self, step: Step, written: Mapping[str, Feature], grid: Any) -> None:
        o = self.options = WindowOptions.parse(step.options)
        self.columns, self.timing = list(step.inputs), TrainedTiming(step.learnt, o, grid)
        self._inputs = step.inputs
        self.time_kind = step.inputs[o.order_by[0]].type
        self._never_filled = [
            name
            for name, feature in step.inputs.items()
            if o.missing == "ffill" and not (feature.optional or feature.has_nan)
        ]
        label = step.inputs.get(o.label or "")
        # Then no row of training was blank, though one may seem so when the label is left out.
        self._always_labelled = label is not None and label.is_dense and not label.has_nan
        self.kinds = {name: feature.type for name, feature in written.items()}
        self.kinds.update({name: self.kinds.get(KNOWN + name) for name in o.known_future})

    def histories(self, rows: Table, all_windows: bool, with_times: bool) -> Histories:
        o = self.options
        if not rows.rows:
            return self._no_histories(with_times)
        ordering = Ordering(o.sequence_key, o.order_by, o.ties)
        table = ordering.with_order_columns(Table(rows.rows, self._in_trained_types(rows)))
        marks = {name: rows[name] for name in (LABELLED, SKIPS) if name in rows.columns}
        table = table.with_columns({SPLIT: Column.of(np.zeros(rows.rows, np.int16)), **marks})
        times, name = table[TIME].numpy(), o.order_by[0]
        clock = Clock(name, table[name].kind, times.min().item(), times.max().item(), o.timezone)
        sequences = Sequences(ordering, ["rows"], clock, np.zeros(0, np.uint64))
        # A feature that was an integer in training stays one, even if it has gaps here.
        schema = Schema.of(table)
        gappy = {
            name: dataclasses.replace(feature, present=table.rows)
            for name, feature in schema.features.items()
            if feature.kind == self.kinds.get(name) == "int" and feature.present < table.rows
        }
        schema = Schema(table.rows, {**schema.features, **gappy})
        schema += Schema(0, {n: self._blank(n) for n, f in schema.features.items() if not f.widths})
        plan = WindowPlan(self._serving_options(with_times), schema, sequences)
        table = self._without_blank_ends(_sorted(table, sequences), plan)
        integers = [name for name in plan.inputs if name in gappy]
        finder = _HistoryFinder(table, plan, self.timing, integers, o.label_columns)
        found = finder.histories(self._newest_rows(table, finder.starts, plan), all_windows)
        if names := [name for name in plan.features if name in self._never_filled]:
            found.status = statuses.joined(found.status, finder.filled_throughout(found.row, names))
        return found

    def _blank(self, name: str) -> FeatureSchema:
        """Describes a feature that has no value here, and so does not show its width."""
        width = self._inputs[name].width if name in self._inputs else None
        return FeatureSchema(widths=(width, width) if width else ())

    def _no_histories(self, with_times: bool) -> Histories:
        """Returns no sequence, but with the types and shapes that others would have."""
        o, inputs, none = self.options, self._inputs, np.zeros(0, np.int64)
        clock = Clock(o.order_by[0], self.time_kind, 0, 0, o.timezone)
        times = np.zeros(1, np.float64 if clock.kind == "float" else np.int64)
        horizon = self._serving_options(with_times).horizon_rows
        return Histories(
            keys=Table(0, {name: Column.missing(0, inputs[name].type) for name in o.sequence_key}),
            faults=statuses.all_ok(0),
            problems=statuses.all_ok(0),
            waiting=none,
            windows=None,
            sequence=none,
            is_newest=none.astype(bool),
            row=none,
            status=statuses.all_ok(0),
            times=times,
            clock=clock,
            horizon=np.ma.masked_all((0, horizon), times.dtype),
        )

    def _in_trained_types(self, rows: Table) -> dict[str, Column]:
        """Types the columns without a value, and casts integers that were floats in training."""
        columns, places = rows.features, (*self.options.sequence_key, *self.options.order_by)
        for name, column in columns.items():
            if column.kind is None:
                columns[name] = Column.missing(rows.rows, self.kinds.get(name))
            elif column.kind == "int" and self.kinds.get(name) == "float" and name not in places:
                floats = column.values.cast("float32", safe=False)
                columns[name] = Column(floats, rows.rows, column.width or column.lengths)
        return columns

    def _without_blank_ends(self, table: Table, plan: WindowPlan) -> Table:
        """Trims blank rows. Those after the last value stay as future rows, if at open times."""
        names = self.options.values_among(self.columns)
        if not names or (has_value := has_any(table, names)).all():
            return table
        starts = find_breaks(table, plan.sequences, None) == Break.KEY
        earlier, later = values_around(has_value, starts)
        if self._always_labelled:
            has_label = has_any(table, self.options.label_columns)
            is_labelled = np.logical_or.reduceat(has_label, np.flatnonzero(starts))
            earlier = earlier | (later & ~is_labelled[np.cumsum(starts) - 1])
        is_ahead = earlier & ~later
        if closures := self.timing.closures:
            is_ahead &= ~closures.hold(table[TIME].numpy())
        table = _blocked(table, ~earlier & ~later, f"missing values: {listed(names)}, in every row")
        return table.take(np.flatnonzero((earlier & later) | is_ahead | (starts & ~later)))

    def _serving_options(self, with_times: bool) -> WindowOptions:
        """Returns the options without labels and splits, and with a horizon only if needed."""
        o = self.options
        changes = {
            **NO_SPLITS,
            "features": o.features_among(self.columns),
            "missing": "drop" if o.missing == "error" else o.missing,
            "targets": (),
            "categorical": (),
            "label": None,
            "end_is_event": False,
            "label_reduce": "last",
            "horizon": o.horizon_rows,
            "shift": 1,
            "align": "end",
        }
        looks_ahead = o.known_future or o.known_calendar_features or with_times
        ahead = {} if looks_ahead else {"horizon": 0, "lead": 0}
        return o.model_copy(update={**changes, **ahead})

    def _newest_rows(self, table: Table, starts: np.ndarray, plan: WindowPlan) -> np.ndarray:
        """Finds each sequence's last past row. Later rows hold what is known in advance."""
        o, numbers = self.options, np.arange(table.rows)
        newest = np.append(starts[1:], table.rows) - 1
        # From the weakest sign of a past row to the strongest.
        labelled = _labelled_rows(table, o.label_columns)
        has_input = has_any(table, set(plan.features) - {*o.known_future, *o.order_by})
        signs = [has_input, labelled] if o.known_future else [has_input | labelled | o.time_deltas]
        for is_past in signs:
            last = np.maximum.reduceat(np.where(is_past, numbers, -1), starts)
            newest = np.where(last >= 0, last, newest)
        return newest


def _sorted(table: Table, sequences: Sequences) -> Table:
    """Sorts the rows. A sequence with tied rows is reduced to one row, marked as blocked."""
    try:
        settled = sort_range([table], sequences)
    except TieError as error:
        keys = table[KEY].numpy()
        tied, firsts = np.unique(error.rows[KEY].numpy(), return_index=True)
        others = table.take(np.flatnonzero(~np.isin(keys, tied)))
        places = [describe(error.rows, row, sequences.ordering.order_by) for row in firsts]
        why = [f"two rows at {at}. Keep the one that is right, or combine them" for at in places]
        stand_ins = _blocked(error.rows.take(firsts), True, np.array(why, object))
        return _sorted(Table.concat([others, stand_ins]), sequences)
    if duplicates := settled.duplicates + settled.superseded:
        _logger.warning("SequenceWindower: %s.", describe_drops({"duplicate_rows": duplicates}))
    return settled.table


def _blocked(table: Table, rows: np.ndarray | bool, why: Any) -> Table:
    """Marks these rows' sequences as having no window, unless they are marked already."""
    reasons = np.array(table[_BLOCKED].filled(1, "text").numpy())
    reasons = np.where(rows & (reasons == b""), why, reasons)
    return table.with_columns({_BLOCKED: Column.of(reasons)})


def _labelled_rows(table: Table, labels: Collection[str]) -> np.ndarray:
    if table[LABELLED].kind:
        return table[LABELLED].filled(1, "int").numpy() > 0
    return has_any(table, labels)


class _HistoryFinder:
    """Cuts windows from sorted rows. Here a window is identified by its last history row.

    Attributes:
        integers: The inputs that lack values here, but were integers in training and cannot be NaN.
    """

    def __init__(
        self,
        table: Table,
        plan: WindowPlan,
        timing: TrainedTiming,
        integers: list[str],
        labels: list[str],
    ) -> None:
        self.table, self.plan, self.options = table, plan, plan.options
        self.timing, self.integers, self.labels = timing, integers, labels
        breaks = find_breaks(table, plan.sequences, plan.max_gap)
        if SKIPS in table.columns:
            breaks[(table[SKIPS].numpy() > 0) & (breaks == Break.GAP)] = Break.NONE
        self.starts = np.flatnonzero(breaks == Break.KEY)
        self.stops = np.append(self.starts[1:], table.rows)
        self.sequence = np.cumsum(breaks == Break.KEY) - 1
        self.extended = extend_runs(table, breaks, plan, timing)
        self.windows = Windows(self.extended.table, self.extended.breaks, Neighbors(), plan)
        self.places = self.extended.places
        self.rows_in_run = self.windows.position[self.places] + 1
        self.rows_needed = plan.shape.shortest_run - plan.shape.ahead

    def histories(self, newest: np.ndarray, all_windows: bool) -> Histories:
        numbers = np.arange(self.table.rows)
        is_newest = numbers == newest[self.sequence]
        usable = np.zeros(self.table.rows, bool)
        usable[newest] = self._usable(newest)
        # Without what is known ahead, an older window would only forecast the past.
        lacks_horizon = ~self._has_horizon(newest)
        falls_back = ~usable[newest] & ~lacks_horizon & ~self._lacks_integers(newest)
        searched = np.full(len(newest), True) if all_windows else falls_back
        older = np.flatnonzero(searched[self.sequence] & (numbers < newest[self.sequence]))
        usable[older] = self._usable(older)
        chosen = np.flatnonzero(usable)
        if not all_windows:
            chosen = chosen[np.diff(self.sequence[chosen], append=-1) != 0]

        troubled = np.flatnonzero(~usable[newest] | self._known_missing(newest).any(axis=1))
        problems = statuses.all_ok(len(newest))
        problems[troubled] = [self._problem(row) for row in newest[troubled]]
        waits = lacks_horizon & (self.rows_in_run[newest] >= self.rows_needed)
        ahead = self.windows.future_rows(self.places[chosen])
        horizon = self.extended.table[TIME].numpy()[ahead]
        return Histories(
            keys=self.table.select(self.options.sequence_key).take(self.starts),
            faults=statuses.all_ok(len(newest)),
            problems=problems,
            waiting=np.where(waits & ~self._lacks_past(newest), newest, -1),
            windows=self.windows.pack(self.places[chosen]) if len(chosen) else None,
            sequence=self.sequence[chosen],
            is_newest=is_newest[chosen],
            row=chosen,
            status=self.timing.statuses(self.windows, self.places[chosen]),
            times=self.table[TIME].numpy(),
            clock=self.plan.clock,
            horizon=np.ma.masked_array(horizon, ~self.extended.has_time[ahead]),
        )

    def filled_throughout(self, rows: np.ndarray, names: list[str]) -> np.ndarray:
        """Returns a status for each window, naming the features that it has only by filling."""
        dead = {}
        for name in names:
            if not has_any(self.table, [name]).all():
                has_value = has_any(self.extended.table, [name])
                is_last = has_value[self.places[rows]]
                dead[name] = ~(is_last | self.windows.cover(has_value, self.places[rows]))
        return statuses.naming("missing values, filled from before the history", dead, len(rows))

    def _usable(self, rows: np.ndarray) -> np.ndarray:
        usable = (self.rows_in_run[rows] >= self.rows_needed) & self._has_horizon(rows)
        usable &= self.windows.real_rows(self.places[rows]) >= self.options.min_length
        if usable.any():
            usable[usable] = self.windows.complete(self.places[rows[usable]], Counters())
        if _BLOCKED in self.table.columns:
            usable &= self.table[_BLOCKED].filled(1, "text").is_missing()[rows]
        if SKIPS in self.table.columns:
            skips = self.extended.table[SKIPS].filled(1, "int").numpy()
            usable &= ~self.windows.cover(skips, self.places[rows], ahead=True)
        return usable & ~self._lacks_integers(rows)

    def _lacks_integers(self, rows: np.ndarray) -> np.ndarray:
        """Marks the windows that lack an integer, unless missing="drop" drops them anyway."""
        lacking = np.zeros(len(rows), bool)
        if self.integers and self.options.missing != "drop":
            whole = self.rows_in_run[rows] >= self.rows_needed
            unfilled = self.windows.unfilled(self.places[rows[whole]], self.integers)
            lacking[whole] = unfilled.any(axis=1)
        return lacking

    def _has_horizon(self, rows: np.ndarray) -> np.ndarray:
        ends = self.places[rows] + self.plan.shape.ahead
        if self.options.known_future:
            return self.extended.is_given[ends]
        if self.options.known_calendar_features:
            return self.extended.has_time[ends]
        return np.ones(len(rows), bool)

    def _known_missing(self, rows: np.ndarray) -> np.ndarray:
        """Marks, as `[windows, known_future]`, where the horizon lacks a value."""
        names, table = self.options.known_future, self.extended.table
        lacking = np.zeros((len(rows), len(names)), bool)
        for place, name in enumerate(names):
            missing = missing_values(table[name], self.plan.schema[name]).any(axis=1)
            lacking[:, place] = missing[self.windows.future_rows(self.places[rows])].any(axis=1)
        return lacking

    @functools.cached_property
    def _has_labels(self) -> np.ndarray:
        """Marks the sequences that have a label or a target in some row."""
        return np.logical_or.reduceat(_labelled_rows(self.table, self.labels), self.starts)

    def _lacks_past(self, rows: np.ndarray) -> np.ndarray:
        """Marks where no horizon was found because the history's targets are all empty."""
        if not (self.options.known_future and set(self.labels) & set(self.plan.features)):
            return np.zeros(len(rows), bool)
        return ~(self._has_labels[self.sequence[rows]] | self._has_horizon(rows))

    def _why_no_horizon(self, row: int) -> str:
        """Explains why a run ends too soon after this history."""
        in_run = self.windows.run_length[self.places[row]] - self.plan.shape.ahead
        following = in_run - self.rows_in_run[row]
        if (last := row + following) + 1 < self.stops[self.sequence[row]]:
            before, after = (
                describe(self.table, at, self.options.order_by[:1]) for at in (last, last + 1)
            )
            return f"A gap lies between {before} and {after}: add the rows between them"
        if following:
            return f"The rows end {following} after the history: add the others"
        if self._has_labels[self.sequence[row]]:
            return (
                f"The last row has a value for {listed(self.labels)}, so it counts as history: "
                "add rows ahead, in which that is empty and not 0"
            )
        return "The last row counts as history: add rows ahead, with only what is known of them"

    def _problem(self, row: int) -> str:
        """Explains why no usable window ends at this row."""
        o, rows = self.options, np.array([row])
        if blocked := b"".join(self.table[_BLOCKED].take(rows).numpy()):
            return text(blocked)
        if (found := self.rows_in_run[row]) < self.rows_needed:
            after_gap = row - found >= self.starts[self.sequence[row]]
            where = " since the last gap" if after_gap else ""
            return f"too few rows{where}: {found} of {self.rows_needed}"
        if (found := self.windows.real_rows(self.places[rows])[0]) < o.min_length:
            return f"too few rows within the lookback: {found} of {o.min_length}"
        if not self._has_horizon(rows)[0] and not o.known_future:
            return "the rows have no regular step, so the calendar needs rows for the horizon"
        if self._lacks_past(rows)[0]:
            return (
                f"missing values: {listed(self.labels)}, in every row. Give the history its "
                "values, and leave them empty only in the rows ahead"
            )
        if (lacking := self._known_missing(rows)[0]).any():
            names = listed(np.array(o.known_future, object)[lacking])
            ahead = self.plan.shape.ahead
            fault = f"known_future values are missing: {names}, in the {ahead} rows ahead"
            return fault if self._has_horizon(rows)[0] else f"{fault}. {self._why_no_horizon(row)}"
        counters = Counters()
        if self.windows.complete(self.places[rows], counters)[0]:
            unfilled = self.windows.unfilled(self.places[rows], self.integers)[0]
            return f"missing values: {listed(np.array(self.integers, object)[unfilled])}"
        return f"missing values: {listed(counters.counts_under('missing'))}"
