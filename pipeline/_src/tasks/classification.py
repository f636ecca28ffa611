"""The binary and the multi-class task."""

import collections
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfx_sequences._src.columnar.columns import Column, Table
from tfx_sequences._src.columnar.schema import classes_of
from tfx_sequences._src.columnar.vocabulary import MISSING, OTHER_CLASS
from tfx_sequences._src.errors import DataError, listed, unknown
from tfx_sequences._src.io.examples_folder import DataFile
from tfx_sequences._src.options.resample import class_name, spellings
from tfx_sequences._src.recipe.preprocessor import as_bytes
from tfx_sequences._src.recipe.recipe import MAX_CLASSES, Recipe
from tfx_sequences._src.report import charts
from tfx_sequences.pipeline._src.config.sections import ModelOptions
from tfx_sequences.pipeline._src.counting import scan_features
from tfx_sequences.pipeline._src.tasks.base import (
    LAST_LABEL,
    Head,
    PredictedWindows,
    Score,
    Sums,
    Task,
)
from tfx_sequences.pipeline._src.tasks.statistics import LabelStatistics

_BINS_PER_LOGIT = 4096
_LEAST_PROBABILITY = 1e-12
_POINTS_DRAWN = 200
_LAST = "last_"  # The prefix of the sums of repeating the last label.
_NO_CLASS = ""  # Empty text is a missing value, so no class has this name.


def _of_last_labels(sums: Sums) -> Sums:
    """Returns the sums that a model would have if it repeated the last label, if any."""
    return {name.removeprefix(_LAST): sums[name] for name in sums if name.startswith(_LAST)}


def _too_many_classes(label: str) -> DataError:
    return DataError(
        f"{label!r} has over {MAX_CLASSES:,} classes. List its column in windows.categorical, and "
        "set a smaller windows.max_vocabulary. Or write your own Trainer, which has no such limit."
    )


def _training_classes(recipe: Recipe, labels: LabelStatistics) -> dict[str, float]:
    """Maps each class's name to the value that `Recipe.dataset` gives it, in rising order."""
    label = recipe.channels["answers"][0]
    missing = MISSING if recipe.features[label].vocabulary else -1 if recipe.classes else None
    if labels.has_missing.any() or missing in labels.values:
        raise DataError(f"some training windows have no {label!r}. Drop them.")
    if len(labels.values) > MAX_CLASSES:
        raise _too_many_classes(label)
    values = sorted(labels.values)
    names = map(class_name, as_bytes(recipe.classes) or values)
    if recipe.features[label].vocabulary:
        by_number = [_NO_CLASS, OTHER_CLASS, *recipe.vocabulary(label)]
        names = map(class_name, [by_number[int(value)] for value in values])
    return dict(zip(names, values, strict=True))


