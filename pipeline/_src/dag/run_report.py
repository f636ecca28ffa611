"""The RunReport component, which reports a whole run: the verdict, charts, and every step."""

import json
import math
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
from tfx_sequences.pipeline._src.config.config import Config
from tfx_sequences.pipeline._src.config.sections import Bounds, ScoringOptions
from tfx_sequences.pipeline._src.dag.common import create_spec, parameters
from tfx_sequences.pipeline._src.dag.previous_model import PUSHED_VERSION
from tfx_sequences.pipeline._src.evaluation import metric, results
from tfx_sequences.pipeline._src.tasks.base import Chart, PredictedWindows, Task
from tfx_sequences.pipeline._src.tasks.registry import create_task

_STEPS = (
    *("TableExampleGen", "Regridder", "SequenceWindower"),
    *("FilterMapper", "BatchNormalizer", "Oversampler"),
)
_WINDOWS_OF_A_BLOCK = 100
_MOST_BLOCKS = 10


class RunReportOptions(Options):
    """The parts of a config that the report shows."""

    name: str
    scoring: ScoringOptions
    thresholds: dict[str, Bounds]
    normalizes_sample: bool = False


class Spec(types.ComponentSpec):
    PARAMETERS = parameters("settings")
    INPUTS: ClassVar = {
        **{step: ChannelParameter(type=Report, optional=True) for step in _STEPS},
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
        settings = RunReportOptions.parse(json.loads(exec_properties["settings"]))
        task, thresholds = create_task(settings.scoring), settings.thresholds
        inputs = {name: found[0] for name, found in input_dict.items() if found}
        evaluation = results.read_results(inputs["evaluation"].uri, task.SEQUENCE_METRIC)
        metrics = results.describe_metrics(task, evaluation)
        for name, entry in metrics.items():
            compared = "previous" in entry
            entry["needs"] = results.describe_needs(task, name, thresholds, compared=compared)
        breakdown = evaluation.details["breakdown"]
        drawn = _window_charts(task, evaluation, inputs["examples"].uri, inputs["model"].uri)
        parts = {
            "name": settings.name,
            "blessed": model_utils.is_model_blessed(inputs["blessing"]),
            "falls_short": [
                results.describe_failure(task, name, thresholds)
                for name in results.read_failures(inputs["evaluation"].uri)
            ],
            "unit": task.options.unit,
            "eval_examples": evaluation.windows,
            "metrics": metrics,
            "previous": _previous(inputs.get("previous"), evaluation),
            "sequences": results.describe_sequences(task, evaluation),
            **breakdown,
            "charts": [*drawn, *breakdown["charts"]],
        }
        if "test_results" in inputs:
            test = results.read_results(inputs["test_results"].uri, task.SEQUENCE_METRIC)
            parts["test_examples"] = test.windows
            parts["test_metrics"] = results.describe_metrics(task, test)
            if by_target := test.details.get("breakdown", {}).get("by_target"):
                parts["test_by_target"] = by_target
        steps = {step: document.read_report(inputs[step].uri) for step in _STEPS if step in inputs}
        if settings.normalizes_sample:
            _mark_sample(steps)
        report = document.new_report("RunReport", **results.as_json(parts), steps=steps)
        document.write_report(output_dict["report"][0].uri, report, {})


def _mark_sample(steps: Mapping[str, dict[str, Any]]) -> None:
    """Notes in BatchNormalizer's report that it was given only a sample, if it was."""
    *_, before, normalizer = steps.values()
    if normalizer["rows_in"] != before["rows_out"]:
        normalizer["figures"][document.SAMPLE_OF] = sum(before["rows_out"].values())


def _previous(
    model: types.Artifact | None, evaluation: results.EvaluationResults
) -> dict[str, Any] | None:
    version = model and model.get_string_custom_property(PUSHED_VERSION)
    if not version:
        return None
    return {"version": version, "not_comparable": evaluation.details["not_comparable"] or None}


def _window_charts(
    task: Task, evaluation: results.EvaluationResults, examples_uri: str, model_uri: str
) -> list[Chart]:
    """Charts predictions for a sample of eval windows, and for one of the worst sequence."""
    if not task.DRAWS_WINDOWS:
        return []
    worst = evaluation.worst[0].key if evaluation.worst else None
    sample: list[Table] = []
    of_worst: list[Table] = []
    for table in examples_folder.read_tables(examples_folder.find_split(examples_uri, "eval")):
        if len(sample) < _MOST_BLOCKS:
            stride = math.ceil(table.rows / _WINDOWS_OF_A_BLOCK)
            sample.append(table.take(np.arange(0, table.rows, stride)))
        if worst and not of_worst:
            found = metric.by_sequence(table, task.scoring.sequence_key)
            of_worst = [table.take(rows[:1]) for key, rows in found if key == worst]
        if len(sample) == _MOST_BLOCKS and (of_worst or not worst):
            break
    windows = Table.concat([*of_worst, *sample])
    outputs = LoadedModel(path_utils.serving_model_path(model_uri)).predict(windows)
    return task.window_charts(PredictedWindows(windows, outputs), range(len(of_worst)))


class RunReport(base_component.BaseComponent):
    SPEC_CLASS = Spec
    EXECUTOR_SPEC = executor_spec.ExecutorClassSpec(Executor)

    def __init__(self, config: Config, reports: Mapping[str, Any], **inputs: Any) -> None:
        settings = RunReportOptions(
            name=config.name,
            scoring=config._scoring,
            thresholds=config.thresholds,
            normalizes_sample=config._trainer_normalizes,
        ).model_dump_json(exclude_defaults=True)
        super().__init__(create_spec(Spec, settings=settings, **reports, **inputs))
