"""Reaches `gs://`, and every other scheme that TensorFlow knows, as TFX itself does.

Arrow has a client for `gs://`, but its listings leave out folders that have no marker object, such
as those that Beam or `gsutil` fill.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import tensorflow as tf
from pyarrow import fs

from tfx_sequences._src.io.parallel import in_parallel

_READ_BYTES = 16 << 20


@contextlib.contextmanager
def _arrow_errors() -> Iterator[None]:
    """Raises what one of Arrow's own clients would raise in place of TensorFlow's errors."""
    try:
        yield
    except tf.errors.OpError as error:
        kinds = {tf.errors.NOT_FOUND: FileNotFoundError, tf.errors.UNIMPLEMENTED: pa.ArrowInvalid}
        raise kinds.get(error.error_code, OSError)(error.message) from error


class _GFile(tf.io.gfile.GFile):
    size = _arrow_errors()(tf.io.gfile.GFile.size)
    tell = _arrow_errors()(tf.io.gfile.GFile.tell)
    write = _arrow_errors()(tf.io.gfile.GFile.write)
    close = _arrow_errors()(tf.io.gfile.GFile.close)

    @_arrow_errors()
    def read(self, size: int = -1) -> bytes:
        if size < 0:  # TensorFlow would take the size of whichever file has the name by now.
            return b"".join(iter(lambda: self.read(_READ_BYTES), b""))
        return super().read(size)

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    @_arrow_errors()
    def seek(self, offset: int) -> int:
        super().seek(offset)
        return offset


class GFileClient:
    """Implements, on `tf.io.gfile`, the methods of `pyarrow.fs.FileSystem` that we call."""

    def __init__(self, scheme: str) -> None:
        self._prefix = f"{scheme}://"

    @_arrow_errors()
    def get_file_info(self, path: str | fs.FileSelector) -> Any:
        if isinstance(path, str):
            try:
                found = tf.io.gfile.stat(self._prefix + path)
            except tf.errors.NotFoundError:
                return fs.FileInfo(path, fs.FileType.NotFound)
            kind = fs.FileType.Directory if found.is_directory else fs.FileType.File
            return fs.FileInfo(path, kind, size=found.length, mtime_ns=found.mtime_nsec)
        names = tf.io.gfile.listdir(self._prefix + path.base_dir)
        infos = in_parallel(self.get_file_info, (f"{path.base_dir}/{n.strip('/')}" for n in names))
        listed = [info for info in infos if info.type != fs.FileType.NotFound]
        for info in infos:
            if path.recursive and info.type == fs.FileType.Directory:
                with contextlib.suppress(FileNotFoundError):  # It was removed meanwhile.
                    listed += self.get_file_info(fs.FileSelector(info.path, recursive=True))
        return listed

    def open_input_file(self, path: str) -> _GFile:
        return _GFile(self._prefix + path, "rb")

    def open_output_stream(self, path: str, compression: None) -> _GFile:
        return _GFile(self._prefix + path, "wb")

    @_arrow_errors()
    def create_dir(self, path: str) -> None:
        tf.io.gfile.makedirs(self._prefix + path)

    @_arrow_errors()
    def delete_dir(self, path: str) -> None:
        tf.io.gfile.rmtree(self._prefix + path)

    @_arrow_errors()
    def delete_file(self, path: str) -> None:
        tf.io.gfile.remove(self._prefix + path)

    @_arrow_errors()
    def move(self, source: str, target: str) -> None:
        tf.io.gfile.rename(self._prefix + source, self._prefix + target, overwrite=True)
