"""Normalising a tensor of windows, and the way back."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import tensorflow as tf

from tfx_sequences._src.errors import DataError, OptionError, prefixed
from tfx_sequences._src.options.normalize import Formula
from tfx_sequences._src.options.signatures import explains_wrong_calls
from tfx_sequences._src.tf_ops.checks import checked
from tfx_sequences._src.tf_ops.fitted_statistics import constant
from tfx_sequences._src.tf_ops.select import keep_or
from tfx_sequences._src.tf_ops.statistics import Statistics, measure
from tfx_sequences._src.tf_ops.tracing import without_autograph


class Normalized(NamedTuple):
    """Normalised values, and the float32 centre and scale that `denormalize` needs."""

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
    center: Literal["mean", "median", "min", "max", "first", "last"] | None = "mean",
    scale: Literal["std", "range", "iqr", "mad", "mean_abs", "max_abs"] | None = "std",
    op: Literal["subtract", "add"] = "subtract",
    scope: Literal["window", "batch"] = "window",
    min_scale: float = 0.0,
    fill_missing: float | None = None,
) -> Normalized:
    """Computes `(values - center) / scale`, with statistics taken along the time axis.

    Statistics ignore NaN, infinities and masked rows, and are summed in float64. Flat values
    have a spread of 1; no values at all have centre 0 and scale 1.

    Args:
        values: `[batch, time]` or `[batch, time, channel]` numbers.
        reference: A channel whose statistics are used for all channels.
        mask: `[batch, time]`, nonzero for real rows. Other rows come out as NaN, or as 0 if the
            result is integer.
        center: `mean`, `median`, `min`, `max`, `first`, `last` or None.
        scale: `std` (ddof 0), `range`, `iqr`, `mad` (unscaled), `mean_abs`, `max_abs` or None. Of
            the raw values; quantiles as NumPy's default.
        op: `"add"` adds the centre instead of subtracting it.
        scope: `"window"`: each window has its own statistics. `"batch"`: a whole split shares them,
            or for tensors the batch at hand.
        min_scale: A floor on the scale, for windows that are nearly flat.
        fill_missing: Replaces NaN in the history and in known values after normalising.

    Returns:
        The values, as float32, or as int64 where that is exact; and their centre and scale,
        whose time axis has length 1.
    """
    with prefixed("normalize"):
        formula = Formula.of(
            center=center,
            scale=scale,
            op=op,
            scope=scope,
            min_scale=min_scale,
            fill_missing=fill_missing,
        )
        values = as_windows(values)
        real = None if mask is None else over_channels(tf.cast(mask, tf.bool), values)
        source = values if reference is None else channel(values, reference)
        return apply(values, real, measure(source, real, formula), formula)


def denormalize(values: Any, center: Any, scale: Any) -> tf.Tensor:
    """The inverse of `normalize`: `values * scale + center`, as float32.

    Args:
        values: Normalised values, or a model's predictions of them.
        center: As `normalize` gave it.
        scale: Likewise.
    """
    values, center, scale = (tf.cast(x, tf.float64) for x in (values, center, scale))
    return tf.cast(values * scale + center, tf.float32)


def apply(
    values: tf.Tensor, real: tf.Tensor | None, statistics: Statistics, formula: Formula
) -> Normalized:
    """Normalises a history with statistics that are already known."""
    result = shift_and_scale(values, real, statistics, formula)
    if real is not None:
        result = keep_or(real, result, 0 if result.dtype.is_integer else math.nan)
    result = filled(result, formula)
    zeros = tf.reduce_sum(tf.zeros_like(values[:, :1], tf.float32), axis=1, keepdims=True)
    return Normalized(result, *(tf.cast(part, tf.float32) + zeros for part in statistics))


def apply_by_channel(
    values: Any, mask: Any, statistics: Sequence[Sequence[float]], formula: Formula
) -> Normalized:
    """As `normalize`, with the centres and scales that `fitted_statistics.by_channel` gives."""
    values = as_windows(values)
    real = None if mask is None else over_channels(tf.cast(mask, tf.bool), values)
    return apply(values, real, given_by_channel(values, statistics), formula)


def given_by_channel(values: tf.Tensor, statistics: Sequence[Sequence[float]]) -> Statistics:
    """Centres and scales as tensors, if they fit the channels of `values`."""
    channels = values.shape[2] if values.shape.rank == 3 else 1
    for part in statistics:
        if channels is not None and len(part) not in (1, channels):
            raise DataError(
                f"there are statistics for {len(part)} channels, but shape {values.shape} has "
                f"{channels}."
            )
    return Statistics(*map(constant, statistics))


def filled(normalized: tf.Tensor, formula: Formula) -> tf.Tensor:
    """An input, with `fill_missing` in place of NaN."""
    if formula.fill_missing is None or not normalized.dtype.is_floating:
        return normalized
    return keep_or(~tf.math.is_nan(normalized), normalized, formula.fill_missing)


def shift_and_scale(
    values: tf.Tensor, real: tf.Tensor | None, statistics: Statistics, formula: Formula
) -> tf.Tensor:
    center, scale = statistics
    if values.dtype.is_integer and center.dtype.is_integer and formula.scale is None:
        return _difference(values, real, center)
    shifted = tf.cast(values, tf.float64) - tf.cast(center, tf.float64)
    return tf.cast(shifted / tf.cast(scale, tf.float64), tf.float32)


def _difference(values: tf.Tensor, real: tf.Tensor | None, center: tf.Tensor) -> tf.Tensor:
    result = values - center
    wrapped = (result > values) != (center < 0)
    message = (
        "{} is beyond int64 once it is centred. "
        'Pass a scale, or center="mean", for a result in floats.'
    )
    return checked(result, wrapped if real is None else wrapped & real, values, message)


def as_windows(values: Any) -> tf.Tensor:
    """`values` as a tensor of int64 or floats, with a batch and a time axis."""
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
    channels = values.shape[2] if values.shape.rank == 3 else 0
    if not isinstance(index, int) or (channels is not None and not -channels <= index < channels):
        raise OptionError(f"{option}={index!r} is not a channel of shape {values.shape}.")
    return values[:, :, index, None]
