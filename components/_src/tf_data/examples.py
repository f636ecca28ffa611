"""An Examples folder as a dataset of dicts, and back."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Mapping
from typing import Any

import tensorflow as tf

from tfx_sequences._src.columnar.block import Block, table_of
from tfx_sequences._src.columnar.schema import Schema
from tfx_sequences._src.columnar.tensors import DTYPES, dense_width, to_tensors
from tfx_sequences._src.engine import rewriting
from tfx_sequences._src.errors import prefixed
from tfx_sequences._src.io import commits, examples_folder, filesystem, tfrecord
from tfx_sequences._src.options.base import MAX_RECORD_BYTES, ComponentOptions, SplitNames
from tfx_sequences._src.tf_data import batching

_EXAMPLES_PER_FILE = 50_000


def read_examples(
    uri: str | os.PathLike[str], split: str, *, max_record_bytes: int = MAX_RECORD_BYTES
) -> tf.data.Dataset:
    """One split of an Examples artifact, each example a dict of vectors.

    The files are read through at once, to check them and to learn types and widths. A feature
    that has the same width everywhere has it as its static shape.

    Args:
        uri: The artifact's folder.
        split: Such as `"train"`.
        max_record_bytes: A longer record or table row is refused, without being read whole.
    """
    with prefixed("read_examples"):
        batching.refuse_in_graph("reads the files from Python")
    limit = ComponentOptions.parse({"max_record_bytes": max_record_bytes}).max_record_bytes
    files = examples_folder.find_split(os.fspath(uri), split)

    layout = sum(map(Schema.of, examples_folder.read_tables(files, limit)), Schema())
    if not layout.rows:
        return batching.mapped(tf.data.Dataset.range(0), lambda _: {})
    signature = {}
    for name, feature in layout.features.items():
        width, dtype = dense_width(layout, name), DTYPES[feature.kind or "float"]
        signature[name] = (tf.TensorSpec if width else tf.RaggedTensorSpec)([None, width], dtype)
    blocks = tf.data.Dataset.from_generator(
        lambda: (to_tensors(table, layout) for table in examples_folder.read_tables(files, limit)),
        output_signature=signature,
    )
    examples = blocks.unbatch()
    if not all(isinstance(spec, tf.TensorSpec) for spec in signature.values()):
        examples = batching.mapped(examples, dict)  # A row of a ragged block is an ordinary vector.
    return batching.with_cardinality(examples, layout.rows)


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
            layout = Schema()
            written: dict[str, list[str]] = {}
            for split, records in records_by_split.items():
                paths = written[split] = []
                records = iter(records)
                while chunk := list(itertools.islice(records, _EXAMPLES_PER_FILE)):
                    block = Block.from_dicts(chunk)
                    layout += Schema.of(table_of(block))
                    paths.append(os.path.join(staging, f"{split}-{len(paths)}"))
                    tfrecord.write_records(paths[-1], block.to_records())
            rewriting.replace_splits(staging, written)
        finally:
            commits.discard(staging)
