"""Files on any of TensorFlow's file systems."""

import contextlib
import gzip
import heapq
import io
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf
from isal import igzip, isal_zlib

from tfx_sequences._src.errors import DataError, prefixed

GZIP_MAGIC = b"\x1f\x8b"


class _RawFile(io.RawIOBase):
    """A `GFile` with the interface that gzip, text decoding and Arrow expect."""

    def __init__(self, path: str) -> None:
        self._file = tf.io.gfile.GFile(path, "rb")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._file.seek(offset, whence)
        return self.tell()

    def tell(self) -> int:
        return self._file.tell()


def _open(path: str) -> Any:
    return io.BufferedReader(_RawFile(path)) if "://" in path else open(path, "rb")


@contextlib.contextmanager
def reading(path: str, gzipped: bool = False) -> Iterator[Any]:
    """Opens a file for reading bytes. Whatever is wrong with it is reported under its name."""
    with prefixed(path):
        try:
            with _open(path) as file:
                yield igzip.IGzipFile(fileobj=file, mode="rb") if gzipped else file
        except (EOFError, gzip.BadGzipFile, isal_zlib.error) as error:
            raise DataError(f"the gzip stream is cut off or damaged ({error}).") from None
        except (FileNotFoundError, tf.errors.NotFoundError):
            raise DataError("there is no such file.") from None
        except (IsADirectoryError, PermissionError) as error:
            raise DataError(f"it cannot be read ({error.strerror}).") from None


def read(path: str) -> bytes:
    with reading(path) as file:
        return file.read()


def write(path: str, data: bytes | str) -> None:
    with tf.io.gfile.GFile(path, "wb") as file:
        file.write(data)


def files_under(path: str) -> list[str]:
    """`path` itself if it is a file, else all files below it. Each folder is entered once."""
    if "://" not in path:
        return sorted(_local_files(path))
    if not tf.io.gfile.isdir(path):
        return [path] if tf.io.gfile.exists(path) else []
    walk = tf.io.gfile.walk(path)
    return sorted(os.path.join(folder, name) for folder, _, names in walk for name in names)


def _local_files(top: str) -> Iterator[str]:
    """Of several ways to a folder, takes the one that is not hidden and has the fewest links."""
    if not os.path.isdir(top):
        yield from [top] if os.path.exists(top) else []
        return
    entered = {str(above) for above in Path(top).resolve().parents}  # A link to these is a loop.
    waiting = [(False, 0, top)]
    while waiting:
        hidden, links, folder = heapq.heappop(waiting)
        if (real := os.path.realpath(folder)) in entered:
            continue
        entered.add(real)
        try:
            entries = list(os.scandir(folder))
        except FileNotFoundError:  # It was removed meanwhile.
            continue
        except PermissionError as error:
            if hidden or os.path.basename(folder) == "lost+found":
                continue
            raise DataError(f"{folder}: it cannot be read ({error.strerror}).") from None
        for entry in entries:
            if os.path.isdir(entry):
                is_hidden = hidden or entry.name.startswith((".", "_"))
                heapq.heappush(waiting, (is_hidden, links + entry.is_symlink(), entry.path))
            else:
                yield entry.path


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


def matching(base: str, pattern: str) -> list[str]:
    """The files that `pattern` matches below `base`, and those in the folders that it matches."""
    escaped = re.sub(r"[*?\[\]\\]", r"\\\g<0>", base)
    try:
        matches = tf.io.gfile.glob(os.path.join(escaped, pattern))
    except UnicodeDecodeError as error:
        check_name(os.fsdecode(error.object))
        raise
    return sorted({file for match in matches for file in files_under(match)})


def make_folder(path: str) -> None:
    tf.io.gfile.makedirs(path)


def exists(path: str) -> bool:
    return tf.io.gfile.exists(path)


def remove(path: str) -> None:
    """Deletes a file or a folder, if there is one."""
    if tf.io.gfile.isdir(path):
        tf.io.gfile.rmtree(path)
    elif tf.io.gfile.exists(path):
        tf.io.gfile.remove(path)


def version(path: str) -> str:
    """A file's size and time. TensorFlow rounds a local file's time to seconds."""
    stat = tf.io.gfile.stat(path)
    return f"{stat.length} {stat.mtime_nsec if '://' in path else os.stat(path).st_mtime_ns}"


@contextlib.contextmanager
def unchanged(path: str) -> Iterator[None]:
    """Refuses a file that is written, replaced or removed meanwhile, whatever else that caused."""
    before = _state(path)
    changed = DataError(f"{path}: it changed while it was read. Run again once it is complete.")
    try:
        yield
    except Exception:
        if _state(path) == before:
            raise
        raise changed from None
    if _state(path) != before:
        raise changed


def _state(path: str) -> str | None:
    """More than `version`, since a copy over a local file may keep its size and time."""
    try:
        if "://" in path:
            return version(path)
        stat = os.stat(path)
        return f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
    except (FileNotFoundError, tf.errors.NotFoundError):
        return None
