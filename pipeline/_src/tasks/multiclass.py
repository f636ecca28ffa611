"""The multi-class task: of which class is a window?"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfx_sequences._src.options.resample import class_name
from tfx_sequences._src.report import charts
from tfx_sequences.pipeline._src.plan import Plan
from tfx_sequences.pipeline._src.tasks.base import Chart, Head, PredictedWindow, Score, Sums
from tfx_sequences.pipeline._src.tasks.classifier import Classifier, ClassifierHead, find_classes


class MulticlassHead(ClassifierHead):
    """A unit for each class."""

    def __init__(self, classes: Mapping[str, Any], plan: Plan) -> None:
        super().__init__(classes, {name: unit for unit, name in enumerate(classes)}, plan)
        self._names = list(classes)

    def decode(self, outputs: tf.Tensor, features: Mapping[str, Any]) -> dict[str, tf.Tensor]:
        return {
            **self._probabilities("probabilities", outputs),
            Multiclass.PREDICTION: tf.gather(self._names, tf.argmax(outputs, axis=1))[:, None],
            "classes": tf.tile([self._names], [tf.shape(outputs)[0], 1]),
        }


class _Outcome(NamedTuple):
    """What windows are counted by."""

    true_class: str
    is_right: bool


class _Counts:
    """For each class, how many windows it has, and how many of them were predicted right."""

    def __init__(self, sums: Sums) -> None:
        self.classes = sorted({outcome.true_class for outcome in sums})
        self.right = np.array([sums[_Outcome(name, True)] for name in self.classes])
        self.sizes = self.right + [sums[_Outcome(name, False)] for name in self.classes]


class Multiclass(Classifier):
    PREDICTION = "class"
    BASELINE = "always the commonest class"

    def head(self, answers: Iterable[tf.Tensor], plan: Plan) -> Head:
        return MulticlassHead(find_classes(self.options.label, answers), plan)

    def sums(self, window: PredictedWindow) -> Mapping[Any, float]:
        true_class = self._true_class(window)
        predicted_class = class_name(np.ravel(window.prediction)[0])
        return {_Outcome(true_class, predicted_class == true_class): 1}

    def scores(self, sums: Sums) -> dict[str, Score]:
        counts = _Counts(sums)
        recalls, total = counts.right / counts.sizes, counts.sizes.sum()
        return {
            "balanced_accuracy": Score(recalls.mean(), 1 / len(counts.classes)),
            "accuracy": Score(counts.right.sum() / total, counts.sizes.max() / total),
        }

    def _chart(self, sums: Sums, title_note: str) -> Chart:
        counts = _Counts(sums)
        groups = {
            name: {"eval": int(size), "right": int(right)}
            for name, size, right in zip(counts.classes, counts.sizes, counts.right, strict=True)
        }
        return charts.bars("Windows by class" + title_note, groups)
