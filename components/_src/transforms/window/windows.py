"""Chooses and assembles the windows that end in one range. With a history, only the new ones."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from tfx_sequences._src.columnar.columns import Column, Table
from tfx_sequences._src.columnar.schema import FeatureSchema
from tfx_sequences._src.engine.counters import Counters
from tfx_sequences._src.errors import DataError
from tfx_sequences._src.options.window import CALENDAR, END, FUTURE, KNOWN, MASK, START
from tfx_sequences._src.sequences.order import SPLIT, TIME, describe, split_by_key
from tfx_sequences._src.sequences.runs import ARRIVAL, Arrival, Break
from tfx_sequences._src.tf_ops.window import positions_in_runs, reduce_label
from tfx_sequences._src.time.zones import calendar_part
from tfx_sequences._src.transforms.window.neighbors import Neighbors
from tfx_sequences._src.transforms.window.plan import WindowPlan
from tfx_sequences._src.transforms.window.series import FeatureSeries


class Arrivals:
    """The new and the corrected rows of a sorted range, numbered as in `Windows.table`.

    Attributes:
        last_new, last_corrected: For each row, the last such row up to it, or -1.
    """

    def __init__(self, table: Table, first: int, run_start: np.ndarray, plan: WindowPlan) -> None:
        self._plan, self._run_start = plan, run_start
        self._arrival, self._times = table[ARRIVAL].numpy(), table[TIME].numpy()
        self._own = np.arange(first, table.rows)
        self._is_new = self._arrival == Arrival.NEW
        self.last_new = _last_where(self._is_new)
        self.last_corrected = _last_where(self._arrival == Arrival.CORRECTED)

    def hold_new_row(self, ends: np.ndarray) -> np.ndarray:
        """Marks the windows that span a new row, even one that dilation or lead skips."""
        return self.last_new[ends] > ends - self._plan.shape.span

    def are_corrected(self, rows: np.ndarray) -> np.ndarray:
        return self._arrival[rows] == Arrival.CORRECTED

    def count(self, inputs: Iterable[FeatureSeries], counters: Counters) -> None:
        counters.add("history", "corrected_rows", count=self.are_corrected(self._own).sum())
        counters.add("history", "insertions", count=self._insertions())
        counters.add("history", "rows_short_of_history", count=self._short_of_history(inputs))

    def _insertions(self) -> int:
        """Counts the places where new rows separate two rows that earlier windows had adjacent."""
        rows = self._own[self._own > self._run_start[self._own]]
        after = rows[self._is_new[rows - 1] & ~self._is_new[rows]]
        before = _last_where(~self._is_new)[after - 1]
        in_one_run = before >= self._run_start[after]
        return int((~self._is_gap(self._times[before], self._times[after]))[in_one_run].sum())

    def _short_of_history(self, inputs: Iterable[FeatureSeries]) -> int:
        """Counts the new rows whose window would reach, or be filled from, before the history."""
        if (oldest := self._plan.history_start) is None:
            return 0
        rows = self._own[self._is_new[self._own]]
        starts, reach = self._run_start[rows], rows - (self._plan.shape.span - 1)
        lacking = reach < starts
        if self._plan.options.missing == "ffill":
            for series in inputs:
                lacking |= series.unfilled[np.maximum(reach, starts)]
        began = self._times[starts]
        near = ~self._is_gap(np.full_like(began, oldest), began)
        if self._plan.max_gap is None:  # A sequence that the history lacks is taken for a new one.
            near = ~self._is_new[starts]
        return int((lacking & (near | (began <= oldest))).sum())

    def _is_gap(self, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        step = self._plan.max_gap
        return np.zeros(len(later), bool) if step is None else step.exceeded(earlier, later)


def _last_where(marked: np.ndarray) -> np.ndarray:
    return np.maximum.accumulate(np.where(marked, np.arange(len(marked)), -1))


_ROW_NUMBERS_AT_ONCE = 1 << 22


class Windows:
    """A sorted range, with the rows before it that its first windows reach back to.

    Attributes:
        table: Those earlier rows, followed by the range's own.
        first: The first of its own rows. `breaks`, `position` and `run_length` start there.
    """

    def __init__(
        self, table: Table, breaks: np.ndarray, neighbors: Neighbors, plan: WindowPlan
    ) -> None:
        self.plan, self.options, self.shape = plan, plan.options, plan.shape
        self.table = Table.concat([neighbors.earlier, table]) if neighbors.earlier else table
        self.first = self.table.rows - table.rows
        self.neighbors = neighbors
        self.breaks = np.append(np.int8(neighbors.first_break), breaks[1:])
        self.position = positions_in_runs(self.breaks != Break.NONE, neighbors.rows_before)
        own_starts = np.maximum(np.arange(self.first, self.table.rows) - self.position, 0)
        self._run_start = np.append(np.zeros(self.first, np.int64), own_starts)

    @functools.cached_property
    def run_length(self) -> np.ndarray:
        ends_run = np.append(self.breaks[1:] != Break.NONE, False)
        remaining = positions_in_runs(ends_run[::-1], self.neighbors.rows_after)[::-1]
        return self.position + remaining + 1

    def sequence_of(self, ends: np.ndarray) -> np.ndarray:
        """Returns each window's sequence, numbered from 0 at the range's first row."""
        return np.cumsum(np.append(False, self.breaks[1:] >= Break.SPLIT))[ends - self.first]

    def choose(self, counters: Counters) -> tuple[np.ndarray, np.ndarray]:
        """Returns the ends of the windows to keep, and the index of each one's split."""
        ends = np.flatnonzero(self.shape.is_end(self.position, self.run_length)) + self.first
        if self.options.align == "clock":
            on_time = self.plan.on_the_clock(self.table[TIME].numpy()[ends - self.shape.ahead])
            counters.add("dropped", "windows_off_the_clock", count=(~on_time).sum())
            ends = ends[on_time]
        if self.plan.has_history:
            ends = self._brought_by_examples(ends, counters)
        splits, whole = self._splits(ends)
        counters.add("dropped", "windows_across_split_boundary", count=(~whole).sum())
        ends, splits = ends[whole], splits[whole]
        keep = self._in_parts(lambda some: self.complete(some, counters), ends)
        return ends[keep], splits[keep]

    def _in_parts(self, test: Callable[[np.ndarray], np.ndarray], ends: np.ndarray) -> np.ndarray:
        """Applies a test that looks at every row of each window, in bounded memory."""
        step = max(1, _ROW_NUMBERS_AT_ONCE // (self.shape.length + self.shape.horizon))
        passed = np.ones(len(ends), bool)
        for at in range(0, len(ends), step):
            passed[at : at + step] = test(ends[at : at + step])
        return passed

    def _brought_by_examples(self, ends: np.ndarray, counters: Counters) -> np.ndarray:
        """Keeps the ends of the windows that no earlier run has written as they are now."""
        arrivals = Arrivals(self.table, self.first, self._run_start, self.plan)
        arrivals.count(self._inputs.values(), counters)
        brought = arrivals.hold_new_row(ends)
        last_change = np.maximum(arrivals.last_new, arrivals.last_corrected)[ends]
        maybe = ~brought & (last_change >= self._run_start[ends])
        brought[maybe] = self._in_parts(lambda some: self._corrected(some, arrivals), ends[maybe])
        counters.add("history", "windows_left_to_earlier_runs", count=(~brought).sum())
        return ends[brought]

    def _corrected(self, ends: np.ndarray, arrivals: Arrivals) -> np.ndarray:
        """Marks which of these windows, all written before, have a value from a corrected row."""
        used = np.hstack([self._history_rows(ends)[0], self.future_rows(ends)])
        corrected = arrivals.are_corrected(used).any(axis=1)
        filled = list(self._input_uses(ends)) if self.options.missing == "ffill" else []
        for _, series, rows in filled:
            corrected |= (arrivals.last_corrected[rows] >= series.filled_from[rows]).any(axis=1)
        for name, series, rows in filled:
            changed = (arrivals.last_new[rows] >= series.filled_from[rows]) & ~corrected[:, None]
            if changed.any():
                sequence, place = self._where(rows[changed][0])
                raise DataError(
                    f'{sequence} has late rows, across which missing="ffill" now fills {name!r} at '
                    f"{place}, in windows that an earlier run has written. Start afresh, with all "
                    'spans as examples. With missing="keep" or missing="drop", late rows never '
                    "change such windows."
                )
        return corrected

    def assemble(self, ends: np.ndarray) -> Table:
        """Builds the windows with these ends. Training and serving both go through it."""
        o, table, last = self.options, self.table, ends - self.shape.ahead
        rows, real = self._history_rows(ends)
        future = self.future_rows(ends)
        consecutive = o.dilation == 1 and real.all()
        columns = dict(table.select([*o.sequence_key, *o.statics]).take(last).columns)
        for name in self.plan.statics:
            columns[name] = self._inputs[name].gather(last[:, None])
        for name in self.plan.features:
            columns[name] = self._inputs[name].gather(rows, consecutive)
        for name in o.known_future:
            columns[KNOWN + name] = self._inputs[name].gather(future, consecutive=True)
        for name, series in self._calendar.items():
            columns[name] = series.gather(rows, consecutive)
            if o.horizon:
                columns[KNOWN + name] = series.gather(future, consecutive=True)
        for name in o.targets:
            columns[FUTURE + name] = self._labels[name].gather(future, consecutive=True)
        if o.label:
            columns[o.label_name] = self._label(self._labels[o.label], self._label_rows(ends))
        columns[START] = table[o.order_by[0]].take(rows.min(axis=1))
        columns[END] = table[o.order_by[0]].take(last)
        if self.shape.pad:
            columns[MASK] = Column.of(real.astype(np.int64), len(ends))
        return Table(len(ends), columns)

    @functools.cached_property
    def _inputs(self) -> dict[str, FeatureSeries]:
        policy, names = self.options.missing, self.plan.inputs
        inputs = {name: self._series(name, policy in ("keep", "ffill")) for name in names}
        if policy == "ffill":
            for series in inputs.values():
                series.fill_forward(self._run_start)
        return inputs

    @functools.cached_property
    def _calendar(self) -> dict[str, FeatureSeries]:
        times, calendar = self.table[TIME].numpy(), {}
        for part in self.options.calendar:
            column = Column.of(calendar_part(part, times, self.options.timezone))
            calendar[CALENDAR + part] = FeatureSeries(column, FeatureSchema("int"), as_float=False)
        return calendar

    @functools.cached_property
    def _labels(self) -> dict[str, FeatureSeries]:
        keeps = self.options.missing_targets == "keep"
        return {name: self._series(name, keeps) for name in self.plan.labels}

    def _series(self, name: str, keeps_missing: bool) -> FeatureSeries:
        as_float = self.plan.as_float(name, keeps_missing)
        return FeatureSeries(self.table[name], self.plan.schema[name], as_float)

    def _history_rows(self, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns row numbers, and which are real. Padding points at a series' blank row."""
        rows = self.shape.history_rows(ends)
        real = rows >= self._run_start[ends, None]
        return np.where(real, rows, self.table.rows) if self.shape.pad else rows, real

    def typical_steps(self, ends: np.ndarray) -> np.ndarray:
        """Returns the geometric mean of each history's steps, which one hole hardly moves."""
        steps = np.diff(self.table[TIME].numpy(), prepend=self.table[TIME].numpy()[0])
        logs, counts = np.cumsum(np.log(np.where(steps > 0, steps, 1))), np.cumsum(steps > 0)
        first, last = self._first_rows(ends), ends - self.shape.ahead
        with np.errstate(invalid="ignore"):
            return np.exp((logs[last] - logs[first]) / (counts[last] - counts[first]))

    def cover(self, marked: np.ndarray, ends: np.ndarray, ahead: bool = False) -> np.ndarray:
        """Marks the histories, or with `ahead` the windows, with a marked row after the first."""
        so_far = np.cumsum(marked)
        return so_far[ends if ahead else ends - self.shape.ahead] > so_far[self._first_rows(ends)]

    def _first_rows(self, ends: np.ndarray) -> np.ndarray:
        return np.maximum(ends - (self.shape.span - 1), self._run_start[ends])

    def future_rows(self, ends: np.ndarray) -> np.ndarray:
        return self.shape.future_rows(ends)

    def _label_rows(self, ends: np.ndarray) -> np.ndarray:
        if self.options.label_reduce == "last":
            return ends[:, None]
        return self.future_rows(ends) if self.shape.horizon else self._history_rows(ends)[0]

    def _label(self, series: FeatureSeries, rows: np.ndarray) -> Column:
        column, how = series.gather(rows), self.options.label_reduce
        if how == "last":
            return column
        values = column.numpy().reshape(*rows.shape, series.k)
        real = (rows < self.table.rows)[..., None]
        label = reduce_label(values, real, how)
        name = self.options.label or ""
        if self.options.missing_targets == "keep" and self._label_can_be_nan(name):
            unknown = (np.isnan(values) & real).any(axis=1)
            label = np.where(unknown, np.nan, label).astype(np.float32)
        return Column.of(label, len(rows))

    def _label_can_be_nan(self, name: str) -> bool:
        feature = self.plan.schema[name]
        if feature.kind == "int" or self.options.label_reduce == "any":
            return feature.has_nan or self.plan.schema.may_be_missing(name)
        return True

    def _splits(self, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns each window's split, and whether all of its labels lie in that split."""
        o, whole = self.options, np.ones(len(ends), bool)
        if o.split_by_sequence:
            of_window = self.sequence_of(ends)
            _, firsts, sequence = np.unique(of_window, return_index=True, return_inverse=True)
            keys = self.table.select(o.sequence_key).take(ends[firsts])
            return split_by_key(keys, o.split_by_sequence)[sequence], whole
        if not o.split_at:
            return self.table[SPLIT].numpy()[ends], whole

        first_label = ends - max(self.shape.horizon - 1, 0)
        if o.label and not o.horizon and o.label_reduce != "last":
            reach = np.minimum(ends - self._run_start[ends], self.shape.span - 1)
            first_label = ends - reach // o.dilation * o.dilation
        split = self._split_of_rows()
        return split[ends], split[first_label] == split[ends]

    def _split_of_rows(self) -> np.ndarray:
        """Returns for each row the index of the last split to begin before it. `train` is 0."""
        times = self.table[TIME].numpy()
        each = self.options.split_each_sequence
        newest = self._sequence_ends() if each else np.array([self.plan.clock.newest])
        split, since = np.zeros(len(times), np.int64), times
        for index, start in enumerate(self.plan.split_starts(newest).values(), start=1):
            inside = (start <= times) & ((split == 0) | (start >= since))
            split, since = np.where(inside, index, split), np.where(inside, start, since)
        return split

    def _sequence_ends(self) -> np.ndarray:
        """Returns for each row the newest time of its sequence."""
        starts = np.flatnonzero(self.breaks[1:] >= Break.SPLIT) + 1 + self.first
        ends = self.table[TIME].numpy()[np.append(starts, self.table.rows) - 1]
        if self.neighbors.last_sequence_end is not None:
            ends[-1] = self.neighbors.last_sequence_end
        return np.repeat(ends, np.diff(starts, prepend=0, append=self.table.rows))

    def complete(self, ends: np.ndarray, counters: Counters) -> np.ndarray:
        """Marks the windows that lack no value that the options require."""
        keep = np.ones(len(ends), bool)
        for option, reason, uses in (
            ("missing_targets", "windows_missing_target", self._label_uses),
            ("missing", "windows_missing_history", self._input_uses),
        ):
            if (policy := getattr(self.options, option)) not in ("drop", "error"):
                continue
            lacking: dict[str, np.ndarray] = {}
            for name, series, rows in uses(ends):
                hit = np.append(series.missing.any(axis=1), False)[rows] & keep[:, None]
                if policy == "error" and hit.any():
                    sequence, place = self._where(rows[hit][0])
                    raise DataError(
                        f"{sequence} has no value for {name!r} at {place}. "
                        f'Pass {option}="drop" or {option}="keep" to go on.'
                    )
                lacking[name] = lacking.get(name, False) | hit.any(axis=1)
            before = keep.sum()
            for name, windows in lacking.items():
                counters.add("missing", name, count=windows.sum())
                keep &= ~windows
            counters.add("dropped", reason, count=before - keep.sum())
        return keep

    def unfilled(self, ends: np.ndarray, names: Sequence[str]) -> np.ndarray:
        """Marks, as `[windows, names]`, the inputs that still lack a value after filling."""
        lacking = np.zeros((len(ends), len(names)), bool)
        for name, series, rows in self._input_uses(ends):
            if name in names:
                lacking[:, names.index(name)] |= np.append(series.unfilled, False)[rows].any(axis=1)
        return lacking

    def _label_uses(self, ends: np.ndarray) -> Iterator[tuple[str, FeatureSeries, np.ndarray]]:
        targets = set(self.options.targets)
        for name, series in self._labels.items():
            if series.missing.any() and name in targets:
                yield name, series, self.future_rows(ends)
            if series.missing.any() and name == self.options.label:
                yield name, series, self._label_rows(ends)

    def _input_uses(self, ends: np.ndarray) -> Iterator[tuple[str, FeatureSeries, np.ndarray]]:
        gappy = {name: series for name, series in self._inputs.items() if series.missing.any()}
        if gappy:
            rows = self._history_rows(ends)[0]
            features, statics = set(self.plan.features), set(self.plan.statics)
            known = set(self.options.known_future)
            for name, series in gappy.items():
                if name in features:
                    yield name, series, rows
                if name in statics:
                    yield name, series, rows[:, -1:]
                if name in known:
                    yield name, series, self.future_rows(ends)

    def _where(self, row: int) -> tuple[str, str]:
        """Names a row's sequence and its place in that, for messages."""
        sequence = self.plan.sequences.ordering.sequence_name(self.table, row)
        return sequence, describe(self.table, row, self.options.order_by)
