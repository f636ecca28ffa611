"""What runs stages."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from tfx_sequences._src.engine.counters import Counters
from tfx_sequences._src.engine.scratch import Scratch
from tfx_sequences._src.engine.stages import Stage


class Finished(NamedTuple):
    """What the last stage gave, and the total of all counters."""

    elements: list[Any]
    counters: Counters


class Driver(Protocol):
    def run(
        self, name: str, elements: Sequence[Any], stages: Sequence[Stage], scratch: Scratch
    ) -> Finished:
        """Passes `elements` through `stages`. `name` is for logs."""
