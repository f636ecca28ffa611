"""What the binary and the multi-class task share."""

from collections.abc import Iterable, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfx_sequences._src.columnar.classes import classes_of
from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.columnar.tensors import to_column
from tfx_sequences._src.errors import DataError, listed
from tfx_sequences._src.options.resample import class_name
from tfx_sequences._src.tf_ops.resample import prior_correction
from tfx_sequences.pipeline._src.tasks.base import Head, Task
from tfx_sequences.pipeline._src.training.plan import Plan

_MOST_CLASSES = 10_000
_NO_CLASS = ""  # Empty text is a missing value, so no class has this name.


def find_classes(label: str, answers: Iterable[tf.Tensor]) -> dict[str, Any]:
    """The label's value for each class, by the class's name, in the order of the values."""
    values: dict[str, Any] = {}
    for batch in answers:
        column = to_column(label, batch, len(batch))
        _, codes = classes_of(label, column)
        if (codes < 0).any():
            raise DataError(f"some training windows have no {label!r}. Drop them.")
        values.update({class_name(value): value for value in column.values.unique().to_pylist()})
        if len(values) > _MOST_CLASSES:
            raise DataError(f"{label!r} has over {_MOST_CLASSES:,} classes.")
    return {name: values[name] for name in sorted(values, key=values.__getitem__)}


class ClassifierHead(Head):
    """A layer of logits. Several classes may share a unit."""

    def __init__(self, classes: Mapping[str, Any], unit_of: Mapping[str, int], plan: Plan) -> None:
        """Takes `classes` from `find_classes`, and the unit for each of their names."""
        if len(classes) < 2:
            raise DataError(f"all training windows have the class {next(iter(classes))!r}.")
        self.units = max(unit_of.values()) + 1
        self.loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        self._values = list(classes.values())
        self._unit_of_value = [unit_of[name] for name in classes]

        self._correction: list[float] | None = None
        if plan.classes and plan.roles.weight:  # The weights have undone the resampling.
            self._correction = [0.0] * self.units
        elif plan.classes:
            counts = {name: count.model_dump() for name, count in plan.classes.items()}
            self._correction = prior_correction(counts, unit_of, self.units)

    def encode(self, answers: tf.Tensor) -> tf.Tensor:
        place = tf.argmax(answers == tf.constant(self._values, answers.dtype), axis=1)
        return tf.gather(self._unit_of_value, place)

    def eval_losses(self, answers: tf.Tensor, outputs: tf.Tensor) -> tf.Tensor:
        """The eval split is not resampled, so the logits are corrected for that."""
        seen = tf.reduce_any(answers == tf.constant(self._values, answers.dtype), axis=1)
        return self.loss.call(self.encode(answers), outputs + (self._correction or 0.0))[seen]

    def _probabilities(self, name: str, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        """Each unit's probability as `name`, and after resampling as `corrected_<name>` too."""
        probabilities = {name: tf.nn.softmax(logits)}
        if self._correction:
            probabilities[f"corrected_{name}"] = tf.nn.softmax(logits + self._correction)
        return probabilities


class Classifier(Task):
    """A task whose answer is a class."""

    SEQUENCE_METRIC = "error_rate"

    def count_answers(self, windows: Table) -> Mapping[str, int]:
        names, codes = classes_of(self.options.label, windows[self.options.label])
        if len(names) > _MOST_CLASSES:
            raise DataError(f"{self.options.label!r} has over {_MOST_CLASSES:,} classes.")
        counts = np.bincount(codes + 1, minlength=len(names) + 1).tolist()
        return dict(zip([_NO_CLASS, *names], counts, strict=True))

    def check_answers(self, split: str, counts: Mapping[str, int], is_learnt: bool) -> None:
        if split == "train" and not is_learnt:
            return
        if lacking := counts.get(_NO_CLASS):
            raise DataError(
                f"{lacking:,} windows of the {split} split have no {self.options.label!r}. "
                "Drop them."
            )
        self._check_classes(split, counts)

    def can_judge(self, windows: Table) -> np.ndarray:
        return classes_of(self.options.label, windows[self.options.label])[1] >= 0

    def _check_classes(self, split: str, counts: Mapping[str, int]) -> None:
        if len(counts) == 1:
            raise self._unfit(split, f"have the class {listed(counts)}", counts)

    def _unfit(self, split: str, fact: str, counts: Mapping[str, int]) -> DataError:
        use = "learn" if split == "train" else "be judged"
        return DataError(
            f"all {sum(counts.values()):,} windows of the {split} split {fact}, so no model could "
            f"{use} on it. Choose a windows.split_at, or other splits, that give it each class."
        )
