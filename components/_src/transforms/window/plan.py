"""The plan of windowing, and the checks that refuse rows which would give wrong windows."""

import dataclasses
import functools
import json
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.columnar.schema import Schema
from tfx_sequences._src.engine.counters import Counters
from tfx_sequences._src.errors import DataError, OptionError, check_limit, text
from tfx_sequences._src.options.times import NO_GAPS, number
from tfx_sequences._src.options.window import NEEDS_ROWS, WindowOptions
from tfx_sequences._src.packed.layout import Form
from tfx_sequences._src.sequences.ranges import Sequences
from tfx_sequences._src.sequences.runs import Break
from tfx_sequences._src.tf_ops.window import WindowShape
from tfx_sequences._src.time.clock import Clock
from tfx_sequences._src.time.durations import TimeStep
from tfx_sequences._src.time.spacing import StepCounts, UsualStep, format_duration
from tfx_sequences._src.time.zones import DAY
from tfx_sequences._src.transforms.window.extremes import Extremes


@dataclasses.dataclass(frozen=True)
class WindowPlan:
    """The options as they apply to this data. Making one checks that they fit it.

    Attributes:
        has_history: Whether the component has that channel, even if it is empty.
    """

    options: WindowOptions
    schema: Schema
    sequences: Sequences
    has_history: bool = False
    found: Extremes = dataclasses.field(default_factory=Extremes)

    def __post_init__(self) -> None:
        self._check()

    @property
    def clock(self) -> Clock:
        return self.sequences.clock

    @functools.cached_property
    def shape(self) -> WindowShape:
        return shape_of(self.options)

    @functools.cached_property
    def features(self) -> tuple[str, ...]:
        return self.options.features_among(self.schema.features)

    @property
    def output_splits(self) -> list[str]:
        return self.options.output_splits or self.sequences.splits

    @property
    def labels(self) -> list[str]:
        return self.options.label_columns

    @functools.cached_property
    def values(self) -> list[str]:
        return self.options.values_among(self.schema.features)

    @property
    def statics(self) -> list[str]:
        """The static features that have a width, and so can be filled in like the history."""
        return [name for name in self.options.statics if self.schema[name].width]

    @property
    def inputs(self) -> list[str]:
        """The features that `missing` applies to."""
        return list(dict.fromkeys([*self.features, *self.statics, *self.options.known_future]))

    @functools.cached_property
    def max_gap(self) -> TimeStep | None:
        given = self.options.max_gap
        return None if given in (None, NO_GAPS) else self.clock.step("max_gap", given)

    @functools.cached_property
    def lookback(self) -> TimeStep | None:
        given = self.options.lookback
        return None if given is None else self.clock.distance("lookback", given)

    @functools.cached_property
    def duration(self) -> TimeStep | None:
        """The horizon, if it is a duration."""
        o = self.options
        if o.horizon_is_duration and self.clock.kind != "text":
            raise OptionError(
                f"horizon={o.horizon!r} needs times that are text, and {self.clock.name!r} is "
                f"{self.clock.kind}. Pass a number of rows, or read the numbers as times with "
                "TableExampleGen's column_types."
            )
        return self.clock.distance("horizon", o.horizon) if o.horizon_is_duration else None

    @property
    def tail_rows(self) -> int:
        """The rows in a tail. There is at least one, which a later range compares its own with."""
        return max(self.shape.reach, 1)

    @property
    def shortest_run(self) -> int:
        """The rows of the shortest run that gives a window. An event may be its whole horizon."""
        is_settled = self.event_settles_label and not (
            self.options.targets or self.options.known_future
        )
        return self.shape.shortest_run - is_settled * max(self.shape.horizon - 1, 0)

    @property
    def event_settles_label(self) -> bool:
        """Whether the label is known once there is an event, although its horizon is not over."""
        o = self.options
        if not (o.horizon and o.has_label):
            return False
        if o.horizon_is_duration and self.found.all_are_events:
            return False  # Near the end of the data, only positives would be kept.
        if o.label_reduce == "max" and self.found.label_marks_events:
            return True
        return o.end_is_event or o.label_reduce in ("any", "time_to_event")

    @functools.cached_property
    def boundaries(self) -> dict[str, Any]:
        """Where each new split begins, in order of time, if that is the same for all sequences."""
        starts = self.split_starts(np.array([self.clock.newest]))
        moments = {name: start.item() for name, start in starts.items()}
        in_order = dict(sorted(moments.items(), key=lambda item: item[1]))
        return {} if self.options.split_each_sequence else in_order

    def split_starts(self, newest: np.ndarray) -> dict[str, np.ndarray]:
        """Returns where each split of `split_at` begins, for each newest time to count from."""
        given = self.options.split_at or {}
        return {name: self.clock.moments(boundary, newest) for name, boundary in given.items()}

    @property
    def window_values(self) -> int:
        o, schema = self.options, self.schema
        history = sum(schema[name].width or 0 for name in self.features)
        future = sum(schema[name].width or 0 for name in (*o.targets, *o.known_future))
        history += len(o.calendar) + o.time_deltas
        return o.length * history + o.horizon_rows * (future + len(o.calendar))

    def on_the_clock(self, times: np.ndarray) -> np.ndarray:
        """Marks the times that are multiples of `shift` x `max_gap`, on Regridder's grid."""
        assert self.max_gap is not None
        index = self.max_gap.index_of(times)
        return (index % self.options.shift == 0) & (self.max_gap.start_of(index) == times)

    def may_be_missing(self, name: str) -> bool:
        """Checks whether a window can lack a value of this feature, or have no row to reduce."""
        o = self.options
        needs_rows = o.horizon_is_duration and o.label_reduce in NEEDS_ROWS
        is_kept_label = name == o.label and o.missing_targets == "keep"
        return self.schema.may_be_missing(name) or (is_kept_label and needs_rows)

    def form_of(self, name: str) -> Form:
        """Returns the type and the width of a column that windows hold just as the rows do."""
        feature = self.schema[name]
        is_dense = feature.present == self.schema.rows and not feature.varies
        return Form(feature.kind, feature.width if is_dense else None)

    def as_float(self, name: str, keeps_missing: bool) -> bool:
        """Checks whether an integer feature needs NaN, and is therefore written as float."""
        feature = self.schema[name]
        if not (feature.kind == "int" and keeps_missing and self.may_be_missing(name)):
            return False
        if feature.inexact is not None:
            raise DataError(
                f"integer feature {name!r} has missing values, so it would be written as float, "
                f'which would change {feature.inexact}. Pass missing="drop" (for a target, '
                'missing_targets="drop"), read it as text if it is an id, or leave it out.'
            )
        return True

    def _check(self) -> None:
        o = self.options
        self.schema.require([*o.input_columns(self.features), *self.labels])
        o.check_names(self.features)
        self.schema.require(o.categorical)
        o.check_categorical(self.features)
        for name in (name for name in o.categorical if self.schema[name].kind == "float"):
            raise DataError(
                f"categorical names {name!r}, which is float. Categories are integers or text: "
                f'read the table with column_types={{{name!r}: "int"}} or "text".'
            )
        for name in (*self.features, *o.known_future, *self.labels):
            if self.schema[name].width is None:
                fewest, most = self.schema[name].widths
                raise DataError(
                    f"feature {name!r} has {fewest} values in some rows and {most} in others, "
                    "so it cannot be windowed. Leave it out of features, or make it static."
                )
        if o.label:
            self._check_label(o.label)
        if o.calendar and self.clock.kind != "text":
            raise OptionError(
                f"calendar needs times that are text, and {self.clock.name!r} is "
                f"{self.clock.kind}. To read numbers as times, use TableExampleGen's column_types."
            )
        if o.align == "clock" and self.clock.kind == "int" and (number(o.max_gap) or 0) % 1:
            raise OptionError(
                f'max_gap is {o.max_gap!r}, but {self.clock.name!r} is int: align="clock" needs '
                "a whole number."
            )
        if self.has_history:
            self._check_lasting_types()
        values = max(self.window_values, o.length, o.horizon_rows)
        check_limit("values in a window", values, "max_window_values", o.max_window_values)
        # These are computed now, so that a mistake in them shows before the shuffle.
        _ = self.max_gap, self.lookback, self.duration, self.boundaries

    def _check_label(self, name: str) -> None:
        label, how = self.schema[name], self.options.label_reduce
        if label.kind == "text" and how not in ("last", "count"):
            raise DataError(
                f'label {name!r} is text, which only label_reduce="last" and "count" can take.'
            )
        if how == "time_to_event" and label.width != 1:
            raise DataError(
                f'label {name!r} has {label.width} values in a row, but "time_to_event" takes one.'
            )

    def _check_lasting_types(self) -> None:
        """Refuses a type that depends on which values these spans happen to lack."""
        o, schema = self.options, self.schema
        kept = self.inputs if o.missing in ("keep", "ffill") else []
        kept += self.labels if o.missing_targets == "keep" else []
        for name in (*self.inputs, *self.labels):
            if schema[name].kind is None:
                raise DataError(
                    f"feature {name!r} has no value in these spans, so its type is unknown. "
                    "Pass a schema, or leave the feature out."
                )
        for name in kept:
            feature = schema[name]
            is_counted = name == o.label and o.label_reduce in ("any", "count", "time_to_event")
            is_integer = feature.kind == "int" or (is_counted and o.missing_targets == "keep")
            lacks_values = feature.has_nan or feature.present < schema.rows
            if is_integer and lacks_values and feature.required is not False:
                raise DataError(
                    f"feature {name!r} has missing values, so it would be written as float here "
                    "and as int64 in spans that have none. With history, pass a schema in which it "
                    'is optional, or pass missing="drop" (for a label, missing_targets="drop").'
                )


