"""The layers without weights that turn a recipe's inputs into numbers that a network can use."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfx_sequences._src.options.normalize import CENTER, SCALE, NormalizeOptions
from tfx_sequences._src.options.window import CALENDAR, KNOWN, MASK
from tfx_sequences._src.recipe.recipe import Recipe
from tfx_sequences.pipeline._src.tasks.statistics import ChannelStatistics
from tfx_sequences.pipeline._src.training.training_data import CHANGES

_PERIODS = {"hour": 24, "day_of_week": 7, "day_of_month": 31, "day_of_year": 366, "month": 12}
_HARMONICS = (1, 2, 3)
_MOST_IF_FLAT = 1.0


def present_values(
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


def last_present(values: tf.Tensor, present: tf.Tensor) -> tf.Tensor:
    """Returns the last of `[batch, channel, row]` values that is present, or else the first."""
    last_row = tf.reduce_max(tf.where(present, tf.range(values.shape[2]), 0), axis=2, keepdims=True)
    return tf.gather(values, last_row, batch_dims=2)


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
            values, present = present_values(inputs, self._cyclic, self._mask_channel)
            angles = [2 * math.pi * n * values / self._periods for n in _HARMONICS]
            parts += [tf.where(present, wave(a), 0.0) for a in angles for wave in (tf.sin, tf.cos)]
        return tf.concat(parts, axis=-1)

    def _numbers(self, inputs: tf.Tensor) -> list[tf.Tensor]:
        at, statistics = self._plain, self._statistics
        values, present = present_values(inputs, at, self._mask_channel)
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
        values, present = present_values(inputs, self._channels, self._mask_channel)
        scores = tf.transpose(_standardized(values, present, self._mean, self._std), [0, 2, 1])
        present = tf.transpose(present, [0, 2, 1])
        last = last_present(scores, present)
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

    def calendar_channels(self, role: str) -> list[int]:
        return [
            at for at, name in enumerate(self.recipe.channels.get(role, [])) if self._period(name)
        ]

    def _period(self, name: str) -> int | None:
        """Returns the period of a calendar feature, unless its values may have been changed."""
        name = name.removeprefix(KNOWN)
        if self.is_transformed or name in self._normalized or not name.startswith(CALENDAR):
            return None
        return _PERIODS.get(name.removeprefix(CALENDAR))
