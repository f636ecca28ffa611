"""What the pipeline tells its Trainer: the config's options, and the recipe with its roles."""

from collections.abc import Iterable, Mapping
from typing import Any

from tfx_sequences._src.errors import DataError, unknown
from tfx_sequences._src.options.base import Count, Options
from tfx_sequences._src.options.normalize import CENTER, SCALE, NormalizeOptions
from tfx_sequences._src.options.resample import ResampleOptions
from tfx_sequences._src.recipe.stored import INPUT_ROLES, Role, StoredRecipe
from tfx_sequences.pipeline._src.config.sections import ModelOptions, TaskOptions


class TrainerOptions(Options):
    """The config's part of the hyperparameters.

    Attributes:
        gpus: how many the Trainer must find.
        checkpoints: a folder that outlives an attempt at training, if there is one.
    """

    task: TaskOptions
    model: ModelOptions
    gpus: Count = 0
    checkpoints: str | None = None


def configured_roles(
    roles: Mapping[str, Role], task: TaskOptions, ignore: Iterable[str | None]
) -> dict[str, Role]:
    """Returns the roles of all features, once the task has chosen what the model predicts.

    Other labels and targets are ignored. So are the centre and the scale of any feature that is
    no input, since they would give its values away.
    """
    ignored = {*ignore, *(name for name, role in roles.items() if role == "answer")}
    result = dict(roles)
    for name in sorted(filter(None, ignored)):
        if roles.get(name) != "weight":
            result[name] = "ignored"
    for name in [name for name, role in result.items() if role not in INPUT_ROLES]:
        for statistic in (name + CENTER, name + SCALE):
            if roles.get(statistic) == "statistic":
                result[statistic] = "ignored"
    others = {name: role for name, role in result.items() if name not in task.labels}
    return {**others, **dict.fromkeys(task.labels, "answer")}


def hyperparameters(options: TrainerOptions, recipe: StoredRecipe) -> dict[str, Any]:
    """Returns the Trainer's `fn_args.hyperparameters`, given the last step's recipe.

    `Recipe.from_fn_args` reads their `recipe`. `normalize`, `statistics` and `classes` repeat parts
    of it, for a user's `run_fn` that does without `Recipe`.
    """
    for name in options.model.ignore:
        if name not in recipe.features:
            raise DataError("model.ignore: " + unknown("feature", name, recipe.features))
    values = options.model_dump(mode="json")
    if normalizing := recipe.last(NormalizeOptions.SUBJECT):
        values["normalize"] = NormalizeOptions.parse(normalizing.options).model_dump(mode="json")
        if statistics := normalizing.learnt.get("statistics"):
            values["statistics"] = statistics
    resampling = recipe.last(ResampleOptions.SUBJECT)
    resampled_by = resampling.options.get("label") if resampling else None
    if resampled_by == options.task.labels[0]:
        values["classes"] = recipe.class_counts
    roles = {name: feature.role for name, feature in recipe.features.items()}
    roles = configured_roles(roles, options.task, [*options.model.ignore, resampled_by])
    recipe = _with_plain_label(recipe.with_roles(roles), options.task)
    return {**values, "recipe": recipe.to_dict()}


def _with_plain_label(recipe: StoredRecipe, task: TaskOptions) -> StoredRecipe:
    """Turns a `future_*` label into an ordinary one, unless it is a number for each horizon row.

    `Recipe` would otherwise take the model for a forecast: it would want numbers for every row,
    and export no corrected prediction.
    """
    label = recipe.features.get(task.label)
    if task.targets or not label or not label.future_of or not recipe.window_options:
        return recipe
    steps = [step for step in recipe.steps if step.component == NormalizeOptions.SUBJECT]
    if any(label.future_of in step.options["features"] for step in steps):
        if task.is_classifier:
            raise DataError(
                f"the label {task.label!r} is normalised with {label.future_of!r}, so its values "
                f"are no longer classes. Leave {label.future_of!r} out of normalize.features."
            )
        return recipe  # Its `future_of` is what takes predictions back to real units.
    horizon = recipe.window_options.horizon_rows or 1
    if not task.is_classifier and (label.width or 0) % horizon == 0:
        return recipe
    features = {**recipe.features, task.label: label.model_copy(update={"future_of": None})}
    return recipe.model_copy(update={"features": features})
