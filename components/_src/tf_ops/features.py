"""Normalising a dict of features, with the names that SequenceWindower gives them."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any, Literal

import tensorflow as tf

from tfx_sequences._src.errors import DataError, prefixed, unknown
from tfx_sequences._src.options.normalize import (
    CENTER,
    SCALE,
    Formula,
    FutureFeatures,
    NormalizeOptions,
)
from tfx_sequences._src.options.signatures import explains_wrong_calls
from tfx_sequences._src.options.window import KNOWN, MASK
from tfx_sequences._src.tf_ops.fitted_statistics import FittedStatistics, check_stored, is_stored
from tfx_sequences._src.tf_ops.normalize import (
    apply,
    as_windows,
    filled,
    over_channels,
    shift_and_scale,
)
from tfx_sequences._src.tf_ops.select import keep_or
from tfx_sequences._src.tf_ops.statistics import Statistics, measure
from tfx_sequences._src.tf_ops.tracing import without_autograph


@without_autograph
@explains_wrong_calls("normalize_features")
def normalize_features(
    batch: Mapping[str, Any],
    features: str | Sequence[str],
    *,
    reference: str | None = None,
    known_future: str | Sequence[str] | None = (),
    statistics: Mapping[str, Any] | None = None,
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
        known_future: Those of `features` whose `known_<name>` holds their future, and gets their
            statistics. Only for windows without a recipe that says so.
        statistics: To use instead of measuring: a BatchNormalizer's `statistics.json`, loaded; or a
            `(center, scale)` for each feature, or for `reference`.
        center: `mean`, `median`, `min`, `max`, `first`, `last` or None.
        scale: `std` (ddof 0), `range`, `iqr`, `mad` (unscaled), `mean_abs`, `max_abs` or None. Of
            the raw values; quantiles as NumPy's default.
        op: `"add"` adds the centre instead of subtracting it.
        scope: `"window"`: each window has its own statistics. `"batch"`: a whole split shares them,
            or for tensors the batch at hand.
        min_scale: A floor on the scale, for windows that are nearly flat.
        fill_missing: Replaces NaN in the history and in known values after normalising.
    """
    formula = Formula.of(
        center=center,
        scale=scale,
        op=op,
        scope=scope,
        min_scale=min_scale,
        fill_missing=fill_missing,
    )
    features, known_future = _names(features), _names(known_future)
    future_features = FutureFeatures.by_name(features, known_future)
    check_known(batch.keys(), known_future)
    for message in left_alone(batch.keys(), future_features):
        warnings.warn(f"normalize_features: {message}", stacklevel=2)
    return _normalized(batch, formula, reference, future_features, statistics)


@without_autograph
def normalize_with(
    batch: Mapping[str, Any],
    options: NormalizeOptions,
    future_features: Mapping[str, FutureFeatures],
    statistics: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """As `normalize_features`, given the future features. Absent ones are skipped."""
    of_each = {name: future_features.get(name, FutureFeatures()) for name in options.features}
    return _normalized(batch, options, options.reference, of_each, statistics)


def _normalized(
    batch: Mapping[str, Any],
    formula: Formula,
    reference: str | None,
    future_features: Mapping[str, FutureFeatures],
    statistics: Mapping[str, Any] | None,
) -> dict[str, Any]:
    check_names(batch.keys(), future_features, reference)
    given = _given(batch, statistics or {}, [reference] if reference else list(future_features))
    if reference and reference not in given:
        given[reference] = measure(*history(batch, reference), formula)

    result = dict(batch)
    for name, futures in future_features.items():
        values, real = history(batch, name)
        found = given.get(reference or name) or measure(values, real, formula)
        found = Statistics(*(over_channels(part, values) for part in found))
        with prefixed(f"feature {name!r}"):
            normalized = apply(values, real, found, formula)
        result[name] = _shaped_as(batch[name], normalized.values)
        result[name + CENTER], result[name + SCALE] = normalized.center, normalized.scale
        for future in (future for future in futures.names if batch.get(future) is not None):
            with prefixed(f"feature {future!r}"):
                moved = shift_and_scale(*_unmasked(batch[future]), found, formula)
            moved = filled(moved, formula) if future == futures.known else moved
            result[future] = _shaped_as(batch[future], moved)
    return result


def _given(
    batch: Mapping[str, Any], statistics: Mapping[str, Any], measured: Sequence[str]
) -> dict[str, Statistics]:
    if is_stored(statistics):
        check_stored(statistics, measured)
        statistics, _ = FittedStatistics(statistics).lookup(batch)
    return {name: Statistics(*map(tf.convert_to_tensor, pair)) for name, pair in statistics.items()}


def _names(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else [] if names is None else list(names)


def check_names(
    present: Set[str], future_features: Mapping[str, FutureFeatures], reference: str | None
) -> None:
    """`future_features` has an entry for each feature that is to be normalised."""
    for name in [*future_features, *([reference] if reference else [])]:
        if name not in present:
            raise DataError(unknown("feature", name, present))
    for name, futures in future_features.items():
        for future in futures.names:
            if future in future_features:
                raise DataError(
                    f"{future!r} is normalised with {name!r}. Leave it out of features."
                )
        for added in (name + CENTER, name + SCALE):
            if added in present:
                raise DataError(f"the name {added!r} is taken. Was {name!r} normalised before?")


def check_known(present: Set[str], known_future: Sequence[str]) -> None:
    for name in known_future:
        if KNOWN + name not in present:
            raise DataError("known_future: " + unknown("feature", KNOWN + name, present))


def left_alone(present: Set[str], future_features: Mapping[str, FutureFeatures]) -> Iterator[str]:
    """A warning for each of `present` that is named as a companion is, but stays in real units."""
    for name, futures in future_features.items():
        if not futures.known and KNOWN + name in present and KNOWN + name not in future_features:
            yield (
                f"{KNOWN + name!r} is left as it is, while {name!r} is normalised. If it holds "
                f"that feature's future, pass known_future={[name]}."
            )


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
