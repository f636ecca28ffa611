"""What the forecast and the regression task share: the head, the loss and the quantiles."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import keras
import numpy as np
import tensorflow as tf

from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.errors import DataError, listed
from tfx_sequences._src.options.normalize import CENTER, SCALE
from tfx_sequences._src.recipe.recipe import Recipe
from tfx_sequences._src.tf_ops.normalize import denormalize
from tfx_sequences.pipeline._src.config.sections import AUTO, ModelOptions, TaskOptions
from tfx_sequences.pipeline._src.tasks.base import Head, PredictedWindows, Score, Sums, Task
from tfx_sequences.pipeline._src.tasks.statistics import LabelStatistics

FORECAST, QUANTILES, QUANTILE_LEVELS = "forecast", "quantiles", "quantile_levels"

_FEWEST_WINDOWS_BY_STEP = 50  # With fewer, all steps of the horizon are calibrated together.
_ROUNDING = 1e-5  # As a share of a window's greatest value.


def _split_outputs(outputs: tf.Tensor, levels: Sequence[float]) -> tuple[tf.Tensor, tf.Tensor]:
    """Splits the last layer into `[batch, value]` points and `[batch, value, level]` quantiles.

    A network gives each value's point, and then its quantiles as distances from that point.
    """
    parts = 1 + len(levels)
    outputs = tf.reshape(outputs, [-1, outputs.shape[1] // parts, parts])
    return outputs[..., 0], tf.stop_gradient(outputs[..., :1]) + outputs[..., 1:]


def _widths(points: tf.Tensor, quantiles: tf.Tensor) -> tf.Tensor:
    """Returns how far each value's quantiles lie from its point, as `[batch, value, 1]`."""
    return tf.reduce_mean(tf.abs(quantiles - points[..., None]), axis=2, keepdims=True)


class _PointAndQuantileLoss(keras.losses.Loss):
    """Adds the quantiles' pinball loss to the points' error."""

    def __init__(self, error: Callable[[tf.Tensor], tf.Tensor], levels: Sequence[float]) -> None:
        super().__init__(name="loss")
        self._error, self._levels = error, list(levels)

    def call(self, labels: tf.Tensor, outputs: tf.Tensor) -> tf.Tensor:
        points, quantiles = _split_outputs(outputs, self._levels)
        loss = tf.reduce_mean(self._error(labels - points), axis=1)
        if not self._levels:
            return loss
        above = labels[..., None] - quantiles
        pinball = above * self._levels + tf.nn.relu(-above)
        return loss + 2 * tf.reduce_mean(pinball, axis=[1, 2])  # At 0.5, that is the MAE.


