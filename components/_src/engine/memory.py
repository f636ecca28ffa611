"""How much data a worker holds at a time."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Sizes:
    """Bytes that a worker holds at a time. They affect speed and memory, never a result."""

    block: int = 16 << 20
    group: int = 32 << 20
    shard: int = 32 << 20


SIZES = Sizes()
