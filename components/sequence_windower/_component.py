from __future__ import annotations

import datetime
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

from tfx.dsl.components.base import executor_spec
from tfx.types import BaseChannel, standard_artifacts
from tfx.types.component_spec import ChannelParameter

from tfx_sequences._src.options.signatures import RuntimeParameter, explains_wrong_calls
from tfx_sequences._src.options.window import CalendarPart, WindowOptions
from tfx_sequences._src.tfx import component, executor
from tfx_sequences._src.transforms.window.operation import DeliveryReader, Windowing

# An executor cannot tell a channel that is still empty from one that was never given.
_HAS_HISTORY = "has_history"


class Spec(component.Spec):
    PARAMETERS = component.parameters(WindowOptions, _HAS_HISTORY)
    INPUTS: ClassVar[dict[str, Any]] = {
        **component.Spec.INPUTS,
        "history": ChannelParameter(type=standard_artifacts.Examples, optional=True),
    }


class Executor(executor.Executor):
    OPTIONS = WindowOptions

    def job(self, request: executor.Request) -> executor.Job:
        options, source = request.options, self.source(request.inputs)
        has_history = bool(request.properties.get(_HAS_HISTORY))
        windowing = Windowing(options, source.schema, source.upstream, has_history=has_history)
        compares_spans = has_history or options.ties == "latest"
        return executor.Job(
            windowing, source, DeliveryReader(windowing) if compares_spans else None
        )


