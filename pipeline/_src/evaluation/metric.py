"""The Evaluator's configuration, and the metric that adds up the totals of whole batches."""

import dataclasses
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import apache_beam as beam
import numpy as np
import tensorflow_model_analysis as tfma
from tensorflow_model_analysis.metrics import metric_types

from tfx_sequences._src.columnar.columns import Table, grouped
from tfx_sequences._src.columnar.hashing import hash_rows
from tfx_sequences._src.options.base import Bounds
from tfx_sequences._src.recipe.evaluation import overall_threshold
from tfx_sequences._version import __version__
from tfx_sequences.pipeline._src.config.sections import ScoringOptions
from tfx_sequences.pipeline._src.tasks.base import Sums, Task, add_sums
from tfx_sequences.pipeline._src.tasks.registry import create_task

# A slice's key holds pairs of a feature and its value.
SliceKey = tuple[tuple[str, str | int | float], ...]
OVERALL: SliceKey = ()
EXTRACT_KEY = "totals"  # The key of a batch's `SliceTotals` in TFMA's extracts.
# These are reported beside a task's metrics. An improvement is measured in the first metric.
BASELINE_SUFFIX, PREVIOUS_SUFFIX = "_baseline", "_previous"
IMPROVEMENT, IMPROVEMENT_OVER_PREVIOUS = "improvement", "improvement_over_previous"
EXAMPLE_COUNT = "example_count"
DETAILS = "details"  # JSON, on the overall slice.


def by_sequence(windows: Table, key: Sequence[str]) -> Iterator[tuple[SliceKey, np.ndarray]]:
    """Yields each sequence with its windows' indices, or nothing if a filter removed the key."""
    if not key or any(windows[name].width != 1 for name in key):
        return
    keys = windows.select(key)
    _, firsts, numbers = np.unique(hash_rows(keys), return_index=True, return_inverse=True)
    values = keys.take(firsts).to_dicts()
    for number, rows in grouped(numbers):
        yield tuple((name, slice_value(values[number][name][0])) for name in key), rows


def slice_value(value: Any) -> str | int | float:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else value


@dataclasses.dataclass(frozen=True)
class SliceTotals:
    """Holds a task's sums over some windows of one slice.

    Attributes:
        previous: those of the last pushed model, which is evaluated on the overall slice alone.
        not_comparable: why that model could not be evaluated on some of the windows, if so.
    """

    windows: int = 0
    model: Sums = dataclasses.field(default_factory=dict)
    is_overall: bool = False
    previous: Sums = dataclasses.field(default_factory=dict)
    not_comparable: str = ""

    def __add__(self, other: "SliceTotals") -> "SliceTotals":
        not_comparable = max(self.not_comparable, other.not_comparable)
        return SliceTotals(
            self.windows + other.windows,
            add_sums(self.model, other.model),
            self.is_overall or other.is_overall,
            add_sums(self.previous, other.previous),
            not_comparable,
        )


def eval_config(
    scoring: ScoringOptions, thresholds: Mapping[str, Bounds] | None
) -> tfma.EvalConfig:
    """Adds the need for an improvement to the user's `thresholds`. With None, it only measures."""
    required = {} if thresholds is None else {**thresholds, IMPROVEMENT: Bounds(min=1e-9)}
    if required and scoring.task.must_beat_previous:
        required[IMPROVEMENT_OVER_PREVIOUS] = Bounds(min=0)
    # The cache key has this config, but not the code that it names.
    config = {"scoring": scoring.model_dump_json(exclude_defaults=True), "version": __version__}
    metric = tfma.MetricConfig(class_name="Scores", module=__name__, config=json.dumps(config))
    spec = tfma.MetricsSpec(metrics=[metric])
    for name, bounds in required.items():
        spec.per_slice_thresholds[name].thresholds.add(**overall_threshold(bounds))
    slicing = [tfma.SlicingSpec()]
    if scoring.sequence_key:
        slicing.append(tfma.SlicingSpec(feature_keys=scoring.sequence_key))
    return tfma.EvalConfig(
        model_specs=[tfma.ModelSpec(signature_name="serving_default")],
        slicing_specs=slicing,
        metrics_specs=[spec],
    )


class Scores(metric_types.Metric):
    """Computes a task's metrics together with their baselines, which TFMA's own cannot."""

    def __init__(self, scoring: str, version: str, name: str = "scores") -> None:
        super().__init__(_computations, scoring=scoring, version=version, name=name)


def _computations(scoring: str, model_names: Sequence[str] | None = None, **_: Any) -> list[Any]:
    task = create_task(ScoringOptions.model_validate_json(scoring))
    candidate = model_names[0] if model_names else ""
    keys = [_key(name, candidate) for name in (*task.options.metrics, IMPROVEMENT)]
    return [metric_types.MetricComputation(keys, [_TotalsOf()], _Combiner(task, candidate))]


def _key(name: str, model_name: str) -> Any:
    """Returns a metric's key, spelt as TFMA spells that of a threshold given by name."""
    return metric_types.MetricKey(name=name, model_name=model_name, example_weighted=None)


class _TotalsOf(metric_types.Preprocessor):
    def process(self, extracts: Any) -> Iterator[SliceTotals]:
        yield extracts[EXTRACT_KEY]


class _Combiner(beam.CombineFn):
    """Adds up a slice's totals, and turns them into its scores."""

    def __init__(self, task: Task, model_name: str) -> None:
        self._task, self._model_name = task, model_name

    def create_accumulator(self) -> SliceTotals:
        return SliceTotals()

    def add_input(self, totals: SliceTotals, more: SliceTotals) -> SliceTotals:
        return totals + more

    def merge_accumulators(self, parts: Iterable[SliceTotals]) -> SliceTotals:
        return sum(parts, SliceTotals())

    def extract_output(self, totals: SliceTotals) -> Any:
        task, first = self._task, self._task.options.metrics[0]
        scores = task.scores(totals.model)
        values: dict[str, Any] = {
            EXAMPLE_COUNT: totals.windows,
            IMPROVEMENT: task.margin(scores[first].model, scores[first].baseline),
            IMPROVEMENT_OVER_PREVIOUS: 0,
        }
        for name, score in scores.items():
            values[name], values[name + BASELINE_SUFFIX] = score.model, score.baseline
        if totals.previous and not totals.not_comparable:
            previous = task.scores(totals.previous)
            values.update({name + PREVIOUS_SUFFIX: score.model for name, score in previous.items()})
            if not math.isnan(previous[first].model):
                margin = task.margin(scores[first].model, previous[first].model)
                values[IMPROVEMENT_OVER_PREVIOUS] = margin
        if totals.is_overall:
            details = {
                "baseline_is": {name: score.baseline_is for name, score in scores.items()},
                "not_comparable": totals.not_comparable,
                "breakdown": task.breakdown(totals.model),
            }
            values[DETAILS] = json.dumps(details)
        return {_key(name, self._model_name): value for name, value in values.items()}
