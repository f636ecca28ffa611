from collections.abc import Mapping
from typing import Any

from tfx.dsl.components.base import executor_spec

from tfx_sequences import _component, _executor
from tfx_sequences._options.resample import ResampleOptions
from tfx_sequences.beam._resampling import Resampling
from tfx_sequences.records._layout import Layout
from tfx_sequences.records._splits import SEQUENCE_EXAMPLE


class Spec(_component.Spec):
    PARAMETERS = _component.parameters(ResampleOptions)


class Executor(_executor.Executor):
    OPTIONS = ResampleOptions
    PAYLOADS = (*_executor.Executor.PAYLOADS, SEQUENCE_EXAMPLE)

    def operation(
        self, options: Any, schema: Layout | None, properties: Mapping[str, Any]
    ) -> Resampling:
        return Resampling(options, schema)


class Oversampler(_component.Component):
    """Repeats or drops examples, to exact class counts by `label`, or by a `repeats` feature.

    Only `splits` are resampled, by default `train`. The output is shuffled, and depends on the
    examples and `seed` alone. Records stay byte for byte as they were, unless `weight_feature`
    adds a weight that undoes the resampling. docs/oversampler.md has every option.
    """

    SPEC_CLASS = Spec
    EXECUTOR_SPEC = executor_spec.BeamExecutorSpec(Executor)
    _OPTIONS_CLASS = ResampleOptions
