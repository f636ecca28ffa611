"""Times contestants. Each has a process of its own, and they take turns.

Taking turns makes a slow minute of the machine fall on all of them alike.
"""

import contextlib
import dataclasses
import multiprocessing
import os
import statistics
import threading
import time
from concurrent.futures import ProcessPoolExecutor

import psutil

from benchmarks.datasets import CACHE


@dataclasses.dataclass(frozen=True)
class Figures:
    """Medians of wall and CPU seconds, and the peak of memory above the idle processes."""

    wall: float
    cpu: float
    gb: float

    def __str__(self):
        return f"{self.wall:.2f} s, {self.cpu:.1f} s CPU, {self.gb:.2f} GB"


def in_turns(*contestants):
    """A contestant has a number of `runs`, and the methods `warm_up`, `clear`, `run`, `close`."""
    with contextlib.ExitStack() as stack:
        processes, found = [], [[] for _ in contestants]
        for contestant in contestants:
            process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _to_log)
            processes.append(stack.enter_context(process))
            process.submit(_begin, contestant).result()
            stack.callback(process.submit, _end)
        for turn in range(max(contestant.runs for contestant in contestants)):
            for contestant, process, runs in zip(contestants, processes, found, strict=True):
                if turn < contestant.runs:
                    runs.append(process.submit(_run).result())
    return [
        Figures(statistics.median(walls), statistics.median(cpus), max(peaks))
        for walls, cpus, peaks in (zip(*runs, strict=True) for runs in found)
    ]


_here = {}  # In a contestant's process: the contestant, and the memory before it has run.


def _to_log():
    with open(CACHE / "log.txt", "a") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)


def _begin(contestant):
    contestant.warm_up()
    _here.update(contestant=contestant, idle=_memory())


def _end():
    _here["contestant"].close()


def _run():
    peaks, done = [], threading.Event()

    def watch():
        while not done.wait(0.2):
            peaks.append(_memory())

    _here["contestant"].clear()
    threading.Thread(target=watch).start()
    wall, cpu = time.perf_counter(), _cpu()
    try:
        _here["contestant"].run()
    finally:
        done.set()
    wall, cpu = time.perf_counter() - wall, _cpu() - cpu
    return wall, cpu, max(0, max([*peaks, _memory()]) - _here["idle"]) / 1e9


def _memory():
    """Without mapped files: the system may drop a library's pages, and that would hide growth."""
    return _total(lambda process: (info := process.memory_info()).rss - info.shared)


def _cpu():
    return _total(lambda process: sum(process.cpu_times()[:4]))


def _total(read):
    """Over this process and its workers."""
    total = 0
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            total += read(process)
    return total
