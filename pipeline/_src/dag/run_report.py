"""The RunReport component, which reports a whole run: the verdict, charts, and every step."""

import json
import math

import numpy as np
from tfx.components.util import model_utils
from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import Examples, Model, ModelBlessing, ModelEvaluation
from tfx.utils import path_utils

from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.io import examples_folder
from tfx_sequences._src.options.base import Bounds, Options
from tfx_sequences._src.packed.block import examples_at, features_of
from tfx_sequences._src.recipe.stored import read_recipe
from tfx_sequences._src.report import document
from tfx_sequences._src.serving.loaded_model import LoadedModel
from tfx_sequences._src.tfx.report_artifact import Report
from tfx_sequences.pipeline._src.config.config import numbered
from tfx_sequences.pipeline._src.config.scoring import ScoringOptions
from tfx_sequences.pipeline._src.config.sections import TaskOptions
from tfx_sequences.pipeline._src.dag.previous_model import PUSHED_VERSION
from tfx_sequences.pipeline._src.evaluation import notes, results
from tfx_sequences.pipeline._src.evaluation.slices import by_sequence
from tfx_sequences.pipeline._src.tasks.base import Chart, PredictedWindows, Task
from tfx_sequences.pipeline._src.tasks.registry import create_task
from tfx_sequences.pipeline._src.training_record import read_record

_WINDOWS_OF_A_BLOCK = 100
_MOST_BLOCKS = 10


class RunReportOptions(Options):
    """The parts of a config that the report shows."""

    name: str
    task: TaskOptions
    thresholds: dict[str, Bounds]
    normalizes_sample: bool = False


@component
def RunReport(
    report: OutputArtifact[Report],
    settings: Parameter[str],
    package_version: Parameter[str],
    examples: InputArtifact[Examples],
    model: InputArtifact[Model],
    evaluation: InputArtifact[ModelEvaluation],
    blessing: InputArtifact[ModelBlessing],
    previous: InputArtifact[Model] = None,
    test_results: InputArtifact[ModelEvaluation] = None,
    data: InputArtifact[Report] = None,
    join_1: InputArtifact[Report] = None,
    join_2: InputArtifact[Report] = None,
    join_3: InputArtifact[Report] = None,
    join_4: InputArtifact[Report] = None,
    join_5: InputArtifact[Report] = None,
    join_6: InputArtifact[Report] = None,
    regrid: InputArtifact[Report] = None,
    windows: InputArtifact[Report] = None,
    filter: InputArtifact[Report] = None,
    normalize: InputArtifact[Report] = None,
    resample: InputArtifact[Report] = None,
) -> None:
    """Takes `RunReportOptions` as JSON, and each step's report under the name of its section."""
    options = RunReportOptions.model_validate_json(settings)
    task = create_task(ScoringOptions.of(options.task, read_recipe(examples.uri)))
    thresholds, record = options.thresholds, read_record(path_utils.serving_model_path(model.uri))
    is_pushed = model_utils.is_model_blessed(blessing)
    is_blessed = is_pushed and not record.baseline_won
    found = results.read_results(evaluation.uri, task.SEQUENCE_METRIC)
    metrics = results.describe_metrics(task, found)
    for name, entry in metrics.items():
        entry["needs"] = results.describe_needs(task, name, thresholds, found.is_compared)
    breakdown = found.details["breakdown"]
    parts = {
        "name": options.name,
        "blessed": is_blessed,
        "pushed": is_pushed,
        "refitted": is_blessed and task.options.refit,
        "baseline_won": record.baseline_won,
        "falls_short": results.describe_failures(task, evaluation.uri, found, thresholds),
        "margin": {**found.details["margin"], "confidence": task.options.confidence},
        "networks": {name: network.model_dump() for name, network in record.networks.items()},
        "tuned_on_eval": record.tuned_on_eval,
        "calibrated_on_eval": bool(record.calibration),
        "unit": task.options.unit,
        "eval_examples": found.windows,
        "metrics": metrics,
        "previous": None,
        "sequences": results.describe_sequences(task, found),
        **breakdown,
        "charts": [*_window_charts(task, found, examples.uri, model.uri), *breakdown["charts"]],
    }
    if version := previous and previous.get_string_custom_property(PUSHED_VERSION):
        parts["previous"] = {"version": version, **results.describe_previous(task, found)}
    if test_results:
        test = results.read_results(test_results.uri, task.SEQUENCE_METRIC)
        parts["test_examples"] = test.windows
        parts["test_metrics"] = results.describe_metrics(task, test)
        if by_target := test.details.get("breakdown", {}).get("by_target"):
            parts["test_by_target"] = by_target
    parts["notes"] = notes.describe_run(parts)
    joins = join_1, join_2, join_3, join_4, join_5, join_6
    given = [step for step in (data, *joins, regrid, windows, filter, normalize, resample) if step]
    reports = [document.read_report(step.uri) for step in given]
    if options.normalizes_sample:
        *_, before, normalizer = reports
        if normalizer["rows_in"] != before["rows_out"]:
            normalizer["figures"][document.SAMPLE_OF] = sum(before["rows_out"].values())
    parts = json.loads(json.dumps(parts), parse_constant=lambda _: None)  # NaN becomes None.
    names = [step["component"] for step in reports]
    steps = {numbered(n, names[: at + 1].count(n)): reports[at] for at, n in enumerate(names)}
    document.write_report(report.uri, document.new_report("RunReport", **parts, steps=steps), {})


def _window_charts(
    task: Task, evaluation: results.EvaluationResults, examples_uri: str, model_uri: str
) -> list[Chart]:
    """Charts predictions for a sample of eval windows, and for one of the worst sequence."""
    if not task.DRAWS_WINDOWS:
        return []
    worst = evaluation.worst[0].key if evaluation.worst else None
    sample: list[Table] = []
    of_worst: list[Table] = []
    for block in examples_folder.read_all(examples_folder.find_split(examples_uri, "eval")):
        if len(sample) < _MOST_BLOCKS:
            stride = math.ceil(len(block) / _WINDOWS_OF_A_BLOCK)
            sample.append(examples_at(block, np.arange(0, len(block), stride)))
        if worst and not of_worst:
            key = task.scoring.sequence_key
            found = by_sequence(features_of(block, key), key)
            of_worst = [examples_at(block, rows[:1]) for name, rows in found if name == worst]
        if len(sample) == _MOST_BLOCKS and (of_worst or not worst):
            break
    windows = Table.concat([*of_worst, *sample])
    outputs = LoadedModel(path_utils.serving_model_path(model_uri)).predict(windows)
    return task.window_charts(PredictedWindows(windows, outputs), range(len(of_worst)))
