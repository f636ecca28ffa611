"""What forecasts and regressions share: their answers are numbers."""

import abc
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.errors import DataError, listed
from tfx_sequences.pipeline._src.tasks.base import Head, Predicted, Score, Sums, Task
from tfx_sequences.pipeline._src.training.plan import Plan
from tfx_sequences.pipeline._src.training.spreads import Spreads

QUANTILES, QUANTILE_LEVELS = "quantiles", "quantile_levels"
_NOT_FINITE = "not finite"


def _parts(outputs: tf.Tensor, levels: Sequence[float]) -> tuple[tf.Tensor, tf.Tensor]:
    """`[batch, values]` points, and `[batch, values, level]` quantiles.

    A network gives each value's point, and then its quantiles as distances from that point.
    """
    parts = 1 + len(levels)
    outputs = tf.reshape(outputs, [-1, outputs.shape[1] // parts, parts])
    return outputs[..., 0], tf.stop_gradient(outputs[..., :1]) + outputs[..., 1:]


class _Loss(keras.losses.Loss):
    """The points' absolute or squared error, and the quantiles' pinball loss."""

    def __init__(self, is_squared: bool, levels: Sequence[float]) -> None:
        super().__init__(name="loss")
        self._error, self._levels = tf.square if is_squared else tf.abs, list(levels)

    def call(self, answers: tf.Tensor, outputs: tf.Tensor) -> tf.Tensor:
        points, quantiles = _parts(outputs, self._levels)
        loss = tf.reduce_mean(self._error(answers - points), axis=1)
        if not self._levels:
            return loss
        above = answers[..., None] - quantiles
        pinball = above * self._levels + tf.nn.relu(-above)
        return loss + 2 * tf.reduce_mean(pinball, axis=[1, 2])  # At 0.5, that is the MAE.


class NumericHead(Head):
    """Learns each channel in units of its spread, so that none drowns the others.

    Attributes:
        channels: the feature behind each value of a step.
        steps: the horizon, or 1.
        parts: the outputs for each value: its point, and its quantiles.
        mean, std: of each channel's training answers.
    """

    OUTPUT: str

    def __init__(self, answers: Iterable[tf.Tensor], channels: Sequence[str], plan: Plan) -> None:
        # All the answers count: in whatever order a later run reads them, they must be encoded
        # as they were for the checkpoint that it resumes.
        spreads = Spreads(len(channels))
        for batch in answers:
            values = np.asarray(batch, np.float64)
            if not np.isfinite(values).all():
                raise DataError(
                    f"some training windows have no finite {listed(plan.roles.answers)}. Drop them."
                )
            spreads.add(values)
            self.steps = values.shape[1] // len(channels)
        self.channels, self.mean, self.std = list(channels), spreads.mean, spreads.std
        self._plan, self._levels = plan, plan.task.quantiles
        self.parts = 1 + len(self._levels)
        self.units = self.steps * len(channels) * self.parts
        self.loss = _Loss(plan.model.loss == "mse", self._levels)

    def encode(self, answers: tf.Tensor) -> tf.Tensor:
        mean, std = (np.tile(part, self.steps) for part in (self.mean, self.std))
        return (tf.cast(answers, tf.float32) - mean) / std

    def eval_losses(self, answers: tf.Tensor, outputs: tf.Tensor) -> tf.Tensor:
        encoded = self.encode(answers)
        return self.loss.call(encoded, outputs)[tf.reduce_all(tf.math.is_finite(encoded), axis=1)]

    def decode(self, outputs: tf.Tensor, features: Mapping[str, Any]) -> dict[str, tf.Tensor]:
        points, quantiles = _parts(outputs, self._levels)
        values = tf.concat([points[..., None], self._uncrossed(quantiles, points)], axis=2)
        values = tf.reshape(values, [-1, self.steps, len(self.channels), self.parts])
        values = self._in_real_units(values * self.std[:, None] + self.mean[:, None], features)
        bounds = self._plan.task.bounds
        values = values if bounds.min is None else tf.maximum(values, bounds.min)
        values = values if bounds.max is None else tf.minimum(values, bounds.max)
        if not isinstance(self._plan.task.target, tuple):  # Only a list gives an axis of targets.
            values = tf.reshape(values, [-1, self.steps * len(self.channels), self.parts])
        if not self._levels:
            return {self.OUTPUT: values[..., 0]}
        levels = tf.tile([self._levels], [tf.shape(outputs)[0], 1])
        return {self.OUTPUT: values[..., 0], QUANTILES: values[..., 1:], QUANTILE_LEVELS: levels}

    def _uncrossed(self, quantiles: tf.Tensor, points: tf.Tensor) -> tf.Tensor:
        """In rising order. With the loss `mae` the point is the median, and takes its place too."""
        if not self._levels:
            return quantiles
        quantiles, points = tf.sort(quantiles), points[..., None]
        if self._plan.model.loss != "mae":
            return quantiles
        levels = np.array(self._levels)
        quantiles = tf.where(levels <= 0.5, tf.minimum(quantiles, points), quantiles)
        return tf.where(levels >= 0.5, tf.maximum(quantiles, points), quantiles)

    @abc.abstractmethod
    def _in_real_units(self, values: tf.Tensor, features: Mapping[str, Any]) -> tf.Tensor:
        """Undoes BatchNormalizer, for `[batch, step, channel, part]` values."""


def numbers_of(windows: Table, name: str) -> np.ndarray:
    """`[windows, values]`, with NaN for a window that lacks the feature."""
    column = windows[name]
    width = int(column.lengths.max(initial=0))
    if column.kind == "text":
        raise DataError(f"{name!r} is text, but this task needs numbers.")
    if ((column.lengths != width) & (column.lengths > 0)).any():
        raise DataError(f"{name!r} varies in length, so it cannot be scored.")
    numbers = np.full((windows.rows, width), np.nan)
    if width:
        numbers[column.lengths > 0] = column.numpy().reshape(-1, width)
    return numbers


class Numeric(Task):
    LOWER_IS_BETTER = True
    DRAWS_WINDOWS = True

    def count_answers(self, windows: Table) -> Mapping[str, int]:
        answers = [numbers_of(windows, name) for name in self.options.answers]
        finite = [np.isfinite(part).all(axis=1) & bool(part.size) for part in answers]
        whole = int(np.all(finite, axis=0).sum())
        return {"finite": whole, _NOT_FINITE: windows.rows - whole}

    def check_answers(self, split: str, counts: Mapping[str, int], is_learnt: bool) -> None:
        if split == "train" and is_learnt and (lacking := counts.get(_NOT_FINITE)):
            raise DataError(
                f"{lacking:,} windows of the train split have no finite "
                f"{listed(self.options.answers)}. Drop them."
            )

    def _quantile_sums(self, predicted: Predicted, answers: np.ndarray, known: np.ndarray) -> Sums:
        """Counts of `known` answers: at or below each quantile, and within the outermost two."""
        levels = len(self.options.quantiles)
        if not levels or not answers.size or QUANTILES not in predicted.outputs:
            return {}
        quantiles = predicted.output(QUANTILES, answers[0].size * levels)
        quantiles, truth = quantiles.reshape(*answers.shape, levels)[known], answers[known]
        within = (truth >= quantiles[:, 0]) & (truth <= quantiles[:, -1])
        return {"below": (truth[:, None] <= quantiles).sum(axis=0), "within": within.sum()}

    def _coverage(self, sums: Sums, count: float) -> dict[str, Score]:
        levels = self.options.quantiles
        if len(levels) < 2:
            return {}
        words = f"what {levels[0]:.0%} to {levels[-1]:.0%} should cover"
        return {
            "coverage": Score(
                ratio(sums.get("within", np.nan), count), levels[-1] - levels[0], words
            )
        }

    def _by_quantile(self, sums: Sums, count: float) -> dict[str, Any]:
        if "below" not in sums:
            return {}
        shares = ratio(sums["below"], count).tolist()
        return {
            "by_quantile": {
                f"{q:g}": s for q, s in zip(self.options.quantiles, shares, strict=True)
            }
        }


def ratio(total: Any, count: Any) -> Any:
    """NaN for 0 over 0, and infinite for more."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.divide(total, count)