class NumericHead(Head):
    """Standardises each channel of the labels, so that none dominates the loss.

    Attributes:
        steps, channels: the horizon or 1, and the values in each step.
        parts: the outputs for each value: its point, and its quantiles.
        mean, std: of each channel's training labels.
    """

    LEEWAY = 0.05

    def __init__(
        self,
        recipe: Recipe,
        labels: LabelStatistics,
        task: TaskOptions,
        model: ModelOptions,
        output: str,
    ) -> None:
        if labels.has_missing.any():
            raise DataError(
                f"some training windows have no finite {listed(task.labels)}. Drop them."
            )
        self._recipe, self._task, self._output, self._shape = recipe, task, output, labels.shape
        self._levels, self._point_is_median = task.quantiles, model.loss == "mae"
        self.mean, self.std = labels.mean, labels.std
        if task.targets and model.type == AUTO:  # Subtracting it would round small series away.
            self.mean = np.zeros_like(self.mean)
        self.steps, self.channels = math.prod(labels.shape[:-1]), labels.shape[-1]
        self.parts = 1 + len(self._levels)
        self.units = self.steps * self.channels * self.parts
        error = tf.abs if model.loss == "mae" else tf.square
        self.loss = _PointAndQuantileLoss(error, self._levels)
        self._shifts = np.zeros((self.steps * self.channels, len(self._levels)), np.float32)

    def encode(self, labels: tf.Tensor) -> tf.Tensor:
        scores = (tf.cast(labels, tf.float32) - self.mean) / self.std
        return tf.reshape(scores, [-1, self.steps * self.channels])

    def eval_losses(self, labels: tf.Tensor, outputs: tf.Tensor) -> tf.Tensor:
        encoded = self.encode(labels)
        return self.loss.call(encoded, outputs)[tf.reduce_all(tf.math.is_finite(encoded), axis=1)]

    def average(self, outputs: Sequence[tf.Tensor]) -> tf.Tensor:
        """Takes the median, which one network that goes astray on a strange window cannot move."""
        ranked = list(outputs)
        for last in range(len(ranked) - 1, 0, -1):  # For so few, this is much faster than tf.sort.
            for at in range(last):
                pair = ranked[at : at + 2]
                ranked[at : at + 2] = tf.minimum(*pair), tf.maximum(*pair)
        return (ranked[(len(ranked) - 1) // 2] + ranked[len(ranked) // 2]) / 2

    def calibration(self, labels: tf.Tensor, outputs: tf.Tensor) -> list[float]:
        """Finds how far each quantile must move to have its share of the labels below it.

        The distances are in widths of the band, so a wide band moves further than a narrow one.
        Steps 1, 2, 3 to 4, 5 to 8 and so on each have their own.
        """
        if not self._levels:
            return []
        points, quantiles = _split_outputs(outputs, self._levels)
        above = self.encode(labels)[..., None] - tf.sort(quantiles)
        misses = ratio(above.numpy(), _widths(points, quantiles).numpy())
        misses = misses.reshape(len(misses), self.steps, self.channels, -1)
        groups = doubling_groups(self.steps) * (len(misses) >= _FEWEST_WINDOWS_BY_STEP)
        shifts = np.zeros(misses.shape[1:])
        for group, channel, at in np.ndindex(groups[-1] + 1, *shifts.shape[1:]):
            some = misses[:, groups == group, channel, at]
            if len(some := some[np.isfinite(some)]):
                shift = np.quantile(some, self._levels[at], method="weibull")
                shifts[groups == group, channel, at] = shift
        return shifts.ravel().tolist()

    def calibrate(self, calibration: Sequence[float]) -> None:
        if calibration:
            self._shifts = np.array(calibration, np.float32).reshape(self._shifts.shape)

    def decode(self, outputs: tf.Tensor, features: Mapping[str, Any]) -> dict[str, tf.Tensor]:
        points, quantiles = _split_outputs(outputs, self._levels)
        if self._levels:
            quantiles = tf.sort(quantiles) + self._shifts * _widths(points, quantiles)
            quantiles = self._without_crossing(quantiles, points)
        values = tf.concat([points[..., None], quantiles], axis=2)
        values = tf.reshape(values, [-1, *self._shape, self.parts])
        values = self._recipe.denormalize(values * self.std[:, None] + self.mean[:, None], features)
        if self._task.bounds.min is None:
            values = self._without_new_negatives(values, features)
        bounds = self._task.bounds
        values = values if bounds.min is None else tf.maximum(values, bounds.min)
        values = values if bounds.max is None else tf.minimum(values, bounds.max)
        has_target_axis = isinstance(self._task.target, tuple)  # The config gives a list.
        shape = [self.steps, self.channels] if has_target_axis else [self.steps * self.channels]
        values = tf.reshape(values, [-1, *shape, self.parts])
        if not self._levels:
            return {self._output: values[..., 0]}
        levels = tf.tile([self._levels], [tf.shape(outputs)[0], 1])
        return {self._output: values[..., 0], QUANTILES: values[..., 1:], QUANTILE_LEVELS: levels}

    def _without_new_negatives(self, values: tf.Tensor, features: Mapping[str, Any]) -> tf.Tensor:
        """Clips at 0 what was never negative: neither in training, nor in this window's history."""
        raw = self._recipe._preprocessor.normalizers.raw_features
        channels = tf.unstack(values, axis=-2)
        for at, label in enumerate(self._recipe.channels["answers"]):
            history = raw[label].future_of if label in raw else None
            lows = [raw[name].low for name in (label, history) if name in raw]
            if not lows or any(low is None or low < 0 for low in lows):
                continue
            clipped = tf.maximum(channels[at], 0.0)
            if history and history in features:
                went_negative = tf.reshape(_has_negative(features, history), [-1, 1, 1])
                went_negative = went_negative if clipped.shape.rank == 3 else went_negative[:, 0]
                clipped = tf.where(went_negative, channels[at], clipped)
            channels[at] = clipped
        return tf.stack(channels, axis=-2)

    def _without_crossing(self, quantiles: tf.Tensor, points: tf.Tensor) -> tf.Tensor:
        """Sorts the quantiles. With the loss `mae` the point is the median, and counts too."""
        quantiles, points = tf.sort(quantiles), points[..., None]
        if not self._point_is_median:
            return quantiles
        levels = np.array(self._levels)
        quantiles = tf.where(levels <= 0.5, tf.minimum(quantiles, points), quantiles)
        return tf.where(levels >= 0.5, tf.maximum(quantiles, points), quantiles)


def _has_negative(features: Mapping[str, Any], name: str) -> tf.Tensor:
    """Marks the windows in which a feature, which may have been normalised, is below 0."""
    values = tf.cast(features[name], tf.float32)
    values = values.to_tensor() if isinstance(values, tf.RaggedTensor) else values
    if name + CENTER in features:
        values = denormalize(values, features[name + CENTER], features[name + SCALE])
    values = tf.where(tf.math.is_finite(values), values, 0.0)
    return tf.reduce_min(values, axis=1) < -_ROUNDING * tf.reduce_max(values, axis=1)


def doubling_groups(count: int) -> np.ndarray:
    """Numbers so many places in groups of 1, 1, 2, 4, 8 and so on."""
    return np.ceil(np.log2(np.arange(1, count + 1))).astype(int)


def as_matrix(windows: Table, name: str) -> np.ndarray:
    """Returns a feature as `[windows, values]`, with NaN for a window that lacks it."""
    column = windows[name]
    width = int(column.lengths.max(initial=0))
    if column.kind == "text":
        raise DataError(f"{name!r} is text, but this task needs numbers.")
    if column.width:
        return column.numpy().reshape(-1, width).astype(np.float64)
    if ((column.lengths != width) & (column.lengths > 0)).any():
        raise DataError(f"{name!r} varies in length, so it cannot be scored.")
    numbers = np.full((windows.rows, width), np.nan)
    if width:
        numbers[column.lengths > 0] = column.numpy().reshape(-1, width)
    return numbers


class Numeric(Task):
    """A task that predicts numbers, which the model serves under the name `OUTPUT`."""

    OUTPUT: ClassVar[str]
    LOWER_IS_BETTER = True
    DRAWS_WINDOWS = True

    def head(self, recipe: Recipe, labels: LabelStatistics, model: ModelOptions) -> Head:
        return NumericHead(recipe, labels, self.options, model, self.OUTPUT)

    def with_luck(self, chance: float, horizons: float, rival: float) -> float:
        """On three horizons of a random walk, the best of a few networks can gain 40% in each."""
        return max(chance, 1.4 * rival / horizons)

    def _quantile_sums(
        self, predictions: PredictedWindows, labels: np.ndarray, known: np.ndarray
    ) -> Sums:
        """Counts the `known` labels at or below each quantile, and between the outermost two."""
        levels = len(self.options.quantiles)
        if not levels or not labels.size or QUANTILES not in predictions.outputs:
            return {}
        quantiles = predictions.output(QUANTILES, labels[0].size * levels)
        quantiles, truth = quantiles.reshape(*labels.shape, levels)[known], labels[known]
        within = (truth >= quantiles[:, 0]) & (truth <= quantiles[:, -1])
        return {"below": (truth[:, None] <= quantiles).sum(axis=0), "within": within.sum()}

    def _coverage(self, sums: Sums, count: float) -> dict[str, Score]:
        levels = self.options.quantiles
        if len(levels) < 2:
            return {}
        words = f"what {levels[0]:.0%} to {levels[-1]:.0%} should cover"
        covered = ratio(sums.get("within", np.nan), count)
        return {"coverage": Score(covered, levels[-1] - levels[0], words)}

    def _by_quantile(self, sums: Sums, count: float) -> dict[str, Any]:
        if "below" not in sums:
            return {}
        shares = ratio(sums["below"], count).tolist()
        levels = [f"{level:g}" for level in self.options.quantiles]
        return {"by_quantile": dict(zip(levels, shares, strict=True))}


def ratio(total: Any, count: Any) -> Any:
    """Divides without a warning: 0 over 0 is NaN, and more than 0 is infinite."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.divide(total, count)
