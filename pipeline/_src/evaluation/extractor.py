"""The Evaluator's `module_path`, which reads files of windows and scores them in large batches."""

import functools
import json
from collections.abc import Iterator
from concurrent import futures
from typing import Any

import apache_beam as beam
import numpy as np
import tensorflow_model_analysis as tfma
from tensorflow_model_analysis.extractors import slice_key_extractor

from tfx_sequences._src.columnar.block import Block
from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.engine.threads import usable_cores
from tfx_sequences._src.errors import DataError
from tfx_sequences._src.io import examples_folder
from tfx_sequences._src.packed.block import example_bytes, examples_at
from tfx_sequences._src.serving.loaded_model import DamagedModel, LoadedModel, holds_model
from tfx_sequences.pipeline._src.config.sections import ScoringOptions
from tfx_sequences.pipeline._src.counting import count
from tfx_sequences.pipeline._src.evaluation.metric import (
    EXTRACT_KEY,
    OVERALL,
    SliceKey,
    SliceTotals,
    by_sequence,
)
from tfx_sequences.pipeline._src.tasks.base import PredictedWindows, Sums, Task, add_sums
from tfx_sequences.pipeline._src.tasks.registry import create_task

PATH = "path"  # The one feature of the examples that the executor is given.

_BATCH_BYTES, _MOST_IN_A_BATCH = 2 << 20, 4096  # A larger batch leaves the processor's cache.
_FEW_SEQUENCES = 8  # Adding up the sums of so many is faster than making the sums again.


def custom_eval_shared_model(eval_saved_model_path: str, model_name: str, **_: Any) -> Any:
    """Only names the model, which `_ScoreFile` loads."""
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
    scorer = _ScoreFile(task, candidate, next(filter(holds_model, previous), None))
    # TFMA starts to add up after the stage of this name.
    stage = slice_key_extractor.SLICE_KEY_EXTRACTOR_STAGE_NAME
    return [tfma.extractors.Extractor(stage_name=stage, ptransform=_score_files(scorer))]


@beam.ptransform_fn
def _score_files(extracts: beam.PCollection, scorer: beam.DoFn) -> beam.PCollection:
    return extracts | beam.FlatMap(_paths) | beam.Reshuffle() | beam.ParDo(scorer)


def _paths(extracts: Any) -> list[str]:
    paths = extracts[tfma.constants.ARROW_RECORD_BATCH_KEY].column(PATH).flatten()
    return [path.decode() for path in paths.to_pylist()]


class _ScoreFile(beam.DoFn):
    """Turns each batch of a file's raw windows into totals: overall, and for each sequence."""

    def __init__(self, task: Task, model_path: str, previous_path: str | None) -> None:
        self._task, self._model_path, self._previous_path = task, model_path, previous_path
        self._models: dict[str, LoadedModel] = {}
        self._not_comparable = ""

    def process(self, path: str) -> Iterator[dict[str, Any]]:
        file = examples_folder.DataFile(path, "eval")
        threads = futures.ThreadPoolExecutor(usable_cores())
        try:
            for block in examples_folder.read_all([file], examples_folder.ANY_SIZE):
                size = min(_BATCH_BYTES // example_bytes(block) + 1, _MOST_IN_A_BATCH)
                batches = np.split(np.arange(len(block)), range(size, len(block), size))
                score = functools.partial(self._score, block)
                if not self._models:  # The first batch loads the models, so it goes alone.
                    yield from score(batches.pop())
                for extracts in threads.map(score, batches):
                    yield from extracts
        finally:
            threads.shutdown(cancel_futures=True)

    def _score(self, block: Block, places: np.ndarray) -> list[dict[str, Any]]:
        task, windows = self._task, examples_at(block, places)
        count(windows.rows)
        if not (is_labelled := task.can_evaluate(windows)).any():
            return []
        windows = windows if is_labelled.all() else windows.take(np.flatnonzero(is_labelled))
        predictions, key = self._predict(self._model_path, windows), task.scoring.sequence_key
        by_slice = {
            sequence: SliceTotals(len(rows), task.sums(predictions.take(rows)))
            for sequence, rows in by_sequence(windows, key)
        }
        if 0 < len(by_slice) <= _FEW_SEQUENCES:
            sums = functools.reduce(add_sums, (totals.model for totals in by_slice.values()))
        else:
            sums = task.sums(predictions)
        previous = self._previous_sums(windows)
        by_slice[OVERALL] = SliceTotals(windows.rows, sums, True, previous, self._not_comparable)
        return [_extracts(key, totals) for key, totals in by_slice.items()]

    def _predict(self, path: str, windows: Table) -> PredictedWindows:
        if path not in self._models:
            self._models[path] = LoadedModel(path)
        scored = windows.select(self._task.scored_features)
        return PredictedWindows(scored, self._models[path].predict(windows))

    def _previous_sums(self, windows: Table) -> Sums:
        """Scores the last pushed model, unless it was made for other windows or another task."""
        if self._previous_path and not self._not_comparable:
            try:
                return self._task.sums(self._predict(self._previous_path, windows))
            except Exception as error:
                is_unreadable = isinstance(error, DamagedModel) or not isinstance(error, DataError)
                if self._task.options.must_beat_previous and is_unreadable:
                    raise  # A model that could not be read may still be the better one.
                self._not_comparable = str(error)
        return {}


def _extracts(key: SliceKey, totals: SliceTotals) -> dict[str, Any]:
    return {tfma.constants.SLICE_KEY_TYPES_KEY: [key], EXTRACT_KEY: totals}
