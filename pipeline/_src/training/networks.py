"""The built-in Keras networks, and the layers without weights that encode their inputs."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfx_sequences._src.columnar.vocabulary import FIRST
from tfx_sequences._src.options.normalize import CENTER, SCALE, NormalizeOptions
from tfx_sequences._src.options.window import CALENDAR, KNOWN, MASK
from tfx_sequences._src.recipe.recipe import Recipe
from tfx_sequences._src.recipe.stored import INPUT_ROLES
from tfx_sequences.pipeline._src.config.sections import ModelOptions
from tfx_sequences.pipeline._src.tasks.base import Head
from tfx_sequences.pipeline._src.tasks.numeric import NumericHead
from tfx_sequences.pipeline._src.tasks.statistics import ChannelStatistics
from tfx_sequences.pipeline._src.training.training_data import CHANGES

_PERIODS = {"hour": 24, "day_of_week": 7, "day_of_month": 31, "day_of_year": 366, "month": 12}
_HARMONICS = (1, 2, 3)
_MOST_IF_FLAT = 1.0


def _present(
    inputs: tf.Tensor, channels: Sequence[int], mask: int | None
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns some channels, and marks the values that are neither missing nor padding."""
    if (np.diff(channels) == 1).all():  # A slice is many times as fast as a gather.
        values = inputs[..., channels[0] : channels[-1] + 1]
    else:
        values = tf.gather(inputs, channels, axis=-1)
    present = tf.math.is_finite(values)
    if mask is not None:  # The mask's own channel is never padding.
        present &= (inputs[..., mask, None] != 0) | (np.array(channels) == mask)
    return values, present


def _standardized(
    values: tf.Tensor, present: tf.Tensor, mean: np.ndarray, std: np.ndarray
) -> tf.Tensor:
    return tf.where(present, (values - mean) / std, 0.0)


class EncodedChannels(keras.layers.Layer):
    """Standardises values, with 0 and a flag for a missing one, and makes waves of the calendar.

    Args:
        periods: the channels to take, each with its period if it has one.
        of_changes: if given, the changes from row to row are added.
        mask: the channel that tells real rows from padding.
    """

    def __init__(
        self,
        periods: Mapping[int, int | None],
        statistics: ChannelStatistics,
        of_changes: ChannelStatistics | None,
        mask: int | None,
    ) -> None:
        super().__init__()
        self._plain = np.array([at for at, period in periods.items() if not period], np.int32)
        self._cyclic = np.array([at for at, period in periods.items() if period], np.int32)
        self._periods = np.float32([period for period in periods.values() if period])
        self._statistics, self._of_changes, self._mask_channel = statistics, of_changes, mask

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        parts = self._numbers(inputs) if len(self._plain) else []
        if len(self._cyclic):
            values, present = _present(inputs, self._cyclic, self._mask_channel)
            angles = [2 * math.pi * n * values / self._periods for n in _HARMONICS]
            parts += [tf.where(present, wave(a), 0.0) for a in angles for wave in (tf.sin, tf.cos)]
        return tf.concat(parts, axis=-1)

    def _numbers(self, inputs: tf.Tensor) -> list[tf.Tensor]:
        at, statistics = self._plain, self._statistics
        values, present = _present(inputs, at, self._mask_channel)
        parts = [_standardized(values, present, statistics.mean[at], statistics.std[at])]
        if self._of_changes:
            both = present[:, 1:] & present[:, :-1]
            std = np.where(statistics.is_flat, statistics.std, self._of_changes.std)[at]
            changes = _standardized(values[:, 1:] - values[:, :-1], both, 0 * std, std)
            parts.append(tf.pad(changes, [[0, 0], [1, 0], [0, 0]]))
        # A flat channel's weights are never trained, so a new value must not count for much.
        if statistics.is_flat[at].any():
            limits = np.float32(np.where(statistics.is_flat[at], _MOST_IF_FLAT, np.inf))
            parts = [tf.maximum(tf.minimum(part, limits), -limits) for part in parts]
        if len(flagged := np.flatnonzero(statistics.has_missing[at])):
            parts.append(tf.cast(~tf.gather(present, flagged, axis=-1), tf.float32))
        return parts


