"""Normalises a tensor of windows, and converts results back to real units."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import tensorflow as tf

from tfx_sequences._src.errors import DataError, OptionError, prefixed
from tfx_sequences._src.options.normalize import Center, CenterOp, Formula, Scale, Scope
from tfx_sequences._src.options.signatures import explains_wrong_calls
from tfx_sequences._src.tf_ops.fitted_statistics import ByChannel, constant
from tfx_sequences._src.tf_ops.graph import checked, keep_or, without_autograph
from tfx_sequences._src.tf_ops.statistics import CenterAndScale, measure


class Normalized(NamedTuple):
    """The result of [`normalize`][tfx_sequences.ops.normalize].

    Attributes:
        values: The normalised values as float32. Integers stay int64 if there is no `scale` and
            the centre is their `min`, `max`, `first` or `last`.
        center: The float32 centre, whose time axis has length 1.
        scale: The float32 scale, of the same shape.
    """

    values: tf.Tensor
    center: tf.Tensor
    scale: tf.Tensor


@without_autograph
@explains_wrong_calls("normalize")
def normalize(
    values: Any,
    *,
    reference: int | None = None,
    mask: Any = None,
    center: Center | None = "mean",
    scale: Scale | None = "std",
    op: CenterOp = "subtract",
    scope: Scope = "window",
    min_scale: float = 0.0,
    fill_missing: float | None = None,
) -> Normalized:
    """Computes `(values - center) / scale`, with statistics taken along the time axis.

    Statistics ignore NaN, infinities and masked rows, and are summed in float64. Flat values have
    a spread of 1, and a window without values has centre 0 and scale 1. The options from `center`
    on are those of [`BatchNormalizer`][tfx_sequences.BatchNormalizer].

    Args:
        values: Numbers of shape `[batch, time]` or `[batch, time, channel]`.
        reference: The index of a channel whose statistics are used for all channels.
        mask: A `[batch, time]` tensor that is nonzero for real rows. Other rows come out as NaN,
            or as 0 if the result is integer.
        scope: `"batch"` pools the statistics over the batch at hand.

    Returns:
        The normalised values, with their centre and scale.
    """
    with prefixed("normalize"):
        return normalize_tensor(values, mask, Formula.from_arguments(locals()), reference)


def denormalize(values: Any, center: Any, scale: Any) -> tf.Tensor:
    """Undoes [`normalize`][tfx_sequences.ops.normalize].

    Args:
        values: Normalised values, or a model's predictions of them.
        center: The centre that they were normalised with.
        scale: The scale that they were normalised with.

    Returns:
        `values * scale + center`, computed in float64 and rounded to float32.
    """
    values, center, scale = (tf.cast(x, tf.float64) for x in (values, center, scale))
    return tf.cast(values * scale + center, tf.float32)


@without_autograph
def normalize_tensor(
    values: Any, mask: Any, formula: Formula, reference: int | None, given: ByChannel | None = None
) -> Normalized:
    """Implements `normalize`, with `given` statistics if there are any."""
    values = as_windows(values)
    real = None if mask is None else over_channels(tf.cast(mask, tf.bool), values)
    return apply(values, real, statistics_of(values, real, formula, reference, given), formula)


def statistics_of(
    values: tf.Tensor,
    real: tf.Tensor | None,
    formula: Formula,
    reference: int | None,
    given: ByChannel | None,
) -> CenterAndScale:
    """Returns the `given` statistics if they fit the channels, or else measures them."""
    if given is None:
        return measure(values if reference is None else channel(values, reference), real, formula)
    channels = values.shape[2] if values.shape.rank == 3 else 1
    for part in given:
        if channels is not None and len(part) not in (1, channels):
            raise DataError(
                f"there are statistics for {len(part)} channels, but shape {values.shape} has "
                f"{channels}."
            )
    return CenterAndScale(*map(constant, given))


def apply(
    values: tf.Tensor, real: tf.Tensor | None, statistics: CenterAndScale, formula: Formula
) -> Normalized:
    """Normalises a history with statistics that are already known."""
    result = shift_and_scale(values, real, statistics, formula)
    if real is not None:
        result = keep_or(real, result, 0 if result.dtype.is_integer else math.nan)
    result = filled(result, formula)
    zeros = tf.reduce_sum(tf.zeros_like(values[:, :1], tf.float32), axis=1, keepdims=True)
    return Normalized(result, *(tf.cast(part, tf.float32) + zeros for part in statistics))


def filled(normalized: tf.Tensor, formula: Formula) -> tf.Tensor:
    """Replaces NaN by `fill_missing`, if that is set."""
    if formula.fill_missing is None or not normalized.dtype.is_floating:
        return normalized
    return keep_or(~tf.math.is_nan(normalized), normalized, formula.fill_missing)


def shift_and_scale(
    values: tf.Tensor, real: tf.Tensor | None, statistics: CenterAndScale, formula: Formula
) -> tf.Tensor:
    """Applies the formula, in exact integers if it only subtracts an integer from integers."""
    center, scale = statistics
    if values.dtype.is_integer and center.dtype.is_integer and formula.scale is None:
        return _subtract_exactly(values, real, center)
    shifted = tf.cast(values, tf.float64) - tf.cast(center, tf.float64)
    return tf.cast(shifted / tf.cast(scale, tf.float64), tf.float32)


def _subtract_exactly(values: tf.Tensor, real: tf.Tensor | None, center: tf.Tensor) -> tf.Tensor:
    result = values - center
    wrapped = (result > values) != (center < 0)
    message = (
        "{} is beyond int64 once it is centred. "
        'Pass a scale, or center="mean", for a result in floats.'
    )
    return checked(result, wrapped if real is None else wrapped & real, values, message)


def as_windows(values: Any) -> tf.Tensor:
    """Converts `values` to int64 or floats, and checks that they have a batch and a time axis."""
    if isinstance(values, tf.RaggedTensor):
        raise DataError("the windows are ragged. Give them a fixed shape, or pass them in a dict.")
    values = tf.convert_to_tensor(values)
    if not (values.dtype.is_integer or values.dtype.is_floating):
        raise DataError(
            f"only numbers can be normalised, not {values.dtype.name}. Leave it out, or if it is "
            "meant as a number, read it as one. TableExampleGen's column_types does that."
        )
    if values.shape.rank not in (2, 3):
        raise DataError(
            f"expected [batch, time] or [batch, time, channel], got shape {values.shape}. "
            "Batch the windows first."
        )
    if values.dtype.is_integer:
        signed = tf.cast(values, tf.int64)
        if values.dtype != tf.uint64:
            return signed
        return checked(signed, signed < 0, values, "{} is beyond int64. Cast it to a float first.")
    return values if values.dtype == tf.float64 else tf.cast(values, tf.float32)


def over_channels(by_row: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """Lets a `[batch, time]` tensor broadcast against `values`."""
    return by_row[..., None] if by_row.shape.rank < values.shape.rank else by_row


def channel(values: tf.Tensor, index: int, option: str = "reference") -> tf.Tensor:
    """Selects one channel and keeps its axis. An error names the `option` that gave `index`."""
    channels = values.shape[2] if values.shape.rank == 3 else 0
    if not isinstance(index, int) or (channels is not None and not -channels <= index < channels):
        raise OptionError(f"{option}={index!r} is not a channel of shape {values.shape}.")
    return values[:, :, index, None]
