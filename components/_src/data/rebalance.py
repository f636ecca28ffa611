from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_sequences._src.data import batching
from tfx_sequences._src.errors import DataError, prefixed
from tfx_sequences._src.ops.resample import class_targets, copies_by_rank
from tfx_sequences._src.options.resample import Balance
from tfx_sequences._src.records.classes import classes_of
from tfx_sequences._src.records.columns import Table
from tfx_sequences._src.records.hashing import hash_rows, ranks_within
from tfx_sequences._src.records.tensors import to_column


def rebalance(
    dataset: tf.data.Dataset,
    label: Callable[..., Any],
    *,
    ratio: float = 1.0,
    undersample: bool = False,
    counts: Mapping[Any, int] | None = None,
    seed: int = 0,
) -> tf.data.Dataset:
    """Resamples to exact class counts and shuffles, by Oversampler's rules and options.

    The dataset is read at once, and each element is kept in memory once, however often it is
    repeated. For data that does not fit, use Oversampler.

    Args:
        dataset: A finite dataset.
        label: Returns an element's class: an integer, text or a whole float.
        ratio: In (0, 1]. Every class is raised to at least `ratio` times the largest, rounded to
            nearest, halves up.
        undersample: Instead cut every class to at most the smallest divided by `ratio`, rounded
            likewise.
        counts: Instead `{class: final count}`, up or down. Other classes are unchanged.
        seed: Decides which examples get the odd copies, and their order.
    """
    with prefixed("rebalance"):
        given = {"ratio": ratio, "undersample": undersample, "counts": counts, "seed": seed}
        balance = Balance.parse(given)
        if dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
            raise DataError("the dataset never ends. Rebalance it before repeat().")
        size, stacker = (
            batching.block_size(dataset.element_spec),
            batching.Stacker(dataset.element_spec),
        )
        parts = list(batching.blocks_with(dataset, label, size, stacker.batch))
        if not parts:
            return dataset
        elements, labels = tf.nest.map_structure(lambda *blocks: tf.concat(blocks, 0), *parts)
        order = _resampled(elements, labels, balance)

    # Captured tensors are shared, where `from_tensors` would copy them into the graph.
    blocks = tf.data.Dataset.range(0, len(order), size)
    rows = tf.constant(order)
    blocks = blocks.map(lambda at: batching.take(elements, rows[at : at + size]))
    return stacker.unbatch(blocks).apply(tf.data.experimental.assert_cardinality(len(order)))


def _resampled(elements: Any, labels: tf.Tensor, balance: Balance) -> np.ndarray:
    """The number of each element, as often as it is to come, in a seeded random order."""
    rows = len(labels)
    names, codes = classes_of("label", to_column("label", labels, rows))
    before = dict(zip(names, np.bincount(codes[codes >= 0]).tolist(), strict=True))
    after = class_targets(before, balance)

    # A dict of tensors hashes as the example that it stands for, so Oversampler chooses alike.
    flat = isinstance(elements, Mapping) and not any(map(tf.nest.is_nested, elements.values()))
    parts = elements.items() if flat else enumerate(tf.nest.flatten(elements))
    table = Table(rows, {str(name): to_column(str(name), part, rows) for name, part in parts})
    by_hash = np.argsort(hash_rows(table, balance.seed), kind="stable")
    codes = codes[by_hash]
    sizes = (tf.constant(np.array([*count.values(), 1])[codes]) for count in (before, after))
    copies = copies_by_rank(tf.constant(ranks_within(codes)), *sizes).numpy()
    return np.random.default_rng(balance.seed % 2**64).permutation(np.repeat(by_hash, copies))