class FromLastValue(keras.layers.Layer):
    """Returns the targets' last values, and their histories as distances from those.

    Both are `[batch, target, n]`, in the units of the encoded labels. A missing value is at
    distance 0, and a history without any is at the labels' mean.
    """

    def __init__(
        self, channels: Sequence[int], mean: np.ndarray, std: np.ndarray, mask: int | None
    ) -> None:
        super().__init__()
        self._channels = np.array(channels, np.int32)
        self._mean, self._std, self._mask_channel = mean, std, mask

    def call(self, inputs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        values, present = _present(inputs, self._channels, self._mask_channel)
        scores = tf.transpose(_standardized(values, present, self._mean, self._std), [0, 2, 1])
        present = tf.transpose(present, [0, 2, 1])
        rows = tf.range(inputs.shape[1])
        last_row = tf.reduce_max(tf.where(present, rows, 0), axis=2, keepdims=True)
        last = tf.gather(scores, last_row, batch_dims=2)
        return last, tf.where(present, scores - last, 0.0)


@dataclasses.dataclass(frozen=True)
class InputEncoder:
    """Chooses those layers for a recipe's inputs.

    Attributes:
        statistics: those of the training windows, by input.
        is_transformed: whether a user's `preprocessing_fn` may have changed what a feature holds.
    """

    recipe: Recipe
    statistics: Mapping[str, ChannelStatistics]
    is_transformed: bool

    def encoded(
        self,
        inputs: Mapping[str, Any],
        role: str,
        *,
        without: Sequence[int] = (),
        changes: bool = False,
    ) -> list[Any]:
        """Returns one encoded input in a list, which is empty if no channel is left."""
        names = self.recipe.channels.get(role, [])
        periods = {at: self._period(name) for at, name in enumerate(names) if at not in without}
        if not periods:
            return []
        of_changes = self.statistics[CHANGES] if changes else None
        mask = self.mask_channel if role == "history" else None
        return [EncodedChannels(periods, self.statistics[role], of_changes, mask)(inputs[role])]

    @property
    def target_channels(self) -> list[int]:
        """The targets' channels in the history, if it holds all of them in their own units."""
        channels, features = self.recipe.channels, self.recipe.features
        history, labels = channels.get("history", []), channels["answers"]
        targets = dict.fromkeys(features[name].future_of for name in labels)
        found = [at for target in targets for at, name in enumerate(history) if name == target]
        return found if len(found) == len(labels) and not self.is_transformed else []

    @property
    def level_channels(self) -> list[int]:
        """The static channels that hold BatchNormalizer's centres and scales."""
        added = {name + suffix for name in self._normalized for suffix in (CENTER, SCALE)}
        static = self.recipe.channels.get("static", [])
        return [at for at, name in enumerate(static) if name in added]

    @property
    def mask_channel(self) -> int | None:
        history = self.recipe.channels.get("history", [])
        return history.index(MASK) if MASK in history else None

    @property
    def _normalized(self) -> list[str]:
        steps = [step for step in self.recipe.steps if step.component == NormalizeOptions.SUBJECT]
        return [name for step in steps for name in step.options["features"]]

    def _period(self, name: str) -> int | None:
        """Returns the period of a calendar feature, unless its values may have been changed."""
        name = name.removeprefix(KNOWN)
        if self.is_transformed or name in self._normalized or not name.startswith(CALENDAR):
            return None
        return _PERIODS.get(name.removeprefix(CALENDAR))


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


def build_network(
    encoder: InputEncoder, head: Head, options: ModelOptions, policy: str
) -> keras.Model:
    """Builds the network of `options.type`, whose hidden layers have this Keras dtype policy."""
    inputs = encoder.recipe.keras_inputs()
    forecast = head if isinstance(head, NumericHead) and encoder.target_channels else None
    embedded = _embedded(encoder.recipe, inputs)
    builder = _NetworkBuilder(inputs, embedded, encoder, options, policy, head.units, forecast)
    builders = {"dense": builder.dense, "linear": builder.linear, "conv": builder.conv}
    return keras.Model(inputs, builders[options.type]())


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
class _NetworkBuilder:
    """Has a method for each `model.type`, which returns the `[batch, units]` output.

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
        hidden = flat = _flattened(self._all_encoded())
        for size in self.options.hidden_units:
            hidden = keras.layers.Dense(size, "relu", dtype=self.policy)(hidden)
        return _output_layer(self.units)(_joined([flat, hidden]) if hidden is not flat else flat)

    def linear(self) -> Any:
        """Builds one map over time for all targets, with linear terms for the other inputs."""
        if not self.forecast:
            return _output_layer(self.units)(_flattened(self._all_encoded()))
        output = self._map_over_time(self.forecast)
        others = self._encoded("history", without=self.encoder.target_channels)
        parts = [*map(_recent_means, others), *self._known(), *self._static()]
        return output + _output_layer(self.units)(_flattened(parts)) if parts else output

    def conv(self) -> Any:
        """Builds causal convolutions over the history, and a small network for all inputs."""
        parts = self._static()
        for history in self._encoded("history", changes=True):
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

    def _encoded(self, role: str, **how: Any) -> list[Any]:
        """Returns a role's numbers and categories as one tensor, in a list that may be empty."""
        parts = [*self.encoder.encoded(self.inputs, role, **how), *self.embedded[role]]
        return [_joined(parts)] if parts else []

    def _all_encoded(self) -> list[Any]:
        return [part for role in INPUT_ROLES for part in self._encoded(role)]

    def _known(self) -> list[Any]:
        return self._encoded("known")

    def _static(self) -> list[Any]:
        """Hides a window's level from a forecast, which would learn a return to past levels."""
        levels = self.encoder.level_channels if self.forecast else ()
        return self._encoded("static", without=levels)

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
