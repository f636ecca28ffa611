"""What a running pipeline tells the command that started it.

Events travel as lines of JSON, in a file that nothing else writes to. Unlike a pipe, it never
makes the pipeline wait, and needs no descriptor to be passed on.
"""

import dataclasses
import json
import os
import subprocess
import time
import typing
from collections.abc import Iterator

FILE_VARIABLE = "TFX_SEQUENCES_EVENTS"

_POLL_SECONDS = 0.05


@dataclasses.dataclass(frozen=True)
class StepStarted:
    node: str
    number: int
    total: int


@dataclasses.dataclass(frozen=True)
class StepFinished:
    node: str
    number: int
    total: int
    cached: bool
    seconds: float


@dataclasses.dataclass(frozen=True)
class Note:
    """A warning."""

    message: str


@dataclasses.dataclass(frozen=True)
class Progress:
    """How far the running step has come."""

    message: str


@dataclasses.dataclass(frozen=True)
class RunFailed:
    message: str


@dataclasses.dataclass(frozen=True)
class RunFinished:
    """Every step has succeeded.

    Attributes:
        summaries: a line about each step that has a report, by node.
        report, model: the folders of the run's report, and of Pusher's copy of the model.
        version: the name that Pusher gave the model, or "" if it pushed none.
        trained: the folder of the Trainer's own copy.
        examples: the folder of the last step's examples, which holds the run's recipe.
    """

    summaries: dict[str, str]
    report: str
    model: str
    version: str
    examples: str = ""
    trained: str = ""


Event = StepStarted | StepFinished | Note | Progress | RunFailed | RunFinished

_KINDS = {kind.__name__: kind for kind in typing.get_args(Event)}


def emit(event: Event) -> None:
    """Sends an event. If someone ran `tfx run create` by hand, nobody listens."""
    line = json.dumps({"kind": type(event).__name__, "fields": dataclasses.asdict(event)}) + "\n"
    with open(os.environ.get(FILE_VARIABLE, os.devnull), "ab", buffering=0) as file:
        file.write(line.encode())


def follow(path: str, process: subprocess.Popen[bytes]) -> Iterator[Event]:
    """The events in a file, as they come, until the process has ended."""
    unfinished = b""
    with open(path, "rb") as file:
        while True:
            ended = process.poll() is not None
            *lines, unfinished = (unfinished + file.read()).split(b"\n")
            for line in lines:
                sent = json.loads(line)
                yield _KINDS[sent["kind"]](**sent["fields"])
            if ended:
                return
            time.sleep(_POLL_SECONDS)
