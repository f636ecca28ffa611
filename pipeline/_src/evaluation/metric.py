"""The Evaluator's configuration and `module_path`, which score whole batches as one metric."""

import dataclasses
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import apache_beam as beam
import numpy as np
import tensorflow_model_analysis as tfma
from tensorflow_model_analysis.extractors import slice_key_extractor
from tensorflow_model_analysis.metrics import metric_types

from tfx_sequences._src.columnar.columns import Table, grouped
from tfx_sequences._src.columnar.decoding import decode
from tfx_sequences._src.columnar.hashing import hash_rows
from tfx_sequences._src.errors import DataError
from tfx_sequences._src.options.base import Bounds
from tfx_sequences._src.recipe.evaluation import overall_threshold
from tfx_sequences._src.serving.loaded_model import DamagedModel, LoadedModel, holds_model
from tfx_sequences._version import __version__
from tfx_sequences.pipeline._src.config.sections import ScoringOptions
from tfx_sequences.pipeline._src.counting import count
from tfx_sequences.pipeline._src.tasks.base import PredictedWindows, Sums, Task, add_sums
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


def custom_eval_shared_model(eval_saved_model_path: str, model_name: str, **_: Any) -> Any:
    """Only names the model, which `_ScoreBatch` loads."""
    return tfma.types.EvalSharedModel(
        model_path=eval_saved_model_path,
        model_name=model_name,
        model_type=tfma.constants.TF_GENERIC,
        include_default_metrics=False,
    )


def custom_extractors(eval_shared_model: Any, eval_config: Any, **_: Any) -> list[Any]:
    models = eval_shared_model if isinstance(eval_shared_model, list) else [eval_shared_model]
    candidate, *previous = (model.model_path for model in models)
    stored = json.loads(eval_config.metrics_specs[0].metrics[0].config)["scoring"]
    task = create_task(ScoringOptions.model_validate_json(stored))
    scorer = _ScoreBatch(task, candidate, next(filter(holds_model, previous), None))
    # TFMA starts to add up after the stage of this name.
    stage = slice_key_extractor.SLICE_KEY_EXTRACTOR_STAGE_NAME
    return [tfma.extractors.Extractor(stage_name=stage, ptransform=beam.ParDo(scorer))]


class _ScoreBatch(beam.DoFn):
    """Turns a batch of raw windows into totals: overall, and for each sequence in it."""

    def __init__(self, task: Task, model_path: str, previous_path: str | None) -> None:
        self._task, self._model_path, self._previous_path = task, model_path, previous_path
        self._models: dict[str, LoadedModel] = {}
        self._not_comparable = ""

    def process(self, extracts: Any) -> Iterator[dict[str, Any]]:
        batch = extracts[tfma.constants.ARROW_RECORD_BATCH_KEY]
        records = batch.column(tfma.constants.ARROW_INPUT_COLUMN).flatten().to_pylist()
        count(len(records))
        task, key = self._task, self._task.scoring.sequence_key
        windows = decode(records).select([*task.scored_features, *key])
        if not len(labelled := np.flatnonzero(task.can_evaluate(windows))):
            return
        windows, records = windows.take(labelled), [records[row] for row in labelled]
        predictions = self._predict(self._model_path, windows, records)
        previous = self._previous_sums(windows, records)
        overall = SliceTotals(
            windows.rows, task.sums(predictions), True, previous, self._not_comparable
        )
        yield _extracts(OVERALL, overall)
        for sequence, rows in by_sequence(windows, key):
            yield _extracts(sequence, SliceTotals(len(rows), task.sums(predictions.take(rows))))

    def _predict(self, path: str, windows: Table, records: list[bytes]) -> PredictedWindows:
        if path not in self._models:
            self._models[path] = LoadedModel(path)
        return PredictedWindows(windows, self._models[path].predict_records(records))

    def _previous_sums(self, windows: Table, records: list[bytes]) -> Sums:
        """Scores the last pushed model, unless it was made for other windows or another task."""
        if self._previous_path and not self._not_comparable:
            try:
                return self._task.sums(self._predict(self._previous_path, windows, records))
            except Exception as error:
                is_unreadable = isinstance(error, DamagedModel) or not isinstance(error, DataError)
                if self._task.options.must_beat_previous and is_unreadable:
                    raise  # A model that could not be read may still be the better one.
                self._not_comparable = str(error)
        return {}


def _extracts(key: SliceKey, totals: SliceTotals) -> dict[str, Any]:
    return {tfma.constants.SLICE_KEY_TYPES_KEY: [key], EXTRACT_KEY: totals}
