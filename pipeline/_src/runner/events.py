"""The events that a running pipeline sends to the command that started it.

They travel as lines of JSON, in a file that nothing else writes to. Unlike a pipe, a file never
makes the pipeline wait, and needs no descriptor to be passed on.
"""

import json
import logging
import os
import subprocess
import time
from collections.abc import Iterator
from typing import NamedTuple, get_args

FILE_VARIABLE = "TFX_SEQUENCES_EVENTS"

_POLL_SECONDS = 0.05


class NodeStarted(NamedTuple):
    node: str
    number: int
    total: int


class NodeFinished(NamedTuple):
    cached: bool
    seconds: float


class Logged(NamedTuple):
    """This package has logged a warning, or else the progress of the running node."""

    message: str
    is_warning: bool


class RunFailed(NamedTuple):
    message: str


class RunFinished(NamedTuple):
    """Every node has succeeded. Each field is the folder of an artifact.

    Attributes:
        examples: The output of the last transform, which holds the run's recipe.
        predictions, predictions_report: BulkPredictor's outputs, if the pipeline has one.
    """

    report: str
    pushed_model: str
    trained_model: str
    examples: str
    predictions: str = ""
    predictions_report: str = ""


Event = NodeStarted | NodeFinished | Logged | RunFailed | RunFinished

_TYPES = {kind.__name__: kind for kind in get_args(Event)}


def emit(event: Event) -> None:
    """Sends an event. It is discarded if `tfx run create` was started by hand."""
    line = json.dumps([type(event).__name__, *event]) + "\n"
    with open(os.environ.get(FILE_VARIABLE, os.devnull), "ab", buffering=0) as file:
        file.write(line.encode())


class LogHandler(logging.Handler):
    """Sends each log record as an event."""

    def emit(self, record: logging.LogRecord) -> None:
        emit(Logged(record.getMessage(), is_warning=record.levelno >= logging.WARNING))


def follow(path: str, process: subprocess.Popen[bytes]) -> Iterator[Event]:
    """Yields the events in a file as they arrive, until the process has ended."""
    unfinished = b""
    with open(path, "rb") as file:
        while True:
            has_ended = process.poll() is not None
            *lines, unfinished = (unfinished + file.read()).split(b"\n")
            for kind, *fields in map(json.loads, lines):
                yield _TYPES[kind](*fields)
            if has_ended:
                return
            time.sleep(_POLL_SECONDS)
