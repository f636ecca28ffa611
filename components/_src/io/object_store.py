"""Copies to and from S3 on behalf of TensorFlow's readers and writers, which cannot reach it."""

import contextlib
import functools
import hashlib
import os
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path

from pyarrow import fs

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.io import filesystem
from tfx_sequences._src.io.clients import DISK, S3_SCHEMES, client_for, key
from tfx_sequences._src.io.parallel import in_parallel

_GRAPH = "saved_model.pb"
# Folders are copied file by file, since Arrow would follow `..` in a key, and add folder markers.
_copy_file = functools.partial(fs.copy_files, chunk_size=8 << 20, use_threads=False)


def is_remote(uri: str) -> bool:
    return uri.startswith(S3_SCHEMES)


def names_under(uri: str) -> list[str]:
    """Lists the keys of the objects below `uri`. If `uri` is itself an object, its key is empty."""
    listed = filesystem.entries(uri, recursive=True)  # Unlike a status, this names a wrong bucket.
    paths = [entry.path for entry in listed if not entry.is_folder] or filesystem.files_under(uri)
    return sorted(path.removeprefix(uri.rstrip("/")).removeprefix("/") for path in paths)


def uri_of(uri: str, name: str) -> str:
    return os.path.join(uri, name) if name else uri


def local_path(path: str, name: str) -> Path:
    """Returns the path of the object `name` in a local copy at `path`."""
    if name.startswith("/") or ".." in name.split("/"):
        raise DataError(f"the object {name!r} has a name that no file can have. Rename it.")
    return Path(path, name)


def download(uri: str, path: str, names: Sequence[str] | None = None) -> None:
    """Copies an object to the file `path`, or those below `uri` into the folder `path`.

    With `names`, it copies only those. If there is nothing at `uri`, it does nothing.
    """

    def copy(name: str) -> None:
        target = local_path(path, name)
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with client_for(source := uri_of(uri, name)) as client:
                _copy_file(key(source), str(target.absolute()), client, DISK)
        except FileNotFoundError:
            raise DataError(f"{source}: there is no such file.") from None

    in_parallel(copy, names_under(uri) if names is None else names)


def upload(path: str, uri: str) -> None:
    """Copies a file to `uri`, or a folder's files below it. Each appears whole or not at all.

    A model server loads a SavedModel as soon as it sees the graph, so that goes last.
    """

    def copy(file: Path) -> None:
        name = "" if file == source else file.relative_to(source).as_posix()
        with client_for(target := uri_of(uri, name)) as client:
            _copy_file(str(file.absolute()), key(target), DISK, client)

    source = Path(path)
    files = [source] if source.is_file() else list(filter(Path.is_file, source.rglob("*")))
    in_parallel(copy, (file for file in files if file.name != _GRAPH))
    in_parallel(copy, (file for file in files if file.name == _GRAPH))


def for_reading(path: str) -> str:
    """Returns a path at which TensorFlow can read a file or folder.

    What is in S3 is downloaded, again only if it changes, and kept until the process ends.
    """
    if not is_remote(path):
        return path
    names = names_under(path)
    if not names:
        raise DataError(f"there is no file or folder {path!r}.")
    versions = in_parallel(filesystem.version, (uri_of(path, name) for name in names))
    copy = Path(_copies().name, hashlib.sha256(repr((path, names, versions)).encode()).hexdigest())
    if not copy.exists():
        download(path, draft := os.path.join(_copies().name, uuid.uuid4().hex), names)
        if not copy.exists():  # Another thread may have been quicker.
            os.rename(draft, copy)
    return str(copy)


@contextlib.contextmanager
def for_writing(folder: str) -> Iterator[str]:
    """Yields a folder that TensorFlow can write to. For S3, it is uploaded on success."""
    if not is_remote(folder):
        yield folder
        return
    with tempfile.TemporaryDirectory() as local:
        yield local
        upload(local, folder)


@functools.cache
def _copies() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="tfx-sequences-")
