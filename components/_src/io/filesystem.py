"""Reads, writes, lists and moves files, on a disk or under a URI. Any thread may call anything.

Every path goes to a client like those of `pyarrow.fs`. Only a disk's folders are listed with `os`,
because Arrow fails on a name that is not UTF-8, and does not say which names are links.
"""

import contextlib
import errno
import gzip
import heapq
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from isal import igzip, isal_zlib
from pyarrow import fs

from tfx_sequences._src.errors import DataError, prefixed
from tfx_sequences._src.io import globs
from tfx_sequences._src.io.clients import S3_SCHEMES, client_for, key
from tfx_sequences._src.io.clients import is_local as is_local
from tfx_sequences._src.io.clients import open_file as open_file
from tfx_sequences._src.io.parallel import in_parallel

GZIP_MAGIC = b"\x1f\x8b"
_GCS = "gs://"


class FolderEntry(NamedTuple):
    """A file or folder that a listing found, with its whole path."""

    path: str
    is_folder: bool

    @property
    def name(self) -> str:
        return os.path.basename(self.path)


class FileStatus(NamedTuple):
    is_folder: bool
    size: int
    modified_ns: int


@contextlib.contextmanager
def reading(path: str) -> Iterator[Any]:
    """Opens a file for reading bytes. Whatever is wrong with it is reported under its name."""
    with prefixed(path):
        try:
            with open_file(path) as file:
                yield file
        except (EOFError, gzip.BadGzipFile, isal_zlib.error) as error:
            raise DataError(f"the gzip stream is cut off or damaged ({error}).") from None
        except FileNotFoundError:
            raise DataError("there is no such file.") from None
        except (IsADirectoryError, PermissionError) as error:
            raise DataError(f"it cannot be read ({error.strerror}).") from None


def gunzipped(file: Any) -> Any:
    """Decompresses a file that `reading` has opened, once `file.peek` has shown it is gzipped."""
    return igzip.IGzipFile(fileobj=file, mode="rb")


def read(path: str) -> bytes:
    with reading(path) as file:
        return file.read()


def read_if_present(path: str) -> bytes | None:
    with contextlib.suppress(FileNotFoundError), open_file(path) as file:
        return file.read()
    return None


def status(path: str) -> FileStatus | None:
    """Describes a file or folder. Returns None if there is nothing at `path`."""
    try:
        with client_for(path) as client:
            info = client.get_file_info(key(path))
    except FileNotFoundError:
        return None
    except OSError as error:
        raise _unreadable(path, error) from None
    if info.type == fs.FileType.NotFound:
        if is_local(path):  # Arrow takes a loop of links for no file.
            _check_link(path)
        return None
    return FileStatus(info.type == fs.FileType.Directory, info.size or 0, info.mtime_ns or 0)


def _check_link(path: str) -> None:
    """Raises an error if a link on the way to `path` leads round in a loop."""
    try:
        os.stat(path)
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise _unreadable(path, error) from None


def exists(path: str) -> bool:
    return status(path) is not None


def is_folder(path: str) -> bool:
    found = status(path)
    return found is not None and found.is_folder


def sizes(paths: Iterable[str]) -> list[int]:
    """Returns the size in bytes of each of many files."""
    return [found.size for found in in_parallel(_required_status, paths)]


def version(path: str) -> str:
    """Returns text that changes when a file is written, and is the same on every machine."""
    if not path.startswith(S3_SCHEMES):
        found = _required_status(path)
        return f"{found.size} {found.modified_ns}"
    with client_for(path) as client:
        return client.version(key(path))


def state(path: str) -> str | None:
    """Like `version`, but for this machine alone. Returns None if the file is gone."""
    try:
        if not is_local(path):
            return version(path)
        found = os.stat(path)  # A copy over a file may keep its size and mtime, but not its ctime.
        return f"{found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"
    except (FileNotFoundError, DataError):
        return None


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


def entries(folder: str, *, recursive: bool = False) -> list[FolderEntry]:
    """Lists a folder in order, or returns nothing if there is no such folder.

    Args:
        recursive: also lists what lies further down. For a disk, use `files_under`.
    """
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        if is_local(folder):
            listed = _scan(folder, is_hidden=_is_hidden(os.path.basename(folder)))
            return sorted(FolderEntry(entry.path, os.path.isdir(entry)) for entry in listed)
        with client_for(folder) as client:
            found = client.get_file_info(fs.FileSelector(key(folder), recursive=recursive))
        scheme = folder.partition("//")[0] + "//" if folder.startswith(S3_SCHEMES) else ""
        return sorted(FolderEntry(scheme + info.path, not info.is_file) for info in found)
    return []


def files_under(path: str) -> list[str]:
    """Lists all files below a folder, in order. For a file, returns that file."""
    if (found := status(path)) is None:
        return []
    if not found.is_folder:
        return [path]
    if is_local(path):
        return sorted(_walk(path))
    return [entry.path for entry in entries(path, recursive=True) if not entry.is_folder]


