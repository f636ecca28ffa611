"""Reading an Evaluator's `evaluation` artifact."""

import dataclasses
import heapq
import json
import math
from typing import Any, NamedTuple

import tensorflow_model_analysis as tfma

from tfx_sequences.pipeline._src.evaluation import slices
from tfx_sequences.pipeline._src.evaluation.metric import BASELINE_SUFFIX, DETAILS, EXAMPLE_COUNT

_WORST_KEPT = 10

Metrics = dict[str, float]


class Sequence(NamedTuple):
    error: float
    key: slices.SliceKey
    metrics: Metrics


@dataclasses.dataclass
class Results:
    """What is kept of any number of slices.

    Attributes:
        worst: the sequences with the largest errors, the largest first.
    """

    overall: Metrics = dataclasses.field(default_factory=dict)
    details: dict[str, Any] = dataclasses.field(default_factory=dict)
    sequences: int = 0
    worse_than_baseline: int = 0
    worst: list[Sequence] = dataclasses.field(default_factory=list)

    @property
    def windows(self) -> int:
        return int(self.overall.get(EXAMPLE_COUNT, 0))


def read_results(uri: str, sequence_metric: str) -> Results:
    results = Results()
    for found in tfma.load_metrics(uri):
        key, metrics = slices.from_proto(found.slice_key), _numbers(found)
        if key == slices.OVERALL:
            (text,) = (m.value for m in found.metric_keys_and_values if m.key.name == DETAILS)
            results.overall, results.details = metrics, json.loads(text.bytes_value)
            continue
        results.sequences += 1
        if not math.isnan(error := metrics[sequence_metric]):
            results.worse_than_baseline += error > metrics[sequence_metric + BASELINE_SUFFIX]
            ranked = [*results.worst, Sequence(error, key, metrics)]
            results.worst = heapq.nlargest(_WORST_KEPT, ranked)
    return results


def read_failures(uri: str) -> list[str]:
    """The metrics that missed their thresholds."""
    by_slice = tfma.load_validation_result(uri).metric_validations_per_slice
    return sorted({failure.metric_key.name for one in by_slice for failure in one.failures})


def read_metrics(uri: str) -> Metrics:
    """The model's overall scalar metrics, from any Evaluator."""
    overall = (s for s in tfma.load_metrics(uri) if not s.slice_key.single_slice_keys)
    return {name: value for found in overall for name, value in _numbers(found).items()}


def _numbers(metrics_for_slice: Any) -> Metrics:
    return {
        metric.key.name: metric.value.double_value.value
        for metric in metrics_for_slice.metric_keys_and_values
        if metric.value.HasField("double_value")
        and metric.key.model_name != "baseline"
        and not metric.key.is_diff
    }
