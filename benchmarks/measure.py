"""One contestant in a process of its own: a warm-up on a little data, then timed runs."""

import json
import os
import shutil
import statistics
import sys
import threading
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks import contestants, streams
from tfx_sequences.beam._arguments import with_defaults


def _memory():
    """Of this process and its workers."""
    total = 0
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        try:
            total += process.memory_info().rss
        except psutil.NoSuchProcess:
            continue
    return total


def timed(function, runs, before=lambda: None):
    idle, peaks, done = _memory(), [0], threading.Event()

    def watch():
        while not done.wait(0.2):
            peaks.append(_memory())

    watcher, walls, cpus = threading.Thread(target=watch), [], []
    watcher.start()
    try:
        for _ in range(runs):
            before()
            wall, cpu = time.perf_counter(), sum(os.times()[:4])
            function()
            walls.append(time.perf_counter() - wall)
            cpus.append(sum(os.times()[:4]) - cpu)
    finally:
        done.set()
    peak = max(*peaks, _memory())
    return {
        "wall": statistics.median(walls),
        "cpu": statistics.median(cpus),
        "gb": max(peak - idle, 0) / 1e9,
    }


def measure(name, source, output, runs, warm_up=None, beam_args=(), options=None):
    if hasattr(streams, name):
        make = getattr(streams, name)
        last = {}
        streams.drain(make(2000))
        found = timed(lambda: last.update(values=streams.drain(make(source))), runs)
        np.save(output, last["values"])
        return found
    if name == "floor":
        return timed(contestants.floor(source, output), runs)

    def clear():
        shutil.rmtree(output, ignore_errors=True)

    def run(folder, arguments):
        getattr(contestants, name)(Path(folder), output, with_defaults(arguments), **options or {})

    clear()
    run(warm_up, [])  # Whatever is imported on first use.
    return timed(lambda: run(source, beam_args), runs, clear)


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(json.dumps(measure(**json.loads(sys.argv[1]))))
