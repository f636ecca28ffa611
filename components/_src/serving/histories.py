"""The windows to ask a model about, and why a sequence has none at its newest row.

All rows are one sorted range, and SequenceWindower's own `Windows` fills and assembles them.
"""

import dataclasses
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
from tfx_sequences._src.sequences.order import SPLIT, TIME, Ordering
from tfx_sequences._src.sequences.overview import Sequences
from tfx_sequences._src.sequences.runs import Break, find_breaks
from tfx_sequences._src.sequences.ties import sort_range
from tfx_sequences._src.serving.horizons import extend_runs

ANSWERED = HIDDEN + "answered"  # 1 in the rows that had an answer when they were read.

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
        sequence, is_newest, end: for each window, its sequence's number, whether it ends at that
            sequence's newest row, and the time of its last row.
        ends: those times as the rows spell them.
        horizon: `[windows, horizon]` times, masked where they are not known; if asked for.
    """

    keys: Table
    problems: dict[int, str]
    windows: Table
    sequence: np.ndarray
    is_newest: np.ndarray
    end: np.ndarray
    ends: Column
    clock: Clock
    horizon: np.ma.MaskedArray | None


class Windower:
    """Repeats SequenceWindower.

    Args:
        columns: those of the rows in training, if they are recorded.
        kinds: the types of the windows' features in training.
        step: Regridder's, if the rows come from one.
    """

    def __init__(
        self, options: WindowOptions, columns: Collection[str], kinds: Mapping[str, Any], step: Any
    ) -> None:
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
        cut = _Cutting(table, plan, self.step, self.kinds)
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
        if o.known_future and table[ANSWERED].kind:
            signs.append(table[ANSWERED].filled(1, "int").numpy() > 0)
        elif o.known_future:
            signs.append(has_any(table, answer_columns(o)))
        for is_past in signs:
            last = np.maximum.reduceat(np.where(is_past, numbers, -1), starts)
            newest = np.where(last >= 0, last, newest)
        return newest


class _Cutting:
    """Sorted rows. Here a window is known by its last history row, as numbered in them."""

    def __init__(self, table: Table, plan: WindowPlan, step: Any, kinds: Mapping[str, Any]) -> None:
        self.table, self.plan, self.options = table, plan, plan.options
        breaks = find_breaks(table, plan.sequences, plan.max_gap)
        self.starts = np.flatnonzero(breaks == Break.KEY)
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
        return Histories(
            keys=self.table.select(self.options.sequence_key).take(self.starts),
            problems={int(at): self._problem(newest[at]) for at in troubled},
            windows=self.windows.assemble(self.ends[chosen]) if len(chosen) else Table(0, {}),
            sequence=self.sequence[chosen],
            is_newest=is_newest[chosen],
            end=self.table[TIME].numpy()[chosen],
            ends=self.table[self.options.order_by[0]].take(chosen),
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

    def _problem(self, row: int) -> str:
        o, rows = self.options, np.array([row])
        if (found := self.rows_in_run[row]) < self.rows_needed:
            after_gap = row - found >= self.starts[self.sequence[row]]
            where = " since the last gap" if after_gap else ""
            return f"too few rows{where}: {found} of {self.rows_needed}"
        if not self._has_horizon(rows)[0] and not o.known_future:
            return "the rows have no regular step, so the calendar needs rows for the horizon"
        if (lacking := self._known_missing(rows)[0]).any():
            names = listed(np.array(o.known_future, object)[lacking])
            ahead = self.plan.shape.ahead
            return f"known_future values are missing: {names}, in the {ahead} rows ahead"
        tally = Tally()
        if self.windows.complete(self.ends[rows], tally)[0]:
            whole = np.array(self.whole, object)[self._integers_missing(rows)[0]]
            return f"missing values: {listed(whole)}"
        return f"missing values: {listed(tally.counts_under('missing'))}"