class ClassifierHead(Head):
    """A layer of logits, whose probabilities are also served corrected for any resampling.

    Args:
        classes: the value of each class in the dataset.
        unit_of: the unit of each class. Several classes may share one.
    """

    LEEWAY = 0.0  # A faint signal changes the cross-entropy by only a hundredth.

    def __init__(
        self, recipe: Recipe, classes: Mapping[str, float], unit_of: Mapping[str, int]
    ) -> None:
        if len(classes) < 2:
            raise DataError(f"all training windows have the class {next(iter(classes))!r}.")
        self.units = max(unit_of.values()) + 1
        self.loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        self._names, self._values = list(classes), list(classes.values())
        self._unit_of_value = [unit_of[name] for name in classes]
        self._correction = recipe.logit_correction(unit_of)

    def encode(self, labels: tf.Tensor) -> tf.Tensor:
        return tf.gather(self._unit_of_value, tf.argmax(self._matches(labels), axis=1))

    def eval_losses(self, labels: tf.Tensor, outputs: tf.Tensor) -> tf.Tensor:
        """Corrects the logits first, since the eval split is not resampled."""
        seen = tf.reduce_any(self._matches(labels), axis=1)
        return self.loss.call(self.encode(labels), outputs + (self._correction or 0.0))[seen]

    def _matches(self, labels: tf.Tensor) -> tf.Tensor:
        """Marks each window's class in `[batch, class]`. A target's labels have a further axis."""
        return tf.reshape(labels, [-1, 1]) == tf.constant(self._values, labels.dtype)

    def _probabilities(self, name: str, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        """Returns the probabilities as `name`, and after resampling as `corrected_<name>` too."""
        probabilities = {name: tf.nn.softmax(logits)}
        if self._correction:
            probabilities[f"corrected_{name}"] = tf.nn.softmax(logits + self._correction)
        return probabilities


class BinaryHead(ClassifierHead):
    """Unit 1 is the positive class, and unit 0 is all the others."""

    def decode(self, outputs: tf.Tensor, features: Mapping[str, Any]) -> dict[str, tf.Tensor]:
        probabilities = self._probabilities("probability", outputs)
        return {name: both[:, 1:] for name, both in probabilities.items()}


class MulticlassHead(ClassifierHead):
    """Has a unit for each class."""

    def decode(self, outputs: tf.Tensor, features: Mapping[str, Any]) -> dict[str, tf.Tensor]:
        probabilities = self._probabilities("probabilities", outputs)
        likeliest = {}
        for name, values in probabilities.items():
            index = tf.argmax(values, axis=1)[:, None]
            likeliest[name.replace("probabilities", "class")] = tf.gather(self._names, index)
        classes = tf.tile([self._names], [tf.shape(outputs)[0], 1])
        return {**probabilities, **likeliest, "classes": classes}


class Classifier(Task):
    """A task whose label is a class."""

    SEQUENCE_METRIC = "error_rate"

    def count_classes(self, files: Iterable[DataFile]) -> collections.Counter[str]:
        """Counts the windows of each class, and those without a label."""
        counts: collections.Counter[str] = collections.Counter()
        for of_block in scan_features(files, [self.options.label], self._count_labels):
            counts.update(of_block)
        return +counts

    def _count_labels(self, windows: Table) -> Mapping[str, int]:
        names, codes = classes_of(self.options.label, windows[self.options.label])
        if len(names) > MAX_CLASSES:
            raise _too_many_classes(self.options.label)
        counts = np.bincount(codes + 1, minlength=len(names) + 1).tolist()
        return dict(zip([_NO_CLASS, *names], counts, strict=True))

    def check_labels(self, split: str, counts: Mapping[str, int]) -> None:
        """Refuses a split that lacks labels or classes, given its `count_classes`."""
        if lacking := counts.get(_NO_CLASS):
            raise DataError(
                f"{lacking:,} windows of the {split} split have no {self.options.label!r}. "
                "Drop them."
            )
        self._check_classes(split, counts)

    def with_luck(self, chance: float, horizons: float, rival: float) -> float:
        """One guess in twenty tells three sequences from three others, for a margin of a half."""
        return chance + 3 / horizons

    def can_evaluate(self, windows: Table) -> np.ndarray:
        return classes_of(self.options.label, windows[self.options.label])[1] >= 0

    def _check_classes(self, split: str, counts: Mapping[str, int]) -> None:
        if len(counts) == 1:
            raise self._unusable_split(split, f"have the class {listed(counts)}", counts)

    def _beside_best(
        self, values: Mapping[str, float], baselines: Mapping[str, Mapping[str, float]]
    ) -> dict[str, Score]:
        """Pairs the model's metrics with those of the baseline that is best in the first one."""
        best = max(baselines, key=lambda words: baselines[words][self.options.metrics[0]])
        return {name: Score(value, baselines[best][name], best) for name, value in values.items()}

    def _unusable_split(self, split: str, fact: str, counts: Mapping[str, int]) -> DataError:
        use = "learn" if split == "train" else "be evaluated"
        return DataError(
            f"all {sum(counts.values()):,} windows of the {split} split {fact}, so no model could "
            f"{use} on it. Choose a windows.split_at, or other splits, that give it each class."
        )


class _PrecisionRecallCurve:
    """Holds recall and precision with the threshold at each bin of logits, highest first."""

    def __init__(self, sums: Sums) -> None:
        positives, others = sums["positives"], sums["others"]
        bins = sorted({*positives, *others}, reverse=True)
        true_positives = np.cumsum([positives[logit_bin] for logit_bin in bins])
        false_positives = np.cumsum([others[logit_bin] for logit_bin in bins])
        self.recall = true_positives / max(true_positives[-1], 1)
        self.precision = true_positives / (true_positives + false_positives)
        self.chance = self.precision[-1]  # The share of positives.


def _count_at_one_half(by_bin: Mapping[int, int]) -> tuple[int, int]:
    """Counts the windows that are predicted positive and negative at a threshold of 0.5."""
    called = sum(count for logit_bin, count in by_bin.items() if logit_bin >= 0)
    return called, sum(by_bin.values()) - called


def _binary_metrics(sums: Sums) -> dict[str, float]:
    curve = _PrecisionRecallCurve(sums)
    true_positives, false_negatives = _count_at_one_half(sums["positives"])
    false_positives, true_negatives = _count_at_one_half(sums["others"])
    wrong, right = false_negatives + false_positives, true_positives + true_negatives
    return {
        "average_precision": np.diff(curve.recall, prepend=0) @ curve.precision,
        "recall": true_positives / max(true_positives + false_negatives, 1),
        "precision": true_positives / max(true_positives + false_positives, 1),
        "error_rate": wrong / (wrong + right),
    }


class Binary(Classifier):
    """Predicts whether a window is of the positive class."""

    def _check_positive(self, classes: Collection[str]) -> None:
        if spellings(self.options.positive).isdisjoint(classes):
            raise DataError("task.positive: " + unknown("class", self.options.positive, classes))

    def _check_classes(self, split: str, counts: Mapping[str, int]) -> None:
        positive = self.options.positive
        if split == "train" and len(counts) > 1:
            self._check_positive(counts)
        if spellings(positive).isdisjoint(counts):
            fact = f"are of {listed(counts, 5)}, and none of the positive class {positive!r}"
            raise self._unusable_split(split, fact, counts)
        super()._check_classes(split, counts)

    def head(self, recipe: Recipe, labels: LabelStatistics, model: ModelOptions) -> Head:
        classes = _training_classes(recipe, labels)
        self._check_positive(classes)
        positive = spellings(self.options.positive)
        return BinaryHead(recipe, classes, {name: int(name in positive) for name in classes})

    def sums(self, predictions: PredictedWindows) -> Sums:
        """Counts windows in bins of logits, since a rare class's probabilities all lie near 0."""
        probability = predictions.output("probability", 1)[:, 0].astype(np.float64)
        if np.isnan(probability).any():
            raise DataError("the model gives NaN as a probability.")
        probability = probability.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
        bins = np.floor(np.log(probability / (1 - probability)) * _BINS_PER_LOGIT).astype(int)
        is_positive = self._is_positive(predictions.windows[self.options.label])

        def counted(bins: np.ndarray) -> dict[str, collections.Counter[int]]:
            parts = {"positives": bins[is_positive], "others": bins[~is_positive]}
            return {name: collections.Counter(part.tolist()) for name, part in parts.items()}

        if (last := self.last_labels(predictions.windows)) is None:
            return counted(bins)
        repeated = counted(np.where(self._is_positive(last), 0, -1))
        return {**counted(bins), **{_LAST + name: counts for name, counts in repeated.items()}}

    def _is_positive(self, labels: Column) -> np.ndarray:
        names, codes = classes_of(self.options.label, labels)
        return np.isin([*names, _NO_CLASS], list(spellings(self.options.positive)))[codes]

    def scores(self, sums: Sums) -> dict[str, Score]:
        values = _binary_metrics(sums)
        baselines = {"chance": dict.fromkeys(values, _PrecisionRecallCurve(sums).chance)}
        if repeated := _of_last_labels(sums):
            baselines[LAST_LABEL] = _binary_metrics(repeated)
        return self._beside_best(values, baselines)

    def breakdown(self, sums: Sums) -> dict[str, Any]:
        curve = _PrecisionRecallCurve(sums)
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
            name: dict(zip(names, _count_at_one_half(sums[part]), strict=True))
            for name, part in zip(names, ("positives", "others"), strict=True)
        }
        return {"charts": [chart], "confusion": confusion}


