"""What every kind of storage does for `filesystem`."""

import abc
import os
from collections.abc import Iterable
from typing import Any, NamedTuple

from tfx_sequences._src.errors import Error


class StoreError(Error):
    """The store refused or did not answer, which another attempt may not meet."""


class Entry(NamedTuple):
    """A file or a folder, by its whole path."""

    path: str
    is_folder: bool

    @property
    def name(self) -> str:
        return os.path.basename(self.path)


class Status(NamedTuple):
    is_folder: bool
    size: int
    modified_ns: int


class Store(abc.ABC):
    """Any thread may call any method. What needs a file that is absent raises FileNotFoundError."""

    @abc.abstractmethod
    def open(self, path: str) -> Any:
        """A buffered binary file, which can seek and peek."""

    @abc.abstractmethod
    def write(self, path: str, data: bytes) -> None: ...

    @abc.abstractmethod
    def status(self, path: str) -> Status: ...

    @abc.abstractmethod
    def entries(self, folder: str) -> list[Entry]:
        """What lies directly in a folder."""

    @abc.abstractmethod
    def files_in(self, folder: str) -> Iterable[str]:
        """The files in a folder, at any depth."""

    @abc.abstractmethod
    def make_folder(self, path: str) -> None: ...

    @abc.abstractmethod
    def remove(self, path: str) -> None:
        """Deletes a file, or a folder with all that it holds."""

    @abc.abstractmethod
    def rename(self, source: str, target: str) -> None:
        """Replaces the file `target`, which no reader sees half written."""

    def place(self, source: str, target: str) -> None:
        """As `rename`, but may leave `source` behind."""
        self.rename(source, target)

    def version(self, path: str) -> str:
        """Changes when a file is written, and is the same in every process."""
        status = self.status(path)
        return f"{status.size} {status.modified_ns}"

    def state(self, path: str) -> str:
        """As `version`, but need not outlast a copy or a backup."""
        return self.version(path)
