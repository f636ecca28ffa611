"""The SequenceWindower component and its executor."""

from __future__ import annotations

import datetime
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from tfx.dsl.components.base import executor_spec
from tfx.types import BaseChannel, standard_artifacts
from tfx.types.component_spec import ChannelParameter

from tfx_sequences._src.options.base import MAX_OUTPUT_BYTES, MAX_RECORD_BYTES
from tfx_sequences._src.options.signatures import RuntimeParameter, explains_wrong_calls
from tfx_sequences._src.options.window import (
    MAX_VOCABULARY,
    Align,
    CalendarPart,
    LabelReduce,
    Missing,
    MissingTargets,
    Short,
    Ties,
    WindowOptions,
)
from tfx_sequences._src.tfx import component, executor
from tfx_sequences._src.transforms.window.operation import Windowing


class Spec(component.Spec):
    INPUTS: ClassVar[dict[str, Any]] = {
        **component.Spec.INPUTS,
        "history": ChannelParameter(type=standard_artifacts.Examples, optional=True),
    }


class Executor(executor.Executor):
    OPTIONS = WindowOptions

    def operation(self, request: executor.Request, source: executor.Source) -> Windowing:
        has_history = component.is_connected("history", request.properties)
        return Windowing(request.options, source.schema, source.upstream, has_history=has_history)