class _ConfusionMatrix:
    """Counts each true class's windows: by predicted class, in all, and those predicted right."""

    def __init__(self, sums: Sums) -> None:
        self.confusion: dict[str, dict[str, int]] = {}
        for (truth, prediction), count in sorted(sums["pairs"].items()):
            self.confusion.setdefault(truth, {})[prediction] = count
        self.right = np.array([row.get(name, 0) for name, row in self.confusion.items()])
        self.sizes = np.array([sum(row.values()) for row in self.confusion.values()])

    def metrics(self, right: np.ndarray) -> dict[str, float]:
        """Scores predictions that get so many windows of each class right."""
        accuracy = right.sum() / self.sizes.sum()
        balanced = (right / self.sizes).mean()
        return {"balanced_accuracy": balanced, "accuracy": accuracy, "error_rate": 1 - accuracy}


class Multiclass(Classifier):
    """Predicts the class of a window."""

    def head(self, recipe: Recipe, labels: LabelStatistics, model: ModelOptions) -> Head:
        classes = _training_classes(recipe, labels)
        return MulticlassHead(recipe, classes, {name: unit for unit, name in enumerate(classes)})

    def sums(self, predictions: PredictedWindows) -> Sums:
        names, codes = classes_of(self.options.label, predictions.windows[self.options.label])

        def pairs_with(predicted: np.ndarray) -> collections.Counter[tuple[str, str]]:
            pairs: collections.Counter[tuple[str, str]] = collections.Counter()
            found = collections.Counter(zip(codes.tolist(), predicted.tolist(), strict=True))
            for (code, prediction), count in found.items():
                pairs[names[code], class_name(prediction)] += count
            return pairs

        sums = {"pairs": pairs_with(predictions.output("class", 1)[:, 0])}
        if (last := self.last_labels(predictions.windows)) is not None:
            last_names, last_codes = classes_of(self.options.label, last)
            sums[_LAST + "pairs"] = pairs_with(
                np.array([*last_names, _NO_CLASS], object)[last_codes]
            )
        return sums

    def scores(self, sums: Sums) -> dict[str, Score]:
        counts = _ConfusionMatrix(sums)
        commonest = np.where(np.arange(len(counts.sizes)) == counts.sizes.argmax(), counts.sizes, 0)
        baselines = {"always the commonest class": counts.metrics(commonest)}
        if repeated := _of_last_labels(sums):
            baselines[LAST_LABEL] = counts.metrics(_ConfusionMatrix(repeated).right)
        return self._beside_best(counts.metrics(counts.right), baselines)

    def breakdown(self, sums: Sums) -> dict[str, Any]:
        counts = _ConfusionMatrix(sums)
        groups = {
            name: {"windows": int(size), "right": int(right)}
            for name, size, right in zip(counts.confusion, counts.sizes, counts.right, strict=True)
        }
        return {"charts": [charts.bars("Windows by class", groups)], "confusion": counts.confusion}
