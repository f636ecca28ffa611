"""The built-in Keras networks that `model.type` names."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import numpy as np

from tfx_sequences._src.columnar.vocabulary import FIRST
from tfx_sequences._src.recipe.recipe import Recipe
from tfx_sequences._src.recipe.stored import INPUT_ROLES
from tfx_sequences.pipeline._src.config.sections import AUTO, ModelOptions
from tfx_sequences.pipeline._src.tasks.base import Head
from tfx_sequences.pipeline._src.tasks.numeric import NumericHead, doubling_groups
from tfx_sequences.pipeline._src.training.encoding import FromLastValue, InputEncoder

_KERNEL = 3
_MOST_DIMENSIONS, _FEWEST_DIMENSIONS = 32, 4
_MOST_EMBEDDING_WEIGHTS = 4_000_000  # Adam updates all of them in every step.


def _embedding(cardinality: int) -> keras.layers.Embedding:
    """Makes a layer whose vectors for missing and unseen values start at 0, and so are neutral."""

    def initial(shape: Sequence[int], dtype: Any = None) -> Any:
        known = keras.random.normal((shape[0] - FIRST, shape[1]), stddev=0.1, dtype=dtype)
        return keras.ops.pad(known, [[FIRST, 0], [0, 0]])

    wanted = min(
        _MOST_DIMENSIONS, math.isqrt(4 * cardinality), _MOST_EMBEDDING_WEIGHTS // cardinality
    )
    return keras.layers.Embedding(cardinality, max(wanted, _FEWEST_DIMENSIONS), initial)


Architecture = Callable[["NetworkBuilder"], Any]  # Returns the `[batch, units]` output.


def build_network(
    architecture: Architecture,
    encoder: InputEncoder,
    head: Head,
    options: ModelOptions,
    policy: str,
) -> keras.Model:
    """Builds a network whose hidden layers have this Keras dtype policy."""
    inputs = encoder.recipe.keras_inputs()
    forecast = head if isinstance(head, NumericHead) and encoder.target_channels else None
    embedded = _embedded(encoder.recipe, inputs)
    builder = NetworkBuilder(inputs, embedded, encoder, options, policy, head.units, forecast)
    return keras.Model(inputs, architecture(builder))


def _embedded(recipe: Recipe, inputs: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Returns the categories' vectors by role, as further channels. A vocabulary has one layer."""
    layers: dict[str | None, keras.layers.Embedding] = {}
    by_role: dict[str, list[Any]] = {role: [] for role in INPUT_ROLES}
    for name in recipe.categorical:
        feature = recipe.features[name]
        if feature.vocabulary not in layers:
            layers[feature.vocabulary] = _embedding(recipe.cardinality(name))
        rows = () if feature.role == "static" else inputs[name].shape[1:2]
        vectors = layers[feature.vocabulary](inputs[name])
        by_role[feature.role].append(keras.layers.Reshape((*rows, -1))(vectors))
    return by_role


