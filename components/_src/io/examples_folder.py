"""Finds, reads and replaces the files of each split in the folder of an Examples artifact.

Missing shards are noticed from the names of the others, such as `data-00000-of-00002.gz`.
"""

import collections
import functools
import os
import re
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from tfx_sequences._src.columnar.block import Block, table_of
from tfx_sequences._src.columnar.buffer import Records
from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.errors import DataError, listed, prefixed, unknown
from tfx_sequences._src.io import commits, filesystem, globs, parquet, tfrecord
from tfx_sequences._src.options.base import MAX_RECORD_BYTES
from tfx_sequences._src.packed.block import PackedBlock, unpacked
from tfx_sequences._src.packed.layout import layout_of
from tfx_sequences._src.packed.records import from_records

EXAMPLE = "FORMAT_TF_EXAMPLE"
SEQUENCE_EXAMPLE = "FORMAT_TF_SEQUENCE_EXAMPLE"
PARQUET = "FORMAT_PARQUET"
ANY_SIZE = 2**62  # For records that the step which wrote them has held to the user's limit.
_PEEK_BYTES = 1 << 18
SCRATCH = ".scratch-"
_SPLIT_PREFIX = "Split-"
_SHARD_PREFIX = "data_tfrecord"  # As stock ExampleGens name their files.
RECOVERY = (
    "Restore what is missing, or write the examples anew: if a pipeline made them, move that "
    "artifact's whole folder away or turn the cache off, and run the pipeline again."
)

_NUMBERED = re.compile(r"(?P<stem>.*)-(?P<number>\d+)-of-(?P<total>\d+)(?P<suffix>[^/]*)")


class Delivery(NamedTuple):
    """Describes a file's place among the spans that are read together.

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
    return os.path.join(uri, _SPLIT_PREFIX + split)


def new_scratch_folder(uri: str) -> str:
    """Names a folder for files that are not yet complete. No reader takes it for a split."""
    filesystem.check_name(uri)
    return os.path.join(uri, SCRATCH + uuid.uuid4().hex)


def replace_splits(
    scratch: str,
    files: Mapping[str, Sequence[str]],
    beside: Sequence[str] = (),
    deleted: Sequence[str] = (),
) -> None:
    """Replaces whole splits with finished files from `scratch`, atomically, and deletes it.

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
            targets[path] = f"{_SPLIT_PREFIX}{split}/{shard_name(number, len(paths))}"
    commits.commit(scratch, targets, deleted)


def split_folders(uri: str) -> dict[str, str]:
    """Finds the folder of each split, without the help of the artifact's metadata."""
    filesystem.check_name(uri)
    entries = filesystem.entries(uri)
    if not entries and not filesystem.is_folder(uri):
        raise DataError(f"there is no folder {uri!r}.")
    for entry in entries:
        filesystem.check_name(entry.path)
    present = {entry.name for entry in entries if entry.is_folder and entry.name[0] != "."}
    names = sorted(present | commits.CommittedView(uri).new_folders)
    # Artifacts from before TFX 0.29 have no prefix.
    names = [name for name in names if name.startswith(_SPLIT_PREFIX)] or names
    return {name.removeprefix(_SPLIT_PREFIX): os.path.join(uri, name) for name in names}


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
    """Lists the files of a split's folder, and raises an error if some are missing."""
    uri, name = os.path.split(folder)
    view = commits.CommittedView(uri)
    paths = view.listing(filesystem.files_under(folder), lambda new: new.split("/")[-2] == name)
    _check_folder(folder, paths)
    return view.locate(paths)


def files_matching(patterns: Sequence[str]) -> list[str]:
    """Lists the files that match patterns such as `<uri>/Split-train/*`. None may be missing."""
    places: dict[str, str] = {}
    for pattern in patterns:
        artifacts = os.path.dirname(os.path.dirname(pattern))
        paths = filesystem.expand(pattern)
        views = [commits.CommittedView(uri) for uri in filesystem.expand(artifacts or ".")]
        for view in views:
            paths = view.listing(paths, functools.partial(_ends_match, pattern))
        located = paths
        for view in views:
            located = view.locate(located)
        places.update(zip(paths, located, strict=True))
    paths = sorted(places)
    check_shards(listed(patterns), paths, lambda absent: True)
    return [places[path] for path in paths]


