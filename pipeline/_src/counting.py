"""Logs the progress of work that is done anywhere in this process, such as inside a Beam job."""

import contextlib
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent import futures
from typing import TypeVar

from tfx_sequences._src.columnar.block import Block
from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.engine.progress import ProgressLog
from tfx_sequences._src.engine.threads import usable_cores
from tfx_sequences._src.io.examples_folder import ANY_SIZE, DataFile, read_all
from tfx_sequences._src.packed.block import tables_with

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


def scan_features(
    files: Iterable[DataFile], names: Sequence[str], summarize: Callable[[Table], Summary]
) -> Iterator[Summary]:
    """Summarises tables of examples. Of packed ones, only the features `names` are cut out."""

    def of_block(block: Block) -> list[Summary]:
        return list(map(summarize, tables_with(block, names)))

    return itertools.chain.from_iterable(scan_blocks(files, of_block))


def scan_blocks(
    files: Iterable[DataFile], summarize: Callable[[Block], Summary]
) -> Iterator[Summary]:
    """Yields a summary of each block in order, using every core, and counts files as progress."""

    def of_file(file: DataFile) -> list[Summary]:
        return [summarize(block) for block in read_all([file], ANY_SIZE)]

    threads = futures.ThreadPoolExecutor(usable_cores())
    try:
        for some in threads.map(of_file, files):
            count(1)
            yield from some
    finally:
        threads.shutdown(cancel_futures=True)
