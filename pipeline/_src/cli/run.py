"""`run`: a pipeline through TFX's own command line, with one line shown for each step."""

import argparse
import contextlib
import json
import os
import shutil
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TextIO

from tfx_sequences._src.errors import Error
from tfx_sequences._src.interrupts import interruptible
from tfx_sequences.pipeline._src import events
from tfx_sequences.pipeline._src.cli.conclusion import say_results
from tfx_sequences.pipeline._src.cli.process_group import guarded
from tfx_sequences.pipeline._src.cli.terminal import say, say_table
from tfx_sequences.pipeline._src.cli.workspace import Workspace
from tfx_sequences.pipeline._src.output_folder import locked

_RUNNER = """\
# What `tfx run create` runs. `tfx-sequences run` writes it anew each time.
from tfx_sequences.pipeline._src.local_run import run

run({config!r}, {folder!r})
"""


def main(arguments: argparse.Namespace) -> int:
    workspace = Workspace.of(arguments)
    with interruptible(), locked(workspace.folder) as lock:
        return _run(workspace, lock, is_example=bool(arguments.example))


def _run(workspace: Workspace, lock: int, is_example: bool) -> int:
    folder, name = workspace.folder.absolute(), workspace.config.name
    runner = folder / "runner.py"
    runner.write_text(_RUNNER.format(config=str(workspace.path.absolute()), folder=str(folder)))
    home = folder / "tfx-cli"
    shutil.rmtree(home / name, ignore_errors=True)  # `pipeline create` refuses a name it knows.
    paths = filter(None, [os.environ.get("PYTHONPATH"), str(workspace.path.absolute().parent)])
    # TFX's command line calls `pip`, which an environment that is not activated has out of reach.
    programs = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    environment = {**os.environ, "LOCAL_HOME": str(home), "PATH": programs}
    # After a crash, the log then holds all that was printed, and where each thread stood.
    environment.update(PYTHONUNBUFFERED="1", PYTHONFAULTHANDLER="1")
    if not is_example:  # Beam's worker processes must find the user's modules too.
        environment["PYTHONPATH"] = os.pathsep.join(paths)

    log_path = workspace.folder / "run.log"
    say(f"Running {name}; the log is {log_path}")
    with log_path.open("w") as log:
        _tfx(["pipeline", "create", f"--pipeline-path={runner}"], environment, log, lock)
        result = _tfx(["run", "create", f"--pipeline-name={name}"], environment, log, lock)
    if result is None:
        raise Error(f"the run ended without a result. See {log_path}.")
    return _conclude(workspace, result)


def _tfx(
    command: list[str], environment: Mapping[str, str], log: TextIO, lock: int
) -> events.RunFinished | None:
    """Runs TFX's command line. Shows its events, and sends all its output to the log."""
    result = None
    failure = "TFX stopped."
    command = [sys.executable, "-m", "tfx.tools.cli.cli_main", *command, "--engine=local"]
    with tempfile.NamedTemporaryFile(prefix="tfx-sequences-events-") as channel:
        environment = {**environment, events.FILE_VARIABLE: channel.name}
        with guarded(command, environment, log, lock) as process, _saying_if_stopped(log):
            for event in events.follow(channel.name, process):
                _show(event)
                match event:
                    case events.StepStarted():
                        failure = f"{event.node}: its process ended in the middle of the step."
                    case events.StepFinished():
                        failure = f"TFX stopped after {event.node}."
                    case events.RunFailed():
                        failure = event.message
                    case events.RunFinished():
                        result = event
    if process.returncode and result is None:
        raise Error(f"{failure}\nThe details are in {log.name}.")
    if process.returncode:
        say(f"Every step succeeded, but TFX then crashed. The details are in {log.name}.")
    return result


@contextlib.contextmanager
def _saying_if_stopped(log: TextIO) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        say(f"Stopping the run. Finished steps stay in the cache; the log is {log.name}")
        raise


def _show(event: events.Event) -> None:
    match event:
        case events.StepStarted() if sys.stdout.isatty():
            print(f"{_title(event)} ...", end="\r", flush=True)
        case events.Note():
            say(f"{' ' * 8}{event.message}".ljust(32))
        case events.StepFinished():
            took = "cached" if event.cached else f"{event.seconds:.1f} s"
            say(f"{_title(event):<30} {took:>8}")


def _title(step: events.StepStarted | events.StepFinished) -> str:
    return f"[{step.number:>2}/{step.total}] {step.node}"


def _conclude(workspace: Workspace, result: events.RunFinished) -> int:
    report = json.loads(Path(result.report, "report.json").read_text())
    say()
    say_table(result.summaries.items())
    say()
    say_results(report)
    for name in ("report.html", "report.json"):
        shutil.copyfile(Path(result.report, name), workspace.folder / name)
    say(f"Report: {workspace.folder / 'report.html'}")
    if not report["blessed"]:
        say("The model is not blessed, and was not pushed: it falls short of what it needs.")
        for reason in report.get("falls_short", ()):
            say(f"  {reason}")
        return 1
    model = _newest_version(workspace.folder / "serving", result)
    workspace.remember_push(model, report["steps"], result.examples)
    say(f"Model: {model}")
    return 0


def _newest_version(serving: Path, result: events.RunFinished) -> Path:
    """A cached Pusher pushes nothing, though its model may since be gone or overtaken."""
    versions = [int(path.name) for path in serving.glob("*") if path.name.isdigit()]
    pushed = int(result.version)
    if pushed == max(versions, default=None):
        return serving / str(pushed)
    newest = serving / str(max(versions, default=0))
    if _fingerprint(newest) == _fingerprint(Path(result.model)):
        return newest
    fresh = serving / str(max([int(time.time()), *(version + 1 for version in versions)]))
    shutil.copytree(result.model, staged := serving / ".staged", dirs_exist_ok=True)
    return staged.rename(fresh)


def _fingerprint(model: Path) -> list[bytes]:
    return [path.read_bytes() for path in (*model.glob("*.pb"), *model.glob("variables/*.index"))]
