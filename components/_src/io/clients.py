"""Chooses the client for a path, and names the path in errors. Each is used as `pyarrow.fs` is."""

import contextlib
import errno
import functools
import io
import os
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from pyarrow import fs

from tfx_sequences._src.errors import Error

S3_SCHEMES = ("s3://", "minio://")
MINIO_ENDPOINT = "TFX_SEQUENCES_MINIO_ENDPOINT"
MINIO_ACCESS_KEY = "TFX_SEQUENCES_MINIO_ACCESS_KEY"
MINIO_SECRET_KEY = "TFX_SEQUENCES_MINIO_SECRET_KEY"

_READ_BYTES = 1 << 20  # Every read is a request.
_WHICH_STORE = (
    ". If the cluster's store is elsewhere, as before KFP 2.15, compile with --object-store."
)
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

DISK = fs.LocalFileSystem()


class StoreError(Error):
    """A store refused a request or did not respond. Another attempt may succeed."""


def is_local(path: str) -> bool:
    return "://" not in path


def key(path: str) -> str | bytes:
    """Returns a path as its client takes it."""
    if is_local(path):  # Arrow would take `ab:c` for a URI, and refuses text that is not UTF-8.
        return os.fsencode(path and os.path.join(".", path))
    scheme, separator, rest = path.partition("://")
    return ("" if path.startswith(S3_SCHEMES) else scheme + separator) + rest.rstrip("/")


@contextlib.contextmanager
def client_for(path: str) -> Iterator[Any]:
    """Yields the client for a path, and turns its errors into Python's own or into an `Error`."""
    try:
        if is_local(path):
            yield DISK
        elif path.startswith(S3_SCHEMES):
            from tfx_sequences._src.io import s3  # boto3 takes a while to load.

            with s3.arrow_errors():
                yield s3.connect(*_minio(path) if path.startswith("minio") else [_s3_endpoint()])
        else:
            from tfx_sequences._src.io import gfile  # This imports TensorFlow.

            with gfile.arrow_errors():
                yield gfile
    except OSError as error:
        if number := errno.ENOENT if isinstance(error, FileNotFoundError) else error.errno:
            name = None if number in _DISK_FULL else path  # A full disk is no one file's fault.
            raise OSError(number, os.strerror(number), name) from None
        advice = _WHICH_STORE if path.startswith("minio") and "endpoint" in str(error) else ""
        raise StoreError(f"{path} cannot be reached: {error}{advice}") from error
    except pa.ArrowInvalid as error:
        raise Error(f"{path} is not a valid location: {error}") from None


def _s3_endpoint() -> str | None:
    """Reads TensorFlow's variables for another server. boto3 reads its own, which come first."""
    endpoint = os.environ.get("S3_ENDPOINT")
    if not endpoint or os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL"):
        return None
    scheme = "http" if os.environ.get("S3_USE_HTTPS") == "0" else "https"
    return endpoint if "://" in endpoint else f"{scheme}://{endpoint}"


def _minio(uri: str) -> tuple[Any, ...]:
    """Returns the endpoint and the keys of Kubeflow's store."""
    names = (MINIO_ENDPOINT, MINIO_ACCESS_KEY, MINIO_SECRET_KEY)
    if missing := [name for name in names if not os.environ.get(name)]:
        raise Error(
            f"{uri} needs the variables {', '.join(missing)}. A compiled pipeline sets them if it "
            "names a minio:// location itself, such as its storage or its data's default."
        )
    endpoint, *keys = (os.environ[name] for name in names)
    return endpoint, tuple(keys)


class _RawFile(io.RawIOBase):
    """Wraps a client's file so that its errors name the URI, and a seek may go past its end."""

    def __init__(self, uri: str, file: Any) -> None:
        self._uri, self._file = uri, file

    def _call(self, method: str, *arguments: Any) -> Any:
        with client_for(self._uri):
            return getattr(self._file, method)(*arguments)

    @functools.cached_property
    def _size(self) -> int:
        return self._call("size")  # For a `GFile` this is a request.

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._call("readinto", buffer)

    def readall(self) -> bytes:
        return self._call("read")

    def tell(self) -> int:
        return self._call("tell")

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        start = {os.SEEK_SET: 0, os.SEEK_CUR: self.tell(), os.SEEK_END: self._size}[whence]
        self._call("seek", position := min(start + offset, self._size))
        return position


def open_file(path: str) -> io.BufferedReader:
    """Opens a file for buffered reading, or raises FileNotFoundError."""
    if is_local(path):  # Python's own file is this same class, without the wrapper's cost.
        return open(path, "rb")
    with client_for(path) as client:
        return io.BufferedReader(_RawFile(path, client.open_input_file(key(path))), _READ_BYTES)
