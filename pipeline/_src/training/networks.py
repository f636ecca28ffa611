"""The built-in Keras networks. Each ends in a plain layer, which a task's head interprets."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import numpy as np

from tfx_sequences.pipeline._src.config.sections import ModelOptions
from tfx_sequences.pipeline._src.tasks.base import Head
from tfx_sequences.pipeline._src.tasks.numeric import NumericHead
from tfx_sequences.pipeline._src.training.encoding import FromLastValue, InputEncoder

_KERNEL = 3


def build_network(
    encoder: InputEncoder, head: Head, options: ModelOptions, policy: str
) -> keras.Model:
    """Builds the network of `options.type`, whose hidden layers have this Keras dtype policy."""
    inputs = encoder.recipe.keras_inputs()
    forecast = head if isinstance(head, NumericHead) and encoder.target_channels else None
    builder = _NetworkBuilder(inputs, encoder, options, policy, head.units, forecast)
    builders = {"dense": builder.dense, "linear": builder.linear, "conv": builder.conv}
    return keras.Model(inputs, builders[options.type]())


@dataclasses.dataclass(frozen=True)
class _NetworkBuilder:
    """Has a method for each `model.type`, which returns the `[batch, units]` output.

    Attributes:
        forecast: the head, if the network can forecast from the targets' own history.
    """

    inputs: Mapping[str, Any]
    encoder: InputEncoder
    options: ModelOptions
    policy: str
    units: int
    forecast: NumericHead | None

    def dense(self) -> Any:
        """Builds a linear model of the flattened inputs, with a small network beside it."""
        hidden = flat = _flattened(self._all_encoded())
        for size in self.options.hidden_units:
            hidden = keras.layers.Dense(size, "relu", dtype=self.policy)(hidden)
        return _output_layer(self.units)(_joined([flat, hidden]) if hidden is not flat else flat)

    def linear(self) -> Any:
        """Builds one map over time for all targets, with linear terms for the other inputs."""
        if not self.forecast:
            return _output_layer(self.units)(_flattened(self._all_encoded()))
        output = self._map_over_time(self.forecast)
        others = self.encoder.encoded(self.inputs, "history", without=self.encoder.target_channels)
        parts = [*map(_recent_means, others), *self._known(), *self._static()]
        return output + _output_layer(self.units)(_flattened(parts)) if parts else output

    def conv(self) -> Any:
        """Builds causal convolutions over the history, and a small network for all inputs."""
        parts = self._static()
        for history in self.encoder.encoded(self.inputs, "history", changes=True):
            parts += self._convolved(history)
        hidden = _joined([*parts, *map(keras.layers.Flatten(), self._known())])
        for size in self.options.hidden_units:
            hidden = keras.layers.Dropout(self.options.dropout, dtype=self.policy)(hidden)
            hidden = keras.layers.Dense(size, "relu", dtype=self.policy)(hidden)
        hidden = keras.layers.Dropout(self.options.dropout, dtype=self.policy)(hidden)
        output = _output_layer(self.units)(hidden)
        if self.forecast:
            output += self._map_over_time(self.forecast)
            for known in self._known():
                output += self._effect_at_each_step(known, hidden, self.forecast)
        return output

    def _all_encoded(self) -> list[Any]:
        return [part for role in self.inputs for part in self.encoder.encoded(self.inputs, role)]

    def _known(self) -> list[Any]:
        return self.encoder.encoded(self.inputs, "known")

    def _static(self) -> list[Any]:
        """Hides a window's level from a forecast, which would learn a return to past levels."""
        levels = self.encoder.level_channels if self.forecast else ()
        return self.encoder.encoded(self.inputs, "static", without=levels)

    def _map_over_time(self, head: NumericHead) -> Any:
        """Forecasts each target as its last value plus a linear map of its own history."""
        encoder = self.encoder
        layer = FromLastValue(encoder.target_channels, head.mean, head.std, encoder.mask_channel)
        last, distances = layer(self.inputs["history"])
        # Neighbouring rows move together, so unscaled, a step of Adam would grow with the length.
        distances *= encoder.recipe.length**-0.25
        moves = _along_last_axis(_output_layer(head.steps * head.parts), distances)
        is_point = np.float32(np.arange(head.steps * head.parts) % head.parts == 0)
        shape = [-1, head.channels, head.steps, head.parts]
        by_target = keras.ops.reshape(moves + last * is_point, shape)
        return keras.layers.Flatten()(keras.ops.transpose(by_target, [0, 2, 1, 3]))

    def _convolved(self, history: Any) -> list[Any]:
        """Returns the last row of each layer. Each has half the rows of the one before it.

        That equals dilated convolutions, without the rows that the last does not depend on.
        """
        last_rows, filters, policy = [history[:, -1]], self.options.filters, self.policy
        while True:
            padding = (_KERNEL - 2 + history.shape[1] % 2, 0)
            padded = keras.layers.ZeroPadding1D(padding, dtype=policy)(history)
            layer = keras.layers.Conv1D(filters, _KERNEL, 2, activation="relu", dtype=policy)
            history = layer(padded)
            last_rows.append(history[:, -1])
            if history.shape[1] == 1:
                return last_rows

    def _effect_at_each_step(self, known: Any, hidden: Any, head: NumericHead) -> Any:
        """Returns what each step's own known values add. All steps share the weights."""
        width = self.options.filters
        context = keras.layers.Dense(width, dtype=self.policy)(hidden)[:, None]
        own = _along_last_axis(keras.layers.Dense(width, dtype=self.policy), known)
        features = _joined([keras.ops.relu(own + context), known])
        layer = _output_layer(head.units // head.steps)
        return keras.layers.Flatten()(_along_last_axis(layer, features))


def _recent_means(history: Any) -> Any:
    """Averages the last 1, 1, 2, 4, ... rows, which needs far fewer weights than the rows would."""
    length = history.shape[1]
    group = np.ceil(np.log2(np.arange(length, 0, -1))).astype(int)
    weights = np.eye(group[0] + 1, dtype=np.float32)[group]
    weights /= weights.sum(axis=0)
    by_channel = keras.ops.transpose(history, [0, 2, 1])
    return _along_last_axis(lambda rows: keras.ops.matmul(rows, weights), by_channel)


def _along_last_axis(layer: Callable[[Any], Any], values: Any) -> Any:
    """Applies a matrix product to `[batch, n, m]` values, as `[batch * n, m]`.

    On Intel processors, TensorFlow 2.16's oneDNN gets some products of rank 3 wrong, depending on
    the size of the batch. So no network may have one.
    """
    _, rows, width = values.shape
    result = layer(keras.ops.reshape(values, [-1, width]))
    return keras.ops.reshape(result, [-1, rows, result.shape[-1]])


def _output_layer(units: int) -> keras.layers.Dense:
    return keras.layers.Dense(units, kernel_initializer="zeros")


def _flattened(parts: Sequence[Any]) -> Any:
    return _joined([keras.layers.Flatten()(part) for part in parts])


def _joined(parts: Sequence[Any]) -> Any:
    return keras.layers.Concatenate()(list(parts)) if len(parts) > 1 else parts[0]
