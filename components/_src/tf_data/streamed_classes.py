"""Rebalancing a dataset as it is read, given how many elements each class has."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_sequences._src.errors import DataError, listed
from tfx_sequences._src.options.resample import StreamBalance
from tfx_sequences._src.tf_data import batching, keys
from tfx_sequences._src.tf_data.oversample import repeated
from tfx_sequences._src.tf_ops.checks import asserted, first_where
from tfx_sequences._src.tf_ops.resample import class_targets, class_weights, copies_by_rank
from tfx_sequences._src.tf_ops.window import positions_in_runs

_UNKNOWN = "rebalance: class_counts has no elements of this class:"
_WRONG = "rebalance: class_counts is wrong. These are a class, its count, and the elements found:"


def rebalance_stream(
    dataset: tf.data.Dataset, label: Callable[..., Any], balance: StreamBalance
) -> tf.data.Dataset:
    size, stacker = (
        batching.block_size(dataset.element_spec),
        batching.Stacker(dataset.element_spec),
    )

    def one_label(*arguments: Any) -> Any:
        found = tf.convert_to_tensor(label(*arguments))
        return tf.reshape(found, []) if found.shape.rank is None else found

    blocks = batching.blocks_with(dataset, one_label, size, stacker.batch).prefetch(1)
    given = batching.cardinality(dataset)
    counter = _Counter(balance, blocks.element_spec[1], given == tf.data.INFINITE_CARDINALITY)
    if 0 <= given < counter.elements_before:
        raise DataError(
            f"class_counts add up to {counter.elements_before:,}, but there are {given:,} elements."
        )

    # A block of nothing marks the end, where the counts are checked.
    nothing = tf.data.Dataset.from_tensors(batching.empty_block(blocks.element_spec))
    copies = repeated(
        batching.scan(blocks.concatenate(nothing), counter.start(), counter.step), size
    )
    elements = (stacker.unbatch_with if balance.weights else stacker.unbatch)(copies)
    elements = elements.shuffle(balance.buffer_size, balance.seed, balance.reshuffle_each_iteration)
    if given >= 0:  # What class_counts leaves out has no class, and passes once.
        given += counter.elements_after - counter.elements_before
    elif not counter.may_lack_a_class and given == tf.data.UNKNOWN_CARDINALITY:
        given = counter.elements_after
    return batching.with_cardinality(elements, given)


class _Counter:
    """Ranks each element in its class as it comes, which decides its copies.

    Its arrays have a last entry for elements without a class.
    """

    def __init__(self, balance: StreamBalance, labels: tf.TensorSpec, endless: bool) -> None:
        if not isinstance(labels, tf.TensorSpec) or labels.shape[1:].num_elements() not in (
            1,
            None,
        ):
            raise DataError(
                f"label should return one value, not {labels}. Rebalance before batch()."
            )
        before = {name: count for name, count in (balance.class_counts or {}).items() if count}
        after = class_targets(before, balance)
        self.elements_before, self.elements_after = sum(before.values()), sum(after.values())
        self.may_lack_a_class = labels.dtype == tf.string or labels.dtype.is_floating
        self._classes = _as_labels(list(before), labels.dtype)
        self._before = np.array([*before.values(), 1])
        self._after = np.array([*after.values(), 1])
        self._endless, self._weighs = endless, balance.weights
        random = np.random.default_rng(balance.seed % 2**64)
        self._stride = np.array([_coprime(count, random) for count in self._before.tolist()])
        self._offset = random.integers(self._before)

    def start(self) -> tf.Tensor:
        """The elements of each class so far."""
        return tf.zeros([len(self._before)], tf.int64)

    def step(self, seen: tf.Tensor, pair: Any) -> tuple[tf.Tensor, Any]:
        block, labels = pair
        code = self._codes(tf.reshape(labels, [tf.shape(labels)[0]]))
        order = keys.sorted_stably(code)
        begins = keys.changes(tf.gather(code, order))[: tf.size(code)]
        in_block = positions_in_runs(begins, tf.zeros([], tf.int64))
        rank = tf.gather(seen, code) + tf.gather(in_block, tf.math.invert_permutation(order))
        seen += tf.math.unsorted_segment_sum(tf.ones_like(code), code, len(self._before))

        # A seeded permutation of the ranks, or data with a period would be sampled in step with it.
        before, after, stride, offset = (
            tf.gather(by_class, code)
            for by_class in (self._before, self._after, self._stride, self._offset)
        )
        copies = copies_by_rank((rank % before * stride + offset) % before, before, after)
        if not self._endless:
            copies = self._checked(copies, seen[:-1], at_end=tf.size(code) == 0)
        if self._weighs:
            weights = class_weights(self._before, self._after).astype(np.float32)
            block = block, tf.gather(weights, code)
        return seen, (block, copies)

    def _codes(self, labels: tf.Tensor) -> tf.Tensor:
        """Each label's place among the classes."""
        classes = len(self._classes)
        if labels.dtype == tf.string:
            values, missing = labels, labels == ""
        elif labels.dtype.is_floating:
            values, missing = tf.cast(labels, tf.float64) + 0.0, tf.math.is_nan(labels)
        else:
            values, missing = tf.cast(labels, tf.int64), tf.zeros_like(labels, tf.bool)
        code = keys.numbered(tf.concat([tf.constant(self._classes, values.dtype), values], 0))
        code = code[classes:]
        unknown = (code >= classes) & ~missing
        return asserted(tf.minimum(code, classes), unknown, _UNKNOWN, first_where(values, unknown))

    def _checked(self, result: tf.Tensor, seen: tf.Tensor, at_end: tf.Tensor) -> tf.Tensor:
        stated = tf.constant(self._before[:-1])
        wrong = (seen > stated) | (at_end & (seen < stated))
        culprit = (first_where(part, wrong) for part in (self._classes, stated, seen))
        return asserted(result, wrong, _WRONG, *culprit)


def _as_labels(names: list[str], dtype: tf.DType) -> list[Any]:
    if dtype == tf.string:
        return names
    try:
        return [int(name) for name in names]
    except ValueError:
        raise DataError(
            f"label returns {dtype.name}, so class_counts should name whole numbers, not "
            f"{listed(names)}."
        ) from None


def _coprime(count: int, random: np.random.Generator) -> int:
    """A stride that visits each of `count` ranks once, and keeps products within int64."""
    stride = int(random.integers(min(count, 2**62 // count))) + 1
    while math.gcd(stride, count) > 1:
        stride -= 1
    return stride
