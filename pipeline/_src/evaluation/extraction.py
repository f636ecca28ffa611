"""The Evaluator's `module_path`, which scores whole batches instead of single windows."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import numpy as np
import tensorflow_model_analysis as tfma
from tensorflow_model_analysis.extractors import slice_key_extractor

from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.columnar.decoding import decode
from tfx_sequences._src.errors import DataError
from tfx_sequences._src.serving.loaded_model import DamagedModel, LoadedModel, holds_model
from tfx_sequences.pipeline._src.counting import count
from tfx_sequences.pipeline._src.evaluation.metric import (
    EXTRACT_KEY,
    OVERALL,
    SliceKey,
    SliceTotals,
    by_sequence,
    scoring_in,
)
from tfx_sequences.pipeline._src.tasks.base import PredictedWindows, Sums, Task
from tfx_sequences.pipeline._src.tasks.registry import create_task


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
    scoring = _ScoreBatch(
        create_task(scoring_in(eval_config)), candidate, next(filter(holds_model, previous), None)
    )
    # TFMA starts to add up after the stage of this name.
    stage = slice_key_extractor.SLICE_KEY_EXTRACTOR_STAGE_NAME
    return [tfma.extractors.Extractor(stage_name=stage, ptransform=beam.ParDo(scoring))]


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
                is_incompatible = isinstance(error, DataError) and not isinstance(
                    error, DamagedModel
                )
                if self._task.options.must_beat_previous and not is_incompatible:
                    raise  # A model that could not be read may still be the better one.
                self._not_comparable = str(error)
        return {}


def _extracts(key: SliceKey, totals: SliceTotals) -> dict[str, Any]:
    return {tfma.constants.SLICE_KEY_TYPES_KEY: [key], EXTRACT_KEY: totals}
