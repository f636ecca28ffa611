from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfx_sequences import ops
from tfx_sequences._src.data import batching
from tfx_sequences._src.errors import OptionError, prefixed


def normalize(
    dataset: tf.data.Dataset,
    *,
    features: Sequence[str] | None = None,
    reference: int | str | None = None,
    **options: Any,
) -> tf.data.Dataset:
    """Normalises batches of windows as BatchNormalizer does; of a tuple, the first member.

    Args:
        dataset: `[batch, time, channel]` or `[batch, time]` tensors, of which only the values
            come out; or dicts, which gain `<name>_center` and `<name>_scale`.
        features: for dicts, the names to normalise.
        reference: the channel index, or the feature, whose statistics are used for all.
        **options: `center`, `scale`, `op`, `scope`, `min_scale` and `fill_missing`.
            `scope="batch"` is the batch at hand.
    """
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
