"""`run`: a pipeline through TFX's own command line, with one line shown for each step."""

import argparse
import contextlib
import json
import os
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TextIO

from tfx_sequences._src.errors import Error
from tfx_sequences._src.interrupts import interruptible
from tfx_sequences._src.io import filesystem
from tfx_sequences._src.report.document import read_report
from tfx_sequences.pipeline._src.cli import pushing
from tfx_sequences.pipeline._src.cli.conclusion import say_results
from tfx_sequences.pipeline._src.cli.step_lines import StepLines
from tfx_sequences.pipeline._src.cli.terminal import say, say_table
from tfx_sequences.pipeline._src.cli.workspace import Workspace
from tfx_sequences.pipeline._src.output_folder import check_metadata, locked, write_whole
from tfx_sequences.pipeline._src.runner import events
from tfx_sequences.pipeline._src.runner.data_check import check_data
from tfx_sequences.pipeline._src.runner.process_group import guarded
from tfx_sequences.pipeline._src.runner.tfx_command import HOME_VARIABLE

_LEAST_FREE_BYTES = 1 << 20

_RUNNER = """\
# What `tfx run create` runs. `tfx-sequences run` writes it anew each time.
from tfx_sequences.pipeline._src.runner.local_run import run

run({config!r}, {folder!r}, uses_cache={uses_cache})
"""
# The current folder is taken off the path, where it would hide the modules beside the config.
_TFX = """\
import sys
sys.path = list(filter(None, sys.path))
from tfx_sequences.pipeline._src.runner.tfx_command import main
main(*sys.argv[1:])
"""


def main(arguments: argparse.Namespace) -> int:
    workspace = Workspace.of(arguments)
    with interruptible(), locked(workspace.folder) as lock:
        if arguments.no_cache:
            for name in ("checked", "checkpoints"):
                filesystem.remove(str(workspace.folder / name))
        check_metadata(workspace.folder)
        check_data(workspace.config, workspace.folder / "checked")
        return _run(workspace, lock, bool(arguments.example), not arguments.no_cache)


def _run(workspace: Workspace, lock: int, is_example: bool, uses_cache: bool) -> int:
    folder, name = workspace.folder.absolute(), workspace.config.name
    runner = folder / "runner.py"
    script = _RUNNER.format(
        config=str(workspace.path.absolute()), folder=str(folder), uses_cache=uses_cache
    )
    home = folder / "tfx-cli"
    if not (_holds(runner, script) and _is_registered(home / name)):  # The folder may have moved.
        shutil.rmtree(home, ignore_errors=True)
        write_whole(runner, script.encode())
    paths = filter(None, [os.environ.get("PYTHONPATH"), str(workspace.path.absolute().parent)])
    # TFX's command line calls `pip`, which an environment that is not activated has out of reach.
    programs = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    environment = {**os.environ, HOME_VARIABLE: str(home), "PATH": programs}
    # After a crash, the log then holds all that was printed, and where each thread stood.
    environment.update(PYTHONUNBUFFERED="1", PYTHONFAULTHANDLER="1")
    if not is_example:  # Beam's worker processes must find the user's modules too.
        environment["PYTHONPATH"] = os.pathsep.join(paths)

    log_path = workspace.folder / "run.log"
    say(f"Running {name}; the log is {log_path}")
    with log_path.open("w") as log, pushing.undone_on_failure(workspace.folder / "serving"):
        result = _tfx([name, str(runner)], environment, log, lock)
    if result is None:
        raise Error(f"the run ended without a result. See {log_path}.")
    return _conclude(workspace, result)


def _holds(path: Path, text: str) -> bool:
    return path.is_file() and path.read_bytes() == text.encode()


def _is_registered(folder: Path) -> bool:
    """Whether TFX's command line can read its note of a pipeline."""
    try:
        return bool([json.loads(path.read_bytes()) for path in folder.glob("*.json")])
    except ValueError:
        return False


def _tfx(
    arguments: list[str], environment: Mapping[str, str], log: TextIO, lock: int
) -> events.RunFinished | None:
    """Runs TFX's command line. Shows its events, and sends all its output to the log."""
    result = None
    failure = "TFX stopped."
    command, lines = [sys.executable, "-c", _TFX, *arguments], StepLines()
    lines.status("Starting TFX ...")
    with tempfile.NamedTemporaryFile(prefix="tfx-sequences-events-") as channel:
        environment = {**environment, events.FILE_VARIABLE: channel.name}
        with guarded(command, environment, log, lock) as process, _showing(lines, log):
            for event in events.follow(channel.name, process):
                lines.show(event)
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
        if _is_full(folder := Path(log.name).parent):
            raise Error(f"the disk of {folder} is full. Make room, or pass another --output-dir.")
        raise Error(f"{failure}\nThe details are in {log.name}.")
    if process.returncode:
        say(f"Every step succeeded, but TFX then crashed. The details are in {log.name}.")
    return result


def _is_full(folder: Path) -> bool:
    """Each library has its own words for that, and the log may have had no room for them."""
    return shutil.disk_usage(folder).free < _LEAST_FREE_BYTES


@contextlib.contextmanager
def _showing(lines: StepLines, log: TextIO) -> Iterator[None]:
    try:
        try:
            yield
        finally:
            lines.status("")
    except KeyboardInterrupt:
        say(f"Stopping the run. Finished steps stay in the cache; the log is {log.name}")
        raise


def _conclude(workspace: Workspace, result: events.RunFinished) -> int:
    report = read_report(result.report)
    say()
    say_table(result.summaries.items())
    say()
    say_results(report)
    for name in ("report.html", "report.json"):
        write_whole(workspace.folder / name, Path(result.report, name).read_bytes())
    say(f"Report: {workspace.folder / 'report.html'}")
    if not report["blessed"]:
        say("The model is not blessed, and was not pushed: it falls short of what it needs.")
        for reason in report.get("falls_short", ()):
            say(f"  {reason}")
        return 1
    model = pushing.newest_version(workspace.folder / "serving", result)
    workspace.remember_push(model, report["steps"], result.examples)
    say(f"Model: {model}")
    return 0
