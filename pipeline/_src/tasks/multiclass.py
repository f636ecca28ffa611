"""The multi-class task: of which class is a window?"""

import collections
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_sequences._src.columnar.classes import classes_of
from tfx_sequences._src.options.resample import class_name
from tfx_sequences._src.report import charts
from tfx_sequences.pipeline._src.tasks.base import Head, Predicted, Score, Sums
from tfx_sequences.pipeline._src.tasks.classifier import Classifier, ClassifierHead, find_classes
from tfx_sequences.pipeline._src.training.plan import Plan

_OUTPUT = "class"


class MulticlassHead(ClassifierHead):
    """A unit for each class."""

    def __init__(self, classes: Mapping[str, Any], plan: Plan) -> None:
        super().__init__(classes, {name: unit for unit, name in enumerate(classes)}, plan)
        self._names = list(classes)

    def decode(self, outputs: tf.Tensor, features: Mapping[str, Any]) -> dict[str, tf.Tensor]:
        probabilities = self._probabilities("probabilities", outputs)
        likeliest = {}
        for name, values in probabilities.items():
            place = tf.argmax(values, axis=1)[:, None]
            likeliest[name.replace("probabilities", _OUTPUT)] = tf.gather(self._names, place)
        classes = tf.tile([self._names], [tf.shape(outputs)[0], 1])
        return {**probabilities, **likeliest, "classes": classes}


class _Counts:
    """For each true class, what its windows were taken for, how many it has, and how many right."""

    def __init__(self, sums: Sums) -> None:
        self.confusion: dict[str, dict[str, int]] = {}
        for (truth, prediction), count in sorted(sums["pairs"].items()):
            self.confusion.setdefault(truth, {})[prediction] = count
        self.right = np.array([row.get(name, 0) for name, row in self.confusion.items()])
        self.sizes = np.array([sum(row.values()) for row in self.confusion.values()])


class Multiclass(Classifier):
    def head(self, answers: Iterable[tf.Tensor], channels: Sequence[str], plan: Plan) -> Head:
        return MulticlassHead(find_classes(self.options.label, answers), plan)

    def sums(self, predicted: Predicted) -> Sums:
        names, codes = classes_of(self.options.label, predicted.windows[self.options.label])
        given = predicted.output(_OUTPUT, 1)[:, 0].tolist()
        pairs: collections.Counter[tuple[str, str]] = collections.Counter()
        found = collections.Counter(zip(codes.tolist(), given, strict=True))
        for (code, prediction), count in found.items():
            pairs[names[code], class_name(prediction)] += count
        return {"pairs": pairs}

    def scores(self, sums: Sums) -> dict[str, Score]:
        counts, words = _Counts(sums), "always the commonest class"
        recalls, total = counts.right / counts.sizes, counts.sizes.sum()
        accuracy, commonest = counts.right.sum() / total, counts.sizes.max() / total
        return {
            "balanced_accuracy": Score(recalls.mean(), 1 / len(recalls), words),
            "accuracy": Score(accuracy, commonest, words),
            "error_rate": Score(1 - accuracy, 1 - commonest, words),
        }

    def breakdown(self, sums: Sums) -> dict[str, Any]:
        counts = _Counts(sums)
        groups = {
            name: {"windows": int(size), "right": int(right)}
            for name, size, right in zip(counts.confusion, counts.sizes, counts.right, strict=True)
        }
        return {"charts": [charts.bars("Windows by class", groups)], "confusion": counts.confusion}
