from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Any, ClassVar, Literal

from tfx.dsl.components.base import executor_spec
from tfx.types import BaseChannel
from tfx.types.component_spec import ChannelParameter

from tfx_sequences._src.errors import prefixed
from tfx_sequences._src.options.normalize import NormalizeOptions
from tfx_sequences._src.options.signatures import RuntimeParameter, explains_wrong_calls
from tfx_sequences._src.tfx import component, executor
from tfx_sequences._src.tfx.report_artifact import Report
from tfx_sequences._src.transforms.normalize import Normalizing, check_takes_statistics
from tfx_sequences.batch_normalizer._earlier import read_statistics

# A property that is 1 if the channel is connected. Its being empty may leave no other trace.
_TAKES_STATISTICS = "takes_statistics"

_logger = logging.getLogger("tfx_sequences")


class Spec(component.Spec):
    PARAMETERS = component.parameters(NormalizeOptions, _TAKES_STATISTICS)
    INPUTS: ClassVar[dict[str, Any]] = {
        **component.Spec.INPUTS,
        "statistics": ChannelParameter(type=Report, optional=True),
    }


class Executor(executor.Executor):
    OPTIONS = NormalizeOptions

    def job(self, request: executor.Request) -> executor.Job:
        options, statistics = request.options, None
        if request.properties.get(_TAKES_STATISTICS):
            check_takes_statistics(options.scope)
            if uris := [report.uri for report in request.inputs.get("statistics") or ()]:
                statistics = read_statistics(uris, options)
            else:
                _logger.warning(
                    "%s: the statistics channel is empty, so they are fitted on split %r.",
                    options.SUBJECT,
                    options.fit_split,
                )
        source = self.source(request.inputs)
        return executor.Job(
            Normalizing(options, source.schema, statistics, source.upstream), source
        )


class BatchNormalizer(component.Component):
    """Replaces each of `features` by `(x - center) / scale`, with each window's own statistics.

    Statistics come from the history alone, and `future_<name>` and `known_<name>` get the same
    ones. They ignore NaN, infinities and padding; flat values have a spread of 1. `<name>_center`
    and `<name>_scale` are added, so that `x = out * scale + center`.

    Args:
        examples: A channel of Examples.
        schema: A channel of a Schema, which keeps types and widths the same from span to span.
        statistics: With `scope="batch"`, the `report` channel of an earlier BatchNormalizer, whose
            statistics are applied instead of fitting.
        features: The features to normalise: lists of numbers. All of a list's values count
            together.
        reference: Take the statistics from this feature, and apply them to all.
        known_future: Those of `features` whose `known_<name>` holds their future, and gets their
            statistics. Only for windows without a recipe that says so.
        center: `mean`, `median`, `min`, `max`, `first`, `last` or None.
        scale: `std` (ddof 0), `range`, `iqr`, `mad` (unscaled), `mean_abs`, `max_abs` or None. Of
            the raw values; quantiles as NumPy's default.
        op: `"add"` adds the centre instead of subtracting it.
        scope: `"window"`: each window has its own statistics. `"batch"`: a whole split shares them,
            or for tensors the batch at hand.
        min_scale: A floor on the scale, for windows that are nearly flat.
        fill_missing: Replaces NaN in the history and in known values after normalising.
        fit_split: With `scope="batch"`, the split to take the statistics from.
        batch_key: With `scope="batch"`, examples that share these features share statistics.
        max_batch_keys: More distinct keys are refused.
        allow_empty: Accept a split that comes out empty. Otherwise that is an error that says why.
        max_record_bytes: A longer record or table row is refused, without being read whole.
    """

    SPEC_CLASS = Spec
    EXECUTOR_SPEC = executor_spec.BeamExecutorSpec(Executor)
    _OPTIONS_CLASS = NormalizeOptions

    @explains_wrong_calls("BatchNormalizer")
    def __init__(
        self,
        *,
        examples: BaseChannel,
        schema: BaseChannel | None = None,
        statistics: BaseChannel | None = None,
        features: str | Sequence[str] | RuntimeParameter,
        reference: str | RuntimeParameter | None = None,
        known_future: str | Sequence[str] | RuntimeParameter | None = (),
        center: Literal["mean", "median", "min", "max", "first", "last"]
        | RuntimeParameter
        | None = "mean",
        scale: Literal["std", "range", "iqr", "mad", "mean_abs", "max_abs"]
        | RuntimeParameter
        | None = "std",
        op: Literal["subtract", "add"] | RuntimeParameter = "subtract",
        scope: Literal["window", "batch"] | RuntimeParameter = "window",
        min_scale: float | RuntimeParameter = 0.0,
        fill_missing: float | RuntimeParameter | None = None,
        fit_split: str | RuntimeParameter = "train",
        batch_key: str | Sequence[str] | RuntimeParameter | None = (),
        max_batch_keys: int | RuntimeParameter = 100_000,
        allow_empty: bool | RuntimeParameter = False,
        max_record_bytes: int | RuntimeParameter = 268_435_456,
    ) -> None:
        connected = {} if statistics is None else {_TAKES_STATISTICS: 1}
        self._set_up(
            locals(), input_examples=examples, schema=schema, statistics=statistics, **connected
        )
        if connected and isinstance(scope, str):
            with prefixed(NormalizeOptions.SUBJECT):
                check_takes_statistics(scope)
