"""The options of SequenceWindower and `data.window`, and the names of the features they add."""

import datetime
from collections.abc import Iterable
from typing import Annotated, Literal, NamedTuple

from pydantic import BeforeValidator, model_validator

from tfx_sequences._src.errors import OptionError
from tfx_sequences._src.options.base import (
    DISTINCT,
    MAX_OUTPUT_BYTES,
    ONE_OR_MANY,
    ComponentOptions,
    Count,
    Name,
    Names,
    Options,
    Positive,
    SplitName,
)
from tfx_sequences._src.options.times import (
    NO_GAPS,
    Boundary,
    Distance,
    Gap,
    Horizon,
    Zone,
    duration,
    is_relative,
)

START, END, MASK, TIME_DELTA = "window_start", "window_end", "window_mask", "time_delta"
FUTURE, KNOWN, CALENDAR = "future_", "known_", "calendar_"
MAX_VOCABULARY = 1_000_000

Align = Literal["start", "end", "clock"]
CalendarPart = Literal["hour", "day_of_week", "day_of_month", "day_of_year", "month"]
LabelReduce = Literal["last", "any", "min", "max", "sum", "mean", "count", "time_to_event"]
Short = Literal["drop", "pad", "prefixes"]
StreamShort = Literal["drop", "prefixes"]
Ties = Literal["error", "dedupe", "latest", "keep"]
Missing = Literal["keep", "ffill", "drop", "error"]
MissingTargets = Literal["drop", "keep", "error"]
AMOUNTS = ("sum", "mean", "count", "time_to_event")  # Such a label is never a class.
NEEDS_ROWS = ("last", "min", "max", "mean")  # The other ways to reduce a label can do with none.


class WindowFeature(NamedTuple):
    """A feature of a window.

    Attributes:
        option: The option that adds it.
        future_of: The column whose values over the horizon it holds, if it holds any.
        source: The column whose values it holds unchanged, if there is one.
    """

    name: str
    option: str
    role: Literal["key", "time", "history", "known", "static", "answer"]
    future_of: str | None = None
    source: str | None = None


class HistoryOptions(Options):
    """The options that select a window's history rows."""

    length: Positive
    shift: Positive = 1
    dilation: Positive = 1
    short: Short = "drop"
    min_length: Positive = 1
    lookback: Distance | None = None
    time_deltas: bool = False

    @model_validator(mode="after")
    def _has_room_for_min_length(self) -> "HistoryOptions":
        self._only_with(self.short == "prefixes", 'short="prefixes"', "min_length")
        if self.min_length > self.length:
            raise OptionError(f"min_length={self.min_length} is above length={self.length}.")
        return self

    @property
    def has_padding(self) -> bool:
        """Whether a history row can be padding, so that windows have a mask."""
        return self.short != "drop" or self.lookback is not None


def _no_duration(value: object) -> object:
    if duration(value) or isinstance(value, datetime.timedelta):
        raise ValueError(
            "a duration needs a calendar, which cannot run inside a graph. Pass a number in the "
            "unit of time, such as seconds, or use SequenceWindower"
        )
    return None if value == NO_GAPS else value


def _only_rows(horizon: object) -> object:
    if duration(horizon):
        raise ValueError(
            "a stream makes no label, so its horizon counts rows. Use SequenceWindower"
        )
    return horizon


class DatasetWindowOptions(HistoryOptions):
    """The options of `data.window`, apart from its `key` and `time` functions."""

    short: StreamShort = "drop"
    lookback: Annotated[Distance | None, BeforeValidator(_no_duration)] = None
    max_gap: Annotated[Gap, BeforeValidator(_no_duration)] = None
    horizon: Annotated[Count, BeforeValidator(_only_rows)] = 0
    lead: Count = 0
    interleaved: bool = False
    max_keys: Positive = 100_000
    read_ahead: Positive | None = None

    @model_validator(mode="after")
    def _consistent(self) -> "DatasetWindowOptions":
        self._only_with(self.horizon, "a horizon", "lead")
        self._only_with(self.interleaved, "interleaved=True", "max_keys")
        return self

    def check_functions(self, key: object, time: object) -> None:
        for name, function in (("key", key), ("time", time)):
            if function is not None and not callable(function):
                raise OptionError(f"{name} should be a function of an element, not {function!r}.")
        self._only_with(time, "time", "max_gap", "lookback", "time_deltas")
        self._only_with(key, "key", "interleaved")


