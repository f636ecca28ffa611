"""Prints the metrics in a run's report, and the warnings that go with them."""

from collections.abc import Mapping
from typing import Any

from tfx_sequences.pipeline._src.cli.terminal import say, say_table

_SEQUENCES_NAMED = 5


def say_results(report: Mapping[str, Any]) -> None:
    _say_metrics(f"on {report['eval_examples']:,} eval windows", report["metrics"])
    if len(by_target := report.get("by_target", {})) > 1:
        _say_targets(by_target)
    if report.get("test_metrics"):
        _say_metrics(f"on {report['test_examples']:,} test windows", report["test_metrics"])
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
            "model": _number(metric["value"]),
            "baseline": f"{_number(metric['baseline'])} ({metric['baseline_is']})",
        }
        if "previous" in metric:
            row["last pushed"] = _number(metric["previous"])
        if "needs" in metric:
            row["needs"] = metric["needs"]
        rows.append(row)
    say_table([list(rows[0]), *(list(row.values()) for row in rows)])
    say()


def _say_targets(by_target: Mapping[str, Mapping[str, Any]]) -> None:
    """Prints each target's error, since a pooled one means little if their units differ."""
    rows = [["eval mae of", "model", "baseline"]]
    for target, found in by_target.items():
        baseline = f"{_number(found['mae']['baseline'])} ({found['baseline_is']})"
        rows.append([target, _number(found["mae"]["value"]), baseline])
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
        how = "the baseline is exact" if times is None else f"{_number(times)} times its error"
        rows.append([f"  {one['sequence']}", how])
    say_table(rows)
    say()


def _number(value: float | None) -> str:
    return "NaN" if value is None else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
