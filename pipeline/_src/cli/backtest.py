"""The `backtest` command, which runs a pipeline at several past times and scores what followed."""

import argparse
import dataclasses
from collections.abc import Mapping
from typing import Any

from tfx_sequences._src.errors import prefixed
from tfx_sequences._src.interrupts import interruptible
from tfx_sequences._src.io import filesystem
from tfx_sequences._src.report import document
from tfx_sequences.pipeline._src.cli.run import rounded, run_steps
from tfx_sequences.pipeline._src.cli.terminal import say, say_table
from tfx_sequences.pipeline._src.cli.workspace import Workspace
from tfx_sequences.pipeline._src.output_folder import check_metadata, locked
from tfx_sequences.pipeline._src.runner import folds


def main(arguments: argparse.Namespace) -> None:
    own = Workspace.of(arguments)
    # The folds have a folder of their own, so that none of their models is ever served.
    workspace, count = dataclasses.replace(own, folder=own.folder / "backtest"), arguments.folds
    config, folder, found = workspace.config, workspace.folder, []
    folds.check_backtest(config, count)
    with interruptible(), locked(folder) as lock:
        check_metadata(folder)
        say(f"Backtesting {config.name}; the log is {folder / 'run.log'}")
        windows = run_steps(workspace, lock, is_quiet=True, fold={}).examples
        for number, split_at in enumerate(folds.boundaries(config, windows, count), start=1):
            say(f"Fold {number} of {count} learns from the rows before {split_at['test']}.")
            try:
                with prefixed(f"fold {number}"):
                    result = run_steps(workspace, lock, is_quiet=True, fold=split_at)
            finally:
                filesystem.remove(str(folder / "serving"))
            found.append(folds.describe_fold(split_at, document.read_report(result.report)))
        report = folds.backtest_report(config, found)
        document.write_report(str(folder), report, {})
    _say_folds(report)
    say(f"Report: {folder / document.HTML_NAME}")


def _say_folds(report: Mapping[str, Any]) -> None:
    names = [name.replace("_", " ") for name in report["folds"][0]["metrics"]]
    rows = [["fold", "tested from", "windows", *names, "on its eval split"]]
    for number, fold in enumerate(report["folds"], start=1):
        pairs = [
            f"{rounded(m['value'])} ({rounded(m['baseline'])})" for m in fold["metrics"].values()
        ]
        rows.append(
            [str(number), fold["test_from"], f"{fold['windows']:,}", *pairs, fold["verdict"]]
        )
    say()
    say_table(rows)
    say()
    say(f"The baseline, in brackets, is {', or '.join(report['baseline_is'])}.")
    say(report["summary"])
