"""`data.normalize`, which normalises batches of windows, and their futures with them."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfx_sequences._src.errors import DataError, OptionError, listed, prefixed
from tfx_sequences._src.options.base import as_names
from tfx_sequences._src.options.normalize import (
    CENTER,
    SCALE,
    Center,
    CenterOp,
    Formula,
    Scale,
    Scope,
)
from tfx_sequences._src.options.signatures import explains_wrong_calls
from tfx_sequences._src.options.window import FUTURE
from tfx_sequences._src.tf_data import batching
from tfx_sequences._src.tf_ops.features import normalize_features
from tfx_sequences._src.tf_ops.fitted_statistics import ByChannel, by_channel
from tfx_sequences._src.tf_ops.graph import without_autograph
from tfx_sequences._src.tf_ops.normalize import (
    apply,
    as_windows,
    channel,
    shift_and_scale,
    statistics_of,
)
from tfx_sequences._src.tf_ops.statistics import CenterAndScale


@without_autograph
@explains_wrong_calls("normalize")
def normalize(
    dataset: tf.data.Dataset,
    *,
    features: str | Sequence[str] | None = None,
    reference: int | str | None = None,
    known_future: str | Sequence[str] | None = (),
    statistics: Mapping[str, Any] | Sequence[Any] | None = None,
    targets: bool | int | str | Sequence[int] = False,
    with_statistics: bool = False,
    center: Center | None = "mean",
    scale: Scale | None = "std",
    op: CenterOp = "subtract",
    scope: Scope = "window",
    min_scale: float = 0.0,
    fill_missing: float | None = None,
) -> tf.data.Dataset:
    """Normalises batches of windows. If they are tuples, it normalises the first member.

    The other options are those of [`BatchNormalizer`][tfx_sequences.BatchNormalizer].

    Args:
        dataset: Batches of shape `[batch, time]` or `[batch, time, channel]`, or dicts of features.
        features: For dicts, the names to normalise.
        reference: The channel index, or the feature, whose statistics are used for all.
        statistics: Statistics to apply instead of measuring: a loaded `statistics.json`, or
            `(center, scale)`. For dicts, give one for each name. For tensors, each of the two is
            one number or one for each channel.
        targets: True normalises a pair's second member, the future, with the statistics of the
            first. If it holds only some channels, or one feature as a tensor, name those instead.
        with_statistics: Adds the centre and the scale as two last members, for
            [`ops.denormalize`][tfx_sequences.ops.denormalize]. With `targets` they fit the future.
        scope: `"batch"` pools the statistics over the batch at hand.

    Returns:
        The normalised batches. Dicts gain `<name>_center` and `<name>_scale`.
    """
    with prefixed("normalize"):
        formula = Formula.from_arguments(locals())
        if features is not None:
            options = {"reference": reference, "known_future": known_future, **dict(formula)}
            normalize_pair = functools.partial(
                _normalize_dicts, as_names(features), {**options, "statistics": statistics}
            )
        elif known_future:
            raise OptionError("known_future has an effect only with features.")
        else:
            given = None if statistics is None else by_channel(statistics, None, reference)
            normalize_pair = functools.partial(_normalize_tensors, formula, reference, given)

        def normalized(element: Any) -> Any:
            history, *others = element if isinstance(element, tuple) else [element]
            if isinstance(history, Mapping) != (features is not None):
                raise OptionError("pass features= if batches are dicts, and only then.")
            if targets is not False and (not others or others[0] is None):
                raise OptionError("targets needs pairs, as window gives with a horizon.")
            future = None if targets is False else others.pop(0)
            *pair, centers, scales = normalize_pair(history, future, targets)
            members = (*pair, *others)
            if with_statistics:
                return *members, centers, scales
            if not isinstance(element, tuple):
                return members[0]
            return members if type(element) is tuple else type(element)(*members)

        return batching.mapped(dataset, normalized)


def _normalize_tensors(
    formula: Formula,
    reference: Any,
    given: ByChannel | None,
    history: Any,
    future: Any,
    targets: Any,
) -> tuple[Any, ...]:
    """Returns the normalised history, the future if there is one, the centre and the scale."""
    history = as_windows(history)
    statistics = statistics_of(history, None, formula, reference, given)
    normalized = apply(history, None, statistics, formula)
    if future is None:
        return normalized
    is_one_number = future.shape.rank == 1
    future = as_windows(future[:, None] if is_one_number else future)
    statistics = _for_future(statistics, history, future, targets, shared=reference is not None)
    values = shift_and_scale(future, None, statistics, formula)
    parts = [values, *(tf.cast(part, tf.float32) for part in statistics)]
    return normalized.values, *(part[:, 0] if is_one_number else part for part in parts)


def _for_future(
    statistics: CenterAndScale, history: tf.Tensor, future: tf.Tensor, targets: Any, shared: bool
) -> CenterAndScale:
    """Picks the statistics of the channels that a future holds, unless one is `shared` by all."""
    if not history.shape[:1].is_compatible_with(future.shape[:1]):
        raise DataError("history and future differ in their first axis. Batch them first.")
    # Adding zeros broadcasts the statistics to [batch, 1, channel].
    parts = [part + tf.zeros_like(history[:, :1], part.dtype) for part in statistics]
    if history.shape.rank == 2:
        parts = [part[..., None] for part in parts]
    if targets is not True:
        chosen = targets if isinstance(targets, list | tuple) else [targets]
        parts = [tf.concat([channel(part, at, "targets") for at in chosen], 2) for part in parts]
    wanted, found = future.shape[2] if future.shape.rank == 3 else 1, parts[0].shape[2]
    if shared and targets is True:
        parts = [part[..., :1] for part in parts]
    elif None not in (wanted, found) and wanted != found:
        raise DataError(
            f"the future has {wanted} channel(s), but there are statistics for {found}. "
            "Say which of the history's it holds, as in targets=[0]."
        )
    return CenterAndScale(*(part[..., 0] if future.shape.rank == 2 else part for part in parts))


def _normalize_dicts(
    features: list[str], options: Mapping[str, Any], history: Any, future: Any, targets: Any
) -> tuple[Any, ...]:
    """Does the same for dicts. The future is normalised as its history's `future_<name>`."""
    result = normalize_features(history, features, **options)
    centers = {name: result[name + CENTER] for name in features}
    scales = {name: result[name + SCALE] for name in features}

    def as_futures(by_name: Mapping[str, Any]) -> dict[str, Any]:
        batch = {**history, **{FUTURE + name: values for name, values in by_name.items()}}
        normalized = normalize_features(batch, features, **options)
        return {name: normalized[FUTURE + name] for name in by_name}

    if future is None:
        return result, centers, scales
    if isinstance(future, Mapping) and targets is True:
        futures = as_futures({name: future[name] for name in features if name in future})
        return result, {**future, **futures}, centers, scales
    if isinstance(future, Mapping) or targets not in features:
        raise OptionError(
            "with dicts, targets should be True if the future is a dict too, and otherwise "
            f"the one of {listed(features)} that it holds."
        )
    return result, as_futures({targets: future})[targets], centers[targets], scales[targets]