def shape_of(o: WindowOptions) -> WindowShape:
    return WindowShape.of(o, o.lead, o.horizon_rows, o.align)


_TWO_ROUNDINGS = 2 * float(np.finfo(np.float32).eps)  # As a share of a value, at most.
_VISIBLE_ROUNDING = 1e-3  # A finer one is noise in the last bit, unless its steps add up.
_STEPS_THAT_ADD_UP = 4
_NUMERAL = r"^[-+]?[\d.,]*\d([eE][-+]?\d+)?$"
_NUMERALS_TO_A_WORD = 4


def check_gaps(steps: StepCounts, usual: UsualStep | None, plan: WindowPlan) -> None:
    """Refuses holes in regular readings, which windows would cross without `max_gap`."""
    clock = plan.clock
    if plan.options.may_cross_gaps or plan.shape.span == 1:
        return
    if usual and steps.largest > usual.longest:
        raise DataError(
            f"most rows are {usual.option} apart, but some up to {_shown(steps.largest, clock)}, "
            f"so windows would cross gaps. Pass max_gap={json.dumps(_advised(steps, usual, clock))}"
            ' to end a run at each longer step, or max_gap="none" to cross them.'
        )


def _advised(steps: StepCounts, usual: UsualStep, clock: Clock) -> object:
    """Suggests a `max_gap`: the usual step, or more for weekends, jitter or clock changes."""
    if usual.option == "1d" and steps.counts[3 * DAY] > steps.total / 8:
        return "3bd"  # It bridges two holidays beside a weekend too.
    jitter = usual.longest + usual.longest // 2
    if usual.shortest == usual.longest and any(usual.longest < s < jitter for s in steps.counts):
        return _shown(jitter, clock)
    sizes = [size for size in steps.counts if usual.shortest <= size <= usual.longest]
    if clock.kind == "text" and not clock.zone and len({size % DAY for size in sizes}) > 1:
        return _shown(max(sizes), clock)
    return usual.option


