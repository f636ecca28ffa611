"""One report for a whole run: the metrics, a picture of the predictions, and every step."""

import json
import math
from collections.abc import Mapping
from typing import Any, ClassVar

from tfx import types
from tfx.components.util import model_utils
from tfx.dsl.components.base import base_component, base_executor, executor_spec
from tfx.types import standard_artifacts
from tfx.types.component_spec import ChannelParameter
from tfx.utils import path_utils

from tfx_sequences._src.options.base import Options
from tfx_sequences._src.options.window import END
from tfx_sequences._src.records import examples_folder
from tfx_sequences._src.report import document
from tfx_sequences._src.serving.loaded_model import LoadedModel
from tfx_sequences._src.tfx.report_artifact import Report
from tfx_sequences._version import __version__
from tfx_sequences.pipeline._src import step_reports
from tfx_sequences.pipeline._src.config import Bounds, Config
from tfx_sequences.pipeline._src.evaluation import BASELINE_SUFFIX, EXAMPLE_COUNT, read_metrics
from tfx_sequences.pipeline._src.tasks.base import PredictedWindow, Task
from tfx_sequences.pipeline._src.tasks.options import TaskOptions
from tfx_sequences.pipeline._src.tasks.registry import load_task

_MOST_DRAWN = 50_000


class Settings(Options):
    """The parts of a config that the report shows."""

    name: str
    task: TaskOptions
    thresholds: dict[str, Bounds]


class Spec(types.ComponentSpec):
    PARAMETERS = step_reports.parameters("settings", "package_version")
    INPUTS: ClassVar = {
        **step_reports.REPORT_INPUTS,
        "examples": ChannelParameter(type=standard_artifacts.Examples),
        "model": ChannelParameter(type=standard_artifacts.Model),
        "evaluation": ChannelParameter(type=standard_artifacts.ModelEvaluation),
        "blessing": ChannelParameter(type=standard_artifacts.ModelBlessing),
    }
    OUTPUTS: ClassVar = {"report": ChannelParameter(type=Report)}


class Executor(base_executor.BaseExecutor):
    def Do(self, input_dict: Any, output_dict: Any, exec_properties: Any) -> None:
        settings = Settings.parse(json.loads(exec_properties["settings"]))
        task = load_task(settings.task)
        measured = read_metrics(input_dict["evaluation"][0].uri)
        eval_examples = int(measured[EXAMPLE_COUNT])
        model = LoadedModel(path_utils.serving_model_path(input_dict["model"][0].uri))
        sample = _first_eval_windows(input_dict["examples"][0].uri, model, task)
        report = document.new_report(
            "RunReport",
            name=settings.name,
            blessed=model_utils.is_model_blessed(input_dict["blessing"][0]),
            eval_examples=eval_examples,
            metrics=_describe_metrics(task, measured, settings.thresholds),
            charts=task.charts(sample, eval_examples),
            steps=step_reports.read_reports(input_dict),
        )
        document.write_report(output_dict["report"][0].uri, report, {})


def _first_eval_windows(uri: str, model: LoadedModel, task: Task) -> list[PredictedWindow]:
    sample: list[PredictedWindow] = []
    for table in examples_folder.read_tables(examples_folder.find_split(uri, "eval")):
        outputs = model.predict(table)
        # As for the Evaluator, a model's only output may have any name.
        predictions = outputs.get(task.PREDICTION, next(iter(outputs.values())))
        windows = table.select([END, *task.scored_features]).to_dicts()
        for features, prediction in zip(windows, predictions, strict=True):
            sample.append(PredictedWindow(features, prediction))
        if len(sample) >= _MOST_DRAWN:
            break
    return sample


def _describe_metrics(
    task: Task, measured: Mapping[str, float], thresholds: Mapping[str, Bounds]
) -> dict[str, Any]:
    """The report's `metrics`: each with its baseline, and what a blessing needs of it."""
    described = {}
    for name in task.options.metrics:
        needs = ["better than the baseline"] if name == task.options.metrics[0] else []
        bounds = thresholds.get(name, Bounds())
        if bounds.min is not None:
            needs.append(f"at least {bounds.min:g}")
        if bounds.max is not None:
            needs.append(f"at most {bounds.max:g}")
        described[name] = {
            "value": measured[name] if math.isfinite(measured[name]) else None,
            "baseline": measured[name + BASELINE_SUFFIX],
            "baseline_is": task.BASELINE,
            "needs": " and ".join(needs),
        }
    return described


class RunReport(base_component.BaseComponent):
    SPEC_CLASS = Spec
    EXECUTOR_SPEC = executor_spec.ExecutorClassSpec(Executor)

    def __init__(self, config: Config, reports: Mapping[str, Any], **inputs: Any) -> None:
        settings = Settings(name=config.name, task=config.task, thresholds=config.thresholds)
        super().__init__(
            Spec(
                settings=settings.model_dump_json(exclude_none=True),
                package_version=__version__,
                report=types.Channel(type=Report),
                **reports,
                **inputs,
            )
        )
