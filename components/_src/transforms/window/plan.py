"""The plan of windowing: what must be known of the whole data set before any window is made."""

import dataclasses
import functools
from typing import Any

import numpy as np

from tfx_sequences._src.columnar.schema import Schema
from tfx_sequences._src.errors import DataError, OptionError, check_limit
from tfx_sequences._src.options.times import NO_GAPS, number
from tfx_sequences._src.options.window import WindowOptions
from tfx_sequences._src.sequences.ranges import Sequences
from tfx_sequences._src.tf_ops.window import WindowShape
from tfx_sequences._src.time.clock import Clock
from tfx_sequences._src.time.durations import TimeStep


@dataclasses.dataclass(frozen=True)
class WindowPlan:
    """The options as they apply to this data. Making one checks that they fit it.

    Attributes:
        has_history: Whether the component has that channel, even if it is empty.
        history_start: The oldest time in the history, if it has rows.
    """

    options: WindowOptions
    schema: Schema
    sequences: Sequences
    has_history: bool = False
    history_start: Any = None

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
        return o.length * (history + len(o.calendar)) + o.horizon * (future + len(o.calendar))

    def on_the_clock(self, times: np.ndarray) -> np.ndarray:
        """Marks the times that are multiples of `shift` x `max_gap`, on Regridder's grid."""
        assert self.max_gap is not None
        index = self.max_gap.index_of(times)
        return (index % self.options.shift == 0) & (self.max_gap.start_of(index) == times)

    def as_float(self, name: str, keeps_missing: bool) -> bool:
        """Checks whether an integer feature needs NaN, and is therefore written as float."""
        feature = self.schema[name]
        if not (feature.kind == "int" and keeps_missing and self.schema.may_be_missing(name)):
            return False
        if feature.inexact is not None:
            raise DataError(
                f"integer feature {name!r} has missing values, so it would be written as float, "
                f'which would change {feature.inexact}. Pass missing="drop" (for a target, '
                'missing_targets="drop"), or leave the feature out.'
            )
        return True

    def _check(self) -> None:
        o = self.options
        self.schema.require([*o.input_columns(self.features), *self.labels])
        o.check_names(self.features)
        for name in (*self.features, *o.known_future, *self.labels):
            if self.schema[name].width is None:
                fewest, most = self.schema[name].widths
                raise DataError(
                    f"feature {name!r} has {fewest} values in some rows and {most} in others, "
                    "so it cannot be windowed. Leave it out of features, or make it static."
                )
        if o.label and o.label_reduce != "last" and self.schema[o.label].kind == "text":
            raise DataError(f'label {o.label!r} is text, which only label_reduce="last" can take.')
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
        values = max(self.window_values, o.length, o.horizon)
        check_limit("values in a window", values, "max_window_values", o.max_window_values)
        # These are computed now, so that a mistake in them shows before the shuffle.
        _ = self.max_gap, self.boundaries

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
            is_any = name == o.label and o.label_reduce == "any" and o.missing_targets == "keep"
            lacks_values = feature.has_nan or feature.present < schema.rows
            if (feature.kind == "int" or is_any) and lacks_values and feature.required is not False:
                raise DataError(
                    f"feature {name!r} has missing values, so it would be written as float here "
                    "and as int64 in spans that have none. With history, pass a schema in which it "
                    'is optional, or pass missing="drop" (for a label, missing_targets="drop").'
                )


input_columns = WindowOptions.input_columns


def shape_of(o: WindowOptions) -> WindowShape:
    """Returns a window's shape. With align="clock" any row may end one, and its time decides."""
    shift, align = (1, "start") if o.align == "clock" else (o.shift, o.align)
    return WindowShape(o.length, shift, o.dilation, o.lead, o.horizon, align, o.short == "pad")
