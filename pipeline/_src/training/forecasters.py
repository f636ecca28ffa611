"""The networks among which `model.type: auto` chooses for a forecast, and the baseline as one.

Each sees a target's history in units of that window's own size or spread, and forecasts in the
same units. So one set of weights suits series of any level, and a trend may go on for ever.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Literal

import keras
import numpy as np
import tensorflow as tf

from tfx_sequences.pipeline._src.config.scoring import ScoringOptions
from tfx_sequences.pipeline._src.tasks.naive import season_rows
from tfx_sequences.pipeline._src.tasks.numeric import NumericHead
from tfx_sequences.pipeline._src.training.encoding import last_present, present_values
from tfx_sequences.pipeline._src.training.networks import (
    NetworkBuilder,
    along_last_axis,
    flattened,
    joined,
    output_layer,
    recent_means,
)

_WIDE, _NARROW = (128, 128), (64, 64)
_MOST_SEASONS_BACK = 8
_ROUNDING = 1e-6  # A spread below this share of the values is float32's rounding.


class _TargetLayer(keras.layers.Layer):
    """A layer that reads the targets' histories."""

    def __init__(self, builder: NetworkBuilder) -> None:
        super().__init__()
        self._channels, self._mask_channel = (
            builder.encoder.target_channels,
            builder.encoder.mask_channel,
        )

    def _targets(self, history: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the values as `[batch, target, row]`, with 0 for a gap, and marks the others."""
        values, present = present_values(history, self._channels, self._mask_channel)
        values = tf.where(present, values, 0.0)
        return tf.transpose(values, [0, 2, 1]), tf.transpose(present, [0, 2, 1])


def _mean(values: tf.Tensor, present: tf.Tensor) -> tf.Tensor:
    count = tf.reduce_sum(tf.cast(present, tf.float32), axis=2, keepdims=True)
    return tf.reduce_sum(tf.where(present, values, 0.0), axis=2, keepdims=True) / tf.maximum(
        count, 1
    )


class _InOwnUnits(_TargetLayer):
    """Returns the targets' scaled histories, and their centres and scales.

    A gap is at the centre. A flat history has the scale 0, so it is forecast to stay as it is.
    """

    def __init__(
        self,
        builder: NetworkBuilder,
        center: Literal["mean", "last"],
        scale: Literal["spread", "size"],
    ) -> None:
        super().__init__(builder)
        self._center, self._scale = center, scale

    def call(self, history: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        values, present = self._targets(history)
        mean, size = _mean(values, present), _mean(tf.abs(values), present)
        spread = _mean(tf.abs(values - mean), present)
        center = mean if self._center == "mean" else last_present(values, present)
        scale = tf.where(
            spread > _ROUNDING * size, spread if self._scale == "spread" else size, 0.0
        )
        return tf.where(present, tf.math.divide_no_nan(values - center, scale), 0.0), center, scale


class _AsOutputs(keras.layers.Layer):
    """Turns `[batch, target, step, part]` moves from the centre into the head's outputs.

    The gradient ignores the scale. For an absolute error that is the same as dividing each window's
    error by its scale, so a calm series counts as much as a lively one.
    """

    def __init__(self, head: NumericHead) -> None:
        super().__init__()
        self._head = head

    def call(self, moves: tf.Tensor, centers: tf.Tensor, scales: tf.Tensor) -> tf.Tensor:
        head = self._head
        moves = tf.reshape(moves, [-1, head.channels, head.steps, head.parts])
        is_point = np.float32(np.arange(head.parts) == 0)
        values = moves * scales[..., None] + centers[..., None] * is_point
        only_gradient = (moves - tf.stop_gradient(moves)) * tf.sign(scales)[..., None]
        outputs = tf.stop_gradient(values / head.std[:, None, None]) + only_gradient
        return tf.reshape(tf.transpose(outputs, [0, 2, 1, 3]), [-1, head.units])


class _Repeated(_TargetLayer):
    """Returns each target's last season over the horizon, and its mean change from row to row."""

    def __init__(self, builder: NetworkBuilder, rows: np.ndarray) -> None:
        super().__init__(builder)
        self._rows = rows

    def call(self, history: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        values, present = self._targets(history)
        repeated, is_known = (
            tf.stack(
                [tf.gather(part[:, at], rows, axis=1) for at, rows in enumerate(self._rows)], 1
            )
            for part in (values, present)
        )
        changes = tf.abs(values[..., 1:] - values[..., :-1])
        return (
            tf.where(is_known, repeated, last_present(values, present)),
            _mean(changes, present[..., 1:] & present[..., :-1]),
        )


@dataclasses.dataclass(frozen=True)
class Forecasters:
    """Has a method for each `Architecture`. All targets share the weights for their histories."""

    head: NumericHead
    scoring: ScoringOptions

    def linear(self, builder: NetworkBuilder) -> Any:
        """Builds a linear map from the last value, with terms for each step's known values."""
        scaled, *units = _InOwnUnits(builder, "last", "spread")(builder.inputs["history"])
        moves = self._map_over_time(scaled)
        for known in builder.encoded("known", calendar=False):
            effects = along_last_axis(output_layer(self.head.channels * self.head.parts), known)
            effects = keras.ops.reshape(
                effects, [-1, known.shape[1], moves.shape[1], self.head.parts]
            )
            moves += keras.ops.reshape(
                keras.ops.transpose(effects, [0, 2, 1, 3]), [-1, *moves.shape[1:]]
            )
        return _AsOutputs(self.head)(moves, *units)

    def dense(self, builder: NetworkBuilder) -> Any:
        """Builds that map on shares of the window's level, beside a small network on all inputs."""
        scaled, *units = _InOwnUnits(builder, "mean", "size")(builder.inputs["history"])
        first_step = [known[:, 0] for known in builder.encoded("known")]
        others = [*self._context(builder), *first_step, *builder.encoded("known", calendar=False)]
        inputs, layer = scaled, output_layer(self.head.steps * self.head.parts)
        if others:
            inputs = joined([scaled, keras.layers.RepeatVector(scaled.shape[1])(flattened(others))])
        network = along_last_axis(lambda rows: layer(builder.hidden_layers(rows, _WIDE)), inputs)
        return _AsOutputs(self.head)(self._map_over_time(scaled) + network, *units)

    def seasonal(self, builder: NetworkBuilder) -> Any:
        """Builds corrections of the last season, from earlier ones and from the growth since.

        It has few weights, and starts out as that baseline, so it suits short series.
        """
        head, ops, season = self.head, keras.ops, max(self.scoring.seasons)
        scaled, *units = _InOwnUnits(builder, "mean", "spread")(builder.inputs["history"])
        length = scaled.shape[2]
        rows = season_rows(length, season, self.scoring.lead, head.steps)
        repeated = ops.take(scaled, rows[:, None], axis=2)
        parts = [ops.take(scaled, self._seasonal_rows(length), axis=2) - repeated]
        parts += [known[:, None] for known in builder.encoded("known", calendar=False)]
        moves = ops.pad(repeated, [[0, 0], [0, 0], [0, 0], [0, head.parts - 1]])
        if length > season:
            growth = ops.transpose(scaled[:, :, season:] - scaled[:, :, :-season], [0, 2, 1])
            growth = recent_means(growth)
            parts.append(growth[:, :, None])
            by_step = along_last_axis(output_layer(head.steps * head.parts), growth)
            moves += ops.reshape(by_step, [-1, *moves.shape[1:]])
        return _AsOutputs(head)(
            moves + self._at_each_step(parts, scaled, output_layer(head.parts)), *units
        )

    def stepwise(self, builder: NetworkBuilder) -> Any:
        """Builds one network for all steps, on each step's own known values and earlier seasons."""
        head, ops = self.head, keras.ops
        scaled, *units = _InOwnUnits(builder, "mean", "spread")(builder.inputs["history"])
        by_row, length = ops.transpose(scaled, [0, 2, 1]), scaled.shape[2]
        parts = [recent_means(by_row)[:, :, None]]
        if seasons := self.scoring.seasons:
            season_before = ops.take(by_row, (np.arange(length) - max(seasons)).clip(0), axis=1)
            parts.append(recent_means(season_before)[:, :, None])
            parts.append(ops.take(scaled, self._seasonal_rows(length), axis=2))
        parts += [known[:, None] for known in builder.encoded("known")]
        parts += [flattened([part])[:, None, None] for part in self._context(builder)]
        ahead = np.arange(1, head.steps + 1, dtype=np.float32)[:, None]
        parts.append(np.hstack([ahead / head.steps, 1 / ahead])[None, None])

        def network(rows: Any) -> Any:
            return output_layer(head.parts)(joined([rows, builder.hidden_layers(rows, _NARROW)]))

        return _AsOutputs(head)(self._at_each_step(parts, scaled, network), *units)

    def baseline(self, seasons: Sequence[int], builder: NetworkBuilder) -> Any:
        """Repeats a season of each target. Its band is a guess until it is calibrated."""
        head, scoring, recipe = self.head, self.scoring, builder.encoder.recipe
        season_of = dict(zip(scoring.task.labels, seasons, strict=True))
        rows = [
            season_rows(recipe.length, season_of[name], scoring.lead, head.steps)
            for name in recipe.channels["answers"]
        ]
        repeated, changes = _Repeated(builder, np.array(rows))(builder.inputs["history"])
        spread = np.tile(np.float32([0.5, *scoring.task.quantiles]) - 0.5, head.steps)
        return _AsOutputs(head)(0 * changes + spread, repeated, changes)

    def _map_over_time(self, scaled: Any) -> Any:
        # Neighbouring rows move together, so unscaled, a step of Adam would grow with the length.
        layer = output_layer(self.head.steps * self.head.parts)
        return along_last_axis(layer, scaled * scaled.shape[2] ** -0.25)

    def _at_each_step(self, parts: Sequence[Any], scaled: Any, layer: Callable[[Any], Any]) -> Any:
        """Applies a layer to parts that broadcast to `[batch, target, step, n]`."""
        head, ops = self.head, keras.ops
        zeros = ops.tile(0 * scaled[:, :, :1, None], [1, 1, head.steps, 1])
        values = joined([zeros + part for part in parts])
        moves = layer(ops.reshape(values, [-1, values.shape[-1]]))
        return ops.reshape(moves, [-1, head.channels, head.steps, head.parts])

    def _context(self, builder: NetworkBuilder) -> list[Any]:
        """Returns the static inputs, and the recent means of the other features' histories."""
        others = builder.encoded("history", builder.encoder.target_channels)
        return [*map(recent_means, others), *builder.static()]

    def _seasonal_rows(self, length: int) -> np.ndarray:
        """Returns for each step the rows at its point of earlier seasons, with their neighbours."""
        rows = [
            season_rows(length, season, self.scoring.lead, self.head.steps) - back * season + beside
            for season in self.scoring.seasons
            for back in range(min(length // season, _MOST_SEASONS_BACK))
            for beside in (-1, 0, 1)
        ]
        return np.transpose(rows).clip(0, length - 1)
