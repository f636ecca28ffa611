"""The BatchNormalizer component and its executor."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Any, ClassVar

from tfx.dsl.components.base import executor_spec
from tfx.types import BaseChannel
from tfx.types.component_spec import ChannelParameter

from tfx_sequences._src.errors import prefixed
from tfx_sequences._src.options.base import MAX_RECORD_BYTES
from tfx_sequences._src.options.normalize import Center, CenterOp, NormalizeOptions, Scale, Scope
from tfx_sequences._src.options.signatures import RuntimeParameter, explains_wrong_calls
from tfx_sequences._src.tfx import component, executor
from tfx_sequences._src.tfx.report_artifact import Report
from tfx_sequences._src.transforms.normalize import Normalizing, check_takes_statistics
from tfx_sequences.batch_normalizer._statistics import read_statistics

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

    def job(self, request: executor.Request) -> executor.PreparedJob:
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
        return executor.PreparedJob(
            Normalizing(options, source.schema, statistics, source.upstream), source
        )


class BatchNormalizer(component.Component):
    """Replaces each of `features` by `(x - center) / scale`, with each window's own statistics.

    The statistics come from the history alone, and also apply to `future_<name>` and
    `known_<name>`. They ignore NaN, infinities and padding, and constant values have a scale of 1.
    `<name>_center` and `<name>_scale` are added, so that `x = out * scale + center`.

    Args:
        examples: The channel of Examples to read.
        schema: A channel of a Schema, which keeps types and widths the same from span to span.
        statistics: With `scope="batch"`, the `report` channel of an earlier BatchNormalizer, whose
            statistics are applied instead of fitting new ones.
        features: The lists of numbers to normalise. All the values of a list count together.
        reference: A feature whose statistics are applied to all of `features`.
        known_future: Those of `features` whose `known_<name>` holds their future, and gets their
            statistics. It is needed only for windows whose recipe does not say so.
        center: The statistic to subtract: `"mean"`, `"median"`, `"min"`, `"max"`, `"first"`,
            `"last"` or None.
        scale: The statistic of the raw values to divide by: `"std"` (with `ddof=0`), `"range"`,
            `"iqr"`, `"mad"` (unscaled), `"mean_abs"`, `"max_abs"` or None. Quantiles are
            interpolated as NumPy does by default.
        op: Whether to `"subtract"` the centre or to `"add"` it.
        scope: With `"window"`, each window has its own statistics. With `"batch"`, a whole split
            shares them, or for tensors the batch at hand.
        min_scale: A lower bound on the scale, for windows that are nearly constant.
        fill_missing: The value that replaces NaN in the history and in known future values, after
            normalising.
        fit_split: With `scope="batch"`, the split that the statistics are fitted on.
        batch_key: With `scope="batch"`, the features whose values each get their own statistics.
        max_batch_keys: The number of distinct keys above which the input is refused.
        allow_empty: Whether to accept an empty output split, which is otherwise an error.
        max_record_bytes: The size above which a record or table row is refused, without being read
            whole.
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
        center: Center | RuntimeParameter | None = "mean",
        scale: Scale | RuntimeParameter | None = "std",
        op: CenterOp | RuntimeParameter = "subtract",
        scope: Scope | RuntimeParameter = "window",
        min_scale: float | RuntimeParameter = 0.0,
        fill_missing: float | RuntimeParameter | None = None,
        fit_split: str | RuntimeParameter = "train",
        batch_key: str | Sequence[str] | RuntimeParameter | None = (),
        max_batch_keys: int | RuntimeParameter = 100_000,
        allow_empty: bool | RuntimeParameter = False,
        max_record_bytes: int | RuntimeParameter = MAX_RECORD_BYTES,
    ) -> None:
        connected = {} if statistics is None else {_TAKES_STATISTICS: 1}
        self._set_up(
            locals(), input_examples=examples, schema=schema, statistics=statistics, **connected
        )
        if connected and isinstance(scope, str):
            with prefixed(NormalizeOptions.SUBJECT):
                check_takes_statistics(scope)
