"""Helpers that let a transform work on *blocks*: many elements stacked along a new first axis.

A call for each element would cost more than all the rest of a transform. So each transform stacks
its elements, runs vectorised ops on the blocks, and unbatches the result.
"""

import contextlib
import functools
import logging
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from tfx_sequences._src.errors import OptionError
from tfx_sequences._src.tf_ops.graph import without_autograph

_BLOCK_VALUES = 1 << 20
_MOST_ELEMENTS = 4096
_ELEMENTS_OF_UNKNOWN_SIZE = 256


def call(function: Callable[..., Any], element: Any) -> Any:
    """Passes an element as `Dataset.map` does: a plain tuple is spread over the arguments."""
    return function(*element) if type(element) is tuple else function(element)


def call_in_graph(function: Callable[..., Any], element: Any) -> Any:
    """Traces a user's function, with AutoGraph only if it needs that, as one with an `if` may.

    AutoGraph is slow, and warns of every function whose source it cannot find.
    """

    def called(element: Any) -> Any:
        return call(function, element)

    try:
        return tf.function(called, autograph=False)(element)
    except Exception:  # The call below repeats any error that is the function's own.
        return tf.function(called)(element)


def mapped(dataset: tf.data.Dataset, function: Callable[[Any], Any]) -> tf.data.Dataset:
    """Maps one of our own functions, which takes a whole element and needs no AutoGraph."""
    spread = type(dataset.element_spec) is tuple
    return dataset.map(without_autograph(lambda *args: function(args if spread else args[0])))


def extended(element: Any, *members: Any) -> tuple[Any, ...]:
    """Appends members to a tuple. Any other element becomes the first member of a new one."""
    return (*element, *members) if isinstance(element, tuple) else (element, *members)


def refuse_in_graph(
    work: str, advice: str = "Call it outside tf.function and Dataset.map."
) -> None:
    if not tf.executing_eagerly():
        raise OptionError(f"it {work}, which cannot happen inside a graph. {advice}")


def is_uniform(spec: Any) -> bool:
    """Whether all elements have the same shapes, and so can be stacked."""
    specs = tf.nest.flatten(spec)
    return all(isinstance(s, tf.TensorSpec) and s.shape.is_fully_defined() for s in specs)


