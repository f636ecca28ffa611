"""A folder that all workers can reach, beside the output and gone when it is done."""

import contextlib
import dataclasses
import os
import pickle
import uuid
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from tfx_sequences._src.errors import Error
from tfx_sequences._src.records import filesystem

_LARGE_BYTES = 1 << 10


class Parked(NamedTuple):
    """Where a packed value lies. A size of -1 stands for the whole file."""

    path: str
    size: int = -1
    start: int = 0


def pack(value: Any) -> bytes:
    """A value as compact bytes, which no runner needs a coder for."""
    data = pickle.dumps(value, protocol=5)
    return len(data).to_bytes(8, "little") + pa.compress(data, "lz4", asbytes=True)


def unpack(packed: bytes) -> Any:
    size = int.from_bytes(packed[:8], "little")
    return pickle.loads(pa.decompress(memoryview(packed)[8:], size, "lz4"))


@dataclasses.dataclass(frozen=True)
class Scratch:
    """Every file gets a name of its own, so a bundle that runs twice overwrites nothing.

    A file counts only if its name reaches the end of the pipeline, which Beam does exactly once.
    """

    folder: str

    def new_path(self, kind: str) -> str:
        return os.path.join(self.folder, f"{kind}-{uuid.uuid4().hex}")

    def park(self, value: Any) -> Parked:
        path, packed = self.new_path("parked"), pack(value)
        filesystem.write(path, packed)
        return Parked(path, len(packed))

    def fetch(self, place: Parked) -> Any:
        with filesystem.reading(place.path) as file:
            file.seek(place.start)
            return unpack(file.read(place.size))

    @contextlib.contextmanager
    def sender(self) -> Iterator[Callable[[Any], bytes]]:
        """Gives a function that packs values for a shuffle. Large ones stay on disk, in one file.

        A local runner would hold four times the data, and pass it all through its own process.
        On a bucket, reading each value would cost a request, so there the runner carries them.
        """
        if "://" in self.folder:
            yield pack
            return
        with open(path := self.new_path("sent"), "wb") as file:

            def send(value: Any) -> bytes:
                if len(packed := pack(value)) < _LARGE_BYTES:
                    return packed
                place = Parked(path, len(packed), file.tell())
                file.write(packed)
                return pack(place)

            yield send

    def receive(self, packed: bytes) -> Any:
        value = unpack(packed)
        return self.fetch(value) if isinstance(value, Parked) else value

    def publish(self, name: str, value: Any) -> None:
        """Leaves a value for the launcher. It appears whole or not at all."""
        filesystem.rename(self.park(value).path, os.path.join(self.folder, name))

    def published(self, name: str) -> Any:
        path = os.path.join(self.folder, name)
        return self.fetch(Parked(path)) if filesystem.exists(path) else None

    def publish_error(self, error: Error) -> None:
        """Runners wrap exceptions, each in its own way. This way the message arrives intact."""
        self.publish("error", error)
