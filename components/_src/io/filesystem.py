"""All access to files, wherever they lie. Only a path that needs TensorFlow imports it."""

import contextlib
import gzip
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from isal import igzip, isal_zlib

from tfx_sequences._src.errors import DataError, prefixed
from tfx_sequences._src.io import globs
from tfx_sequences._src.io.parallel import in_parallel
from tfx_sequences._src.io.stores import disk, s3
from tfx_sequences._src.io.stores.base import Entry, Status, Store

GZIP_MAGIC = b"\x1f\x8b"


def _store(path: str) -> Store:
    if "://" not in path:
        return disk.Disk()
    if path.startswith(s3.SCHEMES):
        return s3.S3()
    from tfx_sequences._src.io.stores import gfile

    return gfile.GFiles()


@contextlib.contextmanager
def reading(path: str, gzipped: bool = False) -> Iterator[Any]:
    """Opens a file for reading bytes. Whatever is wrong with it is reported under its name."""
    with prefixed(path):
        try:
            with _store(path).open(path) as file:
                yield gunzipped(file) if gzipped else file
        except (EOFError, gzip.BadGzipFile, isal_zlib.error) as error:
            raise DataError(f"the gzip stream is cut off or damaged ({error}).") from None
        except FileNotFoundError:
            raise DataError("there is no such file.") from None
        except (IsADirectoryError, PermissionError) as error:
            raise DataError(f"it cannot be read ({error.strerror}).") from None


def gunzipped(file: Any) -> Any:
    """For use inside `reading`, once `file.peek` has shown that it is gzipped."""
    return igzip.IGzipFile(fileobj=file, mode="rb")


def read(path: str) -> bytes:
    with reading(path) as file:
        return file.read()


def read_if_present(path: str) -> bytes | None:
    try:
        with _store(path).open(path) as file:
            return file.read()
    except FileNotFoundError:
        return None


def write(path: str, data: bytes | str) -> None:
    _store(path).write(path, data.encode() if isinstance(data, str) else data)


def status(path: str) -> Status | None:
    """None if there is nothing at `path`."""
    try:
        return _store(path).status(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise DataError(f"{printable(path)}: it cannot be read ({error.strerror}).") from None


def exists(path: str) -> bool:
    return status(path) is not None


def is_folder(path: str) -> bool:
    found = status(path)
    return found is not None and found.is_folder


def size(path: str) -> int:
    if (found := status(path)) is None:
        raise DataError(f"{path}: there is no such file.")
    return found.size


def sizes(paths: Iterable[str]) -> list[int]:
    """The bytes in each of many files."""
    return in_parallel(size, paths)


def entries(folder: str) -> list[Entry]:
    """What lies directly in a folder, in order. Nothing, if there is no such folder."""
    try:
        return sorted(_store(folder).entries(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []


def files_under(path: str) -> list[str]:
    """`path` itself if it is a file, else all files below it. Each folder is entered once."""
    if (found := status(path)) is None:
        return []
    return sorted(_store(path).files_in(path)) if found.is_folder else [path]


def glob(base: str, pattern: str) -> list[Entry]:
    """The files and folders that `pattern` matches below `base`, whose own name is no pattern."""
    matches = [Entry(base, is_folder=True)]
    for step in filter(None, pattern.split("/")):
        folders = [match.path for match in matches if match.is_folder]
        if globs.is_pattern(step):
            fits = globs.matcher(step)
            listings = in_parallel(entries, folders)
            matches = [entry for listing in listings for entry in listing if fits(entry.name)]
        else:
            paths = [os.path.join(folder, step) for folder in folders]
            statuses = zip(paths, in_parallel(status, paths), strict=True)
            matches = [Entry(path, found.is_folder) for path, found in statuses if found]
    return matches


def expand(pattern: str) -> list[str]:
    """The paths that match a pattern, any step of which may have wildcards."""
    steps = pattern.split("/")
    fixed = list(itertools.takewhile(lambda step: not globs.is_pattern(step), steps))
    if fixed == steps:
        return [pattern] if exists(pattern) else []
    base = "".join(f"{step}/" for step in fixed)
    return [match.path for match in glob(base or "./", pattern.removeprefix(base))]


def matching(base: str, pattern: str) -> list[str]:
    """The files that `pattern` matches below `base`, and those in the folders that it matches."""
    matches = glob("/" if os.path.isabs(pattern) else base, pattern)
    for match in matches:
        check_name(match.path)
    inside = in_parallel(files_under, (match.path for match in matches if match.is_folder))
    return sorted({match.path for match in matches if not match.is_folder}.union(*inside))


def real_path(path: str) -> str:
    """Where links lead."""
    return path if "://" in path else os.path.realpath(path)


def printable(path: str) -> str:
    """A path with escapes for the bytes that are not UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")


def check_name(path: str) -> None:
    """TensorFlow and TFX's metadata take only paths in UTF-8."""
    if printable(path) != path:
        raise DataError(f"{printable(path)}: the name is not UTF-8 text. Rename it.")


def make_folder(path: str) -> None:
    _store(path).make_folder(path)


def remove(path: str) -> None:
    """Deletes a file or a folder, if there is one."""
    with contextlib.suppress(FileNotFoundError):
        _store(path).remove(path)


def rename(source: str, target: str) -> None:
    """Moves a file within one store, over any file at `target`. It appears whole or not at all."""
    _store(source).rename(source, target)


def place(targets: Mapping[str, str]) -> None:
    """Renames many files, but may leave their sources behind where that saves requests."""
    in_parallel(lambda source: _store(source).place(source, targets[source]), targets)


def version(path: str) -> str:
    """Text that changes when a file is written, such as its size and time."""
    return _store(path).version(path)


@contextlib.contextmanager
def unchanged(path: str) -> Iterator[None]:
    """Refuses a file that is written, replaced or removed meanwhile, whatever else that caused."""
    before = state(path)
    try:
        yield
    except Exception:
        if state(path) == before:
            raise
        raise changed(path) from None
    if state(path) != before:
        raise changed(path)


def changed(path: str) -> DataError:
    return DataError(f"{path}: it changed while it was read. Run again once it is complete.")


def state(path: str) -> str | None:
    """More than `version`, but perhaps not the same on another machine. None if it is gone."""
    try:
        return _store(path).state(path)
    except FileNotFoundError:
        return None
