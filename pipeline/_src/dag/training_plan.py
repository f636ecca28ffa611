"""The TrainingPlan component, which checks the labels and writes the Trainer's hyperparameters."""

import collections
import json
import logging
import os
from collections.abc import Mapping
from typing import Any, ClassVar

from tfx import types
from tfx.dsl.components.base import base_component, base_executor, executor_spec
from tfx.types import standard_artifacts
from tfx.types.component_spec import ChannelParameter

from tfx_sequences._src.errors import DataError, listed, prefixed, unknown
from tfx_sequences._src.io import examples_folder, filesystem
from tfx_sequences._src.recipe.stored import StoredRecipe, read_recipe
from tfx_sequences._src.recipe.training_statistics import check_exact
from tfx_sequences._src.report.document import read_report
from tfx_sequences._src.tfx.report_artifact import Report
from tfx_sequences.pipeline._src.config.sections import ScoringOptions
from tfx_sequences.pipeline._src.counting import counting
from tfx_sequences.pipeline._src.dag.common import create_spec, parallel_scan, parameters
from tfx_sequences.pipeline._src.tasks.classification import Classifier
from tfx_sequences.pipeline._src.tasks.registry import create_task
from tfx_sequences.pipeline._src.training.plan import (
    RUN_PARAMETERS,
    TrainerOptions,
    hyperparameters,
)

_logger = logging.getLogger("tfx_sequences")


class Spec(types.ComponentSpec):
    PARAMETERS = parameters("settings", *RUN_PARAMETERS)
    INPUTS: ClassVar = {
        "examples": ChannelParameter(type=standard_artifacts.Examples),
        "report": ChannelParameter(type=Report),
    }
    OUTPUTS: ClassVar = {"plan": ChannelParameter(type=standard_artifacts.HyperParameters)}


class Executor(base_executor.BaseExecutor):
    def Do(self, input_dict: Any, output_dict: Any, exec_properties: Any) -> None:
        settings = json.loads(exec_properties["settings"])
        for name in RUN_PARAMETERS:
            if exec_properties.get(name) is not None:
                settings["model"][name] = exec_properties[name]
        options = TrainerOptions.parse(settings)
        with prefixed("TrainingPlan"):
            examples, report = input_dict["examples"][0].uri, input_dict["report"][0].uri
            recipe = read_recipe(report) or StoredRecipe()
            for split in ("train", "eval"):
                if not read_report(report)["rows_out"].get(split):
                    raise DataError(f"the {split} split has no windows.")
            _check_features(read_recipe(examples) or recipe, options)
            _check_classes(examples, options)
            values = hyperparameters(options, recipe)
        folder = output_dict["plan"][0].uri
        filesystem.make_folder(folder)
        filesystem.write(os.path.join(folder, "plan.json"), json.dumps(values))


def _check_features(recipe: StoredRecipe, options: TrainerOptions) -> None:
    """Refuses raw windows that lack what the task needs, and warns a user's `run_fn` of leaks."""
    task, model = options.task, options.model
    for name in (*task.labels, *task.targets):
        if name not in recipe.features:
            raise DataError("task: " + unknown("feature", name, recipe.features))
        if not task.is_classifier and recipe.features[name].type == "text":
            raise DataError(f"{name!r} is text, but this task needs numbers.")
        if not task.is_classifier and recipe.features[name].width is None:
            raise DataError(f"{name!r} varies in length, so it cannot be scored.")
    if task.type == "regression" and not model.run_fn:
        check_exact(recipe.features, task.labels)
    if model.run_fn and (filtering := recipe.last("FilterMapper")):
        of_windows = [name for name, f in filtering.inputs.items() if f.role == "answer"]
        derived = {*recipe.with_role("answer"), *recipe.with_role("ignored")}
        if leaks := sorted(derived.difference(of_windows, task.labels, model.ignore)):
            _logger.warning(
                "TrainingPlan: %s is not known when predicting. Recipe keeps it from the model. "
                "If your run_fn reads the examples itself, list it in model.ignore.",
                listed(leaks),
            )


def _check_classes(examples_uri: str, options: TrainerOptions) -> None:
    """Counts a classifier's classes in each split, which the recipe does not record."""
    task = create_task(ScoringOptions(task=options.task))
    if not isinstance(task, Classifier):
        return
    for split in ("eval",) if options.model.run_fn else ("train", "eval"):
        counts: collections.Counter[str] = collections.Counter()
        files = examples_folder.find_split(examples_uri, split)
        with counting(f"TrainingPlan: the {split} split", len(files)):
            for of_block in parallel_scan(files, task.count_labels):
                counts.update(of_block)
        task.check_labels(split, +counts)


class TrainingPlan(base_component.BaseComponent):
    """Writes the hyperparameters as `plan.json`.

    Args:
        training: values, or RuntimeParameters, for any of `RUN_PARAMETERS`.
        **inputs: the raw windows as `examples`, and the last step's `report`, with its recipe.
    """

    SPEC_CLASS = Spec
    EXECUTOR_SPEC = executor_spec.ExecutorClassSpec(Executor)

    def __init__(self, options: TrainerOptions, training: Mapping[str, Any], **inputs: Any) -> None:
        settings = json.dumps(options.model_dump(mode="json"))
        super().__init__(create_spec(Spec, settings=settings, **training, **inputs))
