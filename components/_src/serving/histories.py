"""The windows to ask a model about, and why a sequence has none at its newest row.

All rows are one sorted range, and SequenceWindower's own `Windows` fills and assembles them.
"""

import dataclasses
import functools
import logging
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from tfx_sequences._src.engine.tally import Tally
from tfx_sequences._src.errors import listed
from tfx_sequences._src.operations.windowing.edges import Neighbors
from tfx_sequences._src.operations.windowing.plan import WindowPlan
from tfx_sequences._src.operations.windowing.series import missing_values
from tfx_sequences._src.operations.windowing.windows import Windows
from tfx_sequences._src.options.window import WindowOptions
from tfx_sequences._src.records.columns import HIDDEN, Column, Table
from tfx_sequences._src.records.layout import Layout
from tfx_sequences._src.report.document import describe_drops
from tfx_sequences._src.sequences.clock import Clock
from tfx_sequences._src.sequences.order import SPLIT, TIME, Ordering, describe
from tfx_sequences._src.sequences.overview import Sequences
from tfx_sequences._src.sequences.runs import Break, find_breaks
from tfx_sequences._src.sequences.ties import sort_range
from tfx_sequences._src.serving.horizons import extend_runs

ANSWERED = HIDDEN + "answered"  # 1 in the rows that had an answer when they were read.

SKIPS = HIDDEN + "skips"  # 1 in a row before which Regridder has left empty steps out.
_SPLITTING = {"split_at": None, "split_by_sequence": None, "split_each_sequence": False}

_logger = logging.getLogger("tfx_sequences")


def without_splits(options: WindowOptions) -> WindowOptions:
    return options.model_copy(update={**_SPLITTING, "allow_empty": True})


def answer_columns(options: WindowOptions) -> list[str]:
    return [*options.targets, *([options.label] if options.label else [])]


def has_any(table: Table, names: Collection[str]) -> np.ndarray:
    """Which rows have a value in one of these columns."""
    found = np.zeros(table.rows, bool)
    for column in (table[name] for name in names):
        found[np.repeat(np.arange(table.rows), column.lengths)[~column.is_missing()]] = True
    return found


@dataclasses.dataclass
class Histories:
    """Windows without answers, in order of sequence and time.

    Attributes:
        keys: a row for each sequence.
        problems: by sequence, what is wrong with the window at its newest row.
        waiting: by sequence, the last row of a history that lacks only what lies ahead.
        sequence, is_newest, row, step: for each window, its sequence's number, whether it ends at
            that sequence's newest row, its last row, and the mean time between its rows.
        times, spelt_times: for each row, as a number and as it was given.
        horizon: `[windows, horizon]` times, masked where they are not known; if asked for.
    """

    keys: Table
    problems: dict[int, str]
    waiting: dict[int, int]
    windows: Table
    sequence: np.ndarray
    is_newest: np.ndarray
    row: np.ndarray
    step: np.ndarray
    times: np.ndarray
    spelt_times: Column
    clock: Clock
    horizon: np.ma.MaskedArray | None

    def last_rows(self, sequence: np.ndarray, window: np.ndarray, places: np.ndarray) -> np.ndarray:
        """For each line, the row that its history ends at, or -1. `window` counts in `places`."""
        waiting = np.full(sequence.max() + 1, -1)
        waiting[list(self.waiting)] = list(self.waiting.values())
        return np.where(window < 0, waiting[sequence], np.append(self.row[places], -1)[window])


