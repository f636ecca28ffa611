"""Progress of a step whose parts are done anywhere in this process, such as inside a Beam job.

Parts that other processes do are not heard of, and then nothing is said.
"""

import contextlib
import threading
import time
from collections.abc import Iterator

from tfx_sequences._src.engine import progress


class _Count:
    """Its clock starts with the first parts, since starting up tells nothing of the rest."""

    def __init__(self, name: str, total: int) -> None:
        self._name, self._total = name, total
        self._progress: progress.Progress | None = None
        self._done, self._said = 0, time.monotonic()
        self._lock = threading.Lock()

    def add(self, parts: int) -> None:
        with self._lock:
            if self._progress is None:
                self._total -= parts
                self._progress = progress.Progress(self._name, self._total)
                return
            self._done += parts
            is_due = time.monotonic() - self._said >= progress.SECONDS_BETWEEN_REPORTS
            if is_due and 0 < self._done < self._total:
                self._said = time.monotonic()
                self._progress.report(self._done, 0)


_counts: list[_Count] = []


@contextlib.contextmanager
def counting(name: str, total: int) -> Iterator[None]:
    """Within it, `count` now and then logs the share of `total` that is done, and the time left."""
    _counts.append(started := _Count(name, total))
    try:
        yield
    finally:
        _counts.remove(started)


def count(parts: int) -> None:
    for innermost in _counts[-1:]:
        innermost.add(parts)
