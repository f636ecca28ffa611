"""Adds `s3://` to TFX's `fileio`, through which its runners make folders and find spans."""

import io
import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from tfx.dsl.io import filesystem as plugins
from tfx.dsl.io import filesystem_registry

from tfx_sequences._src.io import filesystem

_PRIORITY = 9  # TFX gives the scheme to TensorFlow at 10, and the lowest number wins.

_Path = str | bytes

# A bucket has no empty folders, and an object in place of one would stop Kubeflow's launcher. So
# the folders that TFX has made exist only here, until a file is written to them.
_made: set[str] = set()


class _FileStatistics(NamedTuple):
    """The result of `stat`, with the field names of `tf.io.gfile.stat`."""

    length: int
    mtime_nsec: int
    is_directory: bool


class _Upload(io.BytesIO):
    """Buffers an object and sends it on `close`, since S3 cannot write in place."""

    def __init__(self, path: str, start: bytes) -> None:
        super().__init__()
        self._path = path
        self.write(start)

    def write(self, data: Any) -> int:
        """Takes text or bytes in any mode, as TFX expects of a `GFile`."""
        return super().write(data.encode() if isinstance(data, str) else data)

    def close(self) -> None:
        if not self.closed:
            content = self.getvalue()
            super().close()
            filesystem.write(self._path, content)


class _S3Plugin(plugins.Filesystem):
    SUPPORTED_SCHEMES = ("s3://",)

    @staticmethod
    def open(name: _Path, mode: str = "r") -> Any:
        path = os.fsdecode(name)
        if "w" in mode:
            return _Upload(path, b"")
        if "a" in mode:
            return _Upload(path, filesystem.read_if_present(path) or b"")
        file = filesystem.open_file(_existing(path))
        return file if "b" in mode else io.TextIOWrapper(file, "utf-8", newline="")

    @staticmethod
    def copy(src: _Path, dst: _Path, overwrite: bool = False) -> None:
        filesystem.copy_object(_existing(src), _target(dst, overwrite))

    @staticmethod
    def rename(src: _Path, dst: _Path, overwrite: bool = False) -> None:
        source, target = _existing(src), _target(dst, overwrite)
        files = filesystem.files_under(source)
        filesystem.place({file: target + file.removeprefix(source) for file in files})
        _S3Plugin.rmtree(source)

    @staticmethod
    def exists(path: _Path) -> bool:
        return _was_made(path) or filesystem.exists(os.fsdecode(path))

    @staticmethod
    def isdir(path: _Path) -> bool:
        return _was_made(path) or filesystem.is_folder(os.fsdecode(path))

    @staticmethod
    def stat(path: _Path) -> _FileStatistics:
        if (status := filesystem.status(os.fsdecode(path))) is None:
            raise _not_found(path)
        return _FileStatistics(status.size, status.modified_ns, status.is_folder)

    @staticmethod
    def glob(pattern: _Path) -> list[str]:
        return filesystem.expand(os.fsdecode(pattern))

    @staticmethod
    def listdir(path: _Path) -> list[str]:
        return [entry.name for entry in filesystem.entries(_existing(path))]

    @staticmethod
    def walk(
        top: _Path, topdown: bool = True, onerror: Callable[..., None] | None = None
    ) -> Iterator[tuple[str, list[str], list[str]]]:
        entries = filesystem.entries(folder := os.fsdecode(top))
        folders = [entry.name for entry in entries if entry.is_folder]
        here = (folder, folders, [entry.name for entry in entries if not entry.is_folder])
        if topdown:
            yield here
        for name in folders:
            yield from _S3Plugin.walk(os.path.join(folder, name), topdown)
        if not topdown:
            yield here

    @staticmethod
    def makedirs(path: _Path) -> None:
        _made.add(os.fsdecode(path).rstrip("/") + "/")

    @staticmethod
    def remove(path: _Path) -> None:
        if _S3Plugin.isdir(path):
            raise IsADirectoryError(f"{os.fsdecode(path)} is a folder.")
        _S3Plugin.rmtree(path)

    @staticmethod
    def rmtree(path: _Path) -> None:
        filesystem.remove(folder := _existing(path))
        _made.difference_update([made for made in list(_made) if made.startswith(f"{folder}/")])

    mkdir = makedirs


def _was_made(path: _Path) -> bool:
    prefix = os.fsdecode(path).rstrip("/") + "/"
    return any(made.startswith(prefix) for made in list(_made))


def _existing(path: _Path) -> str:
    if not _S3Plugin.exists(path):
        raise _not_found(path)
    return os.fsdecode(path).rstrip("/")


def _target(path: _Path, overwrite: bool) -> str:
    if not overwrite and _S3Plugin.exists(path):
        raise FileExistsError(f"{os.fsdecode(path)} exists already.")
    return os.fsdecode(path).rstrip("/")


def _not_found(path: _Path) -> Exception:
    return plugins.NotFoundError(f"{os.fsdecode(path)}: there is no such file or folder.")


def register() -> None:
    filesystem_registry.DEFAULT_FILESYSTEM_REGISTRY.register(_S3Plugin, _PRIORITY)
