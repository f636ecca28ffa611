"""PTransforms that convert examples to and from blocks, and read and write Examples folders."""

from __future__ import annotations

import collections
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.pipeline import PipelineVisitor

from tfx_sequences._src.columnar.block import Block
from tfx_sequences._src.engine import job, memory
from tfx_sequences._src.engine.beam.plain import refuse_dask
from tfx_sequences._src.engine.scratch import Scratch
from tfx_sequences._src.errors import DataError, listed
from tfx_sequences._src.io import commits, examples_folder, filesystem
from tfx_sequences._src.options.base import MAX_RECORD_BYTES, ComponentOptions, as_names
from tfx_sequences._src.packed.block import unpacked

_EXAMPLES_PER_BLOCK = 4096


class ToBlocks(beam.PTransform):
    """Gathers dicts, `tf.train.Example`s or serialised examples into blocks of one split.

    Args:
        split: The split's name. For several splits, flatten the blocks of each.
    """

    def __init__(self, split: str = "train") -> None:
        super().__init__()
        self._split = split

    def expand(self, examples: beam.PCollection) -> beam.PCollection:
        return (
            examples
            | beam.BatchElements(_EXAMPLES_PER_BLOCK, _EXAMPLES_PER_BLOCK)
            | beam.Map(_to_block, self._split)
        )


def _to_block(examples: Any, split: str) -> Any:
    if isinstance(examples[0], Mapping):
        return Block.from_dicts(examples, split)
    records = (e if isinstance(e, bytes) else e.SerializeToString() for e in examples)
    return Block.from_records(records, split)


class ToDicts(beam.PTransform):
    """Turns blocks into pairs of `(split, example)`, where each example is a dict of lists."""

    def expand(self, blocks: beam.PCollection) -> beam.PCollection:
        return blocks | beam.FlatMap(_to_dicts)


def _to_dicts(block: Any) -> Iterator[Any]:
    return ((block.split, example) for part in unpacked(block) for example in part.to_dicts())


class ReadExamples(beam.PTransform):
    """Reads the splits of an Examples folder, or just `splits`, as blocks.

    Args:
        uri: The artifact's folder.
        splits: The splits to read. By default all are read.
        max_record_bytes: A longer record is refused, without being read whole.
    """

    def __init__(
        self,
        uri: str | os.PathLike[str],
        splits: str | Sequence[str] | None = None,
        *,
        max_record_bytes: int = MAX_RECORD_BYTES,
    ) -> None:
        super().__init__()
        self._uri = os.fspath(uri)
        self._splits = as_names(splits)
        options = ComponentOptions.parse({"max_record_bytes": max_record_bytes})
        self._limit = options.max_record_bytes

    def _splits_read(self) -> Sequence[str]:
        return self._splits or list(examples_folder.split_folders(self._uri))

    def expand(self, pipeline: Any) -> beam.PCollection:
        splits = self._splits_read()
        files = [file for split in splits for file in examples_folder.find_split(self._uri, split)]
        if not files:
            raise DataError(f"{self._uri} has no files in folders such as Split-train.")
        read = beam.FlatMap(examples_folder.read_blocks, memory.SIZES.block, self._limit)
        return pipeline | beam.Create(files) | read


class WriteExamples(beam.PTransform):
    """Writes blocks as gzipped TFRecords in `<uri>/Split-<name>`, replacing such folders.

    Its one output is a dict with the number of examples in each split. The blocks may come from
    that same folder, whose `recipe.json` is then treated as
    [`data.write_examples`][tfx_sequences.data.write_examples] treats it.

    Args:
        uri: The artifact's folder.
        splits: Splits to replace even if they get no block, which leaves them empty.
    """

    def __init__(
        self, uri: str | os.PathLike[str], splits: str | Sequence[str] | None = None
    ) -> None:
        super().__init__()
        self._uri = os.fspath(uri)
        self._splits = as_names(splits)

    def expand(self, blocks: beam.PCollection) -> beam.PCollection:
        refuse_dask(blocks.pipeline)
        scratch = Scratch(examples_folder.new_scratch_folder(self._uri))
        read = _SplitsRead(self._uri)
        if self._splits:
            empty = blocks.pipeline | beam.Create([Block(split) for split in self._splits])
            blocks = (blocks, empty) | beam.Flatten()
        else:
            blocks.pipeline.visit(read)
        return (
            blocks
            | beam.FlatMap(_write, scratch)
            | beam.combiners.ToList()
            | beam.Map(_commit, scratch, frozenset(read.splits))
        )


class _SplitsRead(PipelineVisitor):
    """Finds the splits that a pipeline reads from one folder."""

    def __init__(self, uri: str) -> None:
        self._folder = filesystem.real_path(uri).rstrip("/")
        self.splits: set[str] = set()

    def enter_composite_transform(self, transform_node: Any) -> None:
        reader = transform_node.transform
        if (
            isinstance(reader, ReadExamples)
            and filesystem.real_path(reader._uri).rstrip("/") == self._folder
        ):
            self.splits.update(reader._splits_read())


def _write(block: Any, scratch: Scratch) -> Iterator[Any]:
    filesystem.make_folder(scratch.folder)
    return job.write_shard(scratch, block)


def _commit(shards: Any, scratch: Scratch, read: frozenset[str] = frozenset()) -> Any:
    """Moves the shards into place. `read` names the splits that were read from this folder."""
    rows: collections.Counter[str] = collections.Counter()
    for shard in shards:
        rows[shard.split] += shard.rows
    if set(rows) < read:
        commits.discard(scratch.folder)
        raise DataError(
            f"WriteExamples: no example came for {listed(sorted(read - set(rows)))}, which this "
            "pipeline read from the same folder, so old examples would stay beside the new. "
            "Name in splits those that are to be replaced. The others then stay as they are."
        )
    shards = [shard for shard in shards if shard.rows or not rows[shard.split]]
    job.replace_splits(scratch.folder, job.files_by_split(shards, rows))
    return dict(rows)
