"""Copies to and from buckets on behalf of TensorFlow, which cannot reach S3."""

import contextlib
import functools
import hashlib
import os
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.io import filesystem
from tfx_sequences._src.io.clients import S3_SCHEMES, client_for, key
from tfx_sequences._src.io.parallel import in_parallel

_GRAPH = "saved_model.pb"


def is_remote(uri: str) -> bool:
    return uri.startswith(S3_SCHEMES)


def names_under(uri: str) -> list[str]:
    """Lists the keys of the objects below `uri`. If `uri` is itself an object, its key is empty."""
    listed = filesystem.entries(uri, recursive=True)  # Unlike a status, this names a wrong bucket.
    paths = [entry.path for entry in listed if not entry.is_folder] or filesystem.files_under(uri)
    return sorted(path.removeprefix(uri.rstrip("/")).removeprefix("/") for path in paths)


def uri_of(uri: str, name: str) -> str:
    return os.path.join(uri, name) if name else uri


def local_paths(path: str, names: Sequence[str]) -> list[Path]:
    """Returns the path of each of these objects in a local copy at `path`."""
    folders = {str(folder): name for name in names for folder in PurePosixPath(name).parents}
    for name in names:
        if name.startswith("/") or ".." in name.split("/"):
            raise DataError(f"the object {name!r} has a name that no file can have. Rename it.")
        if name in folders:
            raise DataError(
                f"there are the objects {name!r} and {folders[name]!r}, but on a disk nothing can "
                "be both a file and a folder. Rename or delete one."
            )
    return [Path(path, name) for name in names]


def download(uri: str, path: str, names: Sequence[str] | None = None) -> None:
    """Copies an object to the file `path`, or those below `uri` into the folder `path`.

    With `names`, it copies only those. If there is nothing at `uri`, it does nothing.
    """

    names = names_under(uri) if names is None else names
    targets = dict(zip(names, local_paths(path, names), strict=True))

    def copy(name: str) -> None:
        target = targets[name]
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with client_for(source := uri_of(uri, name)) as client:
                client.download(key(source), str(target))
        except FileNotFoundError:
            raise DataError(f"{source}: there is no such file.") from None

    in_parallel(copy, names)


def upload(path: str, uri: str) -> None:
    """Copies a file to `uri`, or a folder's files below it. Each appears whole or not at all.

    A model server loads a SavedModel as soon as it sees the graph, so that goes last.
    """

    def copy(file: Path) -> None:
        name = "" if file == source else file.relative_to(source).as_posix()
        filesystem.make_folder(os.path.dirname(target := uri_of(uri, name)))
        with client_for(target) as client:
            client.upload(str(file), key(target))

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
    """Yields a folder on a disk for TensorFlow to write to. For a URI, it is then uploaded."""
    if filesystem.is_local(folder):
        yield folder
        return
    with tempfile.TemporaryDirectory() as local:
        yield local
        upload(local, folder)


@functools.cache
def _copies() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="tfx-sequences-")
