"""Reads an Evaluator's `evaluation` artifact, and describes it for the run's report."""

import dataclasses
import heapq
import json
import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import tensorflow_model_analysis as tfma

from tfx_sequences._src.errors import quoted
from tfx_sequences._src.options.base import Bounds
from tfx_sequences.pipeline._src.evaluation import metric
from tfx_sequences.pipeline._src.evaluation.slices import OVERALL, SliceKey, slice_value
from tfx_sequences.pipeline._src.evaluation.verdict import Margin
from tfx_sequences.pipeline._src.tasks.base import Task

_WORST_KEPT = 10

Metrics = dict[str, float]


class SequenceResult(NamedTuple):
    error: float
    key: SliceKey
    metrics: Metrics


@dataclasses.dataclass
class EvaluationResults:
    """Summarises any number of slices in bounded memory.

    Attributes:
        worst: the sequences with the largest errors, the largest first.
    """

    overall: Metrics = dataclasses.field(default_factory=dict)
    details: dict[str, Any] = dataclasses.field(default_factory=dict)
    sequences: int = 0
    worse_than_baseline: int = 0
    worst: list[SequenceResult] = dataclasses.field(default_factory=list)

    @property
    def windows(self) -> int:
        return int(self.overall.get(metric.EXAMPLE_COUNT, 0))

    @property
    def is_compared(self) -> bool:
        """Whether the last pushed model was scored on any of the windows."""
        return bool(self.details["compared_windows"])


def read_results(uri: str, sequence_metric: str) -> EvaluationResults:
    results = EvaluationResults()
    for found in tfma.load_metrics(uri):
        key = tuple(
            (part.column, slice_value(getattr(part, part.WhichOneof("kind"))))
            for part in found.slice_key.single_slice_keys
        )
        values = {entry.key.name: entry.value for entry in found.metric_keys_and_values}
        metrics = {n: v.double_value.value for n, v in values.items() if v.HasField("double_value")}
        if key == OVERALL:
            results.overall = metrics
            results.details = json.loads(values[metric.DETAILS].bytes_value)
            continue
        results.sequences += 1
        if not math.isnan(error := metrics[sequence_metric]):
            results.worse_than_baseline += error > metrics[sequence_metric + metric.BASELINE_SUFFIX]
            ranked = [*results.worst, SequenceResult(error, key, metrics)]
            results.worst = heapq.nlargest(_WORST_KEPT, ranked)
    return results


def describe_metrics(task: Task, results: EvaluationResults) -> dict[str, dict[str, Any]]:
    """Describes each metric with its baseline, and the last pushed model's on the same windows."""
    if not results.windows:
        return {}
    described = _with_baselines(task.options.metrics, results.overall)
    for name, entry in described.items():
        entry["baseline_is"] = results.details["baseline_is"][name]
        if results.is_compared and results.details["compared_windows"] == results.windows:
            entry["previous"] = results.overall.get(name + metric.PREVIOUS_SUFFIX, math.nan)
    return described


def describe_previous(task: Task, results: EvaluationResults) -> dict[str, Any]:
    """Gives both models' first metric on the windows that neither has learnt, or why not."""
    if not results.is_compared:
        return {"not_comparable": results.details["not_comparable"] or None}
    previous = results.overall[task.options.metrics[0] + metric.PREVIOUS_SUFFIX]
    better_by = results.overall[metric.IMPROVEMENT_OVER_PREVIOUS]
    return {
        "not_comparable": None,
        "windows": results.details["compared_windows"],
        "value": previous,
        "new_value": previous - better_by if task.LOWER_IS_BETTER else previous + better_by,
    }


def describe_needs(task: Task, name: str, thresholds: Mapping[str, Bounds], compared: bool) -> str:
    """Says what blessing requires of a metric, given whether a pushed model was `compared`."""
    needs = []
    if name == task.options.metrics[0]:
        needs.append("reliably better than the baseline")
        if compared and task.options.must_beat_previous:
            needs.append("no worse than the last pushed model")
    return " and ".join([*needs, *_in_words(thresholds.get(name, Bounds()))])


def describe_failures(
    task: Task, uri: str, results: EvaluationResults, thresholds: Mapping[str, Bounds]
) -> list[str]:
    """Returns a sentence for each threshold that the model has missed."""
    first = task.options.metrics[0].replace("_", " ")
    sentences = {
        metric.PASSES_BASELINE: Margin(**results.details["margin"]).describe_shortfall(task),
        metric.PASSES_PREVIOUS: (
            f"Its {first} is worse than the last pushed model's. "
            "To push it all the same, set task.must_beat_previous to false."
        ),
    }
    for name, bounds in thresholds.items():
        limits = " and ".join(_in_words(bounds))
        sentences[name] = f"Its {name.replace('_', ' ')} should be {limits}."
    by_slice = tfma.load_validation_result(uri).metric_validations_per_slice
    missed = {failure.metric_key.name for one in by_slice for failure in one.failures}
    return [sentences[name] for name in sorted(missed)]


def describe_sequences(task: Task, results: EvaluationResults) -> dict[str, Any] | None:
    if not results.sequences:
        return None
    names = dict.fromkeys([task.SEQUENCE_METRIC, *task.options.metrics])
    return {
        "count": results.sequences,
        "ranked_by": task.SEQUENCE_METRIC,
        "worse_than_baseline": results.worse_than_baseline if task.COMPARES_SEQUENCES else None,
        "worst": [
            {
                "sequence": ", ".join(f"{name}={quoted(value)}" for name, value in one.key),
                "windows": int(one.metrics[metric.EXAMPLE_COUNT]),
                "metrics": _with_baselines(names, one.metrics),
            }
            for one in results.worst
        ],
    }


def _with_baselines(names: Iterable[str], measured: Metrics) -> dict[str, dict[str, Any]]:
    return {
        name: {"value": measured[name], "baseline": measured[name + metric.BASELINE_SUFFIX]}
        for name in names
    }


def _in_words(bounds: Bounds) -> list[str]:
    limits = {"at least": bounds.min, "at most": bounds.max}
    return [f"{words} {limit:g}" for words, limit in limits.items() if limit is not None]
