"""Keeps the `serving` folder free of partial copies, with the blessed model as its newest."""

import contextlib
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.io.checksums import checksums_under
from tfx_sequences.pipeline._src.runner.events import RunFinished


def newest_version(serving: Path, result: RunFinished) -> Path:
    """Returns the folder that serves the blessed model, and pushes it again if there is none.

    A cached Pusher pushes nothing, although its model may since be gone, damaged or superseded.
    """
    versions = _versions(serving)
    newest = serving / str(max(versions, default=0))
    # Any of the three copies may be the damaged one, so a copy counts if another agrees with it.
    served, pushed, trained = map(
        checksums_under, [str(newest), result.pushed_model, result.trained_model]
    )
    if any(files and files.items() <= served.items() for files in (pushed, trained)):
        return newest
    if not pushed or pushed != trained:
        raise DataError(
            f"the cached model in {result.trained_model} or {result.pushed_model} is damaged. "
            "Pass --no-cache."
        )
    fresh = serving / str(max([int(time.time()), *(version + 1 for version in versions)]))
    staged = serving / ".staged"
    try:
        shutil.copytree(result.pushed_model, staged, dirs_exist_ok=True)
        staged.rename(fresh)
    finally:
        shutil.rmtree(staged, ignore_errors=True)
    for copy in (serving / str(version) for version in versions):
        if _is_cut_off_copy(copy, fresh):  # The next model would be compared with it.
            shutil.rmtree(copy)
    return fresh


@contextlib.contextmanager
def undone_on_failure(serving: Path) -> Iterator[None]:
    """Removes the partial copy that a Pusher leaves if the run fails while it works."""
    before = _versions(serving)
    try:
        yield
    except BaseException:
        models = list(serving.parent.glob("artifacts/*/model/*/Format-Serving"))
        for copy in (serving / str(version) for version in _versions(serving) - before):
            if any(_is_cut_off_copy(copy, model) for model in models):
                shutil.rmtree(copy, ignore_errors=True)
        raise


def _versions(serving: Path) -> set[int]:
    return {int(path.name) for path in serving.glob("*") if path.name.isdecimal()}


def _is_cut_off_copy(copy: Path, model: Path) -> bool:
    """Returns whether `copy` holds a proper part of `model`, and nothing else."""
    kept, whole = _files(copy), _files(model)
    is_part = all(name in whole and whole[name].startswith(kept[name]) for name in kept)
    return is_part and kept != whole


def _files(folder: Path) -> dict[Path, bytes]:
    paths = filter(Path.is_file, folder.rglob("*"))
    return {path.relative_to(folder): path.read_bytes() for path in paths}
