"""Logs the progress of work that is done anywhere in this process, such as inside a Beam job."""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from typing import TypeVar

from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.engine.progress import ProgressLog
from tfx_sequences._src.engine.threads import usable_cores
from tfx_sequences._src.io.examples_folder import DataFile, read_tables

Summary = TypeVar("Summary")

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


def parallel_scan(
    files: Iterable[DataFile], summarize: Callable[[Table], Summary]
) -> Iterator[Summary]:
    """Yields a summary of each block in order, using every core, and counts files as progress."""

    def of_file(file: DataFile) -> list[Summary]:
        # The step that wrote the records has held them to the user's limit.
        return [summarize(table) for table in read_tables([file], max_record_bytes=2**62)]

    threads = futures.ThreadPoolExecutor(usable_cores())
    try:
        for some in threads.map(of_file, files):
            count(1)
            yield from some
    finally:
        threads.shutdown(cancel_futures=True)
