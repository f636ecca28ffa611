"""`data.normalize`, which normalises batches of windows, and their futures with them."""

from __future__ import annotations

import dataclasses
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
    Normalized,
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
        normalizer: _TensorNormalizer | _DictNormalizer
        if features is not None:
            options = {
                "reference": reference,
                "known_future": known_future,
                "statistics": statistics,
            }
            normalizer = _DictNormalizer(as_names(features), {**options, **dict(formula)}, targets)
        elif known_future:
            raise OptionError("known_future has an effect only with features.")
        else:
            given = None if statistics is None else by_channel(statistics, None, reference)
            normalizer = _TensorNormalizer(formula, reference, given, targets)

        def normalized(element: Any) -> Any:
            members = list(element) if isinstance(element, tuple) else [element]
            if isinstance(members[0], Mapping) != (features is not None):
                raise OptionError("pass features= if batches are dicts, and only then.")
            history = members[0]
            members[0], *center_and_scale = normalizer.history(history)
            if targets is not False:
                if len(members) < 2:
                    raise OptionError("targets needs pairs, as window gives with a horizon.")
                members[1], *center_and_scale = normalizer.future(history, members[1])
            if with_statistics:
                return *members, *center_and_scale
            if not isinstance(element, tuple):
                return members[0]
            return tuple(members) if type(element) is tuple else type(element)(*members)

        return batching.mapped(dataset, normalized)


@dataclasses.dataclass(frozen=True)
class _TensorNormalizer:
    """Normalises batches that are tensors, whose channels have no names."""

    formula: Formula
    reference: Any
    given: ByChannel | None
    targets: Any

    def history(self, values: Any) -> Normalized:
        values = as_windows(values)
        return apply(values, None, self._statistics(values), self.formula)

    def future(self, history: Any, future: Any) -> Normalized:
        """Normalises a future with the statistics of the history's channels that it holds."""
        if future.shape.rank == 1:  # One number for each window.
            return Normalized(*(part[:, 0] for part in self.future(history, future[:, None])))
        history, future = as_windows(history), as_windows(future)
        if not history.shape[:1].is_compatible_with(future.shape[:1]):
            raise DataError("history and future differ in their first axis. Batch them first.")
        statistics = self._statistics(history)
        # Adding zeros broadcasts the statistics to [batch, 1, channel].
        zeros = tf.zeros_like(history[:, :1])
        if history.shape.rank == 2:
            zeros = zeros[..., None]
            statistics = CenterAndScale(*(part[..., None] for part in statistics))
        center, scale = (part + tf.cast(zeros, part.dtype) for part in statistics)
        if self.targets is not True:
            chosen = self.targets if isinstance(self.targets, list | tuple) else [self.targets]
            center, scale = (
                tf.concat([channel(part, index, "targets") for index in chosen], axis=2)
                for part in (center, scale)
            )
        channels = future.shape[2] if future.shape.rank == 3 else 1
        if self.reference is not None and self.targets is True:  # All channels share one.
            center, scale = center[..., :1], scale[..., :1]
        elif None not in (channels, center.shape[2]) and channels != center.shape[2]:
            raise DataError(
                f"the future has {channels} channel(s), but there are statistics for "
                f"{center.shape[2]}. Say which of the history's it holds, as in targets=[0]."
            )
        if future.shape.rank == 2:
            center, scale = center[..., 0], scale[..., 0]
        values = shift_and_scale(future, None, CenterAndScale(center, scale), self.formula)
        return Normalized(values, tf.cast(center, tf.float32), tf.cast(scale, tf.float32))

    def _statistics(self, values: tf.Tensor) -> CenterAndScale:
        return statistics_of(values, None, self.formula, self.reference, self.given)


@dataclasses.dataclass(frozen=True)
class _DictNormalizer:
    """Normalises batches that are dicts of features. `options` are for `normalize_features`."""

    features: list[str]
    options: Mapping[str, Any]
    targets: Any

    def history(self, batch: Mapping[str, Any]) -> tuple[dict[str, Any], ...]:
        """Returns the normalised batch, and the centres and the scales by name."""
        result = normalize_features(batch, self.features, **self.options)
        centers = {name: result[name + CENTER] for name in self.features}
        return result, centers, {name: result[name + SCALE] for name in self.features}

    def future(self, batch: Mapping[str, Any], future: Any) -> tuple[Any, ...]:
        """Normalises a future by adding it to its history's batch as `future_<name>`."""
        if isinstance(future, Mapping) and self.targets is True:
            names = [name for name in self.features if name in future]
            with_futures = {**batch, **{FUTURE + name: future[name] for name in names}}
            result, *center_and_scale = self.history(with_futures)
            return {**future, **{name: result[FUTURE + name] for name in names}}, *center_and_scale
        if isinstance(future, Mapping) or self.targets not in self.features:
            raise OptionError(
                "with dicts, targets should be True if the future is a dict too, and otherwise "
                f"the one of {listed(self.features)} that it holds."
            )
        name = self.targets
        result, centers, scales = self.history({**batch, FUTURE + name: future})
        return result[FUTURE + name], centers[name], scales[name]
