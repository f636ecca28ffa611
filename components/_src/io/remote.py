"""Chooses and configures the `pyarrow.fs` client for a URI, and names the URI in errors."""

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


class StoreError(Error):
    """A store refused a request or did not respond. Another attempt may succeed."""


def key(uri: str) -> str:
    """Returns a URI as Arrow takes it: without its scheme, or a slash at its end."""
    return uri.partition("://")[2].rstrip("/")


@contextlib.contextmanager
def client_for(uri: str) -> Iterator[fs.FileSystem]:
    """Yields the client for a URI. Its errors become FileNotFoundError, `StoreError` or `Error`."""
    with _naming_errors(uri):
        if uri.startswith("s3://"):
            yield _s3_client(os.getpid(), **_s3_settings(uri))
        elif uri.startswith("minio://"):
            yield _s3_client(os.getpid(), **_minio_settings(uri))
        else:
            from tfx_sequences._src.io import gfile  # This imports TensorFlow.

            yield gfile.GFileClient(uri.partition("://")[0])


def open_file(uri: str) -> io.BufferedReader:
    """Opens a remote file for buffered reading."""
    with client_for(uri) as client:
        return io.BufferedReader(_RawFile(uri, client.open_input_file(key(uri))), _READ_BYTES)


@contextlib.contextmanager
def _naming_errors(uri: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), uri) from None
    except OSError as error:
        raise StoreError(f"{uri} cannot be reached: {error}") from error
    except pa.ArrowInvalid as error:
        raise Error(f"{uri} is not a valid location: {error}") from None


def _s3_settings(uri: str) -> dict[str, str]:
    """Reads the endpoint and region. Arrow finds credentials itself, but version 10 no endpoint."""
    if endpoint := _first_variable(_ENDPOINTS):
        region = _first_variable(_REGIONS) or _DEFAULT_REGION
        return {"endpoint_override": endpoint.rstrip("/"), "region": region}
    return {"region": _region_of(key(uri).partition("/")[0])}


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
def _region_of(bucket: str) -> str:
    return fs.resolve_s3_region(bucket)


@functools.cache
def _s3_client(process: int, **settings: str) -> fs.FileSystem:
    """Makes one client for each process, since a forked one must not use its parent's sockets."""
    return fs.S3FileSystem(request_timeout=_SILENCE_SECONDS, **settings)


class _RawFile(io.RawIOBase):
    """Wraps a client's file so that its errors name the URI, and a seek may go past its end."""

    def __init__(self, uri: str, file: pa.NativeFile) -> None:
        self._uri, self._file = uri, file

    @functools.cached_property
    def _size(self) -> int:
        return self._file.size()  # For a `GFile` this is a request.

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with _naming_errors(self._uri):
            return self._file.readinto(buffer)

    def readall(self) -> bytes:
        with _naming_errors(self._uri):
            return self._file.read()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        with _naming_errors(self._uri):
            size = self._size
            start = {os.SEEK_SET: 0, os.SEEK_CUR: self._file.tell(), os.SEEK_END: size}[whence]
            return self._file.seek(min(start + offset, size))

    def tell(self) -> int:
        with _naming_errors(self._uri):
            return self._file.tell()
