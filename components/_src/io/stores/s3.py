"""`s3://`, and Kubeflow's `minio://`, through Arrow's client. TensorFlow knows neither."""

import contextlib
import errno
import functools
import io
import os
from collections.abc import Iterator
from typing import Any

from pyarrow import ArrowInvalid, fs

from tfx_sequences._src.errors import Error
from tfx_sequences._src.io.stores.base import Entry, Status, Store, StoreError

SCHEMES = ("s3://", "minio://")
MINIO_ENDPOINT = "TFX_SEQUENCES_MINIO_ENDPOINT"
MINIO_ACCESS_KEY = "TFX_SEQUENCES_MINIO_ACCESS_KEY"
MINIO_SECRET_KEY = "TFX_SEQUENCES_MINIO_SECRET_KEY"

# The last of these is tensorflow-io's.
_ENDPOINTS = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "S3_ENDPOINT")
_REGIONS = ("AWS_REGION", "AWS_DEFAULT_REGION")
_DEFAULT_REGION = "us-east-1"
_READ_BYTES = 1 << 20  # Every read is a request.
_SILENCE_SECONDS = 60


class S3(Store):
    def open(self, path: str) -> Any:
        with _reaching(path) as client:
            file = client.open_input_file(_key(path))
        return io.BufferedReader(_RawFile(path, file), _READ_BYTES)

    def write(self, path: str, data: Any) -> None:
        with _reaching(path) as client, client.open_output_stream(_key(path), None) as file:
            file.write(data)

    def status(self, path: str) -> Status:
        with _reaching(path) as client:
            found = client.get_file_info(_key(path))
            if found.type == fs.FileType.NotFound:
                raise FileNotFoundError
        return Status(not found.is_file, found.size or 0, found.mtime_ns or 0)

    def entries(self, folder: str) -> list[Entry]:
        return _listing(folder, recursive=False)

    def files_in(self, folder: str) -> list[str]:
        return [entry.path for entry in _listing(folder, recursive=True) if not entry.is_folder]

    def make_folder(self, path: str) -> None:
        """An object needs no folder above it."""

    def mark_folder(self, path: str) -> None:
        """Writes an empty object whose key ends in a slash, so that an empty folder exists."""
        with _reaching(path) as client:
            client.create_dir(_key(path))

    def remove(self, path: str) -> None:
        is_folder = self.status(path).is_folder
        with _reaching(path) as client:
            (client.delete_dir if is_folder else client.delete_file)(_key(path))

    def rename(self, source: str, target: str) -> None:
        with _reaching(source) as client:
            client.move(_key(source), _key(target))

    def place(self, source: str, target: str) -> None:
        """One request, where a move takes three. A whole folder is later deleted in bulk."""
        self.copy(source, target)

    def copy(self, source: str, target: str) -> None:
        with _reaching(source) as client:
            client.copy_file(_key(source), _key(target))

    def version(self, path: str) -> str:
        """The time is in whole seconds, so only the ETag tells two quick writes apart."""
        with _reaching(path) as client, client.open_input_file(_key(path)) as file:
            headers = file.metadata()
        return b" ".join(headers.get(name, b"") for name in ("ETag", "Last-Modified")).decode()


def _key(path: str) -> str:
    """The bucket and the key, as Arrow takes them."""
    return path.partition("://")[2].rstrip("/")


def _listing(folder: str, recursive: bool) -> list[Entry]:
    with _reaching(folder) as client:
        listed = client.get_file_info(fs.FileSelector(_key(folder), recursive=recursive))
    scheme = folder.partition("://")[0]
    return [Entry(f"{scheme}://{found.path}", not found.is_file) for found in listed]


@contextlib.contextmanager
def _reaching(path: str) -> Iterator[fs.S3FileSystem]:
    with _named_errors(path):
        yield _minio_client(path) if path.startswith("minio://") else _s3_client(path)


@contextlib.contextmanager
def _named_errors(path: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path) from None
    except OSError as error:
        raise StoreError(f"{path} cannot be reached: {error}") from error
    except ArrowInvalid as error:
        raise Error(f"{path} is no valid location: {error}") from None


def _s3_client(path: str) -> fs.S3FileSystem:
    """Arrow finds the credentials, but its older versions read no endpoint from the variables."""
    if endpoint := _first_variable(_ENDPOINTS):
        region = _first_variable(_REGIONS) or _DEFAULT_REGION
        return _client(os.getpid(), endpoint_override=endpoint.rstrip("/"), region=region)
    return _client(os.getpid(), region=_region_of(_key(path).partition("/")[0]))


def _minio_client(path: str) -> fs.S3FileSystem:
    names = (MINIO_ENDPOINT, MINIO_ACCESS_KEY, MINIO_SECRET_KEY)
    if missing := [name for name in names if not os.environ.get(name)]:
        raise Error(
            f"{path} needs the variables {', '.join(missing)}. A compiled pipeline sets them if it "
            "names a minio:// location itself, such as its storage or its data's default."
        )
    return _client(
        os.getpid(),
        endpoint_override=os.environ[MINIO_ENDPOINT].rstrip("/"),
        region=_DEFAULT_REGION,
        access_key=os.environ[MINIO_ACCESS_KEY],
        secret_key=os.environ[MINIO_SECRET_KEY],
    )


def _first_variable(names: tuple[str, ...]) -> str | None:
    return next(filter(None, map(os.environ.get, names)), None)


@functools.cache
def _region_of(bucket: str) -> str:
    return fs.resolve_s3_region(bucket)


@functools.cache
def _client(process: int, **settings: str) -> fs.S3FileSystem:
    """One for each process, since a forked one must not use its parent's connections."""
    return fs.S3FileSystem(request_timeout=_SILENCE_SECONDS, **settings)


class _RawFile(io.RawIOBase):
    """Arrow's file with the interface that `BufferedReader` expects."""

    def __init__(self, path: str, file: Any) -> None:
        self._path, self._file = path, file

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with _named_errors(self._path):
            return self._file.readinto(buffer)

    def readall(self) -> bytes:
        with _named_errors(self._path):
            return self._file.read()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """Arrow refuses a place past the end, where other files just read nothing."""
        size = self._file.size()
        start = {os.SEEK_SET: 0, os.SEEK_CUR: self.tell(), os.SEEK_END: size}[whence]
        return self._file.seek(min(start + offset, size))

    def tell(self) -> int:
        return self._file.tell()
