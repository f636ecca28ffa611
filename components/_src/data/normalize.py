from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import tensorflow as tf

from tfx_sequences import ops
from tfx_sequences._src.data import batching
from tfx_sequences._src.errors import OptionError, prefixed
from tfx_sequences._src.ops.fitted_statistics import by_channel
from tfx_sequences._src.ops.normalize import apply_by_channel
from tfx_sequences._src.options.normalize import Formula
from tfx_sequences._src.options.signatures import explains_wrong_calls


@explains_wrong_calls("normalize")
def normalize(
    dataset: tf.data.Dataset,
    *,
    features: str | Sequence[str] | None = None,
    reference: int | str | None = None,
    known_future: str | Sequence[str] | None = (),
    statistics: Mapping[str, Any] | Sequence[Any] | None = None,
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
    options, spec = formula.formula, dataset.element_spec

    def one(batch: Any) -> Any:
        if isinstance(batch, Mapping) != (features is not None):
            raise OptionError("pass features= if batches are dicts, and only then.")
        by: Any = reference
        if features is not None:
            named: Any = {"known_future": known_future, "statistics": statistics}
            return ops.normalize_features(batch, features, reference=by, **named, **options)
        if statistics is not None:
            return apply_by_channel(batch, None, by_channel(statistics, None, by), formula).values
        return ops.normalize(batch, reference=by, **options).values

    def first_member(*arguments: Any) -> Any:
        element = batching.whole(arguments, spec)
        if not isinstance(element, tuple):
            return one(element)
        members = one(element[0]), *element[1:]
        return members if type(element) is tuple else type(element)(*members)

    with prefixed("normalize"):
        return dataset.map(tf.autograph.experimental.do_not_convert(first_member))
