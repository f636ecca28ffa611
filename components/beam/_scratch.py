"""A folder that all workers can reach, beside the output and gone when it is done."""

import dataclasses
import os
import pickle
import uuid
from typing import Any, NamedTuple

import pyarrow as pa
import tensorflow as tf

from tfx_sequences._errors import Error
from tfx_sequences.records import _files

_LARGE_BYTES = 32 << 10


class _OnDisk(NamedTuple):
    path: str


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

    def park(self, value: Any) -> str:
        path = self.new_path("parked")
        _files.write(path, pack(value))
        return path

    def fetch(self, path: str) -> Any:
        return unpack(_files.read(path))

    def send(self, value: Any) -> bytes:
        """A value for a shuffle. A large one stays on disk, where a file costs next to nothing.

        A local runner would hold four times the data, and pass it all through its own process.
        """
        packed = pack(value)
        if len(packed) < _LARGE_BYTES or "://" in self.folder:
            return packed
        _files.write(path := self.new_path("parked"), packed)
        return pack(_OnDisk(path))

    def receive(self, packed: bytes) -> Any:
        value = unpack(packed)
        return self.fetch(value.path) if isinstance(value, _OnDisk) else value

    def publish(self, name: str, value: Any) -> None:
        """Leaves a value for the launcher. It appears whole or not at all."""
        tf.io.gfile.rename(self.park(value), os.path.join(self.folder, name), overwrite=True)

    def published(self, name: str) -> Any:
        path = os.path.join(self.folder, name)
        return self.fetch(path) if tf.io.gfile.exists(path) else None

    def publish_error(self, error: Error) -> None:
        """Runners wrap exceptions, each in its own way. This way the message arrives intact."""
        self.publish("error", error)
