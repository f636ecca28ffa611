"""One report for a whole run: the metrics, a picture of the model's answers, and every step."""

import collections
import json
import math
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np
from tfx import types
from tfx.components.util import model_utils
from tfx.dsl.components.base import base_component, base_executor, executor_spec
from tfx.types import standard_artifacts
from tfx.types.component_spec import ChannelParameter
from tfx.utils import path_utils

from tfx_sequences._src.errors import text
from tfx_sequences._src.options.window import END
from tfx_sequences._src.records import examples_folder
from tfx_sequences._src.report import charts, document
from tfx_sequences._src.tfx.report_artifact import Report
from tfx_sequences._version import __version__
from tfx_sequences.pipeline._src import scores, step_reports
from tfx_sequences.pipeline._src.config import METRICS, Config, Task
from tfx_sequences.pipeline._src.evaluation import EXAMPLE_COUNT, read_metrics
from tfx_sequences.pipeline._src.model.loaded_model import ServedModel

_MOST_DRAWN = 50_000
_FORECASTS = 4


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
        settings = json.loads(exec_properties["settings"])
        scorer = scores.scorer(Task.parse(settings["task"]))
        found = read_metrics(input_dict["evaluation"][0].uri)
        metrics = {}
        for place, name in enumerate(METRICS[scorer.task.type]):
            bounds = settings["thresholds"].get(name, {})
            needs = [
                f"at {word} {bounds[k]:g}"
                for k, word in (("min", "least"), ("max", "most"))
                if k in bounds
            ]
            metrics[name] = {
                "value": found[name] if math.isfinite(found[name]) else None,
                "baseline": found[name + scores.BASELINE],
                "baseline_is": scorer.BASELINE_IS,
                "needs": " and ".join(["better than the baseline"] * (place == 0) + needs),
            }
        model = ServedModel(path_utils.serving_model_path(input_dict["model"][0].uri))
        answers = list(_answers(model, input_dict["examples"][0].uri, scorer))
        report = document.new_report(
            "RunReport",
            name=settings["name"],
            blessed=model_utils.is_model_blessed(input_dict["blessing"][0]),
            eval_examples=int(found[EXAMPLE_COUNT]),
            metrics=metrics,
            charts=_draw(answers, scorer, int(found[EXAMPLE_COUNT])),
            steps=step_reports.read_reports(input_dict),
        )
        document.write_report(output_dict["report"][0].uri, report, {})


def _answers(model: ServedModel, uri: str, scorer: scores.Scorer) -> Iterator[tuple[Any, Any]]:
    """The first eval windows, each with the model's output."""
    task, count = scorer.task, 0
    names = [END, task.answer, *([task.target] if task.target else [])]
    for table in examples_folder.read_tables(examples_folder.find_split(uri, "eval")):
        outputs = model.answer(table)
        output = outputs.get(scorer.OUTPUT, next(iter(outputs.values())))
        yield from zip(table.select(names).to_dicts(), output, strict=True)
        if (count := count + table.rows) >= _MOST_DRAWN:
            return


def _draw(answers: list[Any], scorer: scores.Scorer, total: int) -> list[dict[str, Any]]:
    if isinstance(scorer, scores.Forecast):
        places = np.unique(np.linspace(0, len(answers) - 1, _FORECASTS).astype(int))
        return [_forecast(scorer.task, *answers[place]) for place in places]
    sums: scores.Sums = collections.Counter()
    for features, output in answers:
        sums.update(scorer.sums(features, output))
    part = f" ({len(answers):,} of {total:,} windows)" * (len(answers) < total)
    if isinstance(scorer, scores.Multiclass):
        classes = {
            c: {"eval": sums[c, True] + sums[c, False], "right": sums[c, True]}
            for c, _ in sorted(sums)
        }
        return [charts.bars("Windows by class" + part, classes)]
    _, recall, precision = scores.Binary.curve(sums)
    drawn = np.unique(np.searchsorted(recall, np.linspace(0.005, 1, 200)).clip(max=len(recall) - 1))
    series = {"model": precision[drawn], "chance": [precision[-1]] * 2}
    x = {"model": recall[drawn], "chance": [0, 1]}
    return [
        charts.lines("Precision against recall" + part, series, x=x, axes=("recall", "precision"))
    ]


def _forecast(task: Task, features: Mapping[str, Any], output: Any) -> dict[str, Any]:
    history, truth = features[task.target or ""][-200:], features[task.answer][:200]
    series = {"truth": [*history, *truth], "forecast": np.ravel(output)[:200]}
    x = {"truth": range(1 - len(history), len(truth) + 1), "forecast": range(1, len(truth) + 1)}
    title = f"{task.target} after {', '.join(map(text, features[END]))}"
    return charts.lines(title, series, x=x, axes=("rows ahead", ""))


class RunReport(base_component.BaseComponent):
    SPEC_CLASS = Spec
    EXECUTOR_SPEC = executor_spec.ExecutorClassSpec(Executor)

    def __init__(self, config: Config, reports: Mapping[str, Any], **inputs: Any) -> None:
        settings = config.model_dump_json(include={"name", "task", "thresholds"}, exclude_none=True)
        report = types.Channel(type=Report)
        super().__init__(
            Spec(settings=settings, package_version=__version__, report=report, **reports, **inputs)
        )
