"""The folder of an Examples artifact: where each split's files are, and how to read them."""

import functools
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from tfx_sequences._src.columnar.block import Block, table_of
from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.errors import DataError, listed, prefixed, unknown
from tfx_sequences._src.io import commits, filesystem, globs, parquet, shards, tfrecord
from tfx_sequences._src.options.base import MAX_RECORD_BYTES

EXAMPLE, SEQUENCE_EXAMPLE, PARQUET = (
    "FORMAT_TF_EXAMPLE",
    "FORMAT_TF_SEQUENCE_EXAMPLE",
    "FORMAT_PARQUET",
)
SCRATCH = ".scratch-"
_PREFIX = "Split-"


class Delivery(NamedTuple):
    """Where a file stands among those that are read together.

    Attributes:
        age: 0 for the newest span and version, 1 for the one before it, and so on.
        is_history: whether it came through the `history` channel.
    """

    age: int = 0
    is_history: bool = False


class DataFile(NamedTuple):
    path: str
    split: str
    payload: str = EXAMPLE
    delivery: Delivery = Delivery()


def split_folder(uri: str, split: str) -> str:
    return os.path.join(uri, _PREFIX + split)


def new_scratch_folder(uri: str) -> str:
    """Where files wait until they are whole. No reader takes it for a split."""
    filesystem.check_name(uri)
    return os.path.join(uri, SCRATCH + uuid.uuid4().hex)


def replace_splits(
    scratch: str,
    files: Mapping[str, Sequence[str]],
    beside: Sequence[str] = (),
    deleted: Sequence[str] = (),
) -> None:
    """Makes finished files in `scratch` the whole of their splits, all together, and deletes it.

    The files `beside` go into the artifact's own folder, and those named in `deleted` leave it.
    If this is interrupted, the same call finishes it.
    """
    targets = {path: os.path.basename(path) for path in beside}
    for split, paths in files.items():
        if "/" in split:
            raise DataError(f"the split {split!r} has a slash in its name. Rename it.")
        if not paths:  # Stock components refuse a split without files.
            paths = [os.path.join(scratch, f"{split}-empty")]
            tfrecord.write_records(paths[0], [])
        for number, path in enumerate(paths):
            targets[path] = f"{_PREFIX}{split}/{shards.shard_name(number, len(paths))}"
    commits.commit(scratch, targets, deleted)


def split_folders(uri: str) -> dict[str, str]:
    """Each split's folder, for a folder that comes without its artifact's metadata."""
    filesystem.check_name(uri)
    entries = filesystem.entries(uri)
    if not entries and not filesystem.is_folder(uri):
        raise DataError(f"there is no folder {uri!r}.")
    for entry in entries:
        filesystem.check_name(entry.path)
    present = {entry.name for entry in entries if entry.is_folder and entry.name[0] != "."}
    names = sorted(present | commits.View(uri).new_folders)
    # Artifacts from before TFX 0.29 have no prefix.
    names = [name for name in names if name.startswith(_PREFIX)] or names
    return {name.removeprefix(_PREFIX): os.path.join(uri, name) for name in names}


def find_splits(uri: str) -> dict[str, list[DataFile]]:
    return {split: _files(folder, split) for split, folder in split_folders(uri).items()}


def find_split(uri: str, split: str) -> list[DataFile]:
    folders = split_folders(uri)
    if split not in folders:
        raise DataError(f"{uri}: {unknown('split', split, folders)}")
    return _files(folders[split], split)


def _files(folder: str, split: str) -> list[DataFile]:
    paths = files_in(folder)
    return [DataFile(p, split, PARQUET if p.endswith(".parquet") else EXAMPLE) for p in paths]


def files_in(folder: str) -> list[str]:
    """The files of a split's folder, unless some are gone."""
    uri, name = os.path.split(folder)
    view = commits.View(uri)
    paths = view.listing(filesystem.files_under(folder), lambda new: new.split("/")[-2] == name)
    shards.check_folder(folder, paths)
    return view.locate(paths)


def files_matching(patterns: Sequence[str]) -> list[str]:
    """The files that match patterns such as `<uri>/Split-train/*`, unless some are gone."""
    places: dict[str, str] = {}
    for pattern in patterns:
        artifacts = os.path.dirname(os.path.dirname(pattern))
        paths = filesystem.expand(pattern)
        views = [commits.View(uri) for uri in filesystem.expand(artifacts or ".")]
        for view in views:
            paths = view.listing(paths, functools.partial(_ends_match, pattern))
        located = paths
        for view in views:
            located = view.locate(located)
        places.update(zip(paths, located, strict=True))
    paths = sorted(places)
    shards.check_shards(listed(patterns), paths, lambda absent: True)
    return [places[path] for path in paths]


def _ends_match(pattern: str, path: str) -> bool:
    """Compares the last two names of a path, its split's and its own, with those of a pattern."""
    return globs.matches(
        "/".join(os.path.normpath(pattern).split("/")[-2:]), "/".join(path.split("/")[-2:])
    )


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
