"""Checks the answers, completes the plan, and gives it to the Trainer as hyperparameters."""

import json
import os
from collections.abc import Mapping
from typing import Any, ClassVar

from tfx import types
from tfx.dsl.components.base import base_component, base_executor, executor_spec
from tfx.types import standard_artifacts
from tfx.types.component_spec import ChannelParameter

from tfx_sequences._src.errors import DataError, listed, prefixed
from tfx_sequences._src.io import filesystem
from tfx_sequences._src.recipe.stored import StoredRecipe, read_recipe
from tfx_sequences._src.tf_ops import fitted_statistics
from tfx_sequences._version import __version__
from tfx_sequences.pipeline._src.config.model import ModelOptions
from tfx_sequences.pipeline._src.dag import step_reports
from tfx_sequences.pipeline._src.dag.label_checks import check_answers
from tfx_sequences.pipeline._src.tasks.options import TaskSettings
from tfx_sequences.pipeline._src.tasks.registry import load_task
from tfx_sequences.pipeline._src.training.plan import RUN_PARAMETERS, Plan
from tfx_sequences.pipeline._src.training.roles import Use


class Spec(types.ComponentSpec):
    PARAMETERS = step_reports.parameters(
        "settings", "package_version", "tells_recipe", *RUN_PARAMETERS
    )
    INPUTS: ClassVar = {
        **step_reports.REPORT_INPUTS,
        "examples": ChannelParameter(type=standard_artifacts.Examples),
    }
    OUTPUTS: ClassVar = {"plan": ChannelParameter(type=standard_artifacts.HyperParameters)}


class Executor(base_executor.BaseExecutor):
    def Do(self, input_dict: Any, output_dict: Any, exec_properties: Any) -> None:
        plan = Plan.from_dict(json.loads(exec_properties["settings"]))
        plan = _with_run_parameters(plan, exec_properties)
        with prefixed("TrainingPlan"):
            task = load_task(TaskSettings(task=plan.task))
            check_answers(input_dict["examples"][0].uri, task, is_learnt=not plan.model.run_fn)
        reports = step_reports.read_reports(input_dict)
        if report := reports.get("BatchNormalizer"):
            plan = _with_normalizing(plan, report, input_dict["BatchNormalizer"][0].uri)
        if report := reports.get("Oversampler"):
            plan = _with_resampling(plan, report)
        recipe = read_recipe(input_dict[list(reports)[-1]][0].uri)
        if recipe and exec_properties.get("tells_recipe"):
            check_joined_numbers(plan, recipe)
            plan = plan.updated(recipe=recipe.to_dict())

        folder = output_dict["plan"][0].uri
        filesystem.make_folder(folder)
        filesystem.write(os.path.join(folder, "plan.json"), plan.to_json())


def check_joined_numbers(plan: Plan, recipe: StoredRecipe) -> None:
    """A user's `run_fn` gets all numbers as one feature, from which none can be taken out."""
    model = plan.model
    if not model.run_fn or model.preprocessing_fn or model.type != "dense":
        return
    from_answers = [*recipe.with_role("ignored"), *recipe.with_role("answer")]
    if leaks := [name for name in from_answers if plan.roles.of(name) is Use.INPUT]:
        raise DataError(
            f"TrainingPlan: the filter makes {listed(leaks)} from the answers, which are not known "
            "when predicting. List it in model.ignore."
        )


def _with_run_parameters(plan: Plan, parameters: Mapping[str, Any]) -> Plan:
    given = {name: parameters[name] for name in RUN_PARAMETERS if parameters.get(name) is not None}
    with prefixed("model"):
        model = ModelOptions.parse({**plan.model.model_dump(), **given})
    return plan.updated(model=model)


def _with_normalizing(plan: Plan, report: Mapping[str, Any], report_folder: str) -> Plan:
    plan = plan.updated(normalize=report["options"], raw_features=report["features_in"])
    if report["options"]["scope"] != "batch":
        return plan
    statistics = filesystem.read(os.path.join(report_folder, fitted_statistics.FILE_NAME))
    return plan.updated(statistics=json.loads(statistics))


def _with_resampling(plan: Plan, report: Mapping[str, Any]) -> Plan:
    if report["options"]["label"] != plan.roles.answer:
        return plan
    return plan.updated(classes=report["figures"]["classes"].get("train"))


class TrainingPlan(base_component.BaseComponent):
    """Writes the `Plan` as `plan.json`.

    Args:
        plan: as much of it as the config decides.
        training: values, or RuntimeParameters, for any of `RUN_PARAMETERS`.
        reports: each step's `report` channel.
        examples: the raw windows.
        tells_recipe: whether the Trainer's own examples lack the last step's recipe.
    """

    SPEC_CLASS = Spec
    EXECUTOR_SPEC = executor_spec.ExecutorClassSpec(Executor)

    def __init__(
        self,
        plan: Plan,
        training: Mapping[str, Any],
        reports: Mapping[str, Any],
        examples: Any,
        tells_recipe: bool,
    ) -> None:
        super().__init__(
            Spec(
                settings=plan.to_json(),
                package_version=__version__,
                tells_recipe=int(tells_recipe),
                plan=types.Channel(type=standard_artifacts.HyperParameters),
                examples=examples,
                **training,
                **reports,
            )
        )
