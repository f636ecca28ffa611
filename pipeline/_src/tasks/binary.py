"""The binary task: is a window of the positive class, or of any other?"""

import collections
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_sequences._src.columnar.classes import classes_of
from tfx_sequences._src.errors import DataError, listed, unknown
from tfx_sequences._src.options.resample import spellings
from tfx_sequences._src.report import charts
from tfx_sequences.pipeline._src.tasks.base import Head, Predicted, Score, Sums
from tfx_sequences.pipeline._src.tasks.classifier import Classifier, ClassifierHead, find_classes
from tfx_sequences.pipeline._src.training.plan import Plan

_OUTPUT = "probability"
_BINS_PER_LOGIT = 4096
_LEAST_PROBABILITY = 1e-12
_POINTS_DRAWN = 200


def _check_positive(positive: str, classes: Collection[str]) -> None:
    if spellings(positive).isdisjoint(classes):
        raise DataError("task.positive: " + unknown("class", positive, classes))


class BinaryHead(ClassifierHead):
    """Unit 1 is the positive class, and unit 0 all the others."""

    def __init__(self, classes: Mapping[str, Any], positive: str, plan: Plan) -> None:
        _check_positive(positive, classes)
        unit_of = {name: int(name in spellings(positive)) for name in classes}
        super().__init__(classes, unit_of, plan)

    def decode(self, outputs: tf.Tensor, features: Mapping[str, Any]) -> dict[str, tf.Tensor]:
        return {name: both[:, 1:] for name, both in self._probabilities(_OUTPUT, outputs).items()}


class _Curve:
    """Recall and precision, with the threshold at each logit bin from the highest down."""

    def __init__(self, sums: Sums) -> None:
        positives, others = sums["positives"], sums["others"]
        bins = sorted({*positives, *others}, reverse=True)
        hits = np.cumsum([positives[logit_bin] for logit_bin in bins])
        false_alarms = np.cumsum([others[logit_bin] for logit_bin in bins])
        self.recall = hits / max(hits[-1], 1)
        self.precision = hits / (hits + false_alarms)
        self.chance = self.precision[-1]  # The share of positives.


def _at_one_half(by_bin: Mapping[int, int]) -> tuple[int, int]:
    """How many windows are called positive, and how many are not."""
    called = sum(count for logit_bin, count in by_bin.items() if logit_bin >= 0)
    return called, sum(by_bin.values()) - called


class Binary(Classifier):
    def _check_classes(self, split: str, counts: Mapping[str, int]) -> None:
        positive = self.options.positive
        if split == "train" and len(counts) > 1:
            _check_positive(positive, counts)
        if spellings(positive).isdisjoint(counts):
            fact = f"are of {listed(counts, 5)}, and none of the positive class {positive!r}"
            raise self._unfit(split, fact, counts)
        super()._check_classes(split, counts)

    def head(self, answers: Iterable[tf.Tensor], channels: Sequence[str], plan: Plan) -> Head:
        return BinaryHead(find_classes(self.options.label, answers), self.options.positive, plan)

    def sums(self, predicted: Predicted) -> Sums:
        """Windows are counted by bins of logits, as a rare class's probabilities crowd 0."""
        probability = predicted.output(_OUTPUT, 1)[:, 0].astype(np.float64)
        if np.isnan(probability).any():
            raise DataError("the model gives NaN as a probability.")
        probability = probability.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
        bins = np.floor(np.log(probability / (1 - probability)) * _BINS_PER_LOGIT).astype(int)
        names, codes = classes_of(self.options.label, predicted.windows[self.options.label])
        is_positive = np.isin(names, list(spellings(self.options.positive)))[codes]
        return {
            "positives": collections.Counter(bins[is_positive].tolist()),
            "others": collections.Counter(bins[~is_positive].tolist()),
        }

    def scores(self, sums: Sums) -> dict[str, Score]:
        curve = _Curve(sums)
        hits, misses = _at_one_half(sums["positives"])
        false_alarms, quiet = _at_one_half(sums["others"])
        values = {
            "average_precision": np.diff(curve.recall, prepend=0) @ curve.precision,
            "recall": hits / max(hits + misses, 1),
            "precision": hits / max(hits + false_alarms, 1),
            "error_rate": (misses + false_alarms) / (hits + misses + false_alarms + quiet),
        }
        return {name: Score(value, curve.chance, "chance") for name, value in values.items()}

    def breakdown(self, sums: Sums) -> dict[str, Any]:
        curve = _Curve(sums)
        recalls = np.linspace(1 / _POINTS_DRAWN, 1, _POINTS_DRAWN)
        drawn = np.unique(np.searchsorted(curve.recall, recalls).clip(max=len(curve.recall) - 1))
        chart = charts.lines(
            "Precision against recall",
            {"model": curve.precision[drawn], "chance": [curve.chance, curve.chance]},
            x={"model": curve.recall[drawn], "chance": [0, 1]},
            axes=("recall", "precision"),
        )
        names = self.options.positive, f"not {self.options.positive}"
        confusion = {
            name: dict(zip(names, _at_one_half(sums[part]), strict=True))
            for name, part in zip(names, ("positives", "others"), strict=True)
        }
        return {"charts": [chart], "confusion": confusion}