class Windower:
    """Repeats SequenceWindower.

    Args:
        columns: those of the rows in training, if they are recorded.
        kinds: the types of the windows' features in training.
        step: Regridder's, if the rows come from one.
        smallest_step: between the rows in training, as the report shows it, if it is recorded.
    """

    def __init__(
        self,
        options: WindowOptions,
        columns: Collection[str],
        kinds: Mapping[str, Any],
        step: Any,
        smallest_step: float | None,
    ) -> None:
        self.smallest_step = smallest_step
        self.options, self.columns, self.kinds, self.step = options, columns, kinds, step
        self.looks_ahead = bool(options.known_future or options.known_calendar_features)

    def histories(self, rows: Table, all_windows: bool, with_times: bool) -> Histories:
        o = self.options
        ordering = Ordering(o.sequence_key, o.order_by, o.ties)
        table = ordering.with_order_columns(Table(rows.rows, rows.features))
        table = table.with_columns(
            {SPLIT: Column.of(np.zeros(rows.rows, np.int16)), ANSWERED: rows[ANSWERED]}
        )
        times, name = table[TIME].numpy(), o.order_by[0]
        clock = Clock(name, table[name].kind, times.min().item(), times.max().item(), o.timezone)
        sequences = Sequences(ordering, ["rows"], clock, np.zeros(0, np.uint64))
        layout = Layout.of(table)
        plan = WindowPlan(self._asking(layout, with_times), layout, sequences)
        table = sort_range([table], sequences).table
        if duplicates := rows.rows - table.rows:
            _logger.warning("%s: %s.", o.SUBJECT, describe_drops({"duplicate_rows": duplicates}))
        cut = _Cutting(table, plan, self.step, self.kinds, answer_columns(o))
        return cut.histories(self._newest_rows(table, cut.starts, plan), all_windows)

    def _asking(self, layout: Layout, with_times: bool) -> WindowOptions:
        """The options without answers. They keep the horizon only if something needs it."""
        o = self.options
        changes = {
            **_SPLITTING,
            "features": o.features_among(self.columns or layout.features),
            "missing": "drop" if o.missing == "error" else o.missing,
            "targets": (),
            "label": None,
            "shift": 1,
            "align": "end",
        }
        ahead = {} if self.looks_ahead or with_times else {"horizon": 0, "lead": 0}
        return o.model_copy(update={**changes, **ahead})

    def _newest_rows(self, table: Table, starts: np.ndarray, plan: WindowPlan) -> np.ndarray:
        """Each sequence's last row that has happened. Later ones say what is known ahead."""
        o, numbers = self.options, np.arange(table.rows)
        newest = np.append(starts[1:], table.rows) - 1
        if not self.looks_ahead:
            return newest
        # From the weakest sign of a past row to the strongest.
        signs = [has_any(table, set(plan.features) - {*o.known_future, *o.order_by})]
        if o.known_future:
            signs.append(_answered_rows(table, answer_columns(o)))
        for is_past in signs:
            last = np.maximum.reduceat(np.where(is_past, numbers, -1), starts)
            newest = np.where(last >= 0, last, newest)
        return newest


def _answered_rows(table: Table, answers: Collection[str]) -> np.ndarray:
    if table[ANSWERED].kind:
        return table[ANSWERED].filled(1, "int").numpy() > 0
    return has_any(table, answers)


