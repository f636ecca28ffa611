"""Files on any of TensorFlow's file systems."""

import contextlib
import gzip
import io
import os
from collections.abc import Iterator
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
    """`path` itself if it is a file, else all files below it."""
    if not tf.io.gfile.isdir(path):
        return [path] if tf.io.gfile.exists(path) else []
    walk = tf.io.gfile.walk(path)
    return sorted(os.path.join(folder, name) for folder, _, names in walk for name in names)


def matching(base: str, pattern: str) -> list[str]:
    """The files that `pattern` matches below `base`, and those in the folders that it matches."""
    escaped = "".join("\\" + c if c in "*?[]\\" else c for c in base)
    matches = tf.io.gfile.glob(os.path.join(escaped, pattern))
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
