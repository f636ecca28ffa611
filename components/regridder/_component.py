from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal

from tfx.dsl.components.base import executor_spec
from tfx.types import BaseChannel

from tfx_sequences._src.options.regrid import RegridOptions
from tfx_sequences._src.options.signatures import RuntimeParameter, explains_wrong_calls
from tfx_sequences._src.tfx import component, executor
from tfx_sequences._src.transforms.regrid.operation import Regridding


class Spec(component.Spec):
    PARAMETERS = component.parameters(RegridOptions)


class Executor(executor.Executor):
    OPTIONS = RegridOptions

    def job(self, request: executor.Request) -> executor.Job:
        source = self.source(request.inputs)
        return executor.Job(Regridding(request.options, source.schema, source.upstream), source)


class Regridder(component.Component):
    """Turns readings and events at any times into one row for each step.

    Steps are counted from 1970, weeks from a Monday, and numbers from 0. No value is invented: a
    step without rows stays a gap, or with `max_fill` gets a row of missing values and zeros.

    Args:
        examples: A channel of Examples.
        schema: A channel of a Schema, which keeps types and widths the same from span to span.
        order_by: The feature that holds the time. It becomes each step's first time. Or a list,
            whose later features break ties for `first` and `last`.
        step: A row at time t stands for [t, t + step). A number in `order_by`'s unit; for text
            times a duration, such as `"15m"`, `"1d"`, `"1bd"` or `"1mo"`.
        sequence_key: The features that tell sequences apart. Without one, all rows are one
            sequence.
        timezone: An IANA name, such as `"Europe/Berlin"`. Steps then begin at its hours and
            midnights. By default the zone of an earlier step, or else UTC.
        aggregate: `mean`, `sum`, `min`, `max`, `first`, `last` or `count`; text takes `last` in
            place of the first four. Or a dict with one for each feature, which also selects the
            features. Missing values are ignored.
        min_coverage: If the rows are regular readings, a `sum` is missing in a step that has less
            than this share of its readings. With 0, an absent reading counts as 0.
        ties: For rows at one time. `"keep"` aggregates them all. With `"dedupe"`, rows that are
            equal in every feature count once.
        max_fill: A stretch of up to this many empty steps gets rows, with 0 for `count` and for a
            `sum` of events, and no value for the rest. Longer ones stay gaps.
        count_feature: Adds the number of input rows in each step, under this name.
        max_output_bytes: A larger output, as estimated before compression, is refused before any is
            written.
        allow_empty: Accept a split that comes out empty. Otherwise that is an error that says why.
        max_record_bytes: A longer record or table row is refused, without being read whole.
    """

    SPEC_CLASS = Spec
    EXECUTOR_SPEC = executor_spec.BeamExecutorSpec(Executor)
    _OPTIONS_CLASS = RegridOptions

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
        aggregate: Literal["mean", "sum", "min", "max", "first", "last", "count"]
        | Mapping[str, Literal["mean", "sum", "min", "max", "first", "last", "count"]]
        | RuntimeParameter = "mean",
        min_coverage: float | RuntimeParameter = 0.9,
        ties: Literal["keep", "dedupe"] | RuntimeParameter = "keep",
        max_fill: int | RuntimeParameter = 0,
        count_feature: str | RuntimeParameter | None = None,
        max_output_bytes: int | RuntimeParameter = 10**12,
        allow_empty: bool | RuntimeParameter = False,
        max_record_bytes: int | RuntimeParameter = 268_435_456,
    ) -> None:
        self._set_up(locals(), input_examples=examples, schema=schema)
