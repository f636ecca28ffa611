from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import tensorflow as tf

from tfx_sequences import ops
from tfx_sequences._src.data import batching
from tfx_sequences._src.errors import OptionError, prefixed
from tfx_sequences._src.options.normalize import Formula
from tfx_sequences._src.options.signatures import explains_wrong_calls


@explains_wrong_calls("normalize")
def normalize(
    dataset: tf.data.Dataset,
    *,
    features: str | Sequence[str] | None = None,
    reference: int | str | None = None,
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
        center: `mean`, `median`, `min`, `max`, `first`, `last` or None.
        scale: `std` (ddof 0), `range`, `iqr`, `mad` (unscaled), `mean_abs`, `max_abs` or None. Of
            the raw values; quantiles as NumPy's default.
        op: `"add"` adds the centre instead of subtracting it.
        scope: `"window"`: each window has its own statistics. `"batch"`: a whole split shares them,
            or for tensors the batch at hand.
        min_scale: A floor on the scale, for windows that are nearly flat.
        fill_missing: Replaces NaN in the history after normalising.
    """
    with prefixed("normalize"):
        options = Formula.of(
            center=center,
            scale=scale,
            op=op,
            scope=scope,
            min_scale=min_scale,
            fill_missing=fill_missing,
        ).formula
    spec = dataset.element_spec

    def one(batch: Any) -> Any:
        if isinstance(batch, Mapping) != (features is not None):
            raise OptionError("pass features= if batches are dicts, and only then.")
        by: Any = reference
        if features is not None:
            return ops.normalize_features(batch, features, reference=by, **options)
        return ops.normalize(batch, reference=by, **options).values

    def first_member(*arguments: Any) -> Any:
        element = batching.whole(arguments, spec)
        if not isinstance(element, tuple):
            return one(element)
        members = one(element[0]), *element[1:]
        return members if type(element) is tuple else type(element)(*members)

    with prefixed("normalize"):
        return dataset.map(tf.autograph.experimental.do_not_convert(first_member))
