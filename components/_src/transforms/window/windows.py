"""Describes the windows of one range. A window is named by the number of its last history row."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from tfx_sequences._src.columnar.columns import Column, Table
from tfx_sequences._src.columnar.schema import FeatureSchema
from tfx_sequences._src.engine.counters import Counters
from tfx_sequences._src.errors import DataError
from tfx_sequences._src.options.window import CALENDAR, END, FUTURE, KNOWN, MASK, START, TIME_DELTA
from tfx_sequences._src.packed.layout import Form, Layout
from tfx_sequences._src.packed.pack import Pack
from tfx_sequences._src.sequences.order import KEY, TIME, describe, differs_from_previous
from tfx_sequences._src.sequences.ranges import bisect_each
from tfx_sequences._src.sequences.runs import Break
from tfx_sequences._src.tf_ops.window import positions_in_runs
from tfx_sequences._src.time.durations import BusinessDays, TimeStep
from tfx_sequences._src.time.zones import SECOND, calendar_part
from tfx_sequences._src.transforms.window.labels import Horizons, Labels
from tfx_sequences._src.transforms.window.neighbors import Neighbors, label_columns
from tfx_sequences._src.transforms.window.plan import WindowPlan
from tfx_sequences._src.transforms.window.series import FeatureSeries

_ROW_NUMBERS_AT_ONCE = 1 << 22

# A feature's name and values, and the `[windows, n]` rows of it that some windows hold.
_Use = tuple[str, FeatureSeries, np.ndarray]


class Windows:
    """A sorted range, with the rows before it that its first windows reach back to.

    Attributes:
        table: Those earlier rows, followed by the range's own.
        first: The first of its own rows. `breaks` starts there.
        position, run_length, run_start: Each row's place in its run, and that run's number of rows
            and its first row in `table`.
    """

    def __init__(
        self, table: Table, breaks: np.ndarray, neighbors: Neighbors, plan: WindowPlan
    ) -> None:
        self.plan, self.options, self.shape = plan, plan.options, plan.shape
        self.table = Table.concat([neighbors.earlier, table]) if neighbors.earlier else table
        self.first = self.table.rows - table.rows
        self.neighbors = neighbors
        self.breaks = np.append(np.int8(neighbors.first_break), breaks[1:])
        self._starts_run = np.append(np.zeros(self.first, bool), self.breaks != Break.NONE)
        self.position = positions_in_runs(self._starts_run, neighbors.rows_before - self.first)
        self.run_start = np.maximum(np.arange(self.table.rows) - self.position, 0)

    @functools.cached_property
    def run_length(self) -> np.ndarray:
        ends_run = np.append(self._starts_run[1:], False)
        remaining = positions_in_runs(ends_run[::-1], self.neighbors.rows_after)[::-1]
        return self.position + remaining + 1

    def sequence_of(self, rows: np.ndarray) -> np.ndarray:
        """Returns each row's sequence, numbered from 0 at the range's first row."""
        numbers = np.cumsum(np.append(False, self.breaks[1:] >= Break.SPLIT))
        return numbers[np.maximum(rows - self.first, 0)]

    def in_parts(self, last: np.ndarray) -> list[np.ndarray]:
        """Divides windows, so that a look at every row of each takes bounded memory."""
        rows = self.shape.length + self.shape.horizon
        return np.array_split(last, min(len(last), len(last) * rows // _ROW_NUMBERS_AT_ONCE) + 1)

    @functools.cached_property
    def with_later_rows(self) -> Table:
        """What labels need of `table`, followed by the later rows that a duration reaches."""
        if not (later := self.neighbors.later):
            return self.table
        return Table.concat([self.table.select(label_columns(self.plan)), later])

    @functools.cached_property
    def _starts_key(self) -> np.ndarray:
        return differs_from_previous(self.with_later_rows, [KEY, *self.options.sequence_key])

    @functools.cached_property
    def horizons(self) -> Horizons:
        o, rows = self.options, np.arange(self.table.rows)
        if duration := self.plan.duration:
            starts, newest = self._starts_key, self.plan.found.newest
            stops = np.append(np.flatnonzero(starts)[1:], len(starts))[np.cumsum(starts) - 1]
            return Horizons.of_duration(duration, self.with_later_rows, stops[rows], newest)
        if o.horizon_rows:
            rows_after = np.minimum(self.run_length - self.position, self.table.rows - rows) - 1
            return Horizons.of_rows(o.lead, o.horizon_rows, rows_after)
        if o.label_reduce == "last":
            return Horizons(rows, rows + 1, np.ones(len(rows), bool))
        return Horizons(self.first_rows(rows), rows + 1, np.ones(len(rows), bool), o.dilation)

    @functools.cached_property
    def labels(self) -> Labels:
        ends_key = np.append(self._starts_key[1:], not self.neighbors.key_goes_on)
        return Labels(self.with_later_rows, ends_key, self.horizons, self.plan)

    @functools.cached_property
    def _oldest_rows(self) -> np.ndarray:
        """For each row, the oldest one that a history which ends there may hold."""
        if not (lookback := self.plan.lookback):
            return self.run_start
        times, rows = self.table[TIME].numpy(), np.arange(self.table.rows)
        in_reach = np.maximum(self.run_start, rows - self.shape.reach)
        return bisect_each(
            lambda at, last: lookback.exceeded(times[at], times[last]), in_reach, rows
        )

    def real_rows(self, last: np.ndarray) -> np.ndarray:
        """Counts the history rows of each window that are not padding."""
        rows = (last - self._oldest_rows[last]) // self.shape.dilation + 1
        return np.minimum(rows, self.shape.length)

    def first_rows(self, last: np.ndarray) -> np.ndarray:
        """Returns each window's first history row that is not padding."""
        return self.shape.first_rows(last, self.real_rows(last))

    def history_rows(self, last: np.ndarray) -> np.ndarray:
        """Returns `[windows, length]` row numbers. Padding points at a series' blank row."""
        if not self.options.has_padding:
            return self.shape.history_rows(last + self.shape.ahead)
        return self.shape.padded_history_rows(last, self.real_rows(last), self.table.rows)

    def future_rows(self, last: np.ndarray) -> np.ndarray:
        return self.shape.future_rows(last + self.shape.ahead)

    def pack(self, last: np.ndarray) -> Pack:
        """Describes these windows. Packed, plain and served windows all come from this."""
        o, table, real_rows = self.options, self.table, self.real_rows(last)
        history = {name: self.inputs[name] for name in self.plan.features} | self._generated
        future = {KNOWN + name: self.inputs[name] for name in o.known_future}
        future |= {FUTURE + name: series for name, series in self._targets.items()}

        copied = {name: (name, last) for name in (*o.sequence_key, *o.statics)}
        first = self.shape.first_rows(last, real_rows)
        copied |= {START: (o.order_by[0], first), END: (o.order_by[0], last)}
        own = {name: self.inputs[name].column.take(last) for name in self.plan.statics}
        if o.has_label:
            own[o.label_name] = self.labels.column(last)
        for part in o.calendar if o.horizon_rows else ():
            if self.plan.event_settles_label or not self.horizons.is_whole[last].all():
                times = self._times_ahead(last).ravel()  # There may be no rows to cut it from.
                column = Column.of(calendar_part(part, times, o.timezone), len(last))
                own[KNOWN + CALENDAR + part] = column
            else:
                future[KNOWN + CALENDAR + part] = history[CALENDAR + part]
        forms = {name: Form(column.kind, column.width) for name, column in own.items()}
        for name, (source, rows) in copied.items():
            if name not in own:
                own[name], forms[name] = table[source].take(rows), self.plan.form_of(source)

        names: dict[FeatureSeries, str] = {}  # A series is named after its first feature.
        cut = [
            {name: names.setdefault(series, name) for name, series in features.items()}
            for features in (history, future)
        ]
        series_forms = {name: Form(series.kind, series.k) for series, name in names.items()}
        sizes = o.length, o.dilation, o.lead, o.horizon_rows
        return Pack(
            Layout(*sizes, series_forms, history=cut[0], future=cut[1], per_window=forms),
            Table(table.rows + 1, {name: series.column for series, name in names.items()}),
            Table(len(last), own),
            last,
            real_rows,
            copies=np.ones(len(last), np.int64),
            record=np.zeros(len(last), np.int64),
        )

    @functools.cached_property
    def step_ahead(self) -> TimeStep | None:
        """The step by which the times go on after a run's last row, if the rows are regular."""
        if not (usual := self.neighbors.usual_step):
            return None
        if usual.option == "1d" and isinstance(self.plan.max_gap, BusinessDays):
            return BusinessDays(1, self.plan.clock.zone)
        return self.plan.clock.distance("step", usual.option)

    def _times_ahead(self, last: np.ndarray) -> np.ndarray:
        """Returns the times of the future rows, some of which lie after their run's last row."""
        future = self.future_rows(last)
        beyond = np.maximum(future - (self.horizons.stop[last, None] - 1), 0)
        times = self.table[TIME].numpy()[future - beyond]
        for steps in range(1, beyond.max() + 1):
            assert self.step_ahead
            times[beyond == steps] = self.step_ahead.after(times[beyond == steps], steps)
        return times

    @functools.cached_property
    def inputs(self) -> dict[str, FeatureSeries]:
        policy, names = self.options.missing, self.plan.inputs
        inputs = {name: self._series(name, policy in ("keep", "ffill")) for name in names}
        if policy == "ffill":
            for series in inputs.values():
                series.fill_forward(self.run_start)
        return inputs

    @functools.cached_property
    def _generated(self) -> dict[str, FeatureSeries]:
        """The history features that are computed from the rows' times, and the mask."""
        o, times = self.options, self.table[TIME].numpy()
        found = {}
        for part in o.calendar:
            column = Column.of(calendar_part(part, times, o.timezone))
            found[CALENDAR + part] = FeatureSeries(column, FeatureSchema("int"), as_float=False)
        if o.time_deltas:
            steps = np.where(self._starts_run, 0, np.diff(times, prepend=times[0]))
            steps = steps / SECOND if self.plan.clock.kind == "text" else steps
            column = Column.of(steps.astype(np.float32))
            found[TIME_DELTA] = FeatureSeries(column, FeatureSchema("float"), False, padding=0)
        if o.has_padding:
            column = Column.of(np.ones(len(times), np.int64))
            found[MASK] = FeatureSeries(column, FeatureSchema("int"), as_float=False)
        return found

    @functools.cached_property
    def _targets(self) -> dict[str, FeatureSeries]:
        """A target shares the series of its input, unless that is filled or has another type."""
        o, found = self.options, {}
        for name in o.targets:
            as_float = self.plan.as_float(name, o.missing_targets == "keep")
            is_input = name in self.inputs and o.missing != "ffill"
            if is_input and as_float == self.plan.as_float(name, o.missing == "keep"):
                found[name] = self.inputs[name]
            else:
                found[name] = self._series(name, o.missing_targets == "keep")
        return found

    def _series(self, name: str, keeps_missing: bool) -> FeatureSeries:
        as_float = self.plan.as_float(name, keeps_missing)
        return FeatureSeries(self.table[name], self.plan.schema[name], as_float)

    def typical_steps(self, last: np.ndarray) -> np.ndarray:
        """Returns the geometric mean of each history's steps, which one hole hardly moves."""
        steps = np.diff(self.table[TIME].numpy(), prepend=self.table[TIME].numpy()[0])
        logs, counts = np.cumsum(np.log(np.where(steps > 0, steps, 1))), np.cumsum(steps > 0)
        first = self.first_rows(last)
        with np.errstate(invalid="ignore"):
            return np.exp((logs[last] - logs[first]) / (counts[last] - counts[first]))

    def cover(self, marked: np.ndarray, last: np.ndarray, ahead: bool = False) -> np.ndarray:
        """Marks the histories, or with `ahead` the windows, with a marked row after the first."""
        so_far = np.cumsum(marked)
        return so_far[last + ahead * self.shape.ahead] > so_far[self.first_rows(last)]

    def complete(self, last: np.ndarray, counters: Counters) -> np.ndarray:
        """Marks the windows that lack no value that the options require."""
        keep = np.ones(len(last), bool)
        for option, reason, missing_rows in (
            ("missing_targets", "windows_missing_target", self._missing_labels),
            ("missing", "windows_missing_history", self._missing_inputs),
        ):
            if (policy := getattr(self.options, option)) not in ("drop", "error"):
                continue
            lacking: dict[str, np.ndarray] = {}
            for name, rows in missing_rows(last):
                hit = (rows >= 0) & keep
                if policy == "error" and hit.any():
                    raise self._missing_error(name, rows[hit][0], last[hit][0], option)
                lacking[name] = lacking.get(name, False) | hit
            before = keep.sum()
            for name, windows in lacking.items():
                counters.add("missing", name, count=windows.sum())
                keep &= ~windows
            counters.add("dropped", reason, count=before - keep.sum())
        return keep

    def _missing_error(self, name: str, row: int, last: int, option: str) -> DataError:
        sequence, place = self.where(row)
        has_no_row = option == "missing_targets" and self.plan.duration and row == last
        when = f"in the {self.options.horizon} after" if has_no_row else "at"
        return DataError(
            f"{sequence} has no value for {name!r} {when} {place}. "
            f'Pass {option}="drop" or {option}="keep" to go on.'
        )

    def unfilled(self, last: np.ndarray, names: Sequence[str]) -> np.ndarray:
        """Marks, as `[windows, names]`, the inputs that still lack a value after filling."""
        lacking = np.zeros((len(last), len(names)), bool)
        for name, series, rows in self.gappy_inputs(last):
            if name in names:
                lacking[:, names.index(name)] |= np.append(series.unfilled, False)[rows].any(axis=1)
        return lacking

    def _missing_labels(self, last: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        """Yields each target and the label, with a row in which each window lacks it, or -1."""
        for name, series in self._targets.items():
            if series.missing.any():
                yield name, series.first_missing(self.future_rows(last))
        if self.options.label:
            yield self.options.label, self.labels.missing_rows(last)

    def _missing_inputs(self, last: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        return (
            (name, series.first_missing(rows)) for name, series, rows in self.gappy_inputs(last)
        )

    def gappy_inputs(self, last: np.ndarray) -> Iterator[_Use]:
        """Yields the inputs that lack values in this range."""
        gappy = [name for name, series in self.inputs.items() if series.missing.any()]
        return ((name, self.inputs[name], rows) for name, rows in self.input_rows(last, gappy))

    def input_rows(
        self, last: np.ndarray, names: Sequence[str]
    ) -> Iterator[tuple[str, np.ndarray]]:
        """Yields each of these features with the rows of it that the windows hold as inputs."""
        history = self.history_rows(last) if names else last
        features, statics = set(self.plan.features), set(self.options.static_features)
        known = set(self.options.known_future)
        for name in names:
            if name in features:
                yield name, history
            if name in statics:
                yield name, last[:, None]
            if name in known:
                yield name, self.future_rows(last)

    def where(self, row: int) -> tuple[str, str]:
        """Names a row's sequence and its place in that, for messages."""
        rows = self.with_later_rows
        sequence = self.plan.sequences.ordering.sequence_name(rows, row)
        return sequence, describe(rows, row, self.options.order_by)
