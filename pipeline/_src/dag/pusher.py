"""The pipeline's Pusher, whose versions appear whole or not at all."""

from typing import Any

from tfx import components
from tfx.components.pusher import executor
from tfx.dsl.components.base import executor_spec

from tfx_sequences._src.tfx.staged_push import staged_push


class Executor(executor.Executor):
    def Do(self, input_dict: Any, output_dict: Any, exec_properties: Any) -> None:
        with staged_push(exec_properties, output_dict["pushed_model"][0]) as staged:
            super().Do(input_dict, output_dict, staged)


class Pusher(components.Pusher):
    EXECUTOR_SPEC = executor_spec.ExecutorClassSpec(Executor)
