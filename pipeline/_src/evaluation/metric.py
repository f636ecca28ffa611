"""The Evaluator's configuration, and the metric that adds up the totals of whole batches."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import apache_beam as beam
import tensorflow_model_analysis as tfma
from tensorflow_model_analysis.metrics import metric_types

from tfx_sequences._src.options.base import Bounds
from tfx_sequences._src.package_code import package_version
from tfx_sequences._src.recipe.evaluation import overall_threshold
from tfx_sequences.pipeline._src.config.scoring import ScoringOptions
from tfx_sequences.pipeline._src.config.sections import TaskOptions
from tfx_sequences.pipeline._src.evaluation import verdict
from tfx_sequences.pipeline._src.evaluation.scorer import EvaluationPlan, SliceTotals
from tfx_sequences.pipeline._src.tasks.registry import create_task

EXTRACT_KEY = "totals"  # The key of a batch's `SliceTotals` in TFMA's extracts.
# These are reported beside a task's metrics. An improvement is measured in the first metric.
BASELINE_SUFFIX, PREVIOUS_SUFFIX = "_baseline", "_previous"
IMPROVEMENT, IMPROVEMENT_OVER_PREVIOUS = "improvement", "improvement_over_previous"
# These are 1 if the model may be pushed as far as that rival goes, and otherwise 0.
PASSES_BASELINE, PASSES_PREVIOUS = "passes_baseline", "passes_previous"
EXAMPLE_COUNT = "example_count"
DETAILS = "details"  # JSON, on the overall slice.


def eval_config(
    task: TaskOptions, thresholds: Mapping[str, Bounds] | None, slices: Sequence[str] = ()
) -> tfma.EvalConfig:
    """Adds the need for an improvement to the user's `thresholds`. With None, it only measures."""
    required = {} if thresholds is None else {**thresholds, PASSES_BASELINE: Bounds(min=1)}
    if required and task.must_beat_previous:
        required[PASSES_PREVIOUS] = Bounds(min=1)
    spec = tfma.MetricsSpec(metrics=[tfma.MetricConfig(class_name="Scores", module=__name__)])
    for name, bounds in required.items():
        spec.per_slice_thresholds[name].thresholds.add(**overall_threshold(bounds))
    slicing = [tfma.SlicingSpec(), *([tfma.SlicingSpec(feature_keys=slices)] if slices else [])]
    config = tfma.EvalConfig(
        model_specs=[tfma.ModelSpec(signature_name="serving_default")],
        slicing_specs=slicing,
        metrics_specs=[spec],
    )
    set_plan(config, EvaluationPlan(scoring=ScoringOptions(task=task), is_sliced=bool(slices)))
    return config


def set_plan(config: tfma.EvalConfig, plan: EvaluationPlan) -> None:
    # The cache key has this config, but not the code that it names.
    arguments = {"plan": plan.model_dump_json(exclude_defaults=True), "version": package_version()}
    config.metrics_specs[0].metrics[0].config = json.dumps(arguments)


def plan_in(config: tfma.EvalConfig) -> EvaluationPlan:
    arguments = json.loads(config.metrics_specs[0].metrics[0].config)
    return EvaluationPlan.model_validate_json(arguments["plan"])


class Scores(metric_types.Metric):
    """Computes a task's metrics together with their baselines, which TFMA's own cannot."""

    def __init__(self, plan: str, version: str, name: str = "scores") -> None:
        super().__init__(_computations, plan=plan, version=version, name=name)


def _computations(plan: str, model_names: Sequence[str] | None = None, **_: Any) -> list[Any]:
    parsed, candidate = EvaluationPlan.model_validate_json(plan), next(iter(model_names or [""]))
    keys = [_key(name, candidate) for name in (*parsed.scoring.task.metrics, IMPROVEMENT)]
    return [metric_types.MetricComputation(keys, [_TotalsOf()], _Combiner(parsed, candidate))]


def _key(name: str, model_name: str) -> Any:
    """Returns a metric's key, spelt as TFMA spells that of a threshold given by name."""
    return metric_types.MetricKey(name=name, model_name=model_name, example_weighted=None)


class _TotalsOf(metric_types.Preprocessor):
    def process(self, extracts: Any) -> Iterator[SliceTotals]:
        yield extracts[EXTRACT_KEY]


class _Combiner(beam.CombineFn):
    """Adds up a slice's totals, and turns them into its scores."""

    def __init__(self, plan: EvaluationPlan, model_name: str) -> None:
        self._plan, self._task, self._model_name = plan, create_task(plan.scoring), model_name

    def create_accumulator(self) -> SliceTotals:
        return SliceTotals()

    def add_input(self, totals: SliceTotals, more: SliceTotals) -> SliceTotals:
        return totals + more

    def merge_accumulators(self, parts: Iterable[SliceTotals]) -> SliceTotals:
        return sum(parts, SliceTotals())

    def extract_output(self, totals: SliceTotals) -> Any:
        task, first = self._task, self._task.options.metrics[0]
        scores = task.scores(totals.sums.total)
        values: dict[str, Any] = {
            EXAMPLE_COUNT: totals.windows,
            IMPROVEMENT: task.margin(scores[first].model, scores[first].baseline),
            # TFMA fails a model if any slice lacks a metric, though only `OVERALL` has thresholds.
            **dict.fromkeys([PASSES_BASELINE, PASSES_PREVIOUS], math.nan),
        }
        for name, score in scores.items():
            values[name], values[name + BASELINE_SUFFIX] = score.model, score.baseline
        if comparison := totals.comparison:
            margin = verdict.over_baseline(task, totals.sums, self._plan.blocks)
            values[PASSES_BASELINE] = int(margin.is_reliable or self._plan.baseline_won)
            previous = verdict.against_previous(task, totals, comparison, self._plan)
            values.update({name + PREVIOUS_SUFFIX: v for name, v in previous.metrics.items()})
            values[IMPROVEMENT_OVER_PREVIOUS] = previous.margin.value
            values[PASSES_PREVIOUS] = int(not previous.margin.is_reliably_worse)
            details = {
                "baseline_is": {name: score.baseline_is for name, score in scores.items()},
                "margin": margin._asdict(),
                "compared_windows": previous.windows,
                "not_comparable": previous.not_comparable,
                "breakdown": task.breakdown(totals.sums.total),
            }
            values[DETAILS] = json.dumps(details)
        return {_key(name, self._model_name): value for name, value in values.items()}
