"""Paths without a scheme. Unlike a bucket, a disk has links, and names that are not UTF-8."""

import heapq
import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.io.stores.base import Entry, Status, Store


class Disk(Store):
    def open(self, path: str) -> Any:
        return open(path, "rb")

    def write(self, path: str, data: bytes) -> None:
        Path(path).write_bytes(data)

    def status(self, path: str) -> Status:
        found = os.stat(path)
        return Status(stat.S_ISDIR(found.st_mode), found.st_size, found.st_mtime_ns)

    def entries(self, folder: str) -> list[Entry]:
        try:
            return [Entry(entry.path, os.path.isdir(entry)) for entry in os.scandir(folder)]
        except PermissionError as error:
            if os.path.basename(folder) == "lost+found" or _is_hidden(os.path.basename(folder)):
                return []
            raise _unreadable(folder, error) from None

    def files_in(self, folder: str) -> Iterator[str]:
        """Of several ways to a folder, takes one that is not hidden and has the fewest links."""
        # A link to one of these is a loop.
        entered = {str(above) for above in Path(folder).resolve().parents}
        waiting = [(False, 0, folder)]
        while waiting:
            hidden, links, folder = heapq.heappop(waiting)
            if (real := os.path.realpath(folder)) in entered:
                continue
            entered.add(real)
            try:
                entries = list(os.scandir(folder))
            except FileNotFoundError:  # It was removed meanwhile.
                continue
            except PermissionError as error:
                if hidden or os.path.basename(folder) == "lost+found":
                    continue
                raise _unreadable(folder, error) from None
            for entry in entries:
                if os.path.isdir(entry):
                    is_hidden = hidden or _is_hidden(entry.name)
                    heapq.heappush(waiting, (is_hidden, links + entry.is_symlink(), entry.path))
                else:
                    yield entry.path

    def make_folder(self, path: str) -> None:
        os.makedirs(path, exist_ok=True)

    def remove(self, path: str) -> None:
        if stat.S_ISDIR(os.lstat(path).st_mode):
            shutil.rmtree(path)
        else:
            os.remove(path)

    def rename(self, source: str, target: str) -> None:
        os.replace(source, target)

    def state(self, path: str) -> str:
        """A copy over a file may keep its size and its time."""
        found = os.stat(path)
        return f"{found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "_"))


def _unreadable(folder: str, error: OSError) -> DataError:
    return DataError(f"{folder}: it cannot be read ({error.strerror}).")
