"""Replaces splits by examples that come without a recipe, in a folder that may have one.

A recipe tells how each example was made, and a model that is exported with it repeats those steps.
It stays true if examples are only dropped, repeated, reordered or moved between the splits.
"""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from tfx_sequences._src.columnar import hashing
from tfx_sequences._src.errors import DataError
from tfx_sequences._src.io import commits, examples_folder, filesystem
from tfx_sequences._src.io.examples_folder import DataFile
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
    return map(hashing.hash_rows, examples_folder.read_tables(files, max_record_bytes=2**62))
