"""The folder of an Examples artifact: where each split's files are, and how to read them."""

import os
import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import tensorflow as tf

from tfx_sequences._src.errors import DataError, prefixed, unknown
from tfx_sequences._src.options.base import MAX_RECORD_BYTES
from tfx_sequences._src.records import filesystem, parquet, tfrecord
from tfx_sequences._src.records.block import Block, table_of
from tfx_sequences._src.records.columns import Table

EXAMPLE, SEQUENCE_EXAMPLE, PARQUET = (
    "FORMAT_TF_EXAMPLE",
    "FORMAT_TF_SEQUENCE_EXAMPLE",
    "FORMAT_PARQUET",
)
SCRATCH = ".scratch-"
_PREFIX = "Split-"


class DataFile(NamedTuple):
    path: str
    split: str
    payload: str = EXAMPLE


def split_folder(uri: str, split: str) -> str:
    return os.path.join(uri, _PREFIX + split)


def new_scratch_folder(uri: str) -> str:
    """Where files wait until they are whole. No reader takes it for a split."""
    return os.path.join(uri, SCRATCH + uuid.uuid4().hex)


def replace_split(uri: str, split: str, files: Sequence[str]) -> None:
    """Makes finished files the whole of a split."""
    folder = split_folder(uri, split)
    if tf.io.gfile.exists(folder):
        tf.io.gfile.rmtree(folder)
    tf.io.gfile.makedirs(folder)
    name = os.path.join(folder, "data_tfrecord-")
    for index, path in enumerate(files):
        tf.io.gfile.rename(path, f"{name}{index:05d}-of-{len(files):05d}.gz")
    if not files:  # Stock components refuse a split without files.
        tfrecord.write_records(f"{name}00000-of-00001.gz", [])


def find_splits(uri: str) -> dict[str, list[DataFile]]:
    """Each split's files, for a folder that comes without its artifact's metadata."""
    if not tf.io.gfile.isdir(uri):
        raise DataError(f"there is no folder {uri!r}.")
    names = sorted(name.rstrip("/") for name in tf.io.gfile.listdir(uri))
    folders = [n for n in names if n[0] != "." and tf.io.gfile.isdir(os.path.join(uri, n))]
    # Artifacts from before TFX 0.29 have no prefix.
    folders = [name for name in folders if name.startswith(_PREFIX)] or folders
    return {
        (split := folder.removeprefix(_PREFIX)): [
            DataFile(path, split, PARQUET if path.endswith(".parquet") else EXAMPLE)
            for path in filesystem.files_under(os.path.join(uri, folder))
        ]
        for folder in folders
    }


def find_split(uri: str, split: str) -> list[DataFile]:
    splits = find_splits(uri)
    if split not in splits:
        raise DataError(f"{uri}: {unknown('split', split, splits)}")
    return splits[split]


def read_blocks(file: DataFile, block_bytes: int, max_record_bytes: int) -> Iterator[Block]:
    """Decodes every record, so that a bad one is reported with its file."""
    with prefixed(file.path):
        if file.payload == PARQUET:
            for table in parquet.read_tables(file.path, block_bytes):
                yield Block(file.split, table)
            return
        for records in tfrecord.read_records(file.path, block_bytes, max_record_bytes):
            block = Block(file.split, None, records, file.payload == SEQUENCE_EXAMPLE)
            table_of(block)
            yield block


def read_tables(
    files: Iterable[DataFile], max_record_bytes: int = MAX_RECORD_BYTES
) -> Iterator[Table]:
    """For readers outside Beam."""
    for file in files:
        yield from map(table_of, read_blocks(file, 8 << 20, max_record_bytes))
