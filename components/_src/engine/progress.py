"""Word of a long step's progress."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator

SECONDS_BETWEEN_REPORTS = 15.0

_logger = logging.getLogger("tfx_sequences")


class Progress:
    """For a step with `total` parts of about one size. Its clock starts when it is made."""

    def __init__(self, name: str, total: int) -> None:
        self._name, self._total = name, total
        self._started = time.monotonic()

    def report(self, parts: int, blocks: int) -> None:
        """Until a part is done, as with one large gzipped file, there are only blocks to count."""
        if not parts:
            _logger.info("%s: %d blocks so far.", self._name, blocks)
            return
        left = (time.monotonic() - self._started) * (self._total - parts) / parts
        percent = 100 * parts // self._total
        _logger.info("%s: %d%%, about %s left.", self._name, percent, roughly(left))


@contextlib.contextmanager
def reported(progress: Progress, done: Callable[[], tuple[int, int]]) -> Iterator[None]:
    """Reports now and then, while this thread works. `done` gives the parts and the blocks."""
    over = threading.Event()

    def keep_reporting() -> None:
        while not over.wait(SECONDS_BETWEEN_REPORTS):
            progress.report(*done())

    threading.Thread(target=keep_reporting, daemon=True).start()
    try:
        yield
    finally:
        over.set()


def roughly(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
