"""Each task's metrics and baselines, from sums that workers can add up."""

import abc
import collections
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.options.resample import class_name
from tfx_sequences.pipeline._src.config import Task

BASELINE, IMPROVEMENT = "_baseline", "improvement"
_BINS_PER_LOGIT = 512

Sums = collections.Counter[Any]


class Scorer(abc.ABC):
    """Scores the model's `OUTPUT`, and a baseline that `BASELINE_IS` names."""

    OUTPUT: str
    BASELINE_IS: str

    def __init__(self, task: Task) -> None:
        self.task = task

    @abc.abstractmethod
    def sums(self, features: Mapping[str, Any], output: Any) -> dict[Any, float]:
        """What one example adds."""

    @abc.abstractmethod
    def metrics(self, sums: Sums) -> dict[str, float]:
        """Each metric and its baseline, and by how much the first improves on its baseline."""

    def _label(self, features: Mapping[str, Any]) -> str:
        values = np.ravel(features[self.task.label])
        if len(values) != 1:
            raise DataError(f"an eval window has {len(values)} values for {self.task.label!r}.")
        return class_name(values[0])


class Binary(Scorer):
    OUTPUT, BASELINE_IS = "probability", "chance"

    def sums(self, features: Mapping[str, Any], output: Any) -> dict[Any, float]:
        # Binned by logit, since the probabilities of a rare class all lie close to 0.
        p = min(max(float(np.ravel(output)[0]), 1e-12), 1 - 1e-12)
        step = int(np.floor(np.log(p / (1 - p)) * _BINS_PER_LOGIT))
        return {(step, self._label(features) == self.task.positive): 1}

    @staticmethod
    def curve(sums: Sums) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Logit bins from the highest down, with the recall and precision at each."""
        steps = np.array(sorted({step for step, _ in sums}, reverse=True))
        hits, misses = (np.cumsum([sums[step, truth] for step in steps]) for truth in (True, False))
        return steps, hits / max(hits[-1], 1), hits / (hits + misses)

    def metrics(self, sums: Sums) -> dict[str, float]:
        steps, recall, precision = self.curve(sums)
        alarms, chance = (steps >= 0).sum(), precision[-1]
        found = {
            "average_precision": np.diff(recall, prepend=0) @ precision,
            "recall": recall[alarms - 1] if alarms else 0,
            "precision": precision[alarms - 1] if alarms else 0,
        }
        baselines = {name + BASELINE: chance for name in found}
        return {**found, **baselines, IMPROVEMENT: found["average_precision"] - chance}


class Multiclass(Scorer):
    OUTPUT, BASELINE_IS = "class", "always the commonest class"

    def sums(self, features: Mapping[str, Any], output: Any) -> dict[Any, float]:
        truth = self._label(features)
        return {(truth, truth == class_name(np.ravel(output)[0])): 1}

    def metrics(self, sums: Sums) -> dict[str, float]:
        classes = sorted({name for name, _ in sums})
        right, wrong = (np.array([sums[name, hit] for name in classes]) for hit in (True, False))
        sizes = right + wrong
        return {
            "balanced_accuracy": (right / sizes).mean(),
            "balanced_accuracy" + BASELINE: 1 / len(classes),
            "accuracy": right.sum() / sizes.sum(),
            "accuracy" + BASELINE: sizes.max() / sizes.sum(),
            IMPROVEMENT: (right / sizes).mean() - 1 / len(classes),
        }


class Forecast(Scorer):
    OUTPUT, BASELINE_IS = "forecast", "repeating the last value"

    def sums(self, features: Mapping[str, Any], output: Any) -> dict[Any, float]:
        truth = np.ravel(features[self.task.answer]).astype(np.float64)
        errors = {"": np.ravel(output) - truth, BASELINE: self.last_value(features) - truth}
        known = np.isfinite(errors[BASELINE])
        sums = {"values": known.sum()}
        for who, error in errors.items():
            sums["mae" + who], sums["rmse" + who] = (
                abs(error[known]).sum(),
                (error[known] ** 2).sum(),
            )
        return sums

    def last_value(self, features: Mapping[str, Any]) -> float:
        history = np.ravel(features[self.task.target or ""]).astype(np.float64)
        return next(iter(history[np.isfinite(history)][::-1]), np.nan)

    def metrics(self, sums: Sums) -> dict[str, float]:
        found = {}
        for who in ("", BASELINE):
            found["mae" + who] = sums["mae" + who] / max(sums["values"], 1)
            found["rmse" + who] = (sums["rmse" + who] / max(sums["values"], 1)) ** 0.5
        return {**found, IMPROVEMENT: found["mae" + BASELINE] - found["mae"]}


def scorer(task: Task) -> Scorer:
    kinds: dict[str, Any] = {"binary": Binary, "multiclass": Multiclass, "forecast": Forecast}
    return kinds[task.type](task)