def _shown(size: float, clock: Clock) -> object:
    return format_duration(int(size)) if clock.kind == "text" else clock.show_step(size)


def check_ties(steps: StepCounts, plan: WindowPlan) -> None:
    """Refuses to settle ties among float times that float32's rounding has probably caused."""
    clock, ties = plan.clock, plan.options.ties
    if clock.kind != "float" or ties == "error" or not steps.total:
        return
    if steps.smallest <= clock.resolution < 1:
        raise DataError(
            f'ties="{ties}" would mix up rows whose times differed: {clock.too_coarse()}'
        )


def check_rounding(table: Table, breaks: np.ndarray, plan: WindowPlan) -> None:
    """Refuses a sequence whose labels mostly change by no more than float32 rounds them."""
    for name in plan.labels:
        if plan.schema[name].kind != "float" or plan.schema[name].width != 1:
            continue
        values = table[name].filled(1, "float").numpy()
        with np.errstate(invalid="ignore", over="ignore"):
            changes = np.where(breaks[1:] < Break.SPLIT, np.diff(values), 0)
            moves = np.abs(changes) > 0
            small = np.flatnonzero(moves & (np.abs(changes) <= _TWO_ROUNDINGS * np.abs(values[1:])))
        if len(small) < 2:
            continue
        sequence = np.cumsum(breaks[1:] >= Break.SPLIT)
        owner, rounding = sequence[small], np.spacing(np.abs(values[small + 1]))
        count = np.bincount(owner)[owner]
        mostly = (count > 1) & (2 * count > np.bincount(sequence[moves])[owner])
        adds_up = np.abs(np.bincount(owner, changes[small] / rounding)) >= _STEPS_THAT_ADD_UP
        if (wrong := mostly & (adds_up[owner] | (rounding >= _VISIBLE_ROUNDING))).any():
            row = small[wrong.argmax()] + 1
            raise DataError(
                f"in {plan.sequences.ordering.sequence_name(table, row)}, {name!r} is near "
                f"{values[row]:.8g}, where float32 has rounded it to multiples of "
                f"{rounding[wrong.argmax()]:.2g}. That is as large as its changes, so they are "
                "lost. In the table, subtract its first value from it, or store its changes."
            )


def count_numerals(table: Table, names: Iterable[str]) -> Counters:
    """Counts how many values of these text features spell a number, and how many do not."""
    counters = Counters()
    for name in (name for name in names if table[name].kind == "text"):
        values, counts = table[name].values.value_counts().flatten()
        is_numeral = pc.match_substring_regex(values, _NUMERAL).to_numpy(zero_copy_only=False)
        counters.add("numerals", name, count=counts.to_numpy()[is_numeral].sum())
        counters.add("words", name, count=counts.to_numpy()[~is_numeral].sum())
        if not is_numeral.all():
            counters.minima["word", name] = pc.min(values.filter(pa.array(~is_numeral))).as_py()
    return counters


def check_numerals(counters: Counters) -> None:
    """Refuses a feature that a few stray cells have made text, since a model would lose it."""
    for name, words in counters.counts_under("words").items():
        if counters.counts["numerals", name] >= _NUMERALS_TO_A_WORD * words:
            word = json.dumps(text(counters.minima["word", name]), ensure_ascii=False)
            raise DataError(
                f"feature {name!r} is mostly numbers, but was read as text because of cells such "
                f"as {word}. If those stand for no value, read the table with "
                f'also_missing=[{word}]. If it is text, pass column_types={{{name!r}: "text"}}.'
            )
