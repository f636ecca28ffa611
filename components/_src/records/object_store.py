"""Copies to and from S3, and from Kubeflow's own store, neither of which TensorFlow can read.

`s3://` is reached as boto3 is configured. `minio://` is reached as the variables below say.
"""

import concurrent.futures
import contextlib
import functools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tfx_sequences._src.errors import DataError, Error
from tfx_sequences._src.records.stores.base import StoreError

MINIO_ENDPOINT = "TFX_SEQUENCES_MINIO_ENDPOINT"
MINIO_ACCESS_KEY = "TFX_SEQUENCES_MINIO_ACCESS_KEY"
MINIO_SECRET_KEY = "TFX_SEQUENCES_MINIO_SECRET_KEY"
_PARALLEL_COPIES = 8


class StoredObject(NamedTuple):
    """`name` is its key below the URI that was listed. `version` changes whenever it is written."""

    name: str
    size: int
    version: str


class _Location(NamedTuple):
    client: Any
    bucket: str
    key: str

    def key_of(self, name: str) -> str:
        return "/".join(part for part in (self.key, name) if part)


def is_remote(uri: str) -> bool:
    return uri.startswith(("s3://", "minio://"))


def list_objects(uri: str) -> list[StoredObject]:
    """The objects below `uri`. If `uri` is itself an object, that one, with an empty name."""
    with _opened(uri) as (client, bucket, key):
        pages = client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=key)
        entries = [entry for page in pages for entry in page.get("Contents", ())]
    folder = f"{key}/" if key else ""
    # Some tools mark each folder with an empty object, whose key ends in a slash.
    below = [e for e in entries if e["Key"].startswith(folder) and not e["Key"].endswith("/")]
    return [
        StoredObject(e["Key"][len(folder) :], e["Size"], f"{e['ETag']} {e['LastModified']}")
        for e in below or [entry for entry in entries if entry["Key"] == key]
    ]


def local_path(path: str, name: str) -> Path:
    """Where the object `name` lies in a copy at `path`."""
    if name.startswith("/") or ".." in name.split("/"):
        raise DataError(f"the object {name!r} has a name that no file can have. Rename it.")
    return Path(path, name)


def download(uri: str, path: str, names: Sequence[str] | None = None) -> None:
    """Copies an object to the file `path`, or those below `uri` into the folder `path`.

    With `names`, it copies only those. If there is nothing at `uri`, it does nothing.
    """
    names = [found.name for found in list_objects(uri)] if names is None else names
    with _opened(uri) as location:

        def copy(name: str) -> None:
            target = local_path(path, name)
            target.parent.mkdir(parents=True, exist_ok=True)
            location.client.download_file(location.bucket, location.key_of(name), str(target))

        with concurrent.futures.ThreadPoolExecutor(_PARALLEL_COPIES) as pool:
            list(pool.map(copy, names))


def upload(path: str, uri: str) -> None:
    """Copies a file to `uri`, or a folder's files below it. Each appears whole or not at all."""
    source = Path(path)
    files = [source] if source.is_file() else sorted(filter(Path.is_file, source.rglob("*")))
    with _opened(uri) as location:
        for file in files:
            name = "" if file == source else file.relative_to(source).as_posix()
            location.client.upload_file(str(file), location.bucket, location.key_of(name))


def remove(uri: str) -> None:
    """Deletes an object, or all below `uri`."""
    with _opened(uri) as location:
        for found in list_objects(uri):
            location.client.delete_object(Bucket=location.bucket, Key=location.key_of(found.name))


@contextlib.contextmanager
def _opened(uri: str) -> Iterator[_Location]:
    """Reports what the store refuses under the URI's name."""
    try:
        import boto3.exceptions
        import botocore.exceptions
    except ModuleNotFoundError:
        raise Error(f'{uri} needs boto3, which the "kubeflow" extra installs.') from None
    scheme, _, rest = uri.partition("://")
    bucket, _, key = rest.partition("/")
    try:
        client = _minio_client(*_minio_settings(uri)) if scheme == "minio" else boto3.client("s3")
        yield _Location(client, bucket, key.strip("/"))
    except (
        boto3.exceptions.Boto3Error,
        botocore.exceptions.BotoCoreError,
        botocore.exceptions.ClientError,
    ) as error:
        raise StoreError(f"{uri} cannot be reached: {error}") from error


def _minio_settings(uri: str) -> list[str]:
    names = (MINIO_ENDPOINT, MINIO_ACCESS_KEY, MINIO_SECRET_KEY)
    if missing := [name for name in names if not os.environ.get(name)]:
        raise Error(
            f"{uri} needs the variables {', '.join(missing)}. A compiled pipeline sets them if it "
            "names a minio:// location itself, such as its storage or its data's default."
        )
    return [os.environ[name] for name in names]


@functools.cache
def _minio_client(endpoint: str, access_key: str, secret_key: str) -> Any:
    import boto3
    import botocore.config

    # Stores other than Amazon's have no host name for each bucket, and older ones lack the
    # checksums that boto3 would add to every request.
    config = botocore.config.Config(
        s3={"addressing_style": "path"},
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    return boto3.client(
        "s3",
        endpoint_url=endpoint,
        aws_access_key_id=access_key,
        aws_secret_access_key=secret_key,
        region_name="us-east-1",
        config=config,
    )