@dataclasses.dataclass(frozen=True)
class NetworkBuilder:
    """Holds what an `Architecture` is built from, and has a method for each general one.

    Attributes:
        embedded: the categorical inputs' vectors, by role.
        forecast: the head, if the network can forecast from the targets' own history.
    """

    inputs: Mapping[str, Any]
    embedded: Mapping[str, list[Any]]
    encoder: InputEncoder
    options: ModelOptions
    policy: str
    units: int
    forecast: NumericHead | None

    def dense(self) -> Any:
        """Builds a linear model of the flattened inputs, with a small network beside it."""
        flat = flattened(self._all_encoded())
        hidden = self.hidden_layers(flat, self.options.hidden_units)
        return output_layer(self.units)(joined([flat, hidden]) if hidden is not flat else flat)

    def linear(self) -> Any:
        """Builds one map over time for all targets, with linear terms for the other inputs."""
        if not self.forecast:
            return output_layer(self.units)(flattened(self._all_encoded()))
        output = self._map_over_time(self.forecast)
        others = self.encoded("history", without=self.encoder.target_channels)
        parts = [*map(recent_means, others), *self._known(), *self.static()]
        return output + output_layer(self.units)(flattened(parts)) if parts else output

    def conv(self) -> Any:
        """Builds causal convolutions over the history, and a small network for all inputs."""
        parts = self.static()
        for history in self.encoded("history", changes=True):
            parts += self._convolved(history)
        hidden = joined([*parts, *map(keras.layers.Flatten(), self._known())])
        for size in self.options.hidden_units:
            hidden = keras.layers.Dropout(self.options.dropout, dtype=self.policy)(hidden)
            hidden = keras.layers.Dense(size, "relu", dtype=self.policy)(hidden)
        hidden = keras.layers.Dropout(self.options.dropout, dtype=self.policy)(hidden)
        output = output_layer(self.units)(hidden)
        if self.forecast:
            output += self._map_over_time(self.forecast)
            for known in self._known():
                output += self._effect_at_each_step(known, hidden, self.forecast)
        return output

    def latest(self) -> Any:
        """Builds a linear model of the last row, which finds a faint signal in few windows."""
        last_rows = [history[:, -1] for history in self.encoded("history", changes=True)]
        return output_layer(self.units)(flattened([*last_rows, *self._known(), *self.static()]))

    def summary(self) -> Any:
        """Builds a small network on the history's recent means, and those of its changes' sizes."""
        parts = [*self._known(), *self.static()]
        for history in self.encoded("history", changes=True):
            parts.append(recent_means(joined([history, keras.ops.abs(history)])))
        flat = flattened(parts)
        hidden = self.hidden_layers(flat, self.options.hidden_units)
        return output_layer(self.units)(joined([flat, hidden]))

    def hidden_layers(self, values: Any, sizes: Sequence[int]) -> Any:
        for size in sizes:
            values = keras.layers.Dense(size, "relu", dtype=self.policy)(values)
        return values

    def encoded(
        self,
        role: str,
        without: Sequence[int] = (),
        *,
        changes: bool = False,
        calendar: bool = True,
    ) -> list[Any]:
        """Returns a role's numbers and categories as one tensor, in a list that may be empty."""
        of = self.encoder.calendar_channels
        # Beside the horizon's calendar, the history's only adds weights that could fit noise.
        if not calendar or (role == "history" and self.options.type == AUTO and of("known")):
            without = [*without, *of(role)]
        numbers = self.encoder.encoded(self.inputs, role, without=without, changes=changes)
        parts = [*numbers, *self.embedded[role]]
        return [joined(parts)] if parts else []

    def _all_encoded(self) -> list[Any]:
        return [part for role in INPUT_ROLES for part in self.encoded(role)]

    def _known(self) -> list[Any]:
        return self.encoded("known")

    def static(self) -> list[Any]:
        """Hides a window's level from a forecast, which would learn a return to past levels."""
        levels = self.encoder.level_channels if self.forecast else ()
        return self.encoded("static", without=levels)

    def _map_over_time(self, head: NumericHead) -> Any:
        """Forecasts each target as its last value plus a linear map of its own history."""
        encoder = self.encoder
        layer = FromLastValue(encoder.target_channels, head.mean, head.std, encoder.mask_channel)
        last, distances = layer(self.inputs["history"])
        # Neighbouring rows move together, so unscaled, a step of Adam would grow with the length.
        distances *= encoder.recipe.length**-0.25
        moves = along_last_axis(output_layer(head.steps * head.parts), distances)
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
        own = along_last_axis(keras.layers.Dense(width, dtype=self.policy), known)
        features = joined([keras.ops.relu(own + context), known])
        layer = output_layer(head.units // head.steps)
        return keras.layers.Flatten()(along_last_axis(layer, features))


def recent_means(history: Any) -> Any:
    """Averages the last 1, 1, 2, 4, ... rows, which needs far fewer weights than the rows would."""
    group = doubling_groups(history.shape[1])[::-1]
    weights = np.eye(group[0] + 1, dtype=np.float32)[group]
    weights /= weights.sum(axis=0)
    by_channel = keras.ops.transpose(history, [0, 2, 1])
    return along_last_axis(lambda rows: keras.ops.matmul(rows, weights), by_channel)


def along_last_axis(layer: Callable[[Any], Any], values: Any) -> Any:
    """Applies a matrix product to `[batch, n, m]` values, as `[batch * n, m]`.

    On Intel processors, TensorFlow 2.16's oneDNN gets some products of rank 3 wrong, depending on
    the size of the batch. So no network may have one.
    """
    _, rows, width = values.shape
    result = layer(keras.ops.reshape(values, [-1, width]))
    return keras.ops.reshape(result, [-1, rows, result.shape[-1]])


def output_layer(units: int) -> keras.layers.Dense:
    return keras.layers.Dense(units, kernel_initializer="zeros")


def flattened(parts: Sequence[Any]) -> Any:
    return joined([keras.layers.Flatten()(part) for part in parts])


def joined(parts: Sequence[Any]) -> Any:
    return keras.layers.Concatenate()(list(parts)) if len(parts) > 1 else parts[0]
