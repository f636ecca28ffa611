"""How much data a worker holds at a time."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Sizes:
    """What a worker holds at a time. This affects speed and memory, never a result.

    Attributes:
        block, group, shard: bytes that are read, shuffled to one key, and written.
        pieces: a table with rows for more keys than this reaches them through a relay.
    """

    block: int = 16 << 20
    group: int = 32 << 20
    shard: int = 32 << 20
    pieces: int = 64


SIZES = Sizes()
