"""Takes a compiled pipeline through TFX's local runner a node at a time.

The runner has no callbacks, so this is how a caller learns when each node starts, and how it ended.
`tests/project/test_borrowed_internals.py` fails if TFX stops treating the steps as one run.
"""

import dataclasses
import datetime
from typing import Any

from ml_metadata.proto import metadata_store_pb2
from tfx import v1 as tfx
from tfx.dsl.compiler import constants
from tfx.orchestration import metadata
from tfx.orchestration.portable import runtime_parameter_utils
from tfx.proto.orchestration import pipeline_pb2

from tfx_sequences._src.errors import Error

_Execution = metadata_store_pb2.Execution


@dataclasses.dataclass(frozen=True)
class StepOutcome:
    """What ML Metadata says of a node that has succeeded. Outputs are its artifacts, by key."""

    cached: bool
    outputs: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Step:
    """A compiled pipeline with one node left in it."""

    pipeline: pipeline_pb2.Pipeline

    @property
    def node(self) -> str:
        return self.pipeline.nodes[0].pipeline_node.node_info.id

    def run(self, connection_config: Any) -> StepOutcome:
        tfx.orchestration.LocalDagRunner().run_with_ir(self.pipeline)
        with metadata.Metadata(connection_config) as connection:
            execution = self._execution(connection.store)
            # If it cannot find a node's inputs, the runner records that and raises nothing.
            state = execution.last_known_state if execution else _Execution.UNKNOWN
            if state not in (_Execution.COMPLETE, _Execution.CACHED):
                raise Error(f"{self.node}: TFX did not complete this step.")
            return StepOutcome(state == _Execution.CACHED, _outputs(connection.store, execution))

    def _execution(self, store: Any) -> Any:
        """The execution that is in all of the node's contexts: pipeline, run and node."""
        ids_by_context = []
        for named in self.pipeline.nodes[0].pipeline_node.contexts.contexts:
            name = named.name.field_value.string_value
            context = store.get_context_by_type_and_name(named.type.name, name)
            ids_by_context.append({e.id for e in store.get_executions_by_context(context.id)})
        ids = set.intersection(*ids_by_context)
        return store.get_executions_by_id([max(ids)])[0] if ids else None


def split_into_steps(pipeline: pipeline_pb2.Pipeline) -> list[Step]:
    """The steps in order. They share a run's id, by which each finds the outputs of the others."""
    run_id = datetime.datetime.now().isoformat()
    runtime_parameter_utils.substitute_runtime_parameter(
        pipeline, {constants.PIPELINE_RUN_ID_PARAMETER_NAME: run_id}
    )
    steps = []
    for node in pipeline.nodes:
        alone = pipeline_pb2.Pipeline()
        alone.CopyFrom(pipeline)
        del alone.nodes[:]
        alone.nodes.append(node)
        steps.append(Step(alone))
    return steps


def _outputs(store: Any, execution: Any) -> dict[str, Any]:
    return {
        event.path.steps[0].key: store.get_artifacts_by_id([event.artifact_id])[0]
        for event in store.get_events_by_execution_ids([execution.id])
        if event.type == metadata_store_pb2.Event.OUTPUT
    }