class _Cutting:
    """Sorted rows. Here a window is known by its last history row, as numbered in them."""

    def __init__(
        self,
        table: Table,
        plan: WindowPlan,
        step: Any,
        kinds: Mapping[str, Any],
        answers: list[str],
    ) -> None:
        self.table, self.plan, self.options = table, plan, plan.options
        self.answers = answers
        breaks = find_breaks(table, plan.sequences, plan.max_gap)
        self.starts = np.flatnonzero(breaks == Break.KEY)
        self.stops = np.append(self.starts[1:], table.rows)
        self.sequence = np.cumsum(breaks == Break.KEY) - 1
        suggested = plan.max_gap if step is None else plan.clock.step("step", step)
        self.extended = extend_runs(table, breaks, plan.shape.ahead, plan.clock, suggested)
        self.windows = Windows(self.extended.table, self.extended.breaks, Neighbors(), plan)
        self.ends = self.extended.places + plan.shape.ahead
        self.rows_in_run = self.windows.position[self.extended.places] + 1
        self.rows_needed = plan.shape.shortest_run - plan.shape.ahead
        # Integers that training never saw missing, and that the model cannot be given as NaN.
        self.whole = [
            name
            for name in plan.inputs
            if kinds.get(name) == "int" and plan.as_float(name, self.options.missing != "drop")
        ]

    def histories(self, newest: np.ndarray, all_windows: bool) -> Histories:
        numbers = np.arange(self.table.rows)
        is_newest = numbers == newest[self.sequence]
        usable = np.zeros(self.table.rows, bool)
        usable[newest] = self._usable(newest)
        # Without what is known ahead, an older window would only forecast the past.
        lacks_horizon = ~self._has_horizon(newest)
        searched = np.full(len(newest), True) if all_windows else ~usable[newest] & ~lacks_horizon
        older = np.flatnonzero(searched[self.sequence] & (numbers < newest[self.sequence]))
        usable[older] = self._usable(older)
        chosen = np.flatnonzero(usable)
        if not all_windows:
            chosen = chosen[np.diff(self.sequence[chosen], append=-1) != 0]

        troubled = np.flatnonzero(~usable[newest] | self._known_missing(newest).any(axis=1))
        waiting = np.flatnonzero(lacks_horizon & (self.rows_in_run[newest] >= self.rows_needed))
        return Histories(
            keys=self.table.select(self.options.sequence_key).take(self.starts),
            problems={int(at): self._problem(newest[at]) for at in troubled},
            waiting={int(at): newest[at] for at in waiting if not self._lacks_past(newest[at])},
            windows=self.windows.assemble(self.ends[chosen]) if len(chosen) else Table(0, {}),
            sequence=self.sequence[chosen],
            is_newest=is_newest[chosen],
            row=chosen,
            step=self._mean_steps(chosen),
            times=self.table[TIME].numpy(),
            spelt_times=self.table[self.options.order_by[0]],
            clock=self.plan.clock,
            horizon=self._horizon_times(chosen) if self.options.horizon else None,
        )

    def _usable(self, rows: np.ndarray) -> np.ndarray:
        usable = (self.rows_in_run[rows] >= self.rows_needed) & self._has_horizon(rows)
        if usable.any():
            usable[usable] = self.windows.complete(self.ends[rows[usable]], Tally())
        if self.whole and usable.any():
            usable[usable] = ~self._integers_missing(rows[usable]).any(axis=1)
        return usable

    def _mean_steps(self, rows: np.ndarray) -> np.ndarray:
        """Ties do not count. A history without any step has NaN."""
        times, shape = self.table[TIME].numpy(), self.plan.shape
        first = rows + 1 - np.minimum(self.rows_in_run[rows], shape.span - shape.ahead)
        steps_so_far = np.cumsum(np.append(False, times[1:] > times[:-1]))
        steps = steps_so_far[rows] - steps_so_far[first]
        return (times[rows] - times[first]) / np.where(steps, steps, np.nan)

    def _horizon_rows(self, rows: np.ndarray) -> np.ndarray:
        return self.windows.future_rows(self.ends[rows])

    def _horizon_times(self, rows: np.ndarray) -> np.ma.MaskedArray:
        ahead = self._horizon_rows(rows)
        times = self.extended.table[TIME].numpy()
        return np.ma.masked_array(times[ahead], ~self.extended.has_time[ahead])

    def _has_horizon(self, rows: np.ndarray) -> np.ndarray:
        if self.options.known_future:
            return self.extended.is_given[self.ends[rows]]
        if self.options.known_calendar_features:
            return self.extended.has_time[self.ends[rows]]
        return np.ones(len(rows), bool)

    def _known_missing(self, rows: np.ndarray) -> np.ndarray:
        """`[windows, known_future]`: whether the horizon lacks a value."""
        names = self.options.known_future
        lacking = np.zeros((len(rows), len(names)), bool)
        for place, name in enumerate(names):
            missing = missing_values(self.extended.table[name], self.plan.layout[name])
            lacking[:, place] = missing.any(axis=1)[self._horizon_rows(rows)].any(axis=1)
        return lacking

    def _integers_missing(self, rows: np.ndarray) -> np.ndarray:
        """`[windows, whole]`."""
        windows = self.windows.assemble(self.ends[rows])
        lacking = [windows[name].is_missing().reshape(len(rows), -1) for name in self.whole]
        return np.stack([values.any(axis=1) for values in lacking], axis=1)

    @functools.cached_property
    def _has_answers(self) -> np.ndarray:
        """By sequence."""
        return np.logical_or.reduceat(_answered_rows(self.table, self.answers), self.starts)

    def _lacks_past(self, row: int) -> bool:
        """Whether no horizon was found because the answers, which the history needs, are empty."""
        if not (self.options.known_future and set(self.answers) & set(self.plan.features)):
            return False
        return not (self._has_answers[self.sequence[row]] or self._has_horizon(np.array([row]))[0])

    def _why_no_horizon(self, row: int) -> str:
        """For a history whose run ends too soon after it."""
        in_run = self.windows.run_length[self.extended.places[row]] - self.plan.shape.ahead
        following = in_run - self.rows_in_run[row]
        if (last := row + following) + 1 < self.stops[self.sequence[row]]:
            before, after = (
                describe(self.table, at, self.options.order_by[:1]) for at in (last, last + 1)
            )
            return f"A gap lies between {before} and {after}: add the rows between them"
        if following:
            return f"The rows end {following} after the history: add the others"
        if self._has_answers[self.sequence[row]]:
            return (
                f"The last row has a value for {listed(self.answers)}, so it counts as history: "
                "add rows ahead, in which that is empty and not 0"
            )
        return "The last row counts as history: add rows ahead, with only what is known of them"

    def _problem(self, row: int) -> str:
        o, rows = self.options, np.array([row])
        if (found := self.rows_in_run[row]) < self.rows_needed:
            after_gap = row - found >= self.starts[self.sequence[row]]
            where = " since the last gap" if after_gap else ""
            return f"too few rows{where}: {found} of {self.rows_needed}"
        if not self._has_horizon(rows)[0] and not o.known_future:
            return "the rows have no regular step, so the calendar needs rows for the horizon"
        if self._lacks_past(row):
            return (
                f"missing values: {listed(self.answers)}, in every row. Give the history its "
                "values, and leave them empty only in the rows ahead"
            )
        if (lacking := self._known_missing(rows)[0]).any():
            names = listed(np.array(o.known_future, object)[lacking])
            ahead = self.plan.shape.ahead
            fault = f"known_future values are missing: {names}, in the {ahead} rows ahead"
            return fault if self._has_horizon(rows)[0] else f"{fault}. {self._why_no_horizon(row)}"
        tally = Tally()
        if self.windows.complete(self.ends[rows], tally)[0]:
            whole = np.array(self.whole, object)[self._integers_missing(rows)[0]]
            return f"missing values: {listed(whole)}"
        return f"missing values: {listed(tally.counts_under('missing'))}"
