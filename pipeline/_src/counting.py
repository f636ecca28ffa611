"""Logs the progress of work that is done anywhere in this process, such as inside a Beam job."""

import contextlib
import threading
from collections.abc import Callable, Iterator

from tfx_sequences._src.engine.progress import ProgressLog

_counters: list[Callable[[int], None]] = []
_lock = threading.Lock()


@contextlib.contextmanager
def counting(name: str, total: int) -> Iterator[None]:
    """Makes `count` log the share of `total` that is done. Other processes' calls are lost."""
    progress, done = None, 0

    def add(units: int) -> None:
        nonlocal progress, done
        if progress is None:  # The first units are left out, since they include the start-up.
            progress = ProgressLog(name, total - units)
        else:
            done += units
            progress.update(done)

    _counters.append(add)
    try:
        yield
    finally:
        _counters.remove(add)


def count(units: int) -> None:
    """Adds finished units of work to the innermost `counting` block, if there is one."""
    with _lock:
        for add in _counters[-1:]:
            add(units)
