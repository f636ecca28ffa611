"""What the binary and the multi-class task share."""

import abc
import collections
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.ops.resample import prior_correction
from tfx_sequences._src.options.resample import class_name
from tfx_sequences._src.records.classes import classes_of
from tfx_sequences._src.records.tensors import to_column
from tfx_sequences.pipeline._src.plan import Plan
from tfx_sequences.pipeline._src.tasks.base import Chart, Head, PredictedWindow, Sums, Task

_MOST_CLASSES = 10_000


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

    def _probabilities(self, name: str, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        """Each unit's probability as `name`, and after resampling as `corrected_<name>` too."""
        probabilities = {name: tf.nn.softmax(logits)}
        if self._correction:
            probabilities[f"corrected_{name}"] = tf.nn.softmax(logits + self._correction)
        return probabilities


class Classifier(Task):
    """A task whose answer is a class, and whose one chart is drawn from its sums."""

    @abc.abstractmethod
    def _chart(self, sums: Sums, title_note: str) -> Chart:
        """`title_note` ends the title, and says if the sums are of some windows only."""

    def charts(self, sample: Sequence[PredictedWindow], total: int) -> list[Chart]:
        sums: Sums = collections.Counter()
        for window in sample:
            sums.update(self.sums(window))
        note = f" ({len(sample):,} of {total:,} windows)" if len(sample) < total else ""
        return [self._chart(sums, note)]

    def _true_class(self, window: PredictedWindow) -> str:
        label = self.options.label
        values = np.ravel(window.features[label])
        if len(values) != 1:
            raise DataError(f"an eval window has {len(values)} values for {label!r}.")
        return class_name(values[0])
