"""The interface of a driver, which runs an operation's stages on some runner."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from tfx_sequences._src.engine.counters import Counters
from tfx_sequences._src.engine.scratch import Scratch
from tfx_sequences._src.engine.stages import Stage


class Finished(NamedTuple):
    """The results of the last stage, and the total of all counters."""

    elements: list[Any]
    counters: Counters


class Driver(Protocol):
    def run(
        self, name: str, elements: Sequence[Any], stages: Sequence[Stage], scratch: Scratch
    ) -> Finished:
        """Passes `elements` through `stages`. `name` is for logs."""
