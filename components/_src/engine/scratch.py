"""Packs values as bytes, and keeps them in a folder that all workers can reach during a job."""

import contextlib
import dataclasses
import io
import itertools
import os
import pickle
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa

from tfx_sequences._src.errors import Error
from tfx_sequences._src.io import filesystem
from tfx_sequences._src.io.remote import StoreError


def pack(value: Any) -> bytes:
    data = pickle.dumps(value, protocol=5)
    return len(data).to_bytes(8, "little") + pa.compress(data, "lz4", asbytes=True)


def unpack(packed: bytes) -> Any:
    size = int.from_bytes(packed[:8], "little")
    return pickle.loads(pa.decompress(memoryview(packed)[8:], size, "lz4"))


_ERROR = "error"


class Stored(NamedTuple):
    """The location of a value within a shared local file. A large job has a million of these."""

    file: str
    start: int
    size: int


class Carried(NamedTuple):
    """A value that the runner itself holds."""

    packed: bytes

    @property
    def size(self) -> int:
        return len(self.packed)


class Parked(NamedTuple):
    """A value in a file of its own."""

    path: str
    size: int


Ticket = Stored | Carried | Parked
_KINDS = (Stored, Carried, Parked)


def ticket_as_bytes(ticket: Ticket) -> bytes:
    """Serialises a ticket without its class, which would take several times as long to pickle."""
    return pickle.dumps((_KINDS.index(type(ticket)), *ticket))


def ticket_from(data: bytes) -> Ticket:
    kind, *fields = pickle.loads(data)
    return _KINDS[kind](*fields)


class _KeptFile:
    """A file to which one thread appends its values."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._name, self._size = file, os.path.basename(file.name), 0

    def add(self, value: Any) -> Stored:
        pickle.dump(value, self._file, protocol=5)
        start, self._size = self._size, self._file.tell()
        return Stored(self._name, start, self._size - start)


@dataclasses.dataclass(frozen=True)
class Scratch:
    """A scratch folder. Each file has a unique name, so a retried bundle overwrites nothing.

    A file counts only if its name reaches the end of the pipeline, which Beam does exactly once.
    """

    folder: str

    def new_path(self, kind: str) -> str:
        return os.path.join(self.folder, f"{kind}-{uuid.uuid4().hex}")

    @contextlib.contextmanager
    def keeper(self) -> Iterator[Callable[[Any, bool], Ticket]]:
        """Yields a thread-safe `keep(value, is_block)`, whose tickets `redeem` takes afterwards.

        A local runner would hold four times the data, so values wait on disk. On a bucket, reading
        each shuffled piece would cost a request, so there only whole blocks are written.
        """
        if not filesystem.is_local(self.folder):
            yield lambda value, is_block: self._park(value) if is_block else Carried(pack(value))
            return
        files: dict[int, _KeptFile] = {}
        with contextlib.ExitStack() as stack:

            def keep(value: Any, is_block: bool) -> Stored:
                if (thread := threading.get_ident()) not in files:
                    file = stack.enter_context(open(self.new_path("kept"), "wb"))
                    files[thread] = _KeptFile(file)
                return files[thread].add(value)

            yield keep

    def redeem(self, tickets: Iterable[Ticket]) -> Iterator[Any]:
        for name, some in itertools.groupby(tickets, lambda ticket: getattr(ticket, "file", None)):
            with open(os.path.join(self.folder, name), "rb") if name else io.BytesIO() as file:
                yield from (_value_of(ticket, file) for ticket in some)

    def publish(self, name: str, value: Any) -> None:
        """Leaves a value for the launcher or for a later step. It appears whole or not at all."""
        filesystem.rename(self._park(value).path, os.path.join(self.folder, name))

    def published(self, name: str) -> Any:
        path = os.path.join(self.folder, name)
        return unpack(filesystem.read(path)) if filesystem.exists(path) else None

    @contextlib.contextmanager
    def publishing_errors(self) -> Iterator[None]:
        """Publishes an `Error`, so that it reaches the launcher however the runner wraps it."""
        try:
            yield
        except StoreError:  # The runner may try again, which a published error would prevent.
            raise
        except Error as error:
            self.publish(_ERROR, error)
            raise

    def published_error(self) -> Error | None:
        return self.published(_ERROR)

    def _park(self, value: Any) -> Parked:
        path, packed = self.new_path("parked"), pack(value)
        filesystem.write(path, packed)
        return Parked(path, len(packed))


def _value_of(ticket: Ticket, file: BinaryIO) -> Any:
    if isinstance(ticket, Stored):
        file.seek(ticket.start)
        return pickle.load(file)
    return unpack(filesystem.read(ticket.path) if isinstance(ticket, Parked) else ticket.packed)
