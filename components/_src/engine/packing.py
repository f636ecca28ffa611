"""Serialises values as compressed bytes, for which no runner needs a custom coder."""

import pickle
from typing import Any

import pyarrow as pa


def pack(value: Any) -> bytes:
    data = pickle.dumps(value, protocol=5)
    return len(data).to_bytes(8, "little") + pa.compress(data, "lz4", asbytes=True)


def unpack(packed: bytes) -> Any:
    size = int.from_bytes(packed[:8], "little")
    return pickle.loads(pa.decompress(memoryview(packed)[8:], size, "lz4"))
