"""Tells the stock Trainer, as its hyperparameters, what was done to the data before it."""

import json
import os
from collections.abc import Mapping
from typing import Any, ClassVar

from tfx import types
from tfx.dsl.components.base import base_component, base_executor, executor_spec
from tfx.types import standard_artifacts
from tfx.types.component_spec import ChannelParameter

from tfx_sequences._src.errors import prefixed
from tfx_sequences._src.ops import fitted_statistics
from tfx_sequences._src.records import filesystem
from tfx_sequences._version import __version__
from tfx_sequences.pipeline._src import step_reports
from tfx_sequences.pipeline._src.config import Model

RUN_PARAMETERS = ("steps", "batch_size", "learning_rate")


class Spec(types.ComponentSpec):
    PARAMETERS = step_reports.parameters("settings", "package_version", *RUN_PARAMETERS)
    INPUTS = step_reports.REPORT_INPUTS
    OUTPUTS: ClassVar = {"plan": ChannelParameter(type=standard_artifacts.HyperParameters)}


class Executor(base_executor.BaseExecutor):
    def Do(self, input_dict: Any, output_dict: Any, exec_properties: Any) -> None:
        plan, reports = (
            json.loads(exec_properties["settings"]),
            step_reports.read_reports(input_dict),
        )
        given = {
            k: exec_properties[k] for k in RUN_PARAMETERS if exec_properties.get(k) is not None
        }
        with prefixed("model"):
            plan["model"] = Model.parse({**plan["model"], **given}).model_dump(mode="json")

        if normalizer := reports.get("BatchNormalizer"):
            plan["normalize"], plan["raw_features"] = (
                normalizer["options"],
                normalizer["features_in"],
            )
            if normalizer["options"]["scope"] == "batch":
                path = os.path.join(
                    input_dict["BatchNormalizer"][0].uri, fitted_statistics.FILE_NAME
                )
                plan["statistics"] = json.loads(filesystem.read(path))
        resampler = reports.get("Oversampler")
        if resampler and resampler["options"]["label"] == plan["answer"]:
            plan["classes"] = resampler["figures"]["classes"].get("train")

        filesystem.make_folder(uri := output_dict["plan"][0].uri)
        filesystem.write(os.path.join(uri, "plan.json"), json.dumps(plan))


class TrainingPlan(base_component.BaseComponent):
    SPEC_CLASS = Spec
    EXECUTOR_SPEC = executor_spec.ExecutorClassSpec(Executor)

    def __init__(
        self, settings: Mapping[str, Any], training: Mapping[str, Any], reports: Mapping[str, Any]
    ) -> None:
        plan = types.Channel(type=standard_artifacts.HyperParameters)
        super().__init__(
            Spec(
                settings=json.dumps(settings),
                package_version=__version__,
                plan=plan,
                **training,
                **reports,
            )
        )
