"""Packs values as bytes, and keeps them in a folder that all workers can reach during a job."""

import contextlib
import dataclasses
import itertools
import os
import pickle
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from tfx_sequences._src.errors import Error
from tfx_sequences._src.io import filesystem
from tfx_sequences._src.io.clients import StoreError


def pack(value: Any) -> bytes:
    data = pickle.dumps(value, protocol=5)
    return len(data).to_bytes(8, "little") + pa.compress(data, "lz4", asbytes=True)


def unpack(packed: bytes) -> Any:
    size = int.from_bytes(packed[:8], "little")
    return pickle.loads(pa.decompress(memoryview(packed)[8:], size, "lz4"))


_ERROR = "error"


class Ticket(NamedTuple):
    """Says where a value waits: in a `file` of the scratch folder, or `packed` in the ticket."""

    size: int
    file: str = ""
    start: int = 0
    packed: bytes = b""

    @classmethod
    def carrying(cls, value: Any) -> "Ticket":
        packed = pack(value)
        return cls(len(packed), packed=packed)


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
            yield lambda value, is_block: self._park(value) if is_block else Ticket.carrying(value)
            return
        own = threading.local()  # Each thread appends to a file of its own.
        with contextlib.ExitStack() as stack:

            def keep(value: Any, is_block: bool) -> Ticket:
                if not hasattr(own, "file"):
                    own.file = stack.enter_context(open(self.new_path("kept"), "wb"))
                    own.name, own.size = os.path.basename(own.file.name), 0
                pickle.dump(value, own.file, protocol=5)
                start, own.size = own.size, own.file.tell()
                return Ticket(own.size - start, own.name, start)

            yield keep

    def redeem(self, tickets: Iterable[Ticket]) -> Iterator[Any]:
        is_local = filesystem.is_local(self.folder)
        for name, some in itertools.groupby(tickets, lambda ticket: ticket.file):
            path = os.path.join(self.folder, name)
            if name and is_local:
                with open(path, "rb") as file:
                    for ticket in some:
                        file.seek(ticket.start)
                        yield pickle.load(file)
            else:
                yield from (unpack(ticket.packed or filesystem.read(path)) for ticket in some)

    def publish(self, name: str, value: Any) -> None:
        """Leaves a value for the launcher or for a later step. It appears whole or not at all."""
        parked = os.path.join(self.folder, self._park(value).file)
        filesystem.rename(parked, os.path.join(self.folder, name))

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

    def _park(self, value: Any) -> Ticket:
        path, packed = self.new_path("parked"), pack(value)
        filesystem.write(path, packed)
        return Ticket(len(packed), os.path.basename(path))