class SequenceWindower(component.Component):
    """Turns rows into windows that never mix sequences, cross a gap or leak the future.

    Rows are grouped by `sequence_key` and sorted by `order_by`. A *run* is a part of a sequence
    without a gap. Each window holds `length` rows of one run as flat lists, its keys,
    `window_start` and `window_end`, and any `targets` or `label`.

    Args:
        examples: The channel of Examples to read.
        history: A channel of earlier spans. With it, only windows that use a row of `examples` are
            written, so that each day's run adds to the earlier ones.
        schema: A channel of a Schema, which keeps types and widths the same from span to span.
        length: The number of history rows in a window.
        order_by: The feature that holds the time, or a list whose later features break ties.
        sequence_key: The features that identify a sequence. By default all rows are one sequence.
        shift: The number of rows from one window to the next.
        dilation: The number of rows from one history row to the next.
        align: With `"start"`, a run's first window holds its first row. With `"end"`, its last
            window holds its last row. With `"clock"`, a window's last history row lies at a
            multiple of `shift` times `max_gap`, counted as Regridder counts its steps.
        max_gap: The largest step between two rows of a run. It is a number in `order_by`'s unit or,
            for text times, a duration such as `"15m"`, in `ms`, `s`, `m`, `h`, `d`, `w`, `bd`
            (business days), `mo`, `q` or `y`. `"none"` lets windows cross all gaps. Without it, a
            hole in regular readings is an error.
        timezone: An IANA name, such as `"Europe/Berlin"`. Steps follow its clock and calendar, as
            do boundaries without an offset. The default is an earlier step's zone, or else UTC.
        max_windows: Keeps only this many of each sequence's newest remaining windows. With
            `align="end"` and no horizon, 1 gives the input for a forecast.
        features: The features to write as flat lists, oldest first. One with `k` values in a row
            gives `length * k`. The default is all but the keys, `order_by`, `static_features` and
            `label`.
        static_features: The features to write once, from the last history row, as the keys are.
        known_future: Features that are known in advance, such as prices. Their values in the
            horizon are written as the input `known_<name>`. They need not be in `features`.
        categorical: The integer or text columns that are categories, such as items and stores.
            The windows keep their values. The recipe gets a vocabulary for each, from the rows of
            the training windows. A `label` shares that of its column.
        max_vocabulary: The most values in a vocabulary. The rarer ones count as unseen.
        calendar: Any of `hour`, `day_of_week` (Monday is 0), `day_of_month`, `day_of_year` and
            `month`, in `timezone`. Each is written as `calendar_<name>`, and over the horizon as
            `known_calendar_<name>`.
        targets: The features to forecast. Their values in the horizon become `future_<name>`.
        horizon: The number of consecutive rows after the history that the targets and the label
            come from. For a label it may be a duration such as `"30d"`, which stands for the
            sequence's rows in `(window_end, window_end + 30d]`. It needs `targets` or a label.
        lead: The number of rows that are skipped between the history and the horizon.
        label: The feature that is reduced to a label over the horizon, or else over the history.
        end_is_event: Whether each sequence's last row is an event, as when machines run until they
            fail. It stands in for a `label` that is 1 in that row and 0 in all others.
        label_reduce: How the label is reduced: `"last"`, `"min"`, `"max"`, `"sum"` or `"mean"`. A
            row whose label is not 0 is an *event*: `"any"` gives 1 if there is one, `"count"` their
            number, and `"time_to_event"` the rows or seconds until the next, at most `horizon`.
            Text allows only `"last"` and `"count"`.
        label_name: The name that the label is written under.
        short: What to do where the history is too short. `"drop"` gives no window. `"pad"` gives a
            run that is too short one window, and `"prefixes"` gives one at every row. Those are
            padded on the left, with NaN, 0 or empty text, and every window then has `window_mask`,
            which is 1 for real rows.
        min_length: With `short="prefixes"`, the fewest real rows that a history may have.
        lookback: A distance, as for `max_gap`. A history row that lies more than this before the
            last one becomes padding.
        time_deltas: Whether to add `time_delta`, the time since the run's previous row, in seconds
            for text times. It is 0 for a run's first row, and in padding.
        ties: What to do with rows of equal key and order, which by default are an `"error"`.
            `"dedupe"` merges those that are equal in every feature. `"latest"` also lets a row of a
            newer span or version replace the others. `"keep"` keeps all, ordered by a hash of their
            values.
        missing: What to do with a missing input value: `"keep"` it, `"ffill"` it from the run's
            previous value, `"drop"` the window, or stop with an `"error"`.
        missing_targets: What to do with a missing target or label: `"drop"` the window, `"keep"`
            it, or stop with an `"error"`. Targets and labels are never filled in.
        split_at: The time at which each new split starts, such as `{"eval": "2024-09-01"}`, or
            `{"eval": "-14d"}` to count back from the newest row. `train` lies before the first.
        split_by_sequence: Weights by which whole sequences are dealt out to new splits instead,
            such as `{"train": 4, "eval": 1}`.
        split_last: How many of each sequence's last windows go to each new split instead, such as
            `{"eval": 1, "test": 1}`. `train` gets those before them.
        split_each_sequence: Whether a boundary such as `"-14d"` counts back from each sequence's
            own newest row.
        shuffle: Whether to mix the windows across all shards, which costs a second shuffle. Within
            a shard they are always mixed. Packed windows are mixed as they are read instead.
        packed: Whether to store each row once, with the list of windows that end near it. That
            saves most of the time and the disk where windows overlap. This package's components
            and readers take such examples, and stock components refuse them.
        max_window_values: The number of values above which a window is refused.
        max_output_bytes: The estimated uncompressed size above which the output is refused, before
            any of it is written.
        allow_empty: Whether to accept an empty output split, which is otherwise an error.
        max_record_bytes: The size above which a record or table row is refused, without being read
            whole.
    """

    SPEC_CLASS = Spec
    EXECUTOR_SPEC = executor_spec.BeamExecutorSpec(Executor)

    @explains_wrong_calls("SequenceWindower")
    def __init__(
        self,
        *,
        examples: BaseChannel,
        history: BaseChannel | None = None,
        schema: BaseChannel | None = None,
        length: int | RuntimeParameter,
        order_by: str | Sequence[str] | RuntimeParameter,
        sequence_key: str | Sequence[str] | RuntimeParameter | None = (),
        shift: int | RuntimeParameter = 1,
        dilation: int | RuntimeParameter = 1,
        align: Align | RuntimeParameter = "start",
        max_gap: float | str | RuntimeParameter | None = None,
        timezone: str | RuntimeParameter | None = None,
        max_windows: int | RuntimeParameter | None = None,
        features: str | Sequence[str] | RuntimeParameter | None = None,
        static_features: str | Sequence[str] | RuntimeParameter | None = (),
        known_future: str | Sequence[str] | RuntimeParameter | None = (),
        categorical: str | Sequence[str] | RuntimeParameter | None = (),
        max_vocabulary: int | RuntimeParameter = MAX_VOCABULARY,
        calendar: CalendarPart | Sequence[CalendarPart] | RuntimeParameter | None = (),
        targets: str | Sequence[str] | RuntimeParameter | None = (),
        horizon: int | str | RuntimeParameter = 0,
        lead: int | RuntimeParameter = 0,
        label: str | RuntimeParameter | None = None,
        end_is_event: bool | RuntimeParameter = False,
        label_reduce: LabelReduce | RuntimeParameter = "last",
        label_name: str | RuntimeParameter = "label",
        short: Short | RuntimeParameter = "drop",
        min_length: int | RuntimeParameter = 1,
        lookback: float | str | RuntimeParameter | None = None,
        time_deltas: bool | RuntimeParameter = False,
        ties: Ties | RuntimeParameter = "error",
        missing: Missing | RuntimeParameter = "keep",
        missing_targets: MissingTargets | RuntimeParameter = "drop",
        split_at: Mapping[str, float | str | datetime.date | RuntimeParameter] | None = None,
        split_by_sequence: Mapping[str, int] | None = None,
        split_last: Mapping[str, int | RuntimeParameter] | None = None,
        split_each_sequence: bool | RuntimeParameter = False,
        shuffle: bool | RuntimeParameter = False,
        packed: bool | RuntimeParameter = False,
        max_window_values: int | RuntimeParameter = 10_000_000,
        max_output_bytes: int | RuntimeParameter = MAX_OUTPUT_BYTES,
        allow_empty: bool | RuntimeParameter = False,
        max_record_bytes: int | RuntimeParameter = MAX_RECORD_BYTES,
    ) -> None:
        self._set_up(locals())

    def _check(self, options: WindowOptions) -> None:
        options.check_label()
        if "history" in self._connected:
            options.check_for_history()

    def _writes_packs(self, given: Mapping[str, Any], is_given_packs: bool) -> bool:
        return given["packed"] is True
