"""Runs a config on TFX's local runner, inside the process that TFX's command line starts."""

import logging
import re
import time
from typing import Any

from absl import logging as absl_logging
from ml_metadata.proto import metadata_store_pb2
from tfx import v1 as tfx
from tfx.orchestration import metadata

from tfx_sequences._src.errors import Error
from tfx_sequences._src.report import document
from tfx_sequences.pipeline._src.events import emit
from tfx_sequences.pipeline._src.graph import create_pipeline
from tfx_sequences.pipeline._src.step_reports import STEPS


def run(config: str, folder: str) -> None:
    absl_logging.set_verbosity(absl_logging.INFO)
    progress = None
    try:
        pipeline = create_pipeline(config, output_dir=folder)
        progress = _Progress(pipeline)
        logging.getLogger("absl").addFilter(progress.watch)
        logging.getLogger("tfx_sequences").addFilter(progress.pass_on)
        logging.getLogger("tfx_sequences").setLevel(logging.INFO)
        tfx.orchestration.LocalDagRunner().run(pipeline)
    except Exception as error:
        emit("error", message=_message(error, progress.node if progress else None))
        raise
    if progress.node:  # `tfx pipeline create` only pretends to run.
        reports = {
            step: progress.outputs[step]["report"].uri for step in STEPS if step in progress.outputs
        }
        pushed = progress.outputs["Pusher"]["pushed_model"]
        emit(
            "result",
            summaries={
                k: document.summary(document.read_report(uri)) for k, uri in reports.items()
            },
            report=progress.outputs["RunReport"]["report"].uri,
            model=pushed.uri,
            version=pushed.custom_properties["pushed_version"].string_value,
        )


def _message(error: BaseException, node: str | None) -> str:
    """Our own message, also from under the errors that Beam and TensorFlow wrap around it."""
    cause: BaseException | None = error
    while cause is not None and not isinstance(cause, Error):
        cause = cause.__cause__ or cause.__context__
    lines = str(cause or error).strip().splitlines() or [""]
    wrapped = "in user code" in lines[0] or cause is None
    message = f"{type(error).__name__}: {lines[-1].strip()}" if wrapped else "\n".join(lines)
    message = re.sub(r"^(\w+Error: )*(Data|Option)Error: | \[while running .*", "", message)
    return message if not node or message.startswith(node) else f"{node}: {message}"


class _Progress:
    """Follows the runner through its log, and looks each finished step up in ML Metadata."""

    def __init__(self, pipeline: Any) -> None:
        self.node: str | None = None
        self.outputs: dict[str, dict[str, Any]] = {}
        self._pipeline = pipeline
        self._started = 0.0

    def watch(self, record: logging.LogRecord) -> bool:
        if match := re.fullmatch(r"Component %s is (running|finished)\.", str(record.msg)):
            self.node = record.getMessage().split()[1]
            step = f"[{len(self.outputs) + 1:>2}/{len(self._pipeline.components)}] {self.node}"
            if match[1] == "running":
                self._started = time.monotonic()
                emit("start", step=step)
            else:
                cached, self.outputs[self.node] = self._last_execution()
                emit("finish", step=step, cached=cached, seconds=time.monotonic() - self._started)
        return True

    def pass_on(self, record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING or time.monotonic() - self._started > 15:
            emit("note", message=record.getMessage())
        return True

    def _last_execution(self) -> tuple[bool, dict[str, Any]]:
        with metadata.Metadata(self._pipeline.metadata_connection_config) as connection:
            store, name = connection.store, self._pipeline.pipeline_info.pipeline_name
            context = store.get_context_by_type_and_name("node", f"{name}.{self.node}")
            execution = max(store.get_executions_by_context(context.id), key=lambda e: e.id)
            outputs = {
                event.path.steps[0].key: store.get_artifacts_by_id([event.artifact_id])[0]
                for event in store.get_events_by_execution_ids([execution.id])
                if event.type == metadata_store_pb2.Event.OUTPUT
            }
        return execution.last_known_state == metadata_store_pb2.Execution.CACHED, outputs
