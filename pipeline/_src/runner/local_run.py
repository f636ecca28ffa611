"""Runs a config's pipeline on this machine, and emits an event before and after each node."""

import datetime
import logging
import os
import re
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from absl import logging as absl_logging
from ml_metadata.proto import metadata_store_pb2
from tfx.dsl.compiler import constants
from tfx.orchestration import metadata
from tfx.orchestration.local import local_dag_runner, runner_utils
from tfx.orchestration.portable import beam_executor_operator, launcher, runtime_parameter_utils
from tfx.proto.orchestration import executable_spec_pb2
from tfx.utils import dependency_utils, path_utils

from tfx_sequences._src.engine.beam.launching import CancellablePipeline
from tfx_sequences._src.errors import Error
from tfx_sequences._src.interrupts import exit_status, interruptible
from tfx_sequences._src.report.document import read_report
from tfx_sequences.pipeline._src.config.config import Config, load_config
from tfx_sequences.pipeline._src.counting import counting
from tfx_sequences.pipeline._src.dag.graph import create_pipeline
from tfx_sequences.pipeline._src.runner import events

_WINDOWER = "SequenceWindower"
_EVALUATED_SPLITS = {"Evaluator": "eval", "TestEvaluator": "test"}

# Beam and TensorFlow quote an error of ours at the end of their own message.
_OUR_ERROR = re.compile(
    rf"^\s*(?:\w+Error: )*(?:{re.escape(Error.__module__)}\.)?(?:Data|Option)Error: ", re.MULTILINE
)
_BEAM_STEP = re.compile(r" \[while running '.*'\]$")


def run(
    config: str, folder: str, *, enable_cache: bool = True, fold: dict[str, Any] | None = None
) -> None:
    """Runs the pipeline. Under `tfx pipeline create`, TFX registers it instead.

    Args:
        fold: the `split_at` of a backtest's fold. An empty one only makes the windows, unsplit.
    """
    absl_logging.set_verbosity(absl_logging.INFO)
    handler, runner = events.LogHandler(), _ReportingRunner()
    logger = logging.getLogger("tfx_sequences")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        loaded = load_config(config)
        pipeline = create_pipeline(
            loaded if fold is None else _for_fold(loaded, fold), output_dir=folder
        )
        runner.last_node = _WINDOWER if fold == {} else None
        pipeline.enable_cache = enable_cache
        with interruptible():
            runner.run(pipeline)
    except KeyboardInterrupt as interrupt:
        os._exit(exit_status(interrupt))  # An ordinary exit would wait for Beam's threads.
    except Exception as error:
        events.emit(events.RunFailed(describe(error, runner.running_node)))
        raise
    finally:
        logger.removeHandler(handler)


def _for_fold(config: Config, split_at: dict[str, Any]) -> Config:
    windows = config.windows.model_copy(update={"split_at": split_at or None})
    task = config.task.model_copy(update={"must_beat_previous": False})
    return config.model_copy(update={"windows": windows, "task": task, "predict": None})


def describe(error: BaseException, node: str | None) -> str:
    """Returns the message of our own error if that is the cause, and otherwise the whole error."""
    cause: BaseException | None = error
    while cause is not None and not isinstance(cause, Error):
        cause = cause.__cause__ or cause.__context__
    text = str(cause or error).strip()
    *wrapping, ours = _OUR_ERROR.split(text)
    if cause is not None or wrapping:
        message = _BEAM_STEP.sub("", ours)
    else:
        message = f"{type(error).__name__}: {text}"
    return message if not node or message.startswith(node) else f"{node}: {message}"


class NodeOutcome(NamedTuple):
    """Whether a node came from the cache, and the URI of each of its outputs."""

    cached: bool
    uris: dict[str, str]