def block_size(spec: Any, copies: int = 1) -> int:
    """Returns how many elements a block should have, if each is to be held `copies` times."""
    specs = tf.nest.flatten(spec)
    if is_uniform(spec) and all(s.dtype != tf.string for s in specs):
        values = sum(s.shape.num_elements() for s in specs)
    else:
        known = sum(s.shape.num_elements() or 0 for s in specs)
        values = max(known, _BLOCK_VALUES // _ELEMENTS_OF_UNKNOWN_SIZE)
    return max(1, min(_MOST_ELEMENTS, _BLOCK_VALUES // max(values * copies, 1)))


def blocks_with(
    dataset: tf.data.Dataset,
    function: Callable[..., Any],
    size: int,
    stack: Callable[[tf.data.Dataset, int], tf.data.Dataset],
) -> tf.data.Dataset:
    """Returns pairs of a block of `size` elements and the results of `function` for each.

    The function is vectorised if it can be. Otherwise it is mapped over the elements, and `stack`
    batches the pairs of an element and its result.
    """

    result = functools.partial(call_in_graph, function)

    def vectorised(block: Any) -> tuple[Any, Any]:
        return block, tf.vectorized_map(result, block, fallback_to_while_loop=False, warn=False)

    if is_uniform(dataset.element_spec):
        # The fallback below repeats any error that is the function's own.
        with contextlib.suppress(Exception), _without_tensorflows_log():
            return mapped(dataset.batch(size), vectorised)
    return stack(mapped(dataset, lambda element: (element, result(element))), size)


@contextlib.contextmanager
def _without_tensorflows_log() -> Iterator[None]:
    """Silences TensorFlow, which logs a failed attempt at vectorising as hundreds of errors."""
    never = logging.Filter("no logger has this name")
    tf.get_logger().addFilter(never)
    try:
        yield
    finally:
        tf.get_logger().removeFilter(never)


class Stacker:
    """Stacks a dataset's elements and unstacks them. Those that differ in shape are serialised."""

    def __init__(self, dataset: tf.data.Dataset) -> None:
        self._dataset, self._spec = dataset, dataset.element_spec
        self.size = block_size(self._spec)

    def blocks_with(self, function: Callable[..., Any], size: int | None = None) -> tf.data.Dataset:
        """Returns pairs of a block and the results of `function` for its elements."""
        return blocks_with(self._dataset, function, size or self.size, self._batch)

    def _batch(self, pairs: tf.data.Dataset, size: int) -> tf.data.Dataset:
        if not is_uniform(self._spec):
            pairs = mapped(pairs, lambda pair: (self._pack(pair[0]), pair[1]))
        return pairs.batch(size)

    def unbatch(self, blocks: tf.data.Dataset, weighted: bool = False) -> tf.data.Dataset:
        """Unstacks blocks. If they are `(block, weights)`, each element gains its weight."""
        if is_uniform(self._spec):
            return (mapped(blocks, lambda pair: extended(*pair)) if weighted else blocks).unbatch()
        if weighted:
            return mapped(blocks.unbatch(), lambda pair: extended(self._unpack(pair[0]), pair[1]))
        return mapped(blocks.unbatch(), self._unpack)

    def _pack(self, element: Any) -> tf.Tensor:
        parts = tf.nest.flatten(element, expand_composites=True)
        return tf.stack([tf.io.serialize_tensor(part) for part in parts])

    def _unpack(self, packed: tf.Tensor) -> Any:
        parts = [
            tf.ensure_shape(tf.io.parse_tensor(packed[i], spec.dtype), spec.shape)
            for i, spec in enumerate(tf.nest.flatten(self._spec, expand_composites=True))
        ]
        return tf.nest.pack_sequence_as(self._spec, parts, expand_composites=True)


def in_steps(
    function: Callable[[tf.Tensor], Any], start: Any, stop: Any, size: int
) -> tf.data.Dataset:
    """Maps `function` over the numbers from `start` to `stop`, `size` numbers at a time."""
    starts = tf.data.Dataset.range(start, stop, size)
    return mapped(starts, lambda at: function(tf.range(at, tf.minimum(at + size, stop))))


def count(block: Any) -> tf.Tensor:
    part = tf.nest.flatten(block)[0]
    if isinstance(part, tf.RaggedTensor):
        return part.nrows(tf.int64)
    return tf.shape(part, tf.int64)[0]


def take(block: Any, indices: tf.Tensor) -> Any:
    return tf.nest.map_structure(lambda part: tf.gather(part, indices), block)


def join(*blocks: Any) -> Any:
    return tf.nest.map_structure(lambda *parts: tf.concat(parts, axis=0), *blocks)


def empty_block(spec: Any) -> Any:
    """Makes a block without elements, given the spec of the blocks."""

    def empty(part: Any) -> Any:
        if isinstance(part, tf.TensorSpec):
            return tf.zeros([0, *part.shape[1:]], part.dtype)
        values = tf.zeros([0, *part.shape[1 + part.ragged_rank :]], part.dtype)
        splits = [tf.zeros([1], part.row_splits_dtype)] * part.ragged_rank
        return tf.RaggedTensor.from_nested_row_splits(values, splits)

    return tf.nest.map_structure(empty, spec)


def scan(blocks: tf.data.Dataset, start: Any, step: Callable[[Any, Any], Any]) -> tf.data.Dataset:
    """Calls `Dataset.scan` with a state that may hold ragged tensors, by flattening them."""

    def parts_of(state: Any) -> tuple[tf.Tensor, ...]:
        return tuple(tf.nest.flatten(state, expand_composites=True))

    @without_autograph
    def step_on_parts(parts: Any, block: Any) -> Any:
        state, result = step(tf.nest.pack_sequence_as(start, parts, expand_composites=True), block)
        return parts_of(state), result

    return blocks.scan(parts_of(start), step_on_parts)


def cardinality(dataset: tf.data.Dataset) -> int:
    """Returns the cardinality as a Python number, which inside a graph is unknown."""
    return int(dataset.cardinality()) if tf.executing_eagerly() else tf.data.UNKNOWN_CARDINALITY


def with_cardinality(dataset: tf.data.Dataset, elements: int) -> tf.data.Dataset:
    if elements == tf.data.UNKNOWN_CARDINALITY:
        return dataset
    return dataset.apply(tf.data.experimental.assert_cardinality(elements))


def key_changes(keys: Any) -> tf.Tensor:
    """Marks the first key and each that differs from the one before. Keys may be nested."""
    differs = [
        tf.reduce_any(part[1:] != part[:-1], axis=list(range(1, part.shape.rank)))
        for part in tf.nest.flatten(keys)
    ]
    return tf.concat([[True], tf.reduce_any(differs, axis=0)], axis=0)


def key_numbers(keys: Any) -> tf.Tensor:
    """Gives equal keys the same number: 0, 1, ... in the order in which they first appear."""
    numbers = [
        tf.raw_ops.UniqueV2(x=part, axis=tf.constant([0], tf.int64), out_idx=tf.int64).idx
        for part in tf.nest.flatten(keys)
    ]
    combined = numbers[0]
    for more in numbers[1:]:
        combined = tf.unique(combined * tf.size(more, tf.int64) + more, tf.int64).idx
    return tf.reshape(combined, [-1])


def stable_argsort(numbers: tf.Tensor) -> tf.Tensor:
    """Argsorts small int64 numbers stably. `tf.argsort` promises no order among equals."""
    size = tf.size(numbers, tf.int64)
    return tf.cast(tf.argsort(numbers * size + tf.range(size)), tf.int64)
