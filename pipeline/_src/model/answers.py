"""What the model learns in each task, and how its last layer becomes an answer."""

import abc
import collections
import math
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfx_sequences import ops
from tfx_sequences._src.errors import DataError, unknown
from tfx_sequences._src.options.normalize import CENTER, SCALE
from tfx_sequences._src.options.resample import class_name
from tfx_sequences._src.records.classes import classes_of
from tfx_sequences._src.records.tensors import to_column
from tfx_sequences.pipeline._src.config import Task

_MOST_CLASSES = 10_000


class Head(abc.ABC):
    """Is made from one pass over the training answers."""

    units: int
    loss: Any

    @abc.abstractmethod
    def encode(self, answers: tf.Tensor) -> tf.Tensor:
        """Answers as the loss takes them."""

    @abc.abstractmethod
    def decode(self, outputs: tf.Tensor, features: Mapping[str, Any]) -> dict[str, tf.Tensor]:
        """The serving signature's outputs, given the normalised features."""


class Classifier(Head):
    def __init__(self, task: Task, answers: tf.data.Dataset, plan: Mapping[str, Any]) -> None:
        values: dict[str, Any] = {}
        for batch in answers:
            column = to_column(task.label, batch, len(batch))
            if (classes_of(task.label, column)[1] < 0).any():
                raise DataError(f"some training windows have no {task.label!r}. Drop them.")
            values.update({class_name(v): v for v in column.values.unique().to_pylist()})
            if len(values) > _MOST_CLASSES:
                raise DataError(f"{task.label!r} has over {_MOST_CLASSES:,} classes.")
        self._names = sorted(values, key=values.__getitem__)
        self._values = np.array([values[name] for name in self._names])
        self._positive = task.positive if task.type == "binary" else None
        if self._positive and self._positive not in values:
            raise DataError("task.positive: " + unknown("class", self._positive, values))
        if len(values) < 2:
            raise DataError(f"all training windows have the class {self._names[0]!r}.")

        self.units = 2 if self._positive else len(values)
        self.loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        self._index = [
            int(n == self._positive) if self._positive else i for i, n in enumerate(self._names)
        ]
        self._correction = self._log_prior_ratio(plan) if plan.get("classes") else None

    def _log_prior_ratio(self, plan: Mapping[str, Any]) -> list[float]:
        """What to add to each logit to undo the resampling, unless weights have undone it."""
        counts: Any = collections.defaultdict(collections.Counter)
        for name, index in zip(self._names, self._index, strict=True):
            counts[index].update(plan["classes"][name])
        ratios = [counts[i]["before"] / counts[i]["after"] for i in range(self.units)]
        return [0.0 if plan["weight"] else math.log(ratio) for ratio in ratios]

    def encode(self, answers: tf.Tensor) -> tf.Tensor:
        place = tf.argmax(answers == tf.constant(self._values.tolist(), answers.dtype), axis=1)
        return tf.gather(self._index, place)

    def decode(self, outputs: tf.Tensor, features: Mapping[str, Any]) -> dict[str, tf.Tensor]:
        logits = {"": outputs}
        if self._correction:
            logits["corrected_"] = outputs + self._correction
        if self._positive:
            return {f"{k}probability": tf.nn.softmax(v)[:, 1:] for k, v in logits.items()}
        return {
            **{f"{k}probabilities": tf.nn.softmax(v) for k, v in logits.items()},
            "class": tf.gather(self._names, tf.argmax(outputs, axis=1))[:, None],
            "classes": tf.tile([self._names], [tf.shape(outputs)[0], 1]),
        }


class Forecaster(Head):
    """Learns standardised answers, so that one learning rate suits any unit."""

    def __init__(self, task: Task, answers: tf.data.Dataset, plan: Mapping[str, Any]) -> None:
        sample = np.concatenate(list(answers.take(50).as_numpy_iterator())).astype(np.float64)
        if not np.isfinite(sample).all():
            raise DataError(f"some training windows have no finite {task.answer!r}. Drop them.")
        self._mean, self._std = float(sample.mean()), float(sample.std()) or 1.0
        self._target = task.target or ""
        self._normalized = self._target in plan.get("normalize", {}).get("features", ())
        self.units, self.loss = sample.shape[1], keras.losses.MeanAbsoluteError()

    def encode(self, answers: tf.Tensor) -> tf.Tensor:
        return (tf.cast(answers, tf.float32) - self._mean) / self._std

    def decode(self, outputs: tf.Tensor, features: Mapping[str, Any]) -> dict[str, tf.Tensor]:
        forecast = outputs * self._std + self._mean
        if self._normalized:
            center, scale = features[self._target + CENTER], features[self._target + SCALE]
            forecast = ops.denormalize(forecast, center, scale)
        return {"forecast": forecast}
