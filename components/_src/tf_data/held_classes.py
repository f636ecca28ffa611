"""Rebalancing a dataset that is read into memory."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_sequences._src.columnar.classes import classes_of
from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.columnar.hashing import hash_rows, ranks_within
from tfx_sequences._src.columnar.tensors import to_column
from tfx_sequences._src.options.resample import StreamBalance
from tfx_sequences._src.tf_data import batching
from tfx_sequences._src.tf_ops.resample import class_targets, class_weights, copies_by_rank
from tfx_sequences._src.tf_ops.tracing import without_autograph

_HASH_GROWTH = 8  # Hashing a block takes many times its memory, so smaller blocks are read.
_LEAST_BLOCKS_PER_CHUNK = 8
_CHUNK_SHARE = 8  # A chunk is at most this part of all so far, since joining it needs a copy.


def rebalance_in_memory(
    dataset: tf.data.Dataset, label: Callable[..., Any], balance: StreamBalance
) -> tf.data.Dataset:
    size, stacker = (
        batching.block_size(dataset.element_spec),
        batching.Stacker(dataset.element_spec),
    )
    blocks = batching.blocks_with(dataset, label, -(-size // _HASH_GROWTH), stacker.batch)
    elements, labels, hashes = _Chunks(), [], []
    for block, block_labels in blocks:
        elements.add(block)
        labels.append(block_labels)
        hashes.append(_hashes(block, balance.seed))
    if not labels:
        weigh = balance.weights
        return batching.mapped(dataset, lambda e: batching.extended(e, 1.0) if weigh else e)
    rows, weights = _resampled(np.concatenate(hashes), labels, balance)
    # Making an iterator copies plain tensors for a moment, but not those inside an Optional.
    chunks = tf.experimental.Optional.from_value(elements.close())

    def in_order(rows: tf.Tensor) -> tf.data.Dataset:
        return batching.in_steps(lambda at: tf.gather(rows, at), 0, tf.size(rows, tf.int64), size)

    @without_autograph
    def shuffled(seed: tf.Tensor) -> tf.data.Dataset:
        draws = tf.random.stateless_uniform(rows.shape, [seed, 0], dtype=tf.float64)
        return in_order(tf.gather(rows, tf.argsort(draws)))

    def block_of(chosen: tf.Tensor) -> Any:
        block = _take(chunks.get_value(), chosen)
        return (block, tf.gather(weights, chosen)) if balance.weights else block

    if balance.reshuffle_each_iteration:
        seeds = tf.data.Dataset.random(balance.seed, rerandomize_each_iteration=True)
        order = seeds.take(1).flat_map(shuffled)
    else:
        order = in_order(rows)
    unbatch = stacker.unbatch_with if balance.weights else stacker.unbatch
    blocks = batching.mapped(order, block_of)
    return batching.with_cardinality(unbatch(blocks), len(rows))


class _Chunks:
    """Blocks, joined into a few chunks. Joining all at once would hold them twice."""

    def __init__(self) -> None:
        self._chunks: list[Any] = []
        self._waiting: list[Any] = []
        self._blocks = 0

    def add(self, block: Any) -> None:
        self._waiting.append(block)
        self._blocks += 1
        if len(self._waiting) >= max(_LEAST_BLOCKS_PER_CHUNK, self._blocks // _CHUNK_SHARE):
            self.close()

    def close(self) -> tuple[Any, ...]:
        """The chunks, with all blocks so far."""
        if self._waiting:
            self._chunks.append(batching.join(*self._waiting))
            self._waiting = []
        return tuple(self._chunks)


def _take(chunks: tuple[Any, ...], rows: tf.Tensor) -> Any:
    """As if the chunks were one block."""
    if len(chunks) == 1:
        return batching.take(chunks[0], rows)
    sizes = [tf.nest.flatten(chunk)[0].shape[0] for chunk in chunks]
    starts = np.cumsum([0, *sizes[:-1]])
    chunk_of_row = tf.searchsorted(tf.constant(starts), rows, side="right") - 1
    places = tf.dynamic_partition(tf.range(tf.size(rows)), chunk_of_row, len(starts))
    parts = [
        batching.take(chunk, tf.gather(rows, at) - start)
        for chunk, at, start in zip(chunks, places, starts, strict=True)
    ]
    return batching.take(batching.join(*parts), tf.math.invert_permutation(tf.concat(places, 0)))


def _hashes(block: Any, seed: int) -> np.ndarray:
    """A dict of tensors hashes as the example that it stands for, so Oversampler chooses alike."""
    flat = isinstance(block, Mapping) and not any(map(tf.nest.is_nested, block.values()))
    parts = block.items() if flat else enumerate(tf.nest.flatten(block))
    rows = int(batching.count(block))
    columns = {str(name): to_column(str(name), part, rows) for name, part in parts}
    return hash_rows(Table(rows, columns), seed)


def _resampled(
    hashes: np.ndarray, labels: list[tf.Tensor], balance: StreamBalance
) -> tuple[tf.Tensor, tf.Tensor]:
    """The number of each element, as often as it is to come, in a seeded order; and its weight."""
    names, codes = classes_of("label", to_column("label", tf.concat(labels, 0), len(hashes)))
    found = dict(zip(names, np.bincount(codes[codes >= 0]).tolist(), strict=True))
    # The last entry is for elements without a class, whose code is -1.
    before = np.array([*found.values(), 1])
    after = np.array([*class_targets(found, balance).values(), 1])

    by_hash = np.argsort(hashes, kind="stable")
    ordered = codes[by_hash]
    ranks = tf.constant(ranks_within(ordered))
    copies = copies_by_rank(ranks, tf.constant(before[ordered]), tf.constant(after[ordered]))
    random = np.random.default_rng(balance.seed % 2**64)
    weights = class_weights(before, after).astype(np.float32)[codes]
    return tf.constant(random.permutation(np.repeat(by_hash, copies.numpy()))), tf.constant(weights)
