"""Implements, on boto3, the methods of `pyarrow.fs.FileSystem` that we call.

Arrow's own client leaves an empty object for the folder of whatever it deletes, and Kubeflow's
launcher cannot download a folder that has one. It also knows fewer ways to log in.
"""

import contextlib
import functools
import io
import os
import threading
from collections.abc import Iterator
from typing import Any

import boto3
import botocore
from boto3.exceptions import Boto3Error
from botocore import config, exceptions
from pyarrow import fs

from tfx_sequences._src.errors import Error
from tfx_sequences._src.io.parallel import in_parallel

_CONNECTING_SECONDS, _SILENCE_SECONDS = 10, 60
_CONNECTIONS = 64

_connecting = threading.Lock()


@contextlib.contextmanager
def arrow_errors() -> Iterator[None]:
    """Raises what one of Arrow's own clients would raise in place of boto3's errors."""
    try:
        yield
    except exceptions.ClientError as error:
        is_absent = error.response.get("Error", {}).get("Code") in ("404", "NoSuchKey")
        raise (FileNotFoundError if is_absent else OSError)(str(error)) from error
    except (exceptions.BotoCoreError, Boto3Error) as error:
        raise OSError(str(error)) from error


def connect(endpoint: str | None, keys: tuple[str, ...] = ()) -> "Client":
    """Returns a client. Without `keys`, boto3 finds its credentials, or else it has none."""
    settings = tuple(
        sorted(item for item in os.environ.items() if item[0].startswith(("AWS_", "SSL_")))
    )
    with _connecting:
        return _client(endpoint, keys, os.getpid(), settings)


@functools.lru_cache(maxsize=8)
def _client(endpoint: str | None, keys: tuple[str, ...], *cache_key: Any) -> "Client":
    """The key has the process, since a forked one must not use its parent's sockets."""
    session = boto3.Session(*keys, region_name=os.environ.get("AWS_REGION") or None)
    settings = config.Config(
        connect_timeout=_CONNECTING_SECONDS,
        read_timeout=_SILENCE_SECONDS,
        max_pool_connections=_CONNECTIONS,
        signature_version=None if session.get_credentials() else botocore.UNSIGNED,
        # Many stores other than Amazon's refuse the checksums that boto3 would add.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    trusted = os.environ.get("AWS_CA_BUNDLE") or os.environ.get("SSL_CERT_FILE") or None
    try:
        return Client(session.client("s3", endpoint_url=endpoint, config=settings, verify=trusted))
    except ValueError as error:
        raise Error(f"S3 is not set up right. {error}") from None


def _place(path: str) -> dict[str, str]:
    bucket, _, key = path.partition("/")
    return {"Bucket": bucket, "Key": key}


class _Download:
    """An object that is open for reading. Each read is a request for a range of it."""

    def __init__(self, s3: Any, path: str) -> None:
        self._s3, self._place, self._position = s3, _place(path), 0
        self._headers = s3.head_object(**self._place)

    def size(self) -> int:
        return self._headers["ContentLength"]

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        self._position = position

    def read(self, size: int | None = None) -> bytes:
        stop = self.size() if size is None else min(self._position + size, self.size())
        if stop <= self._position:
            return b""
        part = self._s3.get_object(**self._place, Range=f"bytes={self._position}-{stop - 1}")
        self._position += len(data := part["Body"].read())
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


class Client:
    """Takes paths of the form `bucket/key`. A folder is only a prefix of keys."""

    def __init__(self, s3: Any) -> None:
        self._s3 = s3

    def get_file_info(self, path: str | fs.FileSelector) -> Any:
        if not isinstance(path, str):
            return list(self._list(path.base_dir, path.recursive))
        if "/" in path:
            with contextlib.suppress(FileNotFoundError), arrow_errors():
                found = self._s3.head_object(**_place(path))
                size, time = found["ContentLength"], found["LastModified"]
                return fs.FileInfo(path, fs.FileType.File, size=size, mtime=time)
        is_folder = next(self._pages(path, MaxKeys=1)).get("Contents") or "/" not in path
        return fs.FileInfo(path, fs.FileType.Directory if is_folder else fs.FileType.NotFound)

    def _pages(self, folder: str, **options: Any) -> Iterator[Any]:
        bucket, _, prefix = f"{folder}/".partition("/")
        pages = self._s3.get_paginator("list_objects_v2")
        return iter(pages.paginate(Bucket=bucket, Prefix=prefix, **options))

    def _list(self, folder: str, recursive: bool) -> Iterator[fs.FileInfo]:
        bucket = _place(folder)["Bucket"]
        for page in self._pages(folder, **({} if recursive else {"Delimiter": "/"})):
            for entry in page.get("CommonPrefixes", ()):
                yield fs.FileInfo(f"{bucket}/{entry['Prefix'][:-1]}", fs.FileType.Directory)
            for entry in page.get("Contents", ()):
                if not entry["Key"].endswith("/"):  # Another program's marker of a folder.
                    yield fs.FileInfo(f"{bucket}/{entry['Key']}", fs.FileType.File)

    def version(self, path: str) -> str:
        """S3 keeps times in whole seconds, so only the ETag tells two quick writes apart."""
        found = self._s3.head_object(**_place(path))
        return f"{found['ETag']} {found['LastModified'].isoformat()}"

    def open_input_file(self, path: str) -> _Download:
        return _Download(self._s3, path)

    @contextlib.contextmanager
    def open_output_stream(self, path: str, compression: None) -> Iterator[io.BytesIO]:
        yield (content := io.BytesIO())
        self._s3.put_object(**_place(path), Body=content.getvalue())

    def download(self, path: str, file: str) -> None:
        self._s3.download_file(**_place(path), Filename=file)

    def upload(self, file: str, path: str) -> None:
        self._s3.upload_file(file, **_place(path))

    def copy_file(self, source: str, target: str) -> None:
        self._s3.copy_object(CopySource=_place(source), **_place(target))

    def move(self, source: str, target: str) -> None:
        self.copy_file(source, target)
        self.delete_file(source)

    def delete_file(self, path: str) -> None:
        self._s3.delete_object(**_place(path))

    def delete_dir(self, folder: str) -> None:
        """Deletes one object a request, since some stores refuse boto3's request for many."""
        bucket = _place(folder)["Bucket"]
        keys = [entry["Key"] for page in self._pages(folder) for entry in page.get("Contents", ())]
        in_parallel(self.delete_file, (f"{bucket}/{key}" for key in keys))
