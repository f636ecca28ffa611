from collections.abc import Mapping
from typing import Any

from tfx.dsl.components.base import executor_spec

from tfx_sequences._src.operations.normalizing import Normalizing
from tfx_sequences._src.options.normalize import NormalizeOptions
from tfx_sequences._src.records.layout import Layout
from tfx_sequences._src.tfx import component, executor


class Spec(component.Spec):
    PARAMETERS = component.parameters(NormalizeOptions)


class Executor(executor.Executor):
    OPTIONS = NormalizeOptions

    def operation(
        self, options: Any, schema: Layout | None, properties: Mapping[str, Any]
    ) -> Normalizing:
        return Normalizing(options, schema)


class BatchNormalizer(component.Component):
    """Replaces each of `features` by `(x - center) / scale`, with each window's own statistics.

    Statistics come from the history alone, and `future_<name>` gets the same ones. `<name>_center`
    and `<name>_scale` are added, so that `x = out * scale + center`. With `scope="batch"` they are
    fitted on a whole split instead. docs/batch-normalizer.md has every option.
    """

    SPEC_CLASS = Spec
    EXECUTOR_SPEC = executor_spec.BeamExecutorSpec(Executor)
    _OPTIONS_CLASS = NormalizeOptions