class _ReportingRunner(local_dag_runner.LocalDagRunner):
    """Launches the nodes as TFX's local runner does, which has no callbacks of its own."""

    running_node: str | None = None
    last_node: str | None = None  # If it is set, the nodes after it are not run.

    def run_with_ir(self, pipeline: Any, run_options: Any = None) -> None:
        run_id = {constants.PIPELINE_RUN_ID_PARAMETER_NAME: datetime.datetime.now().isoformat()}
        runtime_parameter_utils.substitute_runtime_parameter(pipeline, run_id)
        outcomes: dict[str, NodeOutcome] = {}
        for number, node in enumerate(pipeline.nodes, start=1):
            name = self.running_node = node.pipeline_node.node_info.id
            started = time.monotonic()
            events.emit(events.NodeStarted(name, number, len(pipeline.nodes)))
            with _counting_evaluated_windows(name, outcomes):
                outcomes[name] = launch(pipeline, node.pipeline_node)
            events.emit(events.NodeFinished(outcomes[name].cached, time.monotonic() - started))
            if name == self.last_node:
                break
        self.running_node = None
        events.emit(_result(outcomes))


def launch(pipeline: Any, node: Any) -> NodeOutcome:
    """Runs one node of a compiled pipeline, and reads its outcome from ML Metadata."""
    name, deployment = node.node_info.id, runner_utils.extract_local_deployment_config(pipeline)
    connection = metadata.Metadata(deployment.metadata_connection_config.database_connection_config)
    launched = launcher.Launcher(
        pipeline_node=node,
        mlmd_connection=connection,
        pipeline_info=pipeline.pipeline_info,
        pipeline_runtime_spec=pipeline.runtime_spec,
        executor_spec=runner_utils.extract_executor_spec(deployment, name),
        custom_driver_spec=runner_utils.extract_custom_driver_spec(deployment, name),
        custom_executor_operators={executable_spec_pb2.BeamExecutableSpec: _CancellingOperator},
    ).launch()
    with connection:
        store, states = connection.store, metadata_store_pb2.Execution
        executions = store.get_executions_by_id([launched.execution_id or 0])
        # If it cannot find a node's inputs, the launcher records that and raises nothing.
        state = executions[0].last_known_state if executions else states.UNKNOWN
        if state not in (states.COMPLETE, states.CACHED):
            raise Error(f"{name}: TFX did not complete this step.")
        uris = {
            event.path.steps[0].key: store.get_artifacts_by_id([event.artifact_id])[0].uri
            for event in store.get_events_by_execution_ids([launched.execution_id])
            if event.type == metadata_store_pb2.Event.OUTPUT
        }
    return NodeOutcome(cached=state == states.CACHED, uris=uris)


class _CancellingOperator(beam_executor_operator.BeamExecutorOperator):
    """Gives each Beam executor, stock ones included, a pipeline that an interrupt cancels."""

    def run_executor(self, execution_info: Any, make_beam_pipeline_fn: Any = None) -> Any:
        return super().run_executor(execution_info, self._make_pipeline)

    def _make_pipeline(self) -> CancellablePipeline:
        arguments = dependency_utils.make_beam_dependency_flags(self.beam_pipeline_args)
        return CancellablePipeline(argv=arguments)


def _counting_evaluated_windows(
    node: str, outcomes: Mapping[str, NodeOutcome]
) -> AbstractContextManager[None]:
    """Supplies the total for an Evaluator's progress, which the Evaluator itself does not know."""
    if node not in _EVALUATED_SPLITS:
        return nullcontext()
    raw_windows = outcomes.get("FilterMapper") or outcomes[_WINDOWER]
    windows = read_report(raw_windows.uris["report"])["rows_out"]
    return counting(node, windows[_EVALUATED_SPLITS[node]])


def _result(outcomes: Mapping[str, NodeOutcome]) -> events.RunFinished:
    if "RunReport" not in outcomes:
        made = outcomes[_WINDOWER].uris
        return events.RunFinished(made["report"], "", "", made["examples"])
    report = outcomes["RunReport"].uris["report"]
    trainer = outcomes.get("Refitter") or outcomes["Trainer"]
    *_, last_transform = read_report(report)["steps"]
    predicted = outcomes["BulkPredictor"].uris if "BulkPredictor" in outcomes else {}
    return events.RunFinished(
        report=report,
        pushed_model=outcomes["Pusher"].uris["pushed_model"],
        trained_model=path_utils.serving_model_path(trainer.uris["model"]),
        examples=outcomes[last_transform].uris["examples"],
        predictions=predicted.get("predictions", ""),
        predictions_report=predicted.get("report", ""),
    )
