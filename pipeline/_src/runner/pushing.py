"""Makes sure that the newest version in `serving` is a whole copy of the blessed model."""

import shutil
import time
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
