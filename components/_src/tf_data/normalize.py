from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import tensorflow as tf

from tfx_sequences import ops
from tfx_sequences._src.errors import DataError, OptionError, listed, prefixed
from tfx_sequences._src.options.normalize import CENTER, SCALE, Formula
from tfx_sequences._src.options.signatures import explains_wrong_calls
from tfx_sequences._src.options.window import FUTURE
from tfx_sequences._src.tf_data import batching
from tfx_sequences._src.tf_ops.fitted_statistics import by_channel
from tfx_sequences._src.tf_ops.normalize import (
    Normalized,
    apply,
    as_windows,
    channel,
    given_by_channel,
    shift_and_scale,
)
from tfx_sequences._src.tf_ops.statistics import Statistics, measure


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
    center: Literal["mean", "median", "min", "max", "first", "last"] | None = "mean",
    scale: Literal["std", "range", "iqr", "mad", "mean_abs", "max_abs"] | None = "std",
    op: Literal["subtract", "add"] = "subtract",
    scope: Literal["window", "batch"] = "window",
    min_scale: float = 0.0,
    fill_missing: float | None = None,
) -> tf.data.Dataset:
    """Normalises batches of windows as BatchNormalizer does; of a tuple, the first member.

    Args:
        dataset: `[batch, time, channel]` or `[batch, time]` tensors, of which only the values come
            out; or dicts, which gain `<name>_center` and `<name>_scale`.
        features: For dicts, the names to normalise.
        reference: The channel index, or the feature, whose statistics are used for all.
        known_future: Those of `features` whose `known_<name>` holds their future, and gets their
            statistics. Only for windows without a recipe that says so.
        statistics: To use instead of measuring: a BatchNormalizer's `statistics.json`, loaded. Or
            `(center, scale)`: for dicts by name, and for tensors with a number or one a channel.
        targets: True gives a pair's second member, the future, the statistics of the first. If it
            holds only some channels, or one feature as a tensor, name those instead.
        with_statistics: Adds the centre and the scale as two last members, for `ops.denormalize`.
            With `targets` they are those of the future.
        center: `mean`, `median`, `min`, `max`, `first`, `last` or None.
        scale: `std` (ddof 0), `range`, `iqr`, `mad` (unscaled), `mean_abs`, `max_abs` or None. Of
            the raw values; quantiles as NumPy's default.
        op: `"add"` adds the centre instead of subtracting it.
        scope: `"window"`: each window has its own statistics. `"batch"`: a whole split shares them,
            or for tensors the batch at hand.
        min_scale: A floor on the scale, for windows that are nearly flat.
        fill_missing: Replaces NaN in the history and in known values after normalising.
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
        if known_future and features is None:
            raise OptionError("known_future has an effect only with features.")
        if features is None:
            normalizer: _Tensors | _Dicts = _Tensors(formula, reference, statistics, targets)
        else:
            named = {"reference": reference, "known_future": known_future, "statistics": statistics}
            normalizer = _Dicts(features, {**named, **formula.formula}, targets)

        def normalized(element: Any) -> Any:
            members = list(element) if isinstance(element, tuple) else [element]
            if isinstance(members[0], Mapping) != (features is not None):
                raise OptionError("pass features= if batches are dicts, and only then.")
            history, (members[0], *found) = members[0], normalizer.history(members[0])
            if targets is not False:
                if len(members) < 2:
                    raise OptionError("targets needs pairs, as window gives with a horizon.")
                members[1], *found = normalizer.future(history, members[1])
            if with_statistics:
                return *members, *found
            if not isinstance(element, tuple):
                return members[0]
            return tuple(members) if type(element) is tuple else type(element)(*members)

        return batching.mapped(dataset, normalized)


@dataclasses.dataclass(frozen=True)
class _Tensors:
    """For batches without names."""

    formula: Formula
    reference: Any
    given: Any
    targets: Any

    def history(self, values: Any) -> Normalized:
        values = as_windows(values)
        return apply(values, None, self._statistics(values), self.formula)

    def future(self, history: Any, future: Any) -> Normalized:
        if future.shape.rank == 1:  # One number for each window.
            return Normalized(*(part[:, 0] for part in self.future(history, future[:, None])))
        history, future = as_windows(history), as_windows(future)
        if not history.shape[:1].is_compatible_with(future.shape[:1]):
            raise DataError("history and future differ in their first axis. Batch them first.")
        statistics = self._statistics(history)
        zeros = tf.zeros_like(history[:, :1])
        if history.shape.rank == 2:
            zeros, statistics = zeros[..., None], Statistics(*(s[..., None] for s in statistics))
        center, scale = (part + tf.cast(zeros, part.dtype) for part in statistics)
        if self.targets is not True:
            chosen = self.targets if isinstance(self.targets, list | tuple) else [self.targets]
            center, scale = (
                tf.concat([channel(part, index, "targets") for index in chosen], axis=2)
                for part in (center, scale)
            )
        channels = future.shape[2] if future.shape.rank == 3 else 1
        if self.reference is not None and self.targets is True:  # All channels have the same.
            center, scale = center[..., :1], scale[..., :1]
        elif None not in (channels, center.shape[2]) and channels != center.shape[2]:
            raise DataError(
                f"the future has {channels} channel(s), but there are statistics for "
                f"{center.shape[2]}. Say which of the history's it holds, as in targets=[0]."
            )
        if future.shape.rank == 2:
            center, scale = center[..., 0], scale[..., 0]
        values = shift_and_scale(future, None, Statistics(center, scale), self.formula)
        return Normalized(values, tf.cast(center, tf.float32), tf.cast(scale, tf.float32))

    def _statistics(self, values: tf.Tensor) -> Statistics:
        if self.given is not None:
            return given_by_channel(values, by_channel(self.given, None, self.reference))
        source = values if self.reference is None else channel(values, self.reference)
        return measure(source, None, self.formula)


class _Dicts:
    """For batches of features by name."""

    def __init__(
        self, features: str | Sequence[str], options: dict[str, Any], targets: Any
    ) -> None:
        self._features = [features] if isinstance(features, str) else list(features)
        self._options, self._targets = options, targets

    def history(self, batch: Mapping[str, Any]) -> tuple[dict[str, Any], ...]:
        """The batch, and the centres and the scales by name."""
        result = ops.normalize_features(batch, self._features, **self._options)
        centers = {name: result[name + CENTER] for name in self._features}
        return result, centers, {name: result[name + SCALE] for name in self._features}

    def future(self, batch: Mapping[str, Any], future: Any) -> tuple[Any, ...]:
        if isinstance(future, Mapping) and self._targets is True:
            names = [name for name in self._features if name in future]
            with_futures = {**batch, **{FUTURE + name: future[name] for name in names}}
            result, *found = self.history(with_futures)
            return {**future, **{name: result[FUTURE + name] for name in names}}, *found
        if isinstance(future, Mapping) or self._targets not in self._features:
            raise OptionError(
                "with dicts, targets should be True if the future is a dict too, and otherwise "
                f"the one of {listed(self._features)} that it holds."
            )
        name = self._targets
        result, centers, scales = self.history({**batch, FUTURE + name: future})
        return result[FUTURE + name], centers[name], scales[name]