class WindowOptions(HistoryOptions, ComponentOptions):
    SUBJECT = "SequenceWindower"

    order_by: Names
    sequence_key: Names = ()
    align: Align = "start"
    max_gap: Gap = None
    timezone: Zone | None = None
    max_windows: Positive | None = None
    features: Names | None = None
    static_features: Names = ()
    known_future: Names = ()
    categorical: Names = ()
    max_vocabulary: Positive = MAX_VOCABULARY
    calendar: Annotated[tuple[CalendarPart, ...], ONE_OR_MANY, DISTINCT] = ()
    targets: Names = ()
    horizon: Horizon = 0
    lead: Count = 0
    label: Name | None = None
    end_is_event: bool = False
    label_reduce: LabelReduce = "last"
    label_name: Name = "label"
    ties: Ties = "error"
    missing: Missing = "keep"
    missing_targets: MissingTargets = "drop"
    split_at: dict[SplitName, Boundary] | None = None
    split_by_sequence: dict[SplitName, Positive] | None = None
    split_last: dict[SplitName, Positive] | None = None
    split_each_sequence: bool = False
    shuffle: bool = False
    packed: bool = False
    max_window_values: Positive = 10_000_000
    max_output_bytes: Positive = MAX_OUTPUT_BYTES

    @model_validator(mode="after")
    def _consistent(self) -> "WindowOptions":
        if not self.order_by:
            raise OptionError("order_by should name at least one feature.")
        self._check_splits()
        self._check_horizon()
        if self.align == "clock" and self.max_gap in (None, NO_GAPS):
            raise OptionError('align="clock" needs max_gap, the step that the clock counts in.')
        if both := {*self.targets, self.label}.intersection(self.known_future):
            raise OptionError(
                f"{min(map(repr, both))} is in known_future and is also a target or the label, "
                "so the model would be shown what it must predict. Leave it out of known_future."
            )
        self._only_with(self.has_label, "label or end_is_event", "label_reduce", "label_name")
        self._only_with(self.categorical, "categorical", "max_vocabulary")
        for name in (name for name in self.targets if name in self.categorical):
            raise OptionError(
                f"the target {name!r} is categorical, but targets are numbers. To predict its "
                "next value, pass it as label, with horizon=1."
            )
        self.check_names(())
        if self.features is not None:
            self.check_categorical(())
        return self

    def _check_splits(self) -> None:
        ways = ("split_at", "split_by_sequence", "split_last")
        given = [name for name in ways if getattr(self, name) is not None]
        if len(given) > 1:
            raise OptionError(f"pass {given[0]} or {given[1]}, not both.")
        if given and not getattr(self, given[0]):
            raise OptionError(f"{given[0]} should name at least one split.")
        if "train" in (self.split_at or self.split_last or {}):
            raise OptionError(f"{given[0]} cannot name 'train', which lies before the others.")
        self._only_with(self.sequence_key, "sequence_key", "split_by_sequence")
        self._only_with(self._counts_back, 'a split_at such as "-14d"', "split_each_sequence")

    def _check_horizon(self) -> None:
        predicts = self.targets or self.has_label
        self._only_with(predicts, "targets or label", "horizon", "missing_targets")
        rows = "a horizon in rows" if self.horizon else "a horizon"
        self._only_with(self.horizon_rows, rows, "targets", "lead", "known_future")
        if self.label_reduce == "time_to_event" and (self.lead or not self.horizon):
            raise OptionError(
                'label_reduce="time_to_event" needs a horizon, which is the most that the label '
                "can be, and no lead."
            )
        if not self.end_is_event:
            return
        if self.label:
            raise OptionError("end_is_event stands in for label, so pass only one of them.")
        if not self.horizon or self.label_reduce in ("last", "min", "mean"):
            raise OptionError(
                'end_is_event needs a horizon, and label_reduce="any" for whether the sequence '
                'ends within it, or label_reduce="time_to_event" for when it ends.'
            )
        if self.targets or self.known_future:
            raise OptionError(
                "end_is_event cannot go with targets or known_future, which have no values after "
                "a sequence's end. The windows just before each event would be lost."
            )

    @property
    def has_label(self) -> bool:
        return bool(self.label) or self.end_is_event

    @property
    def horizon_is_duration(self) -> bool:
        return isinstance(self.horizon, str)

    @property
    def horizon_rows(self) -> int:
        """The number of rows in the horizon. A duration has no fixed number, and gives 0."""
        return 0 if self.horizon_is_duration else self.horizon

    @property
    def may_cross_gaps(self) -> bool:
        """Whether the options say what a long step means, so that one is no surprise."""
        return self.max_gap is not None or self.time_deltas or self.lookback is not None

    @property
    def _counts_back(self) -> bool:
        return any(map(is_relative, (self.split_at or {}).values()))

    def check_label(self) -> None:
        """Refuses a label that is an input. Parsing does not, so that any stored recipe opens."""
        if not self.horizon and self.label in (*(self.features or ()), *self.static_features):
            raise OptionError(
                f"the label {self.label!r} is an input too, and without a horizon it comes from "
                "the history, so the model would be shown what it must predict. Leave it out of "
                "features and static_features, or pass a horizon to predict its later values."
            )

    def check_for_history(self) -> None:
        """Refuses options under which a window depends on rows far away, or yet to come."""
        if self.shift > 1 and self.align != "clock":
            raise OptionError(
                f'with history, shift={self.shift} needs align="clock" and max_gap. Otherwise '
                "windows are counted from one end of the rows given, which moves from span to span."
            )
        if self.short == "pad":
            raise OptionError(
                'with history, short="pad" would write a window for a run that a later span goes '
                'on with. Pass short="drop", or pass all spans as examples.'
            )
        for option, unknown in (
            ("max_windows", "which windows will be the newest"),
            ("split_last", "which windows will be the newest"),
            ("end_is_event", "whether a sequence goes on in a later span"),
        ):
            if getattr(self, option):
                raise OptionError(
                    f"with history, {option} cannot know {unknown}. Leave it out, or pass all "
                    "spans as examples."
                )
        if self._counts_back:
            raise OptionError(
                f"with history, split_at={self.split_at!r} would count back from another row in "
                "each span. Pass fixed times, or a RuntimeParameter for each."
            )

    def check_names(self, present: Iterable[str]) -> None:
        """Refuses windows in which two things would be written under one name."""
        owners: dict[str, str] = {}
        for name, option, *_ in self.features_written(present):
            if owners.setdefault(name, option) != option:
                raise OptionError(
                    f"the name {name!r} is taken twice, by {owners[name]} and by {option}. "
                    "Leave it out of one, or rename the feature."
                )

    def check_categorical(self, present: Iterable[str]) -> None:
        """Refuses a categorical column whose values are neither an input nor the label."""
        sources = {feature.source for feature in self.features_written(present)}
        for name in (name for name in self.categorical if name not in sources):
            raise OptionError(
                f"categorical names {name!r}, but the model is not given that. List it in "
                "features, static_features or known_future, or make it a label that is not reduced."
            )

    def features_written(self, present: Iterable[str]) -> list[WindowFeature]:
        """Lists the features that a window can have, if the rows have the columns `present`."""
        feature, calendar = WindowFeature, [CALENDAR + part for part in self.calendar]
        source = self.label if self.label_reduce == "last" else None
        label = feature(self.label_name, "label_name", "answer", source=source)
        return [
            *(
                feature(name, "sequence_key", "static", source=name)
                if name in self.static_features
                else feature(name, "sequence_key", "key")
                for name in self.sequence_key
            ),
            *(feature(name, "static_features", "static", source=name) for name in self.statics),
            *(feature(n, "features", "history", source=n) for n in self.features_among(present)),
            *(feature(KNOWN + n, "known_future", "known", n, n) for n in self.known_future),
            *(feature(name, "calendar", "history") for name in calendar),
            *(feature(KNOWN + n, "calendar", "known", n) for n in calendar if self.horizon_rows),
            *([feature(TIME_DELTA, "time_deltas", "history")] if self.time_deltas else []),
            *(feature(FUTURE + name, "targets", "answer", name) for name in self.targets),
            *([label] if self.has_label else []),
            *(feature(name, "the window itself", "time") for name in (START, END)),
            feature(MASK, "the window itself", "history"),
        ]

    def input_columns(self, present: Iterable[str]) -> list[str]:
        """Returns the columns that a window's keys, times and inputs are taken from."""
        inputs = [*self.features_among(present), *self.static_features, *self.known_future]
        return [*self.sequence_key, *self.order_by, *inputs]

    def features_among(self, present: Iterable[str]) -> tuple[str, ...]:
        """Returns the features to window: `features`, or else all that have no other role."""
        others = {*self.sequence_key, *self.order_by, *self.static_features, self.label}
        return tuple(sorted(set(present) - others)) if self.features is None else self.features

    def values_among(self, present: Iterable[str]) -> list[str]:
        """Returns the features that carry values. A row that has none of them is blank.

        With `time_deltas` there are no blank rows, since a row's time is an input.
        """
        if self.time_deltas:
            return []
        names = dict.fromkeys(
            [*self.features_among(present), *self.known_future, *self.label_columns]
        )
        return [name for name in names if name not in (*self.sequence_key, *self.order_by)]

    @property
    def label_columns(self) -> list[str]:
        """The columns that the targets and the label come from."""
        return [*self.targets, *([self.label] if self.label else [])]

    @property
    def statics(self) -> tuple[str, ...]:
        """The static features that are not keys, since keys are written anyway."""
        return tuple(name for name in self.static_features if name not in self.sequence_key)

    @property
    def known_calendar_features(self) -> list[str]:
        """The names of the calendar features over the horizon, if there is one."""
        return [KNOWN + CALENDAR + part for part in self.calendar if self.horizon_rows]

    @property
    def output_splits(self) -> list[str] | None:
        """The names of the new splits, or None if the input's splits are kept."""
        if later := self.split_at or self.split_last:
            return ["train", *later]
        return list(self.split_by_sequence) if self.split_by_sequence else None
