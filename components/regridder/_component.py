"""The Regridder component and its executor."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tfx.dsl.components.base import executor_spec
from tfx.types import BaseChannel

from tfx_sequences._src.options.base import MAX_OUTPUT_BYTES, MAX_RECORD_BYTES
from tfx_sequences._src.options.regrid import Aggregate, RegridOptions, RegridTies
from tfx_sequences._src.options.signatures import RuntimeParameter, explains_wrong_calls
from tfx_sequences._src.tfx import component, executor
from tfx_sequences._src.transforms.regrid.operation import Regridding


class Executor(executor.Executor):
    OPTIONS = RegridOptions

    def operation(self, request: executor.Request, source: executor.Source) -> Regridding:
        return Regridding(request.options, source.schema, source.upstream)


class Regridder(component.Component):
    """Turns readings and events at any times into one row for each step.

    Steps are counted from 1970, weeks from a Monday, and numbers from 0. No value is invented: a
    step without rows stays a gap, or with `max_fill` gets a row of missing values and zeros.

    Args:
        examples: The channel of Examples to read.
        schema: A channel of a Schema, which keeps types and widths the same from span to span.
        order_by: The feature that holds the time, which becomes the start of each step. In a list,
            the later features break ties for `"first"` and `"last"`.
        step: The length of a step: a row at time `t` stands for `[t, t + step)`. It is a number in
            `order_by`'s unit or, for text times, a duration such as `"15m"`, `"1d"`, `"1bd"` or
            `"1mo"`.
        sequence_key: The features that identify a sequence. By default all rows are one sequence.
        timezone: An IANA name, such as `"Europe/Berlin"`. Steps begin at its hours and midnights.
            The default is an earlier step's zone, or else UTC.
        aggregate: How a step's values are combined: `"mean"`, `"sum"`, `"min"`, `"max"`, `"first"`,
            `"last"` or `"count"`. Text takes `"last"` in place of the first four. A dict gives one
            for each feature, and also selects the features. Missing values are ignored.
        min_coverage: If the rows are regular readings, the share of them that a step must have for
            its `"sum"` not to be missing. With 0, an absent reading counts as 0. For events, it is
            the share of the newest step that must be over for SequenceWindower to use that step.
        ties: What to do with rows at one time. `"keep"` aggregates them all, and `"dedupe"` counts
            rows that are equal in every feature once.
        max_fill: The most consecutive empty steps that get rows; longer holes stay gaps. Such a row
            has 0 for a `"count"` and for a `"sum"` of events, and no value for the rest. Where
            events are summed or counted, as many also follow a sequence's last one, up to the
            newest step of the data.
        count_feature: The name of a feature to add, which counts the input rows in each step.
        max_output_bytes: The estimated uncompressed size above which the output is refused, before
            any of it is written.
        allow_empty: Whether to accept an empty output split, which is otherwise an error.
        max_record_bytes: The size above which a record or table row is refused, without being read
            whole.
    """

    EXECUTOR_SPEC = executor_spec.BeamExecutorSpec(Executor)

    @explains_wrong_calls("Regridder")
    def __init__(
        self,
        *,
        examples: BaseChannel,
        schema: BaseChannel | None = None,
        order_by: str | Sequence[str] | RuntimeParameter,
        step: float | str | RuntimeParameter,
        sequence_key: str | Sequence[str] | RuntimeParameter | None = (),
        timezone: str | RuntimeParameter | None = None,
        aggregate: Aggregate | Mapping[str, Aggregate] | RuntimeParameter = "mean",
        min_coverage: float | RuntimeParameter = 0.9,
        ties: RegridTies | RuntimeParameter = "keep",
        max_fill: int | RuntimeParameter = 0,
        count_feature: str | RuntimeParameter | None = None,
        max_output_bytes: int | RuntimeParameter = MAX_OUTPUT_BYTES,
        allow_empty: bool | RuntimeParameter = False,
        max_record_bytes: int | RuntimeParameter = MAX_RECORD_BYTES,
    ) -> None:
        self._set_up(locals())