def glob(base: str, pattern: str) -> list[FolderEntry]:
    """Finds the files and folders that `pattern` matches below `base`, which is not a pattern."""
    matches = [FolderEntry(base, is_folder=True)]
    for part in filter(None, pattern.split("/")):
        folders = [match.path for match in matches if match.is_folder]
        if globs.is_pattern(part):
            listings = in_parallel(entries, folders)
            matches = [e for listing in listings for e in listing if globs.matches(part, e.name)]
        else:
            paths = [os.path.join(folder, part) for folder in folders]
            statuses = zip(paths, in_parallel(status, paths), strict=True)
            matches = [FolderEntry(path, found.is_folder) for path, found in statuses if found]
    return matches


def expand(pattern: str) -> list[str]:
    """Finds the paths that match a whole path with wildcards."""
    if not globs.is_pattern(pattern):
        return [pattern] if exists(pattern) else []
    base = globs.fixed_prefix(pattern)
    return [match.path for match in glob(base or "./", pattern.removeprefix(base))]


def matching(base: str, pattern: str) -> list[str]:
    """Finds the files that `pattern` matches below `base`, and those in the folders it matches."""
    matches = glob("/" if os.path.isabs(pattern) else base, pattern)
    for match in matches:
        check_name(match.path)
    inside = in_parallel(files_under, (match.path for match in matches if match.is_folder))
    return sorted({match.path for match in matches if not match.is_folder}.union(*inside))


def write(path: str, data: bytes | str) -> None:
    with client_for(path) as client, client.open_output_stream(key(path), compression=None) as file:
        file.write(data.encode() if isinstance(data, str) else data)


def make_folder(path: str) -> None:
    """Creates a folder and its parents. A bucket needs none."""
    if not path.startswith((*S3_SCHEMES, _GCS)):
        with client_for(path) as client:
            client.create_dir(key(path))


def remove_markers(folder: str) -> None:
    """Deletes the empty objects by which TensorFlow marks a folder, and those in it, under `gs://`.

    Kubeflow's launcher would download each as a file, and then fail to make the folder.
    """
    if folder.startswith(_GCS):
        with client_for(folder) as client:
            client.delete_markers(key(folder))


def remove(path: str) -> None:
    """Deletes a file, a link, or a folder with all that it holds, if there is one."""
    with contextlib.suppress(FileNotFoundError), client_for(path) as client:
        (client.delete_dir if is_folder(path) else client.delete_file)(key(path))


def rename(source: str, target: str) -> None:
    """Moves a file within one store, over any file at `target`. It appears whole or not at all."""
    with client_for(source) as client:
        client.move(key(source), key(target))


def copy_object(source: str, target: str) -> None:
    """Copies an object from one key to another, without downloading it."""
    with client_for(source) as client:
        client.copy_file(key(source), key(target))


def place(targets: Mapping[str, str]) -> None:
    """Renames many files. On S3 it copies them, in one request where a move takes three."""

    def move(source: str) -> None:
        (copy_object if source.startswith(S3_SCHEMES) else rename)(source, targets[source])

    in_parallel(move, targets)


def real_path(path: str) -> str:
    """Resolves the links in a path."""
    return os.path.realpath(path) if is_local(path) else path


def printable(path: str) -> str:
    """Returns a path with escapes for the bytes that are not UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")


def check_name(path: str) -> None:
    """Refuses a path that is not UTF-8, which TensorFlow and ML Metadata cannot take."""
    if printable(path) != path:
        raise DataError(f"{printable(path)}: the name is not UTF-8 text. Rename it.")


def _walk(folder: str) -> Iterator[str]:
    """Yields the files below a local folder, following links but entering each folder once.

    Of several paths to a folder, it takes one that is not hidden and has the fewest links.
    """
    entered = set(map(str, Path(folder).resolve().parents))  # A link to one of these is a loop.
    waiting = [(False, 0, folder)]
    while waiting:
        is_hidden, links, folder = heapq.heappop(waiting)
        if (real := os.path.realpath(folder)) in entered:
            continue
        entered.add(real)
        for entry in _scan(folder, is_hidden=is_hidden):
            if os.path.isdir(entry):
                hidden = is_hidden or _is_hidden(entry.name)
                heapq.heappush(waiting, (hidden, links + entry.is_symlink(), entry.path))
            else:
                yield entry.path


def _scan(folder: str, *, is_hidden: bool) -> list[os.DirEntry[str]]:
    """Lists a local folder. One that is gone, or both hidden and unreadable, counts as empty."""
    try:
        return list(os.scandir(folder))
    except FileNotFoundError:
        return []
    except PermissionError as error:
        if is_hidden or os.path.basename(folder) == "lost+found":
            return []
        raise _unreadable(folder, error) from None


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "_"))


def _required_status(path: str) -> FileStatus:
    if (found := status(path)) is None:
        raise DataError(f"{path}: there is no such file.")
    return found


def _unreadable(path: str, error: OSError) -> DataError:
    return DataError(f"{printable(path)}: it cannot be read ({error.strerror}).")
