"""One report for a whole run: the verdict, pictures of predictions, and every step."""

import json
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from tfx import types
from tfx.components.util import model_utils
from tfx.dsl.components.base import base_component, base_executor, executor_spec
from tfx.types import standard_artifacts
from tfx.types.component_spec import ChannelParameter
from tfx.utils import path_utils

from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.io import examples_folder
from tfx_sequences._src.options.base import Options
from tfx_sequences._src.report import document
from tfx_sequences._src.serving.loaded_model import LoadedModel
from tfx_sequences._src.tfx.report_artifact import Report
from tfx_sequences._version import __version__
from tfx_sequences.pipeline._src.config.config import Config
from tfx_sequences.pipeline._src.dag import step_reports
from tfx_sequences.pipeline._src.dag.previous_model import PUSHED_VERSION
from tfx_sequences.pipeline._src.evaluation import slices, verdict
from tfx_sequences.pipeline._src.evaluation.results import Results, read_failures, read_results
from tfx_sequences.pipeline._src.tasks.base import Chart, Predicted, Task
from tfx_sequences.pipeline._src.tasks.options import Bounds, TaskSettings
from tfx_sequences.pipeline._src.tasks.registry import load_task

_WINDOWS_OF_A_BLOCK = 100
_MOST_BLOCKS = 10


class Settings(Options):
    """The parts of a config that the report shows."""

    name: str
    judged: TaskSettings
    thresholds: dict[str, Bounds]
    normalizes_sample: bool = False


class Spec(types.ComponentSpec):
    PARAMETERS = step_reports.parameters("settings", "package_version")
    INPUTS: ClassVar = {
        **step_reports.REPORT_INPUTS,
        "examples": ChannelParameter(type=standard_artifacts.Examples),
        "model": ChannelParameter(type=standard_artifacts.Model),
        "evaluation": ChannelParameter(type=standard_artifacts.ModelEvaluation),
        "blessing": ChannelParameter(type=standard_artifacts.ModelBlessing),
        "previous": ChannelParameter(type=standard_artifacts.Model, optional=True),
        "test_results": ChannelParameter(type=standard_artifacts.ModelEvaluation, optional=True),
    }
    OUTPUTS: ClassVar = {"report": ChannelParameter(type=Report)}


class Executor(base_executor.BaseExecutor):
    def Do(self, input_dict: Any, output_dict: Any, exec_properties: Any) -> None:
        settings = Settings.parse(json.loads(exec_properties["settings"]))
        task, thresholds = load_task(settings.judged), settings.thresholds
        inputs = {name: found[0] for name, found in input_dict.items() if found}
        results = read_results(inputs["evaluation"].uri, task.SEQUENCE_METRIC)
        metrics = verdict.describe_metrics(task, results)
        for name, entry in metrics.items():
            entry["needs"] = verdict.describe_needs(task, name, thresholds, "previous" in entry)
        breakdown = results.details["breakdown"]
        pictures = _pictures(task, results, inputs["examples"].uri, inputs["model"].uri)
        parts = {
            "name": settings.name,
            "blessed": model_utils.is_model_blessed(inputs["blessing"]),
            "falls_short": [
                verdict.describe_failure(task, name, thresholds)
                for name in read_failures(inputs["evaluation"].uri)
            ],
            "unit": task.options.unit,
            "eval_examples": results.windows,
            "metrics": metrics,
            "previous": _previous(inputs.get("previous"), results),
            "sequences": verdict.describe_sequences(task, results),
            **breakdown,
            "charts": [*pictures, *breakdown["charts"]],
        }
        if "test_results" in inputs:
            test = read_results(inputs["test_results"].uri, task.SEQUENCE_METRIC)
            parts["test_examples"] = test.windows
            parts["test_metrics"] = verdict.describe_metrics(task, test)
            if by_target := test.details.get("breakdown", {}).get("by_target"):
                parts["test_by_target"] = by_target
        steps = step_reports.read_reports(input_dict)
        if settings.normalizes_sample:
            _mark_sample(steps)
        report = document.new_report("RunReport", **verdict.as_json(parts), steps=steps)
        document.write_report(output_dict["report"][0].uri, report, {})


def _mark_sample(steps: Mapping[str, dict[str, Any]]) -> None:
    """Says so if BatchNormalizer, the last step, was given fewer windows than there are."""
    *_, before, normalizer = steps.values()
    if normalizer["rows_in"] != before["rows_out"]:
        normalizer["figures"][document.SAMPLE_OF] = sum(before["rows_out"].values())


def _previous(model: types.Artifact | None, results: Results) -> dict[str, Any] | None:
    version = model and model.get_string_custom_property(PUSHED_VERSION)
    if not version:
        return None
    return {"version": version, "not_comparable": results.details["not_comparable"] or None}


def _pictures(task: Task, results: Results, examples_uri: str, model_uri: str) -> list[Chart]:
    if not task.DRAWS_WINDOWS:
        return []
    worst = results.worst[0].key if results.worst else None
    sample: list[Table] = []
    of_worst: list[Table] = []
    for table in examples_folder.read_tables(examples_folder.find_split(examples_uri, "eval")):
        if len(sample) < _MOST_BLOCKS:
            sample.append(
                table.take(np.arange(0, table.rows, -(-table.rows // _WINDOWS_OF_A_BLOCK)))
            )
        if worst and not of_worst:
            found = slices.by_sequence(table, task.settings.sequence_key)
            of_worst = [table.take(rows[:1]) for key, rows in found if key == worst]
        if len(sample) == _MOST_BLOCKS and (of_worst or not worst):
            break
    windows = Table.concat([*of_worst, *sample])
    outputs = LoadedModel(path_utils.serving_model_path(model_uri)).predict(windows)
    return task.examples(Predicted(windows, outputs), range(len(of_worst)))


class RunReport(base_component.BaseComponent):
    SPEC_CLASS = Spec
    EXECUTOR_SPEC = executor_spec.ExecutorClassSpec(Executor)

    def __init__(self, config: Config, reports: Mapping[str, Any], **inputs: Any) -> None:
        settings = Settings(
            name=config.name,
            judged=config._task_settings,
            thresholds=config.thresholds,
            normalizes_sample=config._trainer_normalizes,
        )
        super().__init__(
            Spec(
                settings=settings.model_dump_json(exclude_defaults=True),
                package_version=__version__,
                report=types.Channel(type=Report),
                **reports,
                **inputs,
            )
        )
