"""The TrainingPlan component, which checks the labels and writes the Trainer's hyperparameters."""

import json
import logging
import os

from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import Examples, HyperParameters

from tfx_sequences._src.columnar.vocabulary import Vocabulary
from tfx_sequences._src.errors import DataError, listed, prefixed, unknown
from tfx_sequences._src.io import examples_folder, filesystem
from tfx_sequences._src.options.window import MAX_VOCABULARY
from tfx_sequences._src.recipe.stored import INPUT_ROLES, StoredRecipe, read_recipe
from tfx_sequences._src.recipe.training_statistics import check_exact
from tfx_sequences._src.report.document import read_report
from tfx_sequences._src.tfx.report_artifact import Report
from tfx_sequences.pipeline._src.config.scoring import ScoringOptions
from tfx_sequences.pipeline._src.counting import counting, scan_features
from tfx_sequences.pipeline._src.tasks.classification import Classifier
from tfx_sequences.pipeline._src.tasks.registry import create_task
from tfx_sequences.pipeline._src.training.plan import TrainerOptions, hyperparameters

_logger = logging.getLogger("tfx_sequences")


@component
def TrainingPlan(
    examples: InputArtifact[Examples],
    report: InputArtifact[Report],
    plan: OutputArtifact[HyperParameters],
    settings: Parameter[str],
    steps: Parameter[int],
    batch_size: Parameter[int],
    learning_rate: Parameter[float],
    package_version: Parameter[str],
) -> None:
    """Writes `plan.json`, given the raw windows and the last step's report, with its recipe.

    `settings` holds `TrainerOptions` as JSON. The three after it may be RuntimeParameters.
    """
    given = json.loads(settings)
    given["model"].update(steps=steps, batch_size=batch_size, learning_rate=learning_rate)
    options = TrainerOptions.parse(given)
    with prefixed("TrainingPlan"):
        recipe = read_recipe(report.uri) or StoredRecipe()
        for split in ("train", "eval"):
            if not read_report(report.uri)["rows_out"].get(split):
                raise DataError(f"the {split} split has no windows.")
        _check_features(read_recipe(examples.uri) or recipe, options)
        _check_classes(examples.uri, recipe, options)
        if not options.model.preprocessing_fn:
            recipe = _with_text_as_categories(examples.uri, recipe, options)
        values = hyperparameters(options, recipe)
    filesystem.make_folder(plan.uri)
    filesystem.write(os.path.join(plan.uri, "plan.json"), json.dumps(values))


def _check_features(recipe: StoredRecipe, options: TrainerOptions) -> None:
    """Refuses raw windows that lack what the task needs, and warns a user's `run_fn` of leaks."""
    task, model = options.task, options.model
    for name in (*task.labels, *task.targets):
        if name not in recipe.features:
            raise DataError("task: " + unknown("feature", name, recipe.features))
        if not task.is_classifier and recipe.features[name].type == "text":
            raise DataError(f"{name!r} is text, but this task needs numbers.")
        if not task.is_classifier and recipe.features[name].vocabulary:
            raise DataError(f"{name!r} is categorical, but this task needs numbers.")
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


def _with_text_as_categories(
    examples_uri: str, recipe: StoredRecipe, options: TrainerOptions
) -> StoredRecipe:
    """Counts a vocabulary for each text input that `windows.categorical` does not name."""
    left_out = {*options.model.ignore, *options.task.labels}
    names = [
        name
        for name, f in recipe.features.items()
        if f.role in INPUT_ROLES and f.type == "text" and not f.vocabulary and name not in left_out
    ]
    if not names:
        return recipe
    totals = dict.fromkeys(names, Vocabulary())
    files = examples_folder.find_split(examples_uri, "train")
    with counting("TrainingPlan: vocabularies", len(files)):
        for found in scan_features(files, names, lambda t: [Vocabulary.of(t[n]) for n in names]):
            totals = {
                n: Vocabulary.total([totals[n], v]) for n, v in zip(names, found, strict=True)
            }
    return recipe.with_categories({n: one.commonest(MAX_VOCABULARY) for n, one in totals.items()})


def _check_classes(examples_uri: str, recipe: StoredRecipe, options: TrainerOptions) -> None:
    """Counts a classifier's classes in each split, which the recipe does not record."""
    task = create_task(ScoringOptions(task=options.task))
    label = recipe.features.get(options.task.label)
    # A vocabulary may be cut from more values than there can be classes.
    is_cut = label and label.vocabulary and recipe.vocabulary(label.vocabulary).is_cut
    if not isinstance(task, Classifier) or is_cut:
        return
    for split in ("eval",) if options.model.run_fn else ("train", "eval"):
        files = examples_folder.find_split(examples_uri, split)
        with counting(f"TrainingPlan: the {split} split", len(files)):
            task.check_labels(split, task.count_classes(files))
