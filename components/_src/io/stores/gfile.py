"""`gs://`, `ram://` and whatever else is registered with TensorFlow, as TFX itself reaches them."""

import contextlib
import errno
import io
import os
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from tfx_sequences._src.io.parallel import in_parallel
from tfx_sequences._src.io.stores.base import Entry, Status, Store

_READ_BYTES = 16 << 20


class GFiles(Store):
    def open(self, path: str) -> Any:
        return io.BufferedReader(_RawFile(path))

    def write(self, path: str, data: bytes) -> None:
        with _python_errors(path), tf.io.gfile.GFile(path, "wb") as file:
            file.write(data)

    def status(self, path: str) -> Status:
        with _python_errors(path):
            found = tf.io.gfile.stat(path)
        return Status(found.is_directory, found.length, found.mtime_nsec)

    def entries(self, folder: str) -> list[Entry]:
        with _python_errors(folder):
            paths = [os.path.join(folder, name) for name in tf.io.gfile.listdir(folder)]
        return in_parallel(lambda path: Entry(path.rstrip("/"), tf.io.gfile.isdir(path)), paths)

    def files_in(self, folder: str) -> Iterator[str]:
        for entry in self.entries(folder):
            yield from self.files_in(entry.path) if entry.is_folder else [entry.path]

    def make_folder(self, path: str) -> None:
        tf.io.gfile.makedirs(path)

    def remove(self, path: str) -> None:
        with _python_errors(path):
            (tf.io.gfile.rmtree if tf.io.gfile.isdir(path) else tf.io.gfile.remove)(path)

    def rename(self, source: str, target: str) -> None:
        with _python_errors(source):
            tf.io.gfile.rename(source, target, overwrite=True)


@contextlib.contextmanager
def _python_errors(path: str) -> Iterator[None]:
    try:
        yield
    except tf.errors.NotFoundError:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path) from None


class _RawFile(io.RawIOBase):
    """A `GFile` with the interface that gzip, text decoding and Arrow expect."""

    def __init__(self, path: str) -> None:
        self._path, self._file = path, tf.io.gfile.GFile(path, "rb")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with _python_errors(self._path):
            data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        """Without a size, a `GFile` takes that of whichever file has the name by then."""
        with _python_errors(self._path):
            return b"".join(iter(lambda: self._file.read(_READ_BYTES), b""))

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        with _python_errors(self._path):
            self._file.seek(offset, whence)
        return self.tell()

    def tell(self) -> int:
        with _python_errors(self._path):
            return self._file.tell()
