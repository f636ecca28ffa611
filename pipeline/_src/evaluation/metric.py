"""The Evaluator's configuration: a task's scores as one TFMA metric, and the thresholds."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import apache_beam as beam
import tensorflow_model_analysis as tfma
from tensorflow_model_analysis.metrics import metric_types

from tfx_sequences._version import __version__
from tfx_sequences.pipeline._src.evaluation.totals import EXTRACT_KEY, Totals
from tfx_sequences.pipeline._src.tasks.base import Task
from tfx_sequences.pipeline._src.tasks.options import Bounds, TaskSettings
from tfx_sequences.pipeline._src.tasks.registry import load_task

# What is reported beside a task's metrics. Improvements are in the first of those.
BASELINE_SUFFIX, PREVIOUS_SUFFIX = "_baseline", "_previous"
IMPROVEMENT, IMPROVEMENT_OVER_PREVIOUS = "improvement", "improvement_over_previous"
EXAMPLE_COUNT = "example_count"
DETAILS = "details"  # JSON, on the overall slice.


def blessing_needs(settings: TaskSettings, thresholds: Mapping[str, Bounds]) -> dict[str, Bounds]:
    needs = {**thresholds, IMPROVEMENT: Bounds(min=1e-9)}
    if settings.task.must_beat_previous:
        needs[IMPROVEMENT_OVER_PREVIOUS] = Bounds(min=0)
    return needs


def eval_config(settings: TaskSettings, needs: Mapping[str, Bounds]) -> tfma.EvalConfig:
    # The cache key has this config, but not the code that it names.
    config = {"settings": settings.model_dump_json(exclude_defaults=True), "version": __version__}
    metric = tfma.MetricConfig(class_name="Scores", module=__name__, config=json.dumps(config))
    spec = tfma.MetricsSpec(metrics=[metric])
    for name, bounds in needs.items():
        threshold = tfma.GenericValueThreshold(
            lower_bound=None if bounds.min is None else {"value": bounds.min},
            upper_bound=None if bounds.max is None else {"value": bounds.max},
        )
        spec.per_slice_thresholds[name].thresholds.add(
            slicing_specs=[tfma.SlicingSpec()],
            threshold=tfma.MetricThreshold(value_threshold=threshold),
        )
    slicing = [tfma.SlicingSpec()]
    if settings.sequence_key:
        slicing.append(tfma.SlicingSpec(feature_keys=settings.sequence_key))
    return tfma.EvalConfig(
        model_specs=[tfma.ModelSpec(signature_name="serving_default")],
        slicing_specs=slicing,
        metrics_specs=[spec],
    )


def settings_in(config: tfma.EvalConfig) -> TaskSettings:
    text = json.loads(config.metrics_specs[0].metrics[0].config)["settings"]
    return TaskSettings.parse(json.loads(text))


class Scores(metric_types.Metric):
    """A task's metrics beside their baselines, which TFMA's own cannot give."""

    def __init__(self, settings: str, version: str, name: str = "scores") -> None:
        super().__init__(_computations, settings=settings, version=version, name=name)


def _computations(settings: str, model_names: Sequence[str] | None = None, **_: Any) -> list[Any]:
    task = load_task(TaskSettings.parse(json.loads(settings)))
    candidate = model_names[0] if model_names else ""
    keys = [_key(name, candidate) for name in (*task.options.metrics, IMPROVEMENT)]
    return [metric_types.MetricComputation(keys, [_TotalsOf()], _Combiner(task, candidate))]


def _key(name: str, model_name: str) -> Any:
    """As TFMA spells the key of a threshold that is given by name."""
    return metric_types.MetricKey(name=name, model_name=model_name, example_weighted=None)


class _TotalsOf(metric_types.Preprocessor):
    def process(self, extracts: Any) -> Iterator[Totals]:
        yield extracts[EXTRACT_KEY]


class _Combiner(beam.CombineFn):
    """Adds up a slice's totals, and turns them into its scores."""

    def __init__(self, task: Task, model_name: str) -> None:
        self._task, self._model_name = task, model_name

    def create_accumulator(self) -> Totals:
        return Totals()

    def add_input(self, totals: Totals, more: Totals) -> Totals:
        return totals + more

    def merge_accumulators(self, parts: Iterable[Totals]) -> Totals:
        return sum(parts, Totals())

    def extract_output(self, totals: Totals) -> Any:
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
