"""The `run` command, which runs a pipeline on this machine and prints its steps and its results."""

import argparse
import contextlib
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from tfx_sequences._src.errors import Error
from tfx_sequences._src.interrupts import interruptible
from tfx_sequences._src.io import filesystem
from tfx_sequences._src.report import document
from tfx_sequences.pipeline._src.cli.terminal import printable, say, say_table
from tfx_sequences.pipeline._src.cli.workspace import Workspace
from tfx_sequences.pipeline._src.config.config import EXAMPLES
from tfx_sequences.pipeline._src.output_folder import check_metadata, locked, write_whole
from tfx_sequences.pipeline._src.runner import events, pushing, tfx_command
from tfx_sequences.pipeline._src.runner.data_check import check_data
from tfx_sequences.pipeline._src.runner.process_group import guarded

_INDENT = " " * 8
# The seconds between printed lines of progress. A terminal shows the newest in its status line.
_PRINT_INTERVAL, _PRINT_INTERVAL_ON_A_TERMINAL = 10, 60
_SEQUENCES_NAMED = 5
_LEAST_FREE_BYTES = 1 << 20


class StepLines:
    """Shows a run's events. On a terminal, tqdm keeps a status line below the printed ones.

    Args:
        is_quiet: prints only warnings.
    """

    def __init__(self, is_quiet: bool = False) -> None:
        self._is_quiet = is_quiet
        tqdm.monitor_interval = 0  # Every change is drawn at once, so no thread need watch it.
        self._node = self._title = ""
        self._printed_at = time.monotonic()
        self._status = tqdm(
            desc="Starting TFX ...", bar_format="{desc}", file=sys.stdout, leave=False, disable=None
        )

    def show(self, event: events.Event) -> None:
        match event:
            case events.NodeStarted(node, number, total):
                self._node, self._title = node, f"[{number:>2}/{total}] {node}"
                self._printed_at = time.monotonic()
                self._set_status(f"{self._title} ...")
            case events.Logged(message, is_warning=True):
                self._print(_INDENT + message)
            case events.Logged(message):
                self._set_status(f"{self._title}  {message.removeprefix(f'{self._node}: ')}")
                interval = (
                    _PRINT_INTERVAL if self._status.disable else _PRINT_INTERVAL_ON_A_TERMINAL
                )
                if time.monotonic() - self._printed_at >= interval and not self._is_quiet:
                    self._printed_at = time.monotonic()
                    self._print(_INDENT + message)
            case events.NodeFinished(cached, seconds) if not self._is_quiet:
                self._set_status("")
                self._print(f"{self._title:<30} {'cached' if cached else f'{seconds:.1f} s':>8}")

    def close(self) -> None:
        self._status.close()

    def _set_status(self, text: str) -> None:
        """Shortens a long text in the middle, since its end tells the time left."""
        text = printable(text).replace("\n", " ").encode("ascii", "backslashreplace").decode()
        if len(text) > (width := max(shutil.get_terminal_size().columns - 1, 8)):
            text = f"{text[: width - width // 3 - 5]} ... {text[-(width // 3) :]}"
        self._status.set_description_str(text)

    def _print(self, text: str) -> None:
        self._status.clear()
        say(text)
        self._status.refresh()


def say_results(report: Mapping[str, Any]) -> None:
    used = " (seen in choosing)" if report.get("tuned_on_eval") else ""
    _say_metrics(f"on {report['eval_examples']:,} eval windows{used}", report["metrics"])
    if len(by_target := report.get("by_target", {})) > 1:
        _say_targets(by_target)
    if report.get("test_metrics"):
        _say_metrics(f"on {report['test_examples']:,} test windows", report["test_metrics"])
    if notes := report.get("notes"):
        say("\n".join([*notes, ""]))
    previous, sequences = report.get("previous"), report.get("sequences")
    if previous and previous["not_comparable"]:
        say(f"Warning: version {previous['version']}, the last pushed, was not compared:")
        say(f"  {previous['not_comparable']}")
        say()
    if sequences and sequences["worse_than_baseline"]:
        _say_worse(sequences)


def _say_metrics(title: str, metrics: Mapping[str, Mapping[str, Any]]) -> None:
    rows = []
    for name, metric in metrics.items():
        row = {
            title: name.replace("_", " "),
            "model": rounded(metric["value"]),
            "baseline": f"{rounded(metric['baseline'])} ({metric['baseline_is']})",
        }
        if "previous" in metric:
            row["last pushed"] = rounded(metric["previous"])
        if "needs" in metric:
            row["needs"] = metric["needs"]
        rows.append(row)
    say_table([list(rows[0]), *(list(row.values()) for row in rows)])
    say()


def _say_targets(by_target: Mapping[str, Mapping[str, Any]]) -> None:
    """Prints each target's error, since a pooled one means little if their units differ."""
    rows = [["eval mae of", "model", "baseline"]]
    for target, found in by_target.items():
        baseline = f"{rounded(found['mae']['baseline'])} ({found['baseline_is']})"
        rows.append([target, rounded(found["mae"]["value"]), baseline])
    say_table(rows)
    say()


