from collections.abc import Mapping
from typing import Any

from tfx.dsl.components.base import executor_spec

from tfx_sequences._src.operations.resampling import Resampling
from tfx_sequences._src.options.resample import ResampleOptions
from tfx_sequences._src.records.examples_folder import SEQUENCE_EXAMPLE
from tfx_sequences._src.records.layout import Layout
from tfx_sequences._src.tfx import component, executor


class Spec(component.Spec):
    PARAMETERS = component.parameters(ResampleOptions)


class Executor(executor.Executor):
    OPTIONS = ResampleOptions
    PAYLOADS = (*executor.Executor.PAYLOADS, SEQUENCE_EXAMPLE)

    def operation(
        self, options: Any, schema: Layout | None, properties: Mapping[str, Any]
    ) -> Resampling:
        return Resampling(options, schema)


class Oversampler(component.Component):
    """Repeats or drops examples, to exact class counts by `label`, or by a `repeats` feature.

    Only `splits` are resampled, by default `train`. The output is shuffled, and depends on the
    examples and `seed` alone. Records stay byte for byte as they were, unless `weight_feature`
    adds a weight that undoes the resampling. docs/oversampler.md has every option.
    """

    SPEC_CLASS = Spec
    EXECUTOR_SPEC = executor_spec.BeamExecutorSpec(Executor)
    _OPTIONS_CLASS = ResampleOptions
