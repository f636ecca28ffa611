"""Runs a config on TFX's local runner, inside the process that TFX's command line starts."""

import logging
import os
import re
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from absl import logging as absl_logging
from tfx import v1 as tfx
from tfx.utils import path_utils

from tfx_sequences._src.engine.beam.cancelling import cancelling_on_interrupt
from tfx_sequences._src.errors import Error
from tfx_sequences._src.interrupts import exit_status
from tfx_sequences._src.report import document
from tfx_sequences.pipeline._src.counting import counting
from tfx_sequences.pipeline._src.dag.graph import create_pipeline
from tfx_sequences.pipeline._src.runner import events
from tfx_sequences.pipeline._src.runner.stepwise import StepOutcome, split_into_steps

_JUDGED_SPLITS = {"Evaluator": "eval", "TestEvaluator": "test"}

# Beam and TensorFlow quote an error of ours at the end of their own text.
_OUR_ERROR = re.compile(
    rf"^\s*(?:\w+Error: )*(?:{re.escape(Error.__module__)}\.)?(?:Data|Option)Error: ", re.MULTILINE
)
_BEAM_STEP = re.compile(r" \[while running '.*'\]$")


def run(config: str, folder: str, uses_cache: bool = True) -> None:
    absl_logging.set_verbosity(absl_logging.INFO)
    notes = _Notes()
    logger = logging.getLogger("tfx_sequences")
    logger.addHandler(notes)
    logger.setLevel(logging.INFO)
    runner = None
    try:
        pipeline = create_pipeline(config, output_dir=folder)
        pipeline.enable_cache = uses_cache
        runner = _ReportingRunner(pipeline.metadata_connection_config)
        with cancelling_on_interrupt():
            runner.run(pipeline)  # Under `tfx pipeline create`, this only registers the pipeline.
    except KeyboardInterrupt as interrupt:
        os._exit(exit_status(interrupt))  # An ordinary exit would wait for Beam's threads.
    except Exception as error:
        events.emit(events.RunFailed(describe(error, runner.node if runner else None)))
        raise
    finally:
        logger.removeHandler(notes)


def describe(error: BaseException, node: str | None) -> str:
    """Our own message if one lies under the error, and otherwise all that the error says."""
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


class _Notes(logging.Handler):
    """Passes on this package's warnings, and its word of progress."""

    def emit(self, record: logging.LogRecord) -> None:
        kind = events.Note if record.levelno >= logging.WARNING else events.Progress
        events.emit(kind(record.getMessage()))


class _ReportingRunner(tfx.orchestration.LocalDagRunner):
    """Sends an event before and after each step. `node` is the one that is running, if any."""

    def __init__(self, connection_config: Any) -> None:
        super().__init__()
        self.node: str | None = None
        self._connection_config = connection_config

    def run_with_ir(self, pipeline: Any, run_options: Any = None) -> None:
        steps = split_into_steps(pipeline)
        outcomes: dict[str, StepOutcome] = {}
        for number, step in enumerate(steps, start=1):
            self.node = step.node
            started = time.monotonic()
            events.emit(events.StepStarted(step.node, number, len(steps)))
            with _counting_judged(step.node, outcomes):
                outcome = outcomes[step.node] = step.run(self._connection_config)
            seconds = time.monotonic() - started
            events.emit(events.StepFinished(step.node, number, len(steps), outcome.cached, seconds))
        self.node = None
        events.emit(_result(outcomes))


def _counting_judged(
    node: str, outcomes: Mapping[str, StepOutcome]
) -> AbstractContextManager[None]:
    """An Evaluator counts the windows that it has judged, but is not told how many there are."""
    if node not in _JUDGED_SPLITS:
        return nullcontext()
    raw = outcomes.get("FilterMapper") or outcomes["SequenceWindower"]
    windows = document.read_report(raw.outputs["report"].uri)["rows_out"]
    return counting(node, windows[_JUDGED_SPLITS[node]])


def _result(outcomes: Mapping[str, StepOutcome]) -> events.RunFinished:
    report = outcomes["RunReport"].outputs["report"].uri
    steps = document.read_report(report)["steps"]
    summaries = {node: document.summary(step) for node, step in steps.items()}
    pushed = outcomes["Pusher"].outputs["pushed_model"]
    return events.RunFinished(
        summaries=summaries,
        report=report,
        model=pushed.uri,
        version=pushed.custom_properties["pushed_version"].string_value,
        examples=outcomes[list(summaries)[-1]].outputs["examples"].uri,
        trained=path_utils.serving_model_path(outcomes["Trainer"].outputs["model"].uri),
    )
