"""TFX's Evaluator, set up so that our extractor reads the windows.

The stock executor parses every record in Python before any extractor sees it, which is slow, and
which packed windows do not allow. So it is given examples that each hold the path of one file.
"""

import json
from typing import Any

import tensorflow_model_analysis as tfma
from google.protobuf import json_format
from tfx import components
from tfx.components.evaluator import executor
from tfx.dsl.components.base import executor_spec
from tfx.types import artifact_utils, standard_artifacts
from tfx.utils import path_utils

from tfx_sequences._src.columnar.block import Block
from tfx_sequences._src.io import examples_folder, filesystem
from tfx_sequences._src.recipe.stored import read_recipe
from tfx_sequences.pipeline._src.config.scoring import ScoringOptions
from tfx_sequences.pipeline._src.evaluation import metric
from tfx_sequences.pipeline._src.evaluation.blocks import Blocks
from tfx_sequences.pipeline._src.evaluation.extractor import PATH
from tfx_sequences.pipeline._src.evaluation.scorer import EvaluationPlan
from tfx_sequences.pipeline._src.training_record import read_record


class Executor(executor.Executor):
    def Do(self, input_dict: Any, output_dict: Any, exec_properties: Any) -> None:
        (windows,), (evaluation,) = input_dict["examples"], output_dict["evaluation"]
        exec_properties = _with_plan(exec_properties, windows, input_dict["model"][0])
        listing = standard_artifacts.Examples()
        listing.uri = examples_folder.new_scratch_folder(evaluation.uri)
        listing.split_names = windows.split_names
        try:
            for split in artifact_utils.decode_split_names(windows.split_names):
                files = examples_folder.find_split(windows.uri, split)
                paths = Block.from_dicts({PATH: file.path} for file in files)
                examples_folder.write_split(listing.uri, split, paths.to_records())
            super().Do({**input_dict, "examples": [listing]}, output_dict, exec_properties)
        finally:
            filesystem.remove(listing.uri)


def _with_plan(exec_properties: Any, windows: Any, model: Any) -> dict[str, Any]:
    """Completes the config's plan with what only the windows and the model can tell."""
    config = json_format.Parse(exec_properties["eval_config"], tfma.EvalConfig())
    given = metric.plan_in(config)
    scoring = ScoringOptions.of(given.scoring.task, read_recipe(windows.uri))
    (split,) = json.loads(exec_properties.get("example_splits") or "null") or ["eval"]
    plan = EvaluationPlan(
        scoring=scoring,
        blocks=Blocks.of(examples_folder.find_split(windows.uri, split), scoring),
        is_sliced=given.is_sliced,
        baseline_won=bool(read_record(path_utils.serving_model_path(model.uri)).baseline_won),
    )
    metric.set_plan(config, plan)
    return {**exec_properties, "eval_config": json_format.MessageToJson(config)}


class Evaluator(components.Evaluator):
    """Takes plain or packed windows. Its `module_path` must be that of our extractor."""

    EXECUTOR_SPEC = executor_spec.BeamExecutorSpec(Executor)
