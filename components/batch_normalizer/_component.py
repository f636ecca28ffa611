"""The BatchNormalizer component and its executor."""

from __future__ import annotations

import json
import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from tfx.dsl.components.base import executor_spec
from tfx.types import BaseChannel
from tfx.types.component_spec import ChannelParameter

from tfx_sequences._src.errors import DataError, listed, prefixed
from tfx_sequences._src.io import filesystem
from tfx_sequences._src.options.base import MAX_RECORD_BYTES
from tfx_sequences._src.options.normalize import Center, CenterOp, NormalizeOptions, Scale, Scope
from tfx_sequences._src.options.signatures import RuntimeParameter, explains_wrong_calls
from tfx_sequences._src.report import document
from tfx_sequences._src.tf_ops import fitted_statistics
from tfx_sequences._src.tfx import component, executor
from tfx_sequences._src.tfx.report_artifact import Report
from tfx_sequences._src.transforms.normalize import Normalizing, check_takes_statistics

# The options that decide what the numbers in statistics.json stand for.
_MUST_MATCH = ("center", "scale", "op", "min_scale")
_WHICH_REPORT = 'Pass the report of a BatchNormalizer with scope="batch".'

_logger = logging.getLogger("tfx_sequences")


class Spec(component.Spec):
    INPUTS: ClassVar[dict[str, Any]] = {
        **component.Spec.INPUTS,
        "statistics": ChannelParameter(type=Report, optional=True),
    }


class Executor(executor.Executor):
    OPTIONS = NormalizeOptions

    def operation(self, request: executor.Request, source: executor.Source) -> Normalizing:
        statistics = _given_statistics(request)
        return Normalizing(request.options, source.schema, statistics, source.upstream)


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
        self._set_up(locals())
        if statistics is not None and isinstance(scope, str):
            with prefixed(NormalizeOptions.SUBJECT):
                check_takes_statistics(scope)

    def _writes_packs(self, given: Mapping[str, Any], is_given_packs: bool) -> bool:
        return is_given_packs and given["schema"] is None  # A cast makes plain windows.


def _given_statistics(request: executor.Request) -> dict[str, Any] | None:
    """Returns the `statistics.json` that the channel's reports agree on, if there are any."""
    options = request.options
    if not component.is_connected("statistics", request.properties):
        return None
    check_takes_statistics(options.scope)
    if not (uris := [report.uri for report in request.inputs.get("statistics") or ()]):
        _logger.warning(
            "%s: the statistics channel is empty, so they are fitted on split %r.",
            options.SUBJECT,
            options.fit_split,
        )
        return None
    first, *others = (_read_statistics(uri, options) for uri in uris)
    if any(other != first for other in others):
        raise DataError(f"statistics: the reports in {listed(uris)} differ. Pass one of them.")
    return first


def _read_statistics(uri: str, options: NormalizeOptions) -> dict[str, Any]:
    with prefixed("statistics"):
        try:
            _check_made_alike(uri, document.read_report(uri), options)
            return json.loads(filesystem.read(os.path.join(uri, fitted_statistics.FILE_NAME)))
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError):
            raise DataError(f"the report in {uri} is damaged. {_WHICH_REPORT}") from None


def _check_made_alike(uri: str, report: dict[str, Any], options: NormalizeOptions) -> None:
    if report["component"] != options.SUBJECT:
        raise DataError(f"the report in {uri} is from {report['component']}. {_WHICH_REPORT}")
    earlier = report["options"]
    if earlier["scope"] != "batch":
        raise DataError(f"the report in {uri} has none, since nothing was fitted. {_WHICH_REPORT}")
    for name in _MUST_MATCH:
        if earlier[name] != getattr(options, name):
            raise DataError(
                f"those in {uri} were fitted with {name}={earlier[name]!r}, not "
                f"{getattr(options, name)!r}. Pass the same, or leave statistics out to fit anew."
            )
