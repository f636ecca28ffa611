"""Times contestants. Each has a process of its own, and they take turns.

Taking turns makes a slow minute of the machine fall on all of them alike.
"""

import contextlib
import dataclasses
import functools
import multiprocessing
import os
import statistics
import threading
import time
from concurrent.futures import ProcessPoolExecutor

import psutil

from benchmarks.datasets import CACHE

_ENOUGH_SECONDS = 20


@dataclasses.dataclass(frozen=True)
class Figures:
    """Wall and CPU seconds, and the peak of memory."""

    wall: float
    cpu: float
    gb: float

    def __str__(self):
        return f"{self.wall:.2f} s, {self.cpu:.1f} s CPU, {self.gb:.2f} GB"


def in_turns(*contestants):
    with contextlib.ExitStack() as stack:
        turns = []
        for contestant in contestants:
            process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _to_log)
            stack.enter_context(process).submit(_begin, contestant).result()
            stack.callback(process.submit, _end)
            turns.append(lambda process=process: process.submit(_run_here).result())
        return _figures(turns, most_runs=3)


def in_this_process(*contestants, most_runs=3):
    """Spares each its imports. One's memory then hides another's, so that figure says little."""
    contestants[0].warm_up()
    return _figures([functools.partial(_run, c, _memory()) for c in contestants], most_runs)


def _figures(turns, most_runs):
    """Each contestant runs so many times, or until it has had enough time."""
    found = [[] for _ in turns]
    for _ in range(most_runs):
        for turn, runs in zip(turns, found, strict=True):
            if sum(wall for wall, _, _ in runs) < _ENOUGH_SECONDS:
                runs.append(turn())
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


def _run_here():
    return _run(**_here)


def _run(contestant, idle):
    contestant.clear()
    with memory_readings(_memory) as readings:
        wall, cpu = time.perf_counter(), time.process_time()
        contestant.run()
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    return wall, cpu, max(0, max(readings) - idle) / 1e9


@contextlib.contextmanager
def memory_readings(read):
    """Gives a list of what `read` returns: now, and five times a second until the end."""
    readings, done = [read()], threading.Event()

    def watch():
        while not done.wait(0.2):
            readings.append(read())

    threading.Thread(target=watch).start()
    try:
        yield readings
    finally:
        done.set()


def memory_of(processes):
    """Without mapped files: the system may drop a library's pages, and that would hide growth."""
    total = 0
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            info = process.memory_info()
            total += info.rss - info.shared
    return total


def _memory():
    return memory_of([psutil.Process()])
