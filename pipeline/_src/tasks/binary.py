"""The binary task: is a window of the positive class, or of any other?"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfx_sequences._src.errors import DataError, unknown
from tfx_sequences._src.report import charts
from tfx_sequences.pipeline._src.plan import Plan
from tfx_sequences.pipeline._src.tasks.base import Chart, Head, PredictedWindow, Score, Sums
from tfx_sequences.pipeline._src.tasks.classifier import Classifier, ClassifierHead, find_classes

_BINS_PER_LOGIT = 512
_LEAST_PROBABILITY = 1e-12
_POINTS_DRAWN = 200


class BinaryHead(ClassifierHead):
    """Unit 1 is the positive class, and unit 0 all the others."""

    def __init__(self, classes: Mapping[str, Any], positive: str, plan: Plan) -> None:
        if positive not in classes:
            raise DataError("task.positive: " + unknown("class", positive, classes))
        super().__init__(classes, {name: int(name == positive) for name in classes}, plan)

    def decode(self, outputs: tf.Tensor, features: Mapping[str, Any]) -> dict[str, tf.Tensor]:
        probabilities = self._probabilities(Binary.PREDICTION, outputs)
        return {name: both[:, 1:] for name, both in probabilities.items()}


class _Outcome(NamedTuple):
    """What windows are counted by. Logits are binned, as a rare class's probabilities crowd 0."""

    logit_bin: int
    is_positive: bool


class _Curve:
    """Recall and precision, with the threshold at each logit bin from the highest down."""

    def __init__(self, sums: Sums) -> None:
        self.bins = np.array(sorted({outcome.logit_bin for outcome in sums}, reverse=True))
        hits = np.cumsum([sums[_Outcome(logit_bin, True)] for logit_bin in self.bins])
        false_alarms = np.cumsum([sums[_Outcome(logit_bin, False)] for logit_bin in self.bins])
        self.recall = hits / max(hits[-1], 1)
        self.precision = hits / (hits + false_alarms)
        self.chance = self.precision[-1]  # The share of positives.


class Binary(Classifier):
    PREDICTION = "probability"
    BASELINE = "chance"

    def head(self, answers: Iterable[tf.Tensor], plan: Plan) -> Head:
        return BinaryHead(find_classes(self.options.label, answers), self.options.positive, plan)

    def sums(self, window: PredictedWindow) -> Mapping[Any, float]:
        probability = float(np.ravel(window.prediction)[0])
        probability = min(max(probability, _LEAST_PROBABILITY), 1 - _LEAST_PROBABILITY)
        logit = np.log(probability / (1 - probability))
        is_positive = self._true_class(window) == self.options.positive
        return {_Outcome(int(np.floor(logit * _BINS_PER_LOGIT)), is_positive): 1}

    def scores(self, sums: Sums) -> dict[str, Score]:
        curve = _Curve(sums)
        average_precision = np.diff(curve.recall, prepend=0) @ curve.precision
        recall = precision = 0.0
        if bins_above_half := (curve.bins >= 0).sum():
            recall = curve.recall[bins_above_half - 1]
            precision = curve.precision[bins_above_half - 1]
        return {
            "average_precision": Score(average_precision, curve.chance),
            "recall": Score(recall, curve.chance),
            "precision": Score(precision, curve.chance),
        }

    def _chart(self, sums: Sums, title_note: str) -> Chart:
        curve = _Curve(sums)
        recalls = np.linspace(1 / _POINTS_DRAWN, 1, _POINTS_DRAWN)
        drawn = np.unique(np.searchsorted(curve.recall, recalls).clip(max=len(curve.recall) - 1))
        return charts.lines(
            "Precision against recall" + title_note,
            {"model": curve.precision[drawn], "chance": [curve.chance, curve.chance]},
            x={"model": curve.recall[drawn], "chance": [0, 1]},
            axes=("recall", "precision"),
        )
