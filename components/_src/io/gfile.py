"""Implements, on `tf.io.gfile`, the methods of `pyarrow.fs.FileSystem` that we call.

It serves `gs://`, and every other scheme that TensorFlow knows. Arrow's own client for `gs://` does
not list folders that have no marker object, such as those that Beam or `gsutil` fill.
"""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import tensorflow as tf
from pyarrow import fs

from tfx_sequences._src.io.parallel import in_parallel

_READ_BYTES = 16 << 20

create_dir = tf.io.gfile.makedirs
delete_dir = tf.io.gfile.rmtree
delete_file = tf.io.gfile.remove
upload = functools.partial(tf.io.gfile.copy, overwrite=True)
move = functools.partial(tf.io.gfile.rename, overwrite=True)


@contextlib.contextmanager
def arrow_errors() -> Iterator[None]:
    """Raises what one of Arrow's own clients would raise in place of TensorFlow's errors."""
    try:
        yield
    except tf.errors.OpError as error:
        kinds = {tf.errors.NOT_FOUND: FileNotFoundError, tf.errors.UNIMPLEMENTED: pa.ArrowInvalid}
        raise kinds.get(error.error_code, OSError)(error.message) from error


def delete_markers(uri: str) -> None:
    for name in tf.io.gfile.listdir(uri):
        if name.endswith("/"):
            delete_markers(f"{uri}/{name[:-1]}")
    with contextlib.suppress(tf.errors.NotFoundError):
        tf.io.gfile.remove(f"{uri}/")


class _GFile(tf.io.gfile.GFile):
    def read(self, size: int = -1) -> bytes:
        if size < 0:  # TensorFlow would take the size of whichever file has the name by now.
            return b"".join(iter(lambda: self.read(_READ_BYTES), b""))
        return super().read(size)

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def open_input_file(uri: str) -> _GFile:
    return _GFile(uri, "rb")


def open_output_stream(uri: str, compression: None) -> _GFile:
    return _GFile(uri, "wb")


def get_file_info(uri: str | fs.FileSelector) -> Any:
    if isinstance(uri, str):
        try:
            found = tf.io.gfile.stat(uri)
        except tf.errors.NotFoundError:
            return fs.FileInfo(uri, fs.FileType.NotFound)
        kind = fs.FileType.Directory if found.is_directory else fs.FileType.File
        return fs.FileInfo(uri, kind, size=found.length, mtime_ns=found.mtime_nsec)
    names = tf.io.gfile.listdir(uri.base_dir)
    infos = in_parallel(get_file_info, (f"{uri.base_dir}/{name.strip('/')}" for name in names))
    listed = [info for info in infos if info.type != fs.FileType.NotFound]
    for info in infos:
        if uri.recursive and info.type == fs.FileType.Directory:
            with contextlib.suppress(tf.errors.NotFoundError):  # It was removed meanwhile.
                listed += get_file_info(fs.FileSelector(info.path, recursive=True))
    return listed
