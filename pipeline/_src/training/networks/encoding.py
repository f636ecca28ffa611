"""Layers without weights, which turn inputs into numbers near 0, and none of them missing."""

import math
from collections.abc import Mapping, Sequence

import keras
import numpy as np
import tensorflow as tf

from tfx_sequences.pipeline._src.training.spreads import Spreads

_HARMONICS = (1, 2, 3)
_MOST_IF_FLAT = 1.0


def _present(
    inputs: tf.Tensor, channels: Sequence[int], mask: int | None
) -> tuple[tf.Tensor, tf.Tensor]:
    """Some channels, and which of their values are neither missing nor padding."""
    values = tf.gather(inputs, channels, axis=-1)
    present = tf.math.is_finite(values)
    if mask is not None:  # The mask's own channel is never padding.
        present &= (inputs[..., mask, None] != 0) | (np.array(channels) == mask)
    return values, present


def _standardized(
    values: tf.Tensor, present: tf.Tensor, mean: np.ndarray, std: np.ndarray
) -> tf.Tensor:
    return tf.where(present, (values - mean) / std, 0.0)


class Channels(keras.layers.Layer):
    """Standardised values, with 0 and a flag for a missing one; and the calendar as waves.

    Args:
        periods: the channels to take, each with its period if it has one.
        change_spreads: if given, the changes from row to row are added.
        mask: the channel that tells real rows from padding.
    """

    def __init__(
        self,
        periods: Mapping[int, int | None],
        spreads: Spreads,
        change_spreads: Spreads | None,
        mask: int | None,
    ) -> None:
        super().__init__()
        self._plain = np.array([at for at, period in periods.items() if not period], np.int32)
        self._cyclic = np.array([at for at, period in periods.items() if period], np.int32)
        self._periods = np.float32([period for period in periods.values() if period])
        self._spreads, self._change_spreads, self._mask_channel = spreads, change_spreads, mask

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        parts = self._numbers(inputs) if len(self._plain) else []
        if len(self._cyclic):
            values, present = _present(inputs, self._cyclic, self._mask_channel)
            angles = [2 * math.pi * n * values / self._periods for n in _HARMONICS]
            parts += [tf.where(present, wave(a), 0.0) for a in angles for wave in (tf.sin, tf.cos)]
        return tf.concat(parts, axis=-1)

    def _numbers(self, inputs: tf.Tensor) -> list[tf.Tensor]:
        at, spreads = self._plain, self._spreads
        values, present = _present(inputs, at, self._mask_channel)
        parts = [_standardized(values, present, spreads.mean[at], spreads.std[at])]
        if self._change_spreads:
            both = present[:, 1:] & present[:, :-1]
            std = np.where(spreads.is_flat, spreads.std, self._change_spreads.std)[at]
            changes = _standardized(values[:, 1:] - values[:, :-1], both, 0 * std, std)
            parts.append(tf.pad(changes, [[0, 0], [1, 0], [0, 0]]))
        # A flat channel's weights are never trained, so a new value must not count for much.
        if spreads.is_flat[at].any():
            limits = np.float32(np.where(spreads.is_flat[at], _MOST_IF_FLAT, np.inf))
            parts = [tf.maximum(tf.minimum(part, limits), -limits) for part in parts]
        if len(flagged := np.flatnonzero(spreads.has_missing[at])):
            parts.append(tf.cast(~tf.gather(present, flagged, axis=-1), tf.float32))
        return parts


class FromLastValue(keras.layers.Layer):
    """The targets' last values, and their histories as distances from those.

    Both are `[batch, target, n]`, in the units of the encoded answers. A missing value is at
    distance 0, and a history without any is at the answers' mean.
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
