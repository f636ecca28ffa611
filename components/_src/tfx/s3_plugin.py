"""Gives `s3://` to TFX's `fileio`, through which its runners make folders and find spans."""

import contextlib
import io
import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from tfx.dsl.io import filesystem as plugins
from tfx.dsl.io import filesystem_registry

from tfx_sequences._src.io import filesystem
from tfx_sequences._src.io.parallel import in_parallel
from tfx_sequences._src.io.stores.s3 import S3

_PRIORITY = 9  # TFX gives the scheme to TensorFlow at 10, and the lowest number wins.

_Path = str | bytes


class _Statistics(NamedTuple):
    """Named as `tf.io.gfile.stat` names them."""

    length: int
    mtime_nsec: int
    is_directory: bool


class _Upload(io.BytesIO):
    """An object cannot be written in place, so it is sent when it is closed."""

    def __init__(self, path: str, start: bytes) -> None:
        super().__init__()
        self._path = path
        self.write(start)

    def write(self, data: Any) -> int:
        """TFX writes text to binary files and the reverse, as a `GFile` lets it."""
        return super().write(data.encode() if isinstance(data, str) else data)

    def close(self) -> None:
        if not self.closed:
            content = self.getvalue()
            super().close()
            filesystem.write(self._path, content)


@contextlib.contextmanager
def _tfx_errors() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise plugins.NotFoundError(str(error)) from error


class _S3Plugin(plugins.Filesystem):
    SUPPORTED_SCHEMES = ("s3://",)

    @staticmethod
    def open(name: _Path, mode: str = "r") -> Any:
        path = os.fsdecode(name)
        if "w" in mode:
            return _Upload(path, b"")
        if "a" in mode:
            return _Upload(path, filesystem.read_if_present(path) or b"")
        with _tfx_errors():
            file = S3().open(path)
        return file if "b" in mode else io.TextIOWrapper(file, "utf-8", newline="")

    @staticmethod
    def copy(src: _Path, dst: _Path, overwrite: bool = False) -> None:
        _check_target(dst, overwrite)
        with _tfx_errors():
            S3().copy(os.fsdecode(src), os.fsdecode(dst))

    @staticmethod
    def rename(src: _Path, dst: _Path, overwrite: bool = False) -> None:
        _check_target(dst, overwrite)
        source, target = (os.fsdecode(path).rstrip("/") for path in (src, dst))
        with _tfx_errors():
            S3().status(source)
            files = filesystem.files_under(source)
            in_parallel(lambda file: S3().copy(file, target + file.removeprefix(source)), files)
            S3().remove(source)

    @staticmethod
    def exists(path: _Path) -> bool:
        return filesystem.exists(os.fsdecode(path))

    @staticmethod
    def isdir(path: _Path) -> bool:
        return filesystem.is_folder(os.fsdecode(path))

    @staticmethod
    def stat(path: _Path) -> _Statistics:
        with _tfx_errors():
            status = S3().status(os.fsdecode(path))
        return _Statistics(status.size, status.modified_ns, status.is_folder)

    @staticmethod
    def glob(pattern: _Path) -> list[str]:
        return filesystem.expand(os.fsdecode(pattern))

    @staticmethod
    def listdir(path: _Path) -> list[str]:
        with _tfx_errors():
            return sorted(entry.name for entry in S3().entries(os.fsdecode(path)))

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
        S3().mark_folder(os.fsdecode(path))

    @staticmethod
    def remove(path: _Path) -> None:
        if _S3Plugin.isdir(path):
            raise IsADirectoryError(f"{os.fsdecode(path)} is a folder.")
        _S3Plugin.rmtree(path)

    @staticmethod
    def rmtree(path: _Path) -> None:
        with _tfx_errors():
            S3().remove(os.fsdecode(path))

    mkdir = makedirs


def _check_target(path: _Path, overwrite: bool) -> None:
    if not overwrite and _S3Plugin.exists(path):
        raise FileExistsError(f"{os.fsdecode(path)} exists already.")


def register() -> None:
    filesystem_registry.DEFAULT_FILESYSTEM_REGISTRY.register(_S3Plugin, _PRIORITY)
