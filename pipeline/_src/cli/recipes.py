"""A recipe for a model that carries none: one from a user's `run_fn`, or from version 0.1.0."""

from collections.abc import Mapping
from typing import Any

from tfx_sequences._src.options.window import FUTURE
from tfx_sequences._src.recipe.stored import Feature, Step, StoredRecipe
from tfx_sequences.pipeline._src.config.config import Config, located, section

_WHERE = ("input_base", "input_config", "range_config")


def of_push(pushed: Mapping[str, Any], current: Config) -> StoredRecipe:
    """From as much as `pushed.json` holds, and from the config for the rest."""
    trained = Config.parse(pushed["config"]) if "config" in pushed else current
    if pushed.get("recipe"):
        recipe = StoredRecipe.parse(pushed["recipe"])
    else:
        steps = [step.model_dump() for step in _steps(pushed, trained, current)]
        recipe = StoredRecipe.parse({"format_version": 1, "steps": steps})
    answers = {
        FUTURE + name: Feature(role="answer", type=None, width=None, future_of=name)
        for name in trained.task.targets
    }
    return recipe.model_copy(
        update={"model_answers": tuple(answers), "features": {**answers, **recipe.features}}
    )


def reading_as(recipe: StoredRecipe, config: Config) -> StoredRecipe:
    """The config's `data` says how today's tables are spelt. Their types stay those of training."""
    first, *others = recipe.steps
    if first.component != config.data.SUBJECT:
        return recipe
    reading = first.model_copy(update={"options": section(config.data, without=_WHERE)})
    return recipe.model_copy(update={"steps": (reading, *others)})


def _steps(pushed: Mapping[str, Any], trained: Config, current: Config) -> tuple[Step, ...]:
    steps = [
        Step(component=trained.data.SUBJECT, options={}, inputs={}, learnt=pushed.get("table", {}))
    ]
    for options in filter(None, [trained.regrid, trained.windows]):
        steps.append(Step(component=options.SUBJECT, options=section(options), inputs={}))
    if trained.filter:
        given = section(trained.filter)
        if given.get("module_file"):
            given["module_file"] = located(current, given["module_file"])
        inputs = {
            name: Feature(
                role="answer" if _is_answer(name, trained) else "static",
                type=found["type"],
                width=found["width"],
                optional=found["missing"] > 0,
            )
            for name, found in pushed.get("filter_input", {}).items()
        }
        steps.append(Step(component=trained.filter.SUBJECT, options=given, inputs=inputs))
    return tuple(steps)


def _is_answer(name: str, config: Config) -> bool:
    windows = config.windows
    is_label = bool(windows.label) and name == windows.label_name
    return is_label or name in [FUTURE + target for target in windows.targets]