def _ends_match(pattern: str, path: str) -> bool:
    """Compares the last two names of a path, its split's and its own, with those of a pattern."""
    return globs.matches(
        "/".join(os.path.normpath(pattern).split("/")[-2:]), "/".join(path.split("/")[-2:])
    )


def read_blocks(file: DataFile, block_bytes: int, max_record_bytes: int) -> Iterator[Block]:
    """Reads a file as blocks. Every record is decoded, so a bad one is reported with its file."""
    with prefixed(file.path):
        if file.payload == PARQUET:
            for table in parquet.read_tables(file.path, block_bytes):
                yield Block(file.split, table)
            return
        layout, parts = None, tfrecord.read_records(file.path, block_bytes, max_record_bytes)
        for number, records in enumerate(parts):
            if not number and (layout := layout_of(records.first())):
                records = records.after_first()
            if not layout:
                block = Block(file.split, None, records, file.payload == SEQUENCE_EXAMPLE)
                table_of(block)
                yield block
            elif records:
                yield PackedBlock(file.split, from_records(layout, records))


def first_record(path: str) -> bytes | None:
    """Returns a TFRecord file's first record, which for packed windows is their header."""
    with prefixed(path):
        for records in tfrecord.read_records(path, _PEEK_BYTES, ANY_SIZE):
            return records.first()
    return None


def are_packed(files: Iterable[DataFile]) -> bool:
    """Tells whether there are no other examples in these files than packed windows."""
    firsts = (b"" if file.payload == PARQUET else first_record(file.path) for file in files)
    return all(first is None or layout_of(first) for first in firsts)


def read_tables(
    files: Iterable[DataFile], max_record_bytes: int = MAX_RECORD_BYTES
) -> Iterator[Table]:
    """Reads files as tables of plain examples."""
    for block in read_all(files, max_record_bytes):
        yield from map(table_of, unpacked(block))


def read_all(
    files: Iterable[DataFile], max_record_bytes: int = MAX_RECORD_BYTES
) -> Iterator[Block]:
    """Reads files as blocks, for readers outside Beam."""
    for file in files:
        yield from read_blocks(file, 8 << 20, max_record_bytes)


def write_split(uri: str, split: str, records: Records) -> None:
    """Writes a small split as one file, in a folder that nothing reads yet."""
    filesystem.make_folder(folder := split_folder(uri, split))
    tfrecord.write_records(os.path.join(folder, shard_name(0, 1)), records)


def shard_name(number: int, total: int) -> str:
    return f"{_SHARD_PREFIX}-{number:05d}-of-{total:05d}.gz"


def _check_folder(folder: str, paths: Sequence[str]) -> None:
    """Refuses a split's folder, whose files are `paths`, if some are gone.

    The shards of one data set may have been divided among the splits, each to one.
    """

    @functools.cache
    def names_in_all_splits() -> Mapping[str, int]:
        everywhere = filesystem.files_under(os.path.dirname(folder))
        return collections.Counter(map(os.path.basename, everywhere))

    def belongs_here(absent: str) -> bool:
        if (name := os.path.basename(absent)).startswith(_SHARD_PREFIX):
            return True
        return any(names_in_all_splits()[n] != 1 for n in (name, os.path.basename(paths[0])))

    check_shards(folder, paths, belongs_here)


def check_shards(place: str, paths: Sequence[str], is_wanted: Callable[[str], bool]) -> None:
    """Refuses a split without files, or without a shard that its other files' names promise."""
    if not paths:
        raise DataError(f"{place} has no files, though even an empty split has one. {RECOVERY}")
    for path in paths:
        filesystem.check_name(path)
    for absent in filter(is_wanted, _missing_shards(paths)):
        raise DataError(f"the shard {absent} is missing. {RECOVERY}")


def _missing_shards(paths: Iterable[str]) -> Iterator[str]:
    series: dict[tuple[str, int], list[re.Match[str]]] = {}
    for match in filter(None, map(_NUMBERED.fullmatch, paths)):
        series.setdefault((match["stem"], int(match["total"])), []).append(match)
    for (stem, total), matches in series.items():
        present, like = {int(match["number"]) for match in matches}, matches[0]
        first = 1 if total in present else 0  # Some writers count from 1.
        for number in range(first, first + total):
            if number not in present:
                digits = str(number).zfill(len(like["number"]))
                yield f"{stem}-{digits}-of-{like['total']}{like['suffix']}"
