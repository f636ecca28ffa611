"""Makes datasets from Examples folders and Python records, and writes Examples folders."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_sequences._src.columnar.block import Block, table_of
from tfx_sequences._src.columnar.schema import Schema
from tfx_sequences._src.columnar.tensors import DTYPES, dense_width, to_tensors
from tfx_sequences._src.engine import job
from tfx_sequences._src.errors import DataError, prefixed
from tfx_sequences._src.io import commits, examples_folder, filesystem, tfrecord
from tfx_sequences._src.options.base import (
    MAX_RECORD_BYTES,
    ComponentOptions,
    Integer,
    Options,
    SplitNames,
)
from tfx_sequences._src.packed import unpacking
from tfx_sequences._src.packed.block import Outline
from tfx_sequences._src.packed.layout import layout_of
from tfx_sequences._src.recipe.stored import read_recipe
from tfx_sequences._src.tf_data import batching
from tfx_sequences._src.tf_ops.graph import asserted, without_autotuning

_EXAMPLES_PER_FILE = 50_000
_RECORDS_IN_ORDER, _RECORDS_PERMUTED = 16, 1024  # Those that `unpack` holds at once.


class _UnpackOptions(Options):
    seed: Integer | None


def read_examples(
    uri: str | os.PathLike[str], split: str, *, max_record_bytes: int = MAX_RECORD_BYTES
) -> tf.data.Dataset:
    """Reads one split of an Examples artifact. It cannot be called inside a graph.

    The files are read through once at the call, to check them and to infer types and widths.
    Packed windows come as plain ones would.

    Args:
        uri: The artifact's folder.
        split: The split's name, such as `"train"`.
        max_record_bytes: A longer record is refused, without being read whole.

    Returns:
        Each example as a dict of vectors. A feature that always has the same width has that as its
        static shape.
    """
    with prefixed("read_examples"):
        batching.refuse_in_graph("reads the files from Python")
    limit = ComponentOptions.parse({"max_record_bytes": max_record_bytes}).max_record_bytes
    files = examples_folder.find_split(os.fspath(uri), split)

    outlines = map(Outline, examples_folder.read_all(files, limit))
    schema = sum((outline.schema() for outline in outlines), Schema())
    if not schema.rows:  # TensorFlow cannot iterate over elements that have no member at all.
        recipe = read_recipe(os.fspath(uri))
        types = {name: f.type for name, f in recipe.features.items()} if recipe else {}
        empty = {name: tf.zeros([0, 0], DTYPES[kind or "float"]) for name, kind in types.items()}
        return tf.data.Dataset.from_tensor_slices(empty or {"": tf.zeros([0, 0])})
    signature = {}
    for name, feature in schema.features.items():
        width, dtype = dense_width(schema, name), DTYPES[feature.kind or "float"]
        signature[name] = (tf.TensorSpec if width else tf.RaggedTensorSpec)([None, width], dtype)
    blocks = tf.data.Dataset.from_generator(
        lambda: (to_tensors(table, schema) for table in examples_folder.read_tables(files, limit)),
        output_signature=signature,
    )
    examples = blocks.unbatch()
    if not all(isinstance(spec, tf.TensorSpec) for spec in signature.values()):
        examples = batching.mapped(examples, dict)  # A row of a ragged block is an ordinary vector.
    return batching.with_cardinality(examples, schema.rows)


def unpack(records: tf.data.Dataset, *, seed: int | None = None) -> tf.data.Dataset:
    """Cuts the windows out of packed records. It cannot be called inside a graph.

    This is for an input pipeline of your own. [`Recipe.dataset`][tfx_sequences.Recipe.dataset] does
    the same, and arranges the features for a model too.

    Args:
        records: The serialised records of whole files, as `tf.data.TFRecordDataset` gives them. The
            first one is read at the call. The files may be interleaved, and must have one layout.
        seed: With one, the windows of every 1,024 records are permuted, anew in each iteration.

    Returns:
        Batches of up to some thousand windows, as dicts of `[batch, values]` tensors, with all the
        copies that Oversampler gave them and with any BatchNormalizer applied. A feature that
        varies in length is ragged. `rebatch` gives them a size of your choice.
    """
    with prefixed("unpack"):
        batching.refuse_in_graph("reads the first record from Python")
        seed = _UnpackOptions.parse({"seed": seed}).seed
        is_record = records.element_spec == tf.TensorSpec([], tf.string)
        if (first := next(records.as_numpy_iterator(), None) if is_record else b"") is None:
            raise DataError("there are no records, so it is unknown which features they have.")
        if not (layout := layout_of(first)):
            raise DataError(
                "the first element is not the header of a file of packed windows. Pass the records "
                "that SequenceWindower(packed=True) wrote, without shuffling or batching them."
            )

    def checked(record: tf.Tensor) -> tf.Tensor:
        is_other = unpacking.is_header(record) & (record != first)
        return asserted(record, is_other, "unpack: the files differ in layout. Unpack each kind.")

    stretches = unpacking.without_headers(batching.mapped(records, checked))
    at_once = _RECORDS_IN_ORDER if seed is None else _RECORDS_PERMUTED
    pools = unpacking.pools(stretches.batch(at_once), layout).prefetch(1)
    return without_autotuning(unpacking.batches(pools, layout, seed=seed))


def write_examples(
    records_by_split: Mapping[str, Iterable[Mapping[str, Any]]], uri: str | os.PathLike[str]
) -> None:
    """Writes an Examples folder of gzipped TFRecords, replacing those splits if they exist.

    The records may come from that same folder: however this is interrupted, the folder reads as
    wholly the old examples or wholly the new. Its `recipe.json` stays if each new example is one
    that it held, and is otherwise renamed `recipe.outdated.json`.

    Args:
        records_by_split: For each split, a dataset or any other iterable of dicts. Their values
            are numbers, text, or lists or tensors of those; None is a missing value.
        uri: The artifact's folder.
    """
    with prefixed("write_examples"):
        batching.refuse_in_graph("writes files from Python")
        uri = os.fspath(uri)
        if not records_by_split and commits.interrupted(uri):
            commits.finish_interrupted(uri)
            return
        SplitNames.parse({"splits": list(records_by_split)})
        staging = examples_folder.new_scratch_folder(uri)
        filesystem.make_folder(staging)
        try:
            schema = Schema()
            written: dict[str, list[str]] = {}
            for split, records in records_by_split.items():
                paths = written[split] = []
                records = iter(records)
                while chunk := list(itertools.islice(records, _EXAMPLES_PER_FILE)):
                    block = Block.from_dicts(chunk)
                    schema += Schema.of(table_of(block))
                    paths.append(os.path.join(staging, f"{split}-{len(paths)}"))
                    tfrecord.write_records(paths[-1], block.to_records())
            job.replace_splits(staging, written)
        finally:
            commits.discard(staging)


def from_records(records: Iterable[Any]) -> tf.data.Dataset:
    """Makes a dataset from tuples, named tuples or dicts whose members differ in type.

    Lists and arrays become tensors. A member whose length varies between records is ragged.
    Python integers become int64 and floats float32; NumPy values keep their type.

    Args:
        records: At least one record. All must have the same members.

    Returns:
        One element for each record, of the same structure.
    """
    records = list(records)
    if not records:
        raise DataError("from_records: there are no records to take types from.")
    return tf.data.Dataset.from_tensor_slices(_columns(records, "record"))


def _members(value: Any) -> Any:
    if isinstance(value, Mapping):
        return sorted(value)
    return len(value) if isinstance(value, tuple) else None


def _columns(values: Sequence[Any], path: str) -> Any:
    """Transposes records into one nest of tensors. `path` names them in error messages."""
    first = values[0]
    for number, value in enumerate(values):
        if _members(value) != _members(first):
            raise DataError(
                f"from_records: {path} is {first!r:.60} in record 0, "
                f"but {value!r:.60} in record {number}."
            )
    if isinstance(first, Mapping):
        return {key: _columns([v[key] for v in values], f"{path}[{key!r}]") for key in first}
    if isinstance(first, tuple):
        parts = [_columns([v[i] for v in values], f"{path}[{i}]") for i in range(len(first))]
        return type(first)(*parts) if hasattr(first, "_fields") else tuple(parts)
    try:
        return _tensor(values)
    except (TypeError, ValueError, OverflowError) as error:
        raise DataError(f"from_records: {path} does not fit one tensor: {error}") from None


def _tensor(values: Sequence[Any]) -> Any:
    values = [np.asarray(v) if tf.is_tensor(v) else v for v in values]
    leaves = [leaf for leaf in tf.nest.flatten(values) if np.size(leaf)]
    types = {getattr(leaf, "dtype", type(leaf)) for leaf in leaves}
    dtypes = [np.dtype({float: np.float32, int: np.int64}.get(t, t)) for t in types]
    if any(dtype.kind in "OSU" for dtype in dtypes):
        dtype = tf.string
    elif types == {int, float} or not types:
        dtype = tf.float32
    else:
        dtype = tf.as_dtype(np.result_type(*dtypes))
    try:
        return tf.constant(values, dtype)
    except ValueError:
        return tf.ragged.constant(values, dtype)
