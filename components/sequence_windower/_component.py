from collections.abc import Mapping
from typing import Any

from tfx.dsl.components.base import executor_spec

from tfx_sequences._src.operations.windowing.operation import Windowing
from tfx_sequences._src.options.window import WindowOptions
from tfx_sequences._src.records.layout import Layout
from tfx_sequences._src.tfx import component, executor


class Spec(component.Spec):
    PARAMETERS = component.parameters(WindowOptions)


class Executor(executor.Executor):
    OPTIONS = WindowOptions

    def operation(
        self, options: Any, schema: Layout | None, properties: Mapping[str, Any]
    ) -> Windowing:
        return Windowing(options, schema)


class SequenceWindower(component.Component):
    """Turns rows into windows that never mix sequences, cross a gap or leak the future.

    Rows are grouped by `sequence_key` and sorted by `order_by`. Each window holds `length` rows of
    `features` as flat lists, oldest first; its keys and `static_features`; `window_start` and
    `window_end`; and, with a `horizon`, `future_<name>` for each of `targets`, or a `label`.
    `split_at` and `split_by_sequence` make new splits. docs/sequence-windower.md has every option.
    """

    SPEC_CLASS = Spec
    EXECUTOR_SPEC = executor_spec.BeamExecutorSpec(Executor)
    _OPTIONS_CLASS = WindowOptions
