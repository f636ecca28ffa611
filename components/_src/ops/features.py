"""Normalising a dict of features, with the names that SequenceWindower gives them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import tensorflow as tf

from tfx_sequences._src.errors import DataError, prefixed, unknown
from tfx_sequences._src.ops.normalize import apply, as_windows, over_channels, shift_and_scale
from tfx_sequences._src.ops.select import keep_or
from tfx_sequences._src.ops.statistics import Statistics, measure
from tfx_sequences._src.ops.tracing import without_autograph
from tfx_sequences._src.options.normalize import CENTER, SCALE, Formula
from tfx_sequences._src.options.signatures import explains_wrong_calls
from tfx_sequences._src.options.window import FUTURE, MASK


@without_autograph
@explains_wrong_calls("normalize_features")
def normalize_features(
    batch: Mapping[str, Any],
    features: str | Sequence[str],
    *,
    reference: str | None = None,
    statistics: Mapping[str, tuple[Any, Any]] | None = None,
    center: Literal["mean", "median", "min", "max", "first", "last"] | None = "mean",
    scale: Literal["std", "range", "iqr", "mad", "mean_abs", "max_abs"] | None = "std",
    op: Literal["subtract", "add"] = "subtract",
    scope: Literal["window", "batch"] = "window",
    min_scale: float = 0.0,
    fill_missing: float | None = None,
) -> dict[str, Any]:
    """Does to a batch what BatchNormalizer does to an artifact.

    Replaces each of `features`, and its `future_<name>` if there is one, and adds `<name>_center`
    and `<name>_scale`. Rows that `window_mask` marks as padding count for nothing.

    Args:
        batch: Dense or ragged `[batch, n]` tensors by name.
        features: The features to normalise: lists of numbers. All of a list's values count
            together.
        reference: Take the statistics from this feature, and apply them to all.
        statistics: A known `(center, scale)` for each feature, or for `reference`, to use instead
            of measuring.
        center: `mean`, `median`, `min`, `max`, `first`, `last` or None.
        scale: `std` (ddof 0), `range`, `iqr`, `mad` (unscaled), `mean_abs`, `max_abs` or None. Of
            the raw values; quantiles as NumPy's default.
        op: `"add"` adds the centre instead of subtracting it.
        scope: `"window"`: each window has its own statistics. `"batch"`: a whole split shares them,
            or for tensors the batch at hand.
        min_scale: A floor on the scale, for windows that are nearly flat.
        fill_missing: Replaces NaN in the history after normalising.
    """
    formula = Formula.of(
        center=center,
        scale=scale,
        op=op,
        scope=scope,
        min_scale=min_scale,
        fill_missing=fill_missing,
    )
    features = [features] if isinstance(features, str) else features
    check_names(list(batch), features, reference)
    known = {
        name: Statistics(*map(tf.convert_to_tensor, pair))
        for name, pair in (statistics or {}).items()
    }
    if reference and reference not in known:
        known[reference] = measure(*history(batch, reference), formula)

    result = dict(batch)
    for name in features:
        values, real = history(batch, name)
        found = known.get(reference or name) or measure(values, real, formula)
        found = Statistics(*(over_channels(part, values) for part in found))
        with prefixed(f"feature {name!r}"):
            normalized = apply(values, real, found, formula)
        result[name] = _shaped_as(batch[name], normalized.values)
        result[name + CENTER], result[name + SCALE] = normalized.center, normalized.scale
        if (future := batch.get(FUTURE + name)) is not None:
            with prefixed(f"feature {FUTURE + name!r}"):
                moved = shift_and_scale(*_unmasked(future), found, formula)
            result[FUTURE + name] = _shaped_as(future, moved)
    return result


def check_names(present: Sequence[str], features: Sequence[str], reference: str | None) -> None:
    for name in [*features, *([reference] if reference else [])]:
        if name not in present:
            raise DataError(unknown("feature", name, present))
    for name in features:
        if FUTURE + name in features:
            raise DataError(
                f"{FUTURE + name!r} is normalised with {name!r}. Leave it out of features."
            )
        for added in (name + CENTER, name + SCALE):
            if added in present:
                raise DataError(f"the name {added!r} is taken. Was {name!r} normalised before?")


def history(batch: Mapping[str, Any], name: str) -> tuple[tf.Tensor, tf.Tensor | None]:
    """A feature as a dense tensor, and which of its values are real, unless all are."""
    with prefixed(f"feature {name!r}"):
        values = _dense(batch[name])
    if MASK not in batch and not isinstance(batch[name], tf.RaggedTensor):
        return values, None
    place, lengths = tf.range(tf.shape(values, tf.int64)[1]), _lengths(batch[name])
    real = place < lengths
    if MASK in batch:
        # A flat feature holds k values a row. If no k fits, it is not one of the window's lists.
        rows = _lengths(batch[MASK])
        windowed = real & (rows > 0) & (lengths % tf.maximum(rows, 1) == 0)
        row = keep_or(windowed, place * rows // tf.maximum(lengths, 1), 0)
        real &= ~windowed | (tf.gather(_dense(batch[MASK]), row, batch_dims=1) != 0)
    return values, over_channels(real, values)


def _unmasked(feature: Any) -> tuple[tf.Tensor, tf.Tensor | None]:
    """As `history`, for a feature that `window_mask` does not apply to."""
    values = _dense(feature)
    if not isinstance(feature, tf.RaggedTensor):
        return values, None
    real = tf.range(tf.shape(values, tf.int64)[1]) < _lengths(feature)
    return values, over_channels(real, values)


def _lengths(feature: Any) -> tf.Tensor:
    if isinstance(feature, tf.RaggedTensor):
        return tf.cast(feature.row_lengths(), tf.int64)[:, None]
    shape = tf.shape(feature, tf.int64)
    return tf.fill([shape[0], 1], shape[1])


def _dense(feature: Any) -> tf.Tensor:
    if isinstance(feature, tf.RaggedTensor):
        widest = tf.maximum(feature.bounding_shape(axis=1), 1)
        feature = feature.to_tensor(shape=[None, widest, *feature.shape[2:]])
    return as_windows(feature)


def _shaped_as(original: Any, values: tf.Tensor) -> Any:
    if isinstance(original, tf.RaggedTensor):
        return tf.RaggedTensor.from_tensor(values, lengths=original.row_lengths())
    return values
