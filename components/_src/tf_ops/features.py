"""Normalises a dict of features that are named as SequenceWindower names them."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any

import tensorflow as tf

from tfx_sequences._src.errors import DataError, prefixed, unknown
from tfx_sequences._src.options.base import as_names
from tfx_sequences._src.options.normalize import (
    CENTER,
    SCALE,
    Center,
    CenterOp,
    Formula,
    FutureFeatures,
    NormalizeOptions,
    Scale,
    Scope,
)
from tfx_sequences._src.options.signatures import explains_wrong_calls
from tfx_sequences._src.options.window import KNOWN, MASK
from tfx_sequences._src.tf_ops.fitted_statistics import FittedStatistics, check_stored, is_stored
from tfx_sequences._src.tf_ops.graph import keep_or, without_autograph
from tfx_sequences._src.tf_ops.normalize import (
    apply,
    as_windows,
    filled,
    over_channels,
    shift_and_scale,
)
from tfx_sequences._src.tf_ops.statistics import CenterAndScale, measure


@without_autograph
@explains_wrong_calls("normalize_features")
def normalize_features(
    batch: Mapping[str, Any],
    features: str | Sequence[str],
    *,
    reference: str | None = None,
    known_future: str | Sequence[str] | None = (),
    statistics: Mapping[str, Any] | None = None,
    center: Center | None = "mean",
    scale: Scale | None = "std",
    op: CenterOp = "subtract",
    scope: Scope = "window",
    min_scale: float = 0.0,
    fill_missing: float | None = None,
) -> dict[str, Any]:
    """Normalises a batch of features, as BatchNormalizer does examples that have no recipe.

    Rows that `window_mask` marks as padding are ignored. The other options are those of
    [`BatchNormalizer`][tfx_sequences.BatchNormalizer].

    Args:
        batch: Dense or ragged `[batch, n]` tensors by name.
        statistics: Statistics to apply instead of measuring: a loaded `statistics.json`, or a
            `(center, scale)` for each feature or for `reference`.
        scope: `"batch"` pools the statistics over the batch at hand.

    Returns:
        The batch with each of `features` and its `future_<name>` replaced, and with
        `<name>_center` and `<name>_scale` added.
    """
    formula = Formula.from_arguments(locals())
    features, known_future = as_names(features), as_names(known_future)
    future_features = FutureFeatures.by_name(features, known_future)
    check_known(batch.keys(), known_future)
    for message in left_alone(batch.keys(), future_features):
        warnings.warn(f"normalize_features: {message}", stacklevel=2)
    # The component's own checks do not apply: a batch at hand has an order and quantiles.
    options = NormalizeOptions.model_construct(
        features=tuple(features), reference=reference, **dict(formula)
    )
    return normalize_with(batch, options, future_features, statistics)


@without_autograph
def normalize_with(
    batch: Mapping[str, Any],
    options: NormalizeOptions,
    future_features: Mapping[str, FutureFeatures],
    statistics: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Normalises each key of `future_features`, and those of its futures that the batch has."""
    check_names(batch.keys(), future_features, options.reference)
    if statistics and is_stored(statistics):
        check_stored(statistics, options.measured)
        statistics, _ = FittedStatistics(statistics).lookup(batch)
    given = {
        name: CenterAndScale(*map(tf.convert_to_tensor, pair))
        for name, pair in (statistics or {}).items()
    }
    if options.reference and options.reference not in given:
        given[options.reference] = measure(*history(batch, options.reference), options)

    result = dict(batch)
    for name, futures in future_features.items():
        values, real = history(batch, name)
        found = given.get(options.reference or name) or measure(values, real, options)
        found = CenterAndScale(*(over_channels(part, values) for part in found))
        with prefixed(f"feature {name!r}"):
            normalized = apply(values, real, found, options)
        result[name] = _shaped_as(batch[name], normalized.values)
        result[name + CENTER], result[name + SCALE] = normalized.center, normalized.scale
        for future in (future for future in futures.names if batch.get(future) is not None):
            with prefixed(f"feature {future!r}"):
                moved = shift_and_scale(*_dense_and_real(batch[future], mask=None), found, options)
            moved = filled(moved, options) if future == futures.known else moved
            result[future] = _shaped_as(batch[future], moved)
    return result


def check_names(
    present: Set[str], future_features: Mapping[str, FutureFeatures], reference: str | None
) -> None:
    """Checks that the keys of `future_features` exist and that no name would be written twice."""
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
    """Checks that each of `known_future` has its `known_<name>`."""
    for name in known_future:
        if KNOWN + name not in present:
            raise DataError("known_future: " + unknown("feature", KNOWN + name, present))


def left_alone(present: Set[str], future_features: Mapping[str, FutureFeatures]) -> Iterator[str]:
    """Yields a warning for each `known_<name>` that stays in real units while `name` does not."""
    for name, futures in future_features.items():
        if not futures.known and KNOWN + name in present and KNOWN + name not in future_features:
            yield (
                f"{KNOWN + name!r} is left as it is, while {name!r} is normalised. If it holds "
                f"that feature's future, pass known_future={[name]}."
            )


def history(batch: Mapping[str, Any], name: str) -> tuple[tf.Tensor, tf.Tensor | None]:
    """Returns a feature as a dense tensor, and a mask of its real values or None if all are."""
    with prefixed(f"feature {name!r}"):
        return _dense_and_real(batch[name], batch.get(MASK))


def _dense_and_real(feature: Any, mask: Any) -> tuple[tf.Tensor, tf.Tensor | None]:
    """A value is real unless it pads a ragged feature, or `mask` marks its row as padding."""
    values = _dense(feature)
    if mask is None and not isinstance(feature, tf.RaggedTensor):
        return values, None
    position, lengths = tf.range(tf.shape(values, tf.int64)[1]), _lengths(feature)
    real = position < lengths
    if mask is not None:
        # A flat feature holds k values a row. If no k fits, the mask does not apply to it.
        rows = _lengths(mask)
        windowed = real & (rows > 0) & (lengths % tf.maximum(rows, 1) == 0)
        row = keep_or(windowed, position * rows // tf.maximum(lengths, 1), 0)
        real &= ~windowed | (tf.gather(_dense(mask), row, batch_dims=1) != 0)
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
