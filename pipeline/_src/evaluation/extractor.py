"""The Evaluator's `module_path`, which turns the paths of files of windows into their totals."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import tensorflow_model_analysis as tfma
from tensorflow_model_analysis.extractors import slice_key_extractor

from tfx_sequences._src.io.examples_folder import DataFile
from tfx_sequences._src.serving.loaded_model import holds_model
from tfx_sequences.pipeline._src.evaluation.metric import EXTRACT_KEY, plan_in
from tfx_sequences.pipeline._src.evaluation.scorer import Scorer

PATH = "path"  # The one feature of the examples that the executor is given.


def custom_eval_shared_model(eval_saved_model_path: str, model_name: str, **_: Any) -> Any:
    """Only names the model, which the `Scorer` loads."""
    return tfma.types.EvalSharedModel(
        model_path=eval_saved_model_path,
        model_name=model_name,
        model_type=tfma.constants.TF_GENERIC,
        include_default_metrics=False,
    )


def custom_extractors(eval_shared_model: Any, eval_config: Any, **_: Any) -> list[Any]:
    models = eval_shared_model if isinstance(eval_shared_model, list) else [eval_shared_model]
    candidate, *previous = (model.model_path for model in models)
    scorer = Scorer(plan_in(eval_config), candidate, next(filter(holds_model, previous), None))
    # TFMA starts to add up after the stage of this name.
    stage = slice_key_extractor.SLICE_KEY_EXTRACTOR_STAGE_NAME
    return [tfma.extractors.Extractor(stage_name=stage, ptransform=_score_files(scorer))]


@beam.ptransform_fn
def _score_files(extracts: beam.PCollection, scorer: Scorer) -> beam.PCollection:
    return extracts | beam.FlatMap(_paths) | beam.Reshuffle() | beam.FlatMap(_totals, scorer)


def _paths(extracts: Any) -> list[str]:
    paths = extracts[tfma.constants.ARROW_RECORD_BATCH_KEY].column(PATH).flatten()
    return [path.decode() for path in paths.to_pylist()]


def _totals(path: str, scorer: Scorer) -> Iterator[dict[str, Any]]:
    for key, totals in scorer.score(DataFile(path, "eval")):
        yield {tfma.constants.SLICE_KEY_TYPES_KEY: [key], EXTRACT_KEY: totals}
