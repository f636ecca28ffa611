"""The limits on how much data a worker holds at a time."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Sizes:
    """Limits that affect speed and memory, but never a result.

    Attributes:
        block, group, shard: The bytes that are read at once, shuffled to one key, and written to
            one file.
        pieces: A table with rows for more keys than this reaches them through relays.
    """

    block: int = 16 << 20
    group: int = 32 << 20
    shard: int = 32 << 20
    pieces: int = 64


SIZES = Sizes()