def _say_worse(sequences: Mapping[str, Any]) -> None:
    worse = sequences["worse_than_baseline"]
    say(
        f"Warning: the model is worse than the baseline on {worse:,} of {sequences['count']:,} "
        "sequences. Most of all:"
    )
    rows = []
    for one in sequences["worst"][: min(worse, _SEQUENCES_NAMED)]:
        times = one["metrics"][sequences["ranked_by"]]["value"]
        how = "the baseline is exact" if times is None else f"{rounded(times)} times its error"
        rows.append([f"  {one['sequence']}", how])
    say_table(rows)
    say()


def rounded(value: float | None) -> str:
    return "NaN" if value is None else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def main(arguments: argparse.Namespace) -> int:
    report = run(Workspace.of(arguments), use_cache=not arguments.no_cache)
    return 0 if report["pushed"] else 1


def run(workspace: Workspace, *, use_cache: bool = True) -> dict[str, Any]:
    """Runs the pipeline, prints its steps and its results, and returns its report."""
    folder = workspace.folder
    with interruptible(), locked(folder) as lock:
        for name in () if use_cache else ("checked", "checkpoints"):
            filesystem.remove(str(folder / name))
        check_metadata(folder)
        check_data(workspace.config, folder / "checked")
        say(f"Running {workspace.config.name}; the log is {folder / 'run.log'}")
        return _conclude(workspace, run_steps(workspace, lock, enable_cache=use_cache))


def run_steps(
    workspace: Workspace, lock: int, *, is_quiet: bool = False, **arguments: Any
) -> events.RunFinished:
    """Calls `local_run.run` with these arguments, in a process of its own."""
    folder, config_file = workspace.folder, workspace.path.absolute()
    # After a crash, the log then holds all that was printed, and each thread's stack.
    environment = {**os.environ, "PYTHONUNBUFFERED": "1", "PYTHONFAULTHANDLER": "1"}
    environment.setdefault("NO_GCE_CHECK", "true")
    if config_file.parent != EXAMPLES:  # Beam's worker processes must find the user's modules too.
        paths = [os.environ.get("PYTHONPATH"), str(config_file.parent)]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    command = tfx_command.prepare(
        workspace.config.name, config_file, folder.absolute(), **arguments
    )
    return _run_tfx(command, environment, folder / "run.log", lock, is_quiet)


def _run_tfx(
    command: Sequence[str], environment: Mapping[str, str], log: Path, lock: int, is_quiet: bool
) -> events.RunFinished:
    """Runs TFX's command line. Its events are shown, and all of its output goes to the log."""
    result, failure = None, "TFX stopped."
    with log.open("w") as output, tempfile.NamedTemporaryFile(prefix="tfx-events-") as channel:
        environment = {**environment, events.FILE_VARIABLE: channel.name}
        with guarded(command, environment, output, lock) as process:
            try:
                with contextlib.closing(StepLines(is_quiet)) as lines:
                    for event in events.follow(channel.name, process):
                        lines.show(event)
                        match event:
                            case events.NodeStarted(node):
                                failure = f"{node}: its process ended in the middle of the step."
                            case events.NodeFinished():
                                failure = f"TFX stopped after {node}."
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


def _conclude(workspace: Workspace, result: events.RunFinished) -> dict[str, Any]:
    """Prints the results, makes sure that a blessed model is served, and returns the report."""
    report = document.read_report(result.report)
    say()
    say_table((node, document.summary(step)) for node, step in report["steps"].items())
    say()
    say_results(report)
    for name in (document.HTML_NAME, document.JSON_NAME):
        write_whole(workspace.folder / name, Path(result.report, name).read_bytes())
    say(f"Report: {workspace.folder / document.HTML_NAME}")
    if (link := workspace.folder / "predictions").is_symlink():
        link.unlink()  # An earlier run's predictions must not pass for this one's.
    if not report["pushed"]:
        say("The model is not blessed, and was not pushed: it falls short of what it needs.")
        for reason in report.get("falls_short", ()):
            say(f"  {reason}")
        return report
    model = pushing.newest_version(workspace.folder / "serving", result)
    workspace.remember_push(model, result.examples)
    if report["baseline_won"]:
        say("The baseline has won, so that was pushed in place of a trained model.")
    say(f"Model: {model}")
    if result.predictions:
        _show_predictions(link, result)
    return report


def _show_predictions(link: Path, result: events.RunFinished) -> None:
    """Links to BulkPredictor's output under a name that never changes, and counts the statuses."""
    try:
        link.symlink_to(os.path.relpath(result.predictions, link.parent))
    except OSError:  # The user has put something there, or this disk has no links.
        link = Path(result.predictions)
    say(f"Predictions: {link}")
    statuses = document.read_report(result.predictions_report)["figures"]["statuses"]
    say_table((f"{count:,}", status) for status, count in statuses.items())
