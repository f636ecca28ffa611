"""Chooses and configures the `pyarrow.fs` client for a path, and names the path in errors."""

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

_ENDPOINTS = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "S3_ENDPOINT")
_REGIONS = ("AWS_REGION", "AWS_DEFAULT_REGION")
_DEFAULT_REGION = "us-east-1"
_READ_BYTES = 1 << 20  # Every read is a request.
_SILENCE_SECONDS = 60
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

DISK = fs.LocalFileSystem()
_region_of = functools.cache(fs.resolve_s3_region)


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
def client_for(path: str) -> Iterator[fs.FileSystem]:
    """Yields the client for a path, and turns its errors into Python's own or into an `Error`."""
    try:
        if is_local(path):
            yield DISK
        elif path.startswith(S3_SCHEMES):
            settings = _s3_settings if path.startswith("s3://") else _minio_settings
            yield _s3_client(os.getpid(), **settings(path))
        else:
            from tfx_sequences._src.io import gfile  # This imports TensorFlow.

            with gfile.arrow_errors():
                yield gfile
    except OSError as error:
        if number := errno.ENOENT if isinstance(error, FileNotFoundError) else error.errno:
            name = None if number in _DISK_FULL else path  # A full disk is no one file's fault.
            raise OSError(number, os.strerror(number), name) from None
        raise StoreError(f"{path} cannot be reached: {error}") from error
    except pa.ArrowInvalid as error:
        raise Error(f"{path} is not a valid location: {error}") from None


def _s3_settings(uri: str) -> dict[str, str]:
    """Reads the endpoint and region. Arrow finds credentials itself, but version 10 no endpoint."""
    if endpoint := _first_variable(_ENDPOINTS):
        region = _first_variable(_REGIONS) or _DEFAULT_REGION
        return {"endpoint_override": endpoint.rstrip("/"), "region": region}
    return {"region": _region_of(uri.split("/")[2])}


def _minio_settings(uri: str) -> dict[str, str]:
    names = (MINIO_ENDPOINT, MINIO_ACCESS_KEY, MINIO_SECRET_KEY)
    if missing := [name for name in names if not os.environ.get(name)]:
        raise Error(
            f"{uri} needs the variables {', '.join(missing)}. A compiled pipeline sets them if it "
            "names a minio:// location itself, such as its storage or its data's default."
        )
    return {
        "endpoint_override": os.environ[MINIO_ENDPOINT].rstrip("/"),
        "region": _DEFAULT_REGION,
        "access_key": os.environ[MINIO_ACCESS_KEY],
        "secret_key": os.environ[MINIO_SECRET_KEY],
    }


def _first_variable(names: tuple[str, ...]) -> str | None:
    return next(filter(None, map(os.environ.get, names)), None)


@functools.cache
def _s3_client(process: int, **settings: str) -> fs.FileSystem:
    """Makes one client for each process, since a forked one must not use its parent's sockets."""
    return fs.S3FileSystem(request_timeout=_SILENCE_SECONDS, **settings)


class _RawFile(io.RawIOBase):
    """Wraps a client's file so that its errors name the URI, and a seek may go past its end."""

    def __init__(self, uri: str, file: pa.NativeFile) -> None:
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
