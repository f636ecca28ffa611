"""Writes an operation's output, or other examples, to an Examples folder: all of it, or nothing.

A recipe tells how each example was made, and a model that is exported with it repeats those steps.
It stays true if examples are only dropped, repeated, reordered or moved between the splits.
"""

import collections
import contextlib
import functools
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from tfx_sequences._src.columnar import hashing
from tfx_sequences._src.columnar.block import Block
from tfx_sequences._src.engine.counters import Counters
from tfx_sequences._src.engine.operation import PACKED, Operation, Upstream
from tfx_sequences._src.engine.scratch import Scratch
from tfx_sequences._src.engine.stages import Each, Finished, Stage
from tfx_sequences._src.errors import DataError, prefixed
from tfx_sequences._src.io import commits, examples_folder, filesystem, tfrecord
from tfx_sequences._src.io.examples_folder import DataFile
from tfx_sequences._src.io.parallel import in_parallel
from tfx_sequences._src.packed.block import to_store
from tfx_sequences._src.recipe import stored

_OUTDATED_RECIPE = "recipe.outdated.json"

_logger = logging.getLogger("tfx_sequences")


def replace_splits(scratch: str, files: Mapping[str, Sequence[str]]) -> None:
    """Replaces splits, and renames the folder's recipe if it no longer describes them."""
    uri = os.path.dirname(scratch)
    recipe = None if commits.has_begun(scratch) else commits.find_file(uri, stored.FILE_NAME)
    if recipe is None or _holds_already(uri, files):
        examples_folder.replace_splits(scratch, files)
        return
    filesystem.write(copy := os.path.join(scratch, _OUTDATED_RECIPE), filesystem.read(recipe))
    examples_folder.replace_splits(scratch, files, beside=[copy], deleted=[stored.FILE_NAME])
    _logger.warning(
        "%s now holds examples that the steps in its %s did not make, so that was renamed %s. "
        "If they were made by the same steps elsewhere, rename it back.",
        uri,
        stored.FILE_NAME,
        _OUTDATED_RECIPE,
    )


def _holds_already(uri: str, files: Mapping[str, Sequence[str]]) -> bool:
    """Checks whether every example in `files` is already in some split of `uri`."""
    new = [DataFile(path, split) for split, paths in files.items() for path in paths]
    try:
        old = [file for split in examples_folder.find_splits(uri).values() for file in split]
        known = np.unique(np.concatenate([np.empty(0, np.uint64), *_hashes(old)]))
    except DataError:  # Damaged examples may be replaced, but prove nothing.
        return False
    return all(
        np.all(known.searchsorted(hashes, "right") > known.searchsorted(hashes, "left"))
        for hashes in _hashes(new)
    )


def _hashes(files: Iterable[DataFile]) -> Iterator[np.ndarray]:
    return map(hashing.hash_rows, examples_folder.read_tables(files, examples_folder.ANY_SIZE))


class Shard(NamedTuple):
    split: str
    path: str
    rows: int


class JobOutcome(NamedTuple):
    """What a job leaves for the report artifact, and for the next operation."""

    report: dict[str, Any]
    attachments: dict[str, Any]
    downstream: Upstream
    is_packed: bool


class Driver(Protocol):
    def run(
        self, name: str, elements: Sequence[Any], stages: Sequence[Stage], scratch: Scratch
    ) -> Finished:
        """Passes `elements` through `stages` on some runner. `name` is for logs."""


def run_job(
    driver: Driver, operation: Operation, files: Sequence[Any], splits: Sequence[str], uri: str
) -> JobOutcome:
    """Reads `files`, each with a `path` and a `split`, and writes the splits under `uri`."""
    with prefixed(operation.name):
        operation.check_splits(splits)
        with scratch_in(uri) as scratch:
            shards, counters = run_on_files(driver, operation, files, scratch, write_shard)
            report = operation.report(counters, splits)
            downstream = operation.downstream(counters)
            downstream.recipe.write(scratch.folder)
            beside = [os.path.join(scratch.folder, stored.FILE_NAME)]
            written = files_by_split(shards, report["rows_out"])
            examples_folder.replace_splits(scratch.folder, written, beside)
    recipe = {stored.FILE_NAME: downstream.recipe.to_dict()}
    attachments = {**operation.summarize(counters).attachments, **recipe}
    return JobOutcome(report, attachments, downstream, PACKED in counters.facts)


@contextlib.contextmanager
def scratch_in(uri: str) -> Iterator[Scratch]:
    """Makes a scratch folder for a job, and removes any that a killed attempt has left."""
    scratch = Scratch(examples_folder.new_scratch_folder(uri))
    for entry in filesystem.entries(uri):
        if entry.is_folder and entry.name.startswith(examples_folder.SCRATCH):
            commits.discard(entry.path)
    filesystem.make_folder(scratch.folder)
    try:
        yield scratch
    finally:
        commits.discard(scratch.folder)


def run_on_files(
    driver: Driver,
    operation: Operation,
    files: Sequence[Any],
    scratch: Scratch,
    write: Callable[[Scratch, Any], Iterator[Shard]],
) -> Finished:
    """Passes the files through the operation, and each of its results to `write`."""
    if not files:
        return Finished([], Counters())
    groups = _file_groups(files, operation)
    stages = [
        *operation.before_reading(groups),
        Each(functools.partial(_read, operation)),
        *operation.stages(),
        Each(functools.partial(write, scratch)),
    ]
    shards, counters = driver.run(operation.name, groups, stages, scratch)
    if (read := counters.counts["files",]) != (expected := sum(map(len, groups))):
        what = "files" if expected == len(files) else "files and portions of files"
        raise DataError(f"the Beam runner read {read} {what} instead of {expected}.")
    counters.counts["files",] = len(files)
    return Finished(shards, counters)


def _file_groups(files: Sequence[Any], operation: Operation) -> list[list[Any]]:
    """Groups small files of one split. Each large one, or portion of one, is a group of its own."""
    groups: list[list[Any]] = []
    room = 0
    files = sorted(files, key=lambda file: (file.split, file.path))
    sized = list(zip(files, filesystem.sizes(file.path for file in files), strict=True))
    divided = in_parallel(lambda pair: operation.portions(*pair), sized)
    for (file, size), portions in zip(sized, divided, strict=True):
        for portion in portions:
            if size > room or not groups or groups[-1][0].split != file.split:
                groups.append([])
                room = operation.sizes.block // 4
            groups[-1].append(portion)
            room -= size
    return groups


def _read(operation: Operation, files: Sequence[Any]) -> Iterator[Any]:
    yield from operation.read(files)
    yield Counters().add("files", count=len(files))


def write_shard(scratch: Scratch, block: Block) -> Iterator[Shard]:
    """Writes a block. Shards are numbered by name, so the name starts with a checksum."""
    content = tfrecord.gzipped(to_store(block))
    path = scratch.new_path(f"shard-{content[-8:].hex()}")
    filesystem.write(path, content)
    yield Shard(block.split, path, len(block))


def files_by_split(shards: Sequence[Shard], expected: dict[str, int]) -> dict[str, list[str]]:
    """Returns the paths of each split's shards, after checking their numbers of rows."""
    by_split = collections.defaultdict(list)
    for shard in sorted(shards):  # A retry may get them in another order, and must name them alike.
        by_split[shard.split].append(shard)
    for split, rows in expected.items():
        if (written := sum(shard.rows for shard in by_split[split])) != rows:
            raise DataError(f"split {split!r} has {written:,} rows written instead of {rows:,}.")
    return {split: [shard.path for shard in by_split[split]] for split in expected}