class SequenceWindower(component.Component):
    """Turns rows into windows that never mix sequences, cross a gap or leak the future.

    Rows are grouped by `sequence_key` and sorted by `order_by`. A *run* is a stretch of a sequence
    without a gap. Each window holds `length` rows of one run as flat lists; its keys;
    `window_start` and `window_end`; and its answers, if there are `targets` or a `label`.

    Args:
        examples: A channel of Examples.
        history: A channel of earlier spans. Only windows that use a row of `examples` are then
            written, so that each day's run adds to the others.
        schema: A channel of a Schema, which keeps types and widths the same from span to span.
        length: History rows in a window.
        order_by: The feature that holds the time; or a list, whose later features break ties.
        sequence_key: The features that tell sequences apart. Without one, all rows are one
            sequence.
        shift: Rows from one window to the next.
        dilation: Rows from one history row to the next.
        align: `"start"`: a run's first window holds its first row. `"end"`: its last window holds
            its last row. `"clock"`: a window's last history row lies at a multiple of `shift` x
            `max_gap`, counted as Regridder does.
        max_gap: A larger step ends a run. A number in `order_by`'s unit; for text times a duration
            in `ms`, `s`, `m`, `h`, `d`, `w`, `bd` (business days), `mo`, `q` or `y`, such as
            `"15m"`. `"none"` crosses all gaps. Without it, a hole in regular readings is an error.
        timezone: An IANA name, such as `"Europe/Berlin"`. Steps then follow its clock and calendar,
            and so do boundaries without an offset. By default that of an earlier step, or else UTC.
        max_windows: Keep each sequence's newest n of the windows that remain. With `align="end"`
            and no horizon, 1 gives the input for a forecast.
        features: Written as flat lists, oldest first. k values a row give `length * k`. By default
            all but the keys, `order_by`, `static_features` and `label`.
        static_features: Written once, from the last history row. Keys always are.
        known_future: Features that are known ahead, such as prices. Their values in the horizon are
            written as `known_<name>`: an input, never an answer. They need not be in `features`.
        calendar: Any of `hour`, `day_of_week` (Monday is 0), `day_of_month`, `day_of_year` and
            `month`, in `timezone`. Written as `calendar_<name>`, and over the horizon as
            `known_calendar_<name>`.
        targets: Their values in the horizon are written as `future_<name>`.
        horizon: Consecutive rows after the history that the answers come from. It needs `targets`
            or `label`.
        lead: Rows skipped between the history and the horizon.
        label: A feature that is reduced over the horizon, or without one over the history.
        label_reduce: `last`, `any` (int64, 0 or 1), `min`, `max`, `sum` or `mean`. Text takes only
            `last`.
        label_name: The name that the label is written under.
        short: For a run that is too short. `"pad"`: if it has one history row and the whole
            horizon, it gives one window padded on the left with NaN, 0 or empty text. Every window
            then has `window_mask`, 1 for real rows.
        ties: For rows with equal key and order. `"dedupe"` merges rows that are equal in every
            feature; others remain an error. `"latest"` also lets a row of a newer span or version
            replace the others. `"keep"` keeps all, ordered by a hash of their values.
        missing: For a missing value in the inputs: `"keep"` it, `"ffill"` it from the run's
            previous value, `"drop"` the window, or stop with an `"error"`.
        missing_targets: The same for targets and labels: `"drop"`, `"keep"` or `"error"`. Answers
            are never filled in.
        split_at: The time at which each new split starts, such as `{"eval": "2024-09-01"}`, or
            `{"eval": "-14d"}` to count back from the newest row. `train` lies before the first.
        split_by_sequence: Instead deals out whole sequences by weight, such as `{"train": 4,
            "eval": 1}`.
        split_each_sequence: Boundaries such as `"-14d"` count back from each sequence's own newest
            row.
        shuffle: Mixes the windows across all shards, which sends them through a second shuffle.
            Within a shard they always are mixed.
        max_window_values: A larger window is refused.
        max_output_bytes: A larger output, as estimated before compression, is refused before any is
            written.
        allow_empty: Accept a split that comes out empty. Otherwise that is an error that says why.
        max_record_bytes: A longer record or table row is refused, without being read whole.
    """

    SPEC_CLASS = Spec
    EXECUTOR_SPEC = executor_spec.BeamExecutorSpec(Executor)
    _OPTIONS_CLASS = WindowOptions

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
        align: Literal["start", "end", "clock"] | RuntimeParameter = "start",
        max_gap: float | str | RuntimeParameter | None = None,
        timezone: str | RuntimeParameter | None = None,
        max_windows: int | RuntimeParameter | None = None,
        features: str | Sequence[str] | RuntimeParameter | None = None,
        static_features: str | Sequence[str] | RuntimeParameter | None = (),
        known_future: str | Sequence[str] | RuntimeParameter | None = (),
        calendar: CalendarPart | Sequence[CalendarPart] | RuntimeParameter | None = (),
        targets: str | Sequence[str] | RuntimeParameter | None = (),
        horizon: int | RuntimeParameter = 0,
        lead: int | RuntimeParameter = 0,
        label: str | RuntimeParameter | None = None,
        label_reduce: Literal["last", "any", "min", "max", "sum", "mean"]
        | RuntimeParameter = "last",
        label_name: str | RuntimeParameter = "label",
        short: Literal["drop", "pad"] | RuntimeParameter = "drop",
        ties: Literal["error", "dedupe", "latest", "keep"] | RuntimeParameter = "error",
        missing: Literal["keep", "ffill", "drop", "error"] | RuntimeParameter = "keep",
        missing_targets: Literal["drop", "keep", "error"] | RuntimeParameter = "drop",
        split_at: Mapping[str, float | str | datetime.date | RuntimeParameter] | None = None,
        split_by_sequence: Mapping[str, int] | None = None,
        split_each_sequence: bool | RuntimeParameter = False,
        shuffle: bool | RuntimeParameter = False,
        max_window_values: int | RuntimeParameter = 10_000_000,
        max_output_bytes: int | RuntimeParameter = 10**12,
        allow_empty: bool | RuntimeParameter = False,
        max_record_bytes: int | RuntimeParameter = 268_435_456,
    ) -> None:
        self._has_history = history is not None
        with_history = {_HAS_HISTORY: 1} if self._has_history else {}
        self._set_up(
            locals(), input_examples=examples, history=history, schema=schema, **with_history
        )

    def _check(self, options: WindowOptions) -> None:
        options.check_label()
        if self._has_history:
            options.check_for_history()
