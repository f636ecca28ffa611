"""The Evaluator's results as the keys of a run's report."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from tfx_sequences.pipeline._src.evaluation import metric, slices
from tfx_sequences.pipeline._src.evaluation.results import Metrics, Results
from tfx_sequences.pipeline._src.tasks.base import Task
from tfx_sequences.pipeline._src.tasks.options import Bounds


def describe_metrics(task: Task, results: Results) -> dict[str, dict[str, Any]]:
    """Each beside its baseline, and beside the last pushed model if that was judged."""
    if not results.windows:
        return {}
    described = _beside_baselines(task.options.metrics, results.overall)
    for name, entry in described.items():
        entry["baseline_is"] = results.details["baseline_is"][name]
        if name + metric.PREVIOUS_SUFFIX in results.overall:
            entry["previous"] = results.overall[name + metric.PREVIOUS_SUFFIX]
    return described


def describe_needs(task: Task, name: str, thresholds: Mapping[str, Bounds], compared: bool) -> str:
    """What a blessing needs of one metric. `compared`: whether a pushed model was judged too."""
    needs = []
    if name == task.options.metrics[0]:
        needs.append("better than the baseline")
        if compared and task.options.must_beat_previous:
            needs.append("no worse than the last pushed model")
    return " and ".join([*needs, *_in_words(thresholds.get(name, Bounds()))])


def describe_failure(task: Task, name: str, thresholds: Mapping[str, Bounds]) -> str:
    first = task.options.metrics[0].replace("_", " ")
    if name == metric.IMPROVEMENT:
        return f"Its {first} is no better than the baseline's."
    if name == metric.IMPROVEMENT_OVER_PREVIOUS:
        return f"Its {first} is worse than the last pushed model's."
    return f"Its {name.replace('_', ' ')} should be {' and '.join(_in_words(thresholds[name]))}."


def describe_sequences(task: Task, results: Results) -> dict[str, Any] | None:
    if not results.sequences:
        return None
    names = dict.fromkeys([task.SEQUENCE_METRIC, *task.options.metrics])
    return {
        "count": results.sequences,
        "ranked_by": task.SEQUENCE_METRIC,
        "worse_than_baseline": results.worse_than_baseline if task.EACH_SHOULD_WIN else None,
        "worst": [
            {
                "sequence": slices.name_of(one.key),
                "windows": int(one.metrics[metric.EXAMPLE_COUNT]),
                "metrics": _beside_baselines(names, one.metrics),
            }
            for one in results.worst
        ],
    }


def as_json(value: Any) -> Any:
    """With None for each number that is not finite."""
    if isinstance(value, Mapping):
        return {name: as_json(item) for name, item in value.items()}
    if isinstance(value, list):
        return [as_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _beside_baselines(names: Iterable[str], measured: Metrics) -> dict[str, dict[str, Any]]:
    return {
        name: {"value": measured[name], "baseline": measured[name + metric.BASELINE_SUFFIX]}
        for name in names
    }


def _in_words(bounds: Bounds) -> list[str]:
    limits = {"at least": bounds.min, "at most": bounds.max}
    return [f"{words} {limit:g}" for words, limit in limits.items() if limit is not None]
