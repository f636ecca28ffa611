"""The `run` command, which runs a pipeline on this machine and prints a line for each step."""

import argparse
import contextlib
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from tfx_sequences._src.errors import Error
from tfx_sequences._src.interrupts import interruptible
from tfx_sequences._src.io import filesystem
from tfx_sequences._src.report import document
from tfx_sequences.pipeline._src.cli import pushing
from tfx_sequences.pipeline._src.cli.conclusion import say_results
from tfx_sequences.pipeline._src.cli.step_lines import StepLines
from tfx_sequences.pipeline._src.cli.terminal import say, say_table
from tfx_sequences.pipeline._src.cli.workspace import Workspace
from tfx_sequences.pipeline._src.output_folder import check_metadata, locked, write_whole
from tfx_sequences.pipeline._src.runner import events, tfx_command
from tfx_sequences.pipeline._src.runner.data_check import check_data
from tfx_sequences.pipeline._src.runner.process_group import guarded

_LEAST_FREE_BYTES = 1 << 20


def main(arguments: argparse.Namespace) -> int:
    workspace = Workspace.of(arguments)
    folder, config_file = workspace.folder, workspace.path.absolute()
    # After a crash, the log then holds all that was printed, and each thread's stack.
    environment = {**os.environ, "PYTHONUNBUFFERED": "1", "PYTHONFAULTHANDLER": "1"}
    if not arguments.example:  # Beam's worker processes must find the user's modules too.
        paths = [os.environ.get("PYTHONPATH"), str(config_file.parent)]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))

    with interruptible(), locked(folder) as lock:
        if arguments.no_cache:
            for name in ("checked", "checkpoints"):
                filesystem.remove(str(folder / name))
        check_metadata(folder)
        check_data(workspace.config, folder / "checked")
        name = workspace.config.name
        command = tfx_command.prepare(
            name, config_file, folder.absolute(), enable_cache=not arguments.no_cache
        )
        say(f"Running {name}; the log is {folder / 'run.log'}")
        with pushing.undone_on_failure(folder / "serving"):
            result = _run_tfx(command, environment, folder / "run.log", lock)
        return _conclude(workspace, result)


def _run_tfx(
    command: Sequence[str], environment: Mapping[str, str], log: Path, lock: int
) -> events.RunFinished:
    """Runs TFX's command line. Its events are shown, and all of its output goes to the log."""
    result, failure = None, "TFX stopped."
    with log.open("w") as output, tempfile.NamedTemporaryFile(prefix="tfx-events-") as channel:
        environment = {**environment, events.FILE_VARIABLE: channel.name}
        with guarded(command, environment, output, lock) as process:
            try:
                with contextlib.closing(StepLines()) as lines:
                    for event in events.follow(channel.name, process):
                        lines.show(event)
                        match event:
                            case events.NodeStarted(node):
                                failure = f"{node}: its process ended in the middle of the step."
                            case events.NodeFinished():
                                failure = f"TFX stopped after {lines.node}."
                            case events.RunFailed(message):
                                failure = message
                            case events.RunFinished():
                                result = event
            except KeyboardInterrupt:
                say(f"Stopping the run. Finished steps stay in the cache; the log is {log}")
                raise
    if result is None:
        # Each library has its own words for a full disk, and the log may have had no room for them.
        if shutil.disk_usage(log.parent).free < _LEAST_FREE_BYTES:
            raise Error(
                f"the disk of {log.parent} is full. Make room, or pass another --output-dir."
            )
        raise Error(f"{failure}\nThe details are in {log}.")
    if process.returncode:
        say(f"Every step succeeded, but TFX then crashed. The details are in {log}.")
    return result


def _conclude(workspace: Workspace, result: events.RunFinished) -> int:
    """Prints the results, makes sure that a blessed model is served, and returns the status."""
    report = document.read_report(result.report)
    say()
    say_table((node, document.summary(step)) for node, step in report["steps"].items())
    say()
    say_results(report)
    for name in (document.HTML_NAME, document.JSON_NAME):
        write_whole(workspace.folder / name, Path(result.report, name).read_bytes())
    say(f"Report: {workspace.folder / document.HTML_NAME}")
    if not report["blessed"]:
        say("The model is not blessed, and was not pushed: it falls short of what it needs.")
        for reason in report.get("falls_short", ()):
            say(f"  {reason}")
        return 1
    model = pushing.newest_version(workspace.folder / "serving", result)
    workspace.remember_push(model, report["steps"], result.examples)
    say(f"Model: {model}")
    return 0
