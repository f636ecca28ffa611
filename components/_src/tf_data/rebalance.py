from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from tfx_sequences._src.errors import DataError, prefixed
from tfx_sequences._src.options.resample import StreamBalance
from tfx_sequences._src.options.signatures import explains_wrong_calls, options_among
from tfx_sequences._src.tf_data import batching
from tfx_sequences._src.tf_data.held_classes import rebalance_in_memory
from tfx_sequences._src.tf_data.streamed_classes import rebalance_stream


@explains_wrong_calls("rebalance")
def rebalance(
    dataset: tf.data.Dataset,
    label: Callable[..., Any],
    *,
    ratio: float = 1.0,
    undersample: bool = False,
    counts: Mapping[Any, int] | None = None,
    seed: int = 0,
    class_counts: Mapping[Any, int] | None = None,
    buffer_size: int = 10_000,
    reshuffle_each_iteration: bool = False,
    weights: bool = False,
) -> tf.data.Dataset:
    """Resamples to exact class counts and shuffles, by Oversampler's rules and options.

    The dataset is read at once, and each element is kept in memory once, however often it is
    repeated. With `class_counts` it streams instead.

    Args:
        dataset: A finite dataset; with `class_counts`, also an endless one.
        label: Returns an element's class: an integer, text or a whole float.
        ratio: In (0, 1]. Every class is raised to at least `ratio` times the largest, rounded to
            nearest, halves up.
        undersample: Instead cut every class to at most the smallest divided by `ratio`, rounded
            likewise.
        counts: Instead `{class: final count}`, up or down. Other classes are unchanged.
        seed: Decides every random choice, and the order.
        class_counts: `{class: elements}` in one pass over the dataset. Counts that turn out wrong
            are an error, unless the dataset is endless.
        buffer_size: With `class_counts`, the elements that are held to be shuffled.
        reshuffle_each_iteration: Gives each epoch another order, of the same copies.
        weights: Adds a last member, the weight that undoes the resampling.
    """
    with prefixed("rebalance"):
        balance = StreamBalance.parse(options_among(StreamBalance, locals()))
        if balance.class_counts:
            return rebalance_stream(dataset, label, balance)
        batching.refuse_in_graph("reads the dataset at once", "Pass class_counts, to stream.")
        if dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
            raise DataError(
                "the dataset never ends. Rebalance it before repeat(), or pass class_counts."
            )
        return rebalance_in_memory(dataset, label, balance)
