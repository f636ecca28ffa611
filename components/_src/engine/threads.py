"""Passes elements through functions in several threads.

The stages spend their time in NumPy, Arrow, TensorFlow and zlib, which release Python's lock. So
threads use the cores without a second import of TensorFlow, or a copy of any block.
"""

import contextlib
import dataclasses
import heapq
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import joblib

from tfx_sequences._src.engine.counters import Counters
from tfx_sequences._src.engine.stages import Function, Pinned, Sent

Origin = tuple[int, ...]  # An input's number, and then that of each result that led to this one.

_MEMORY_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_BYTES_A_THREAD = _BYTES_WHEN_IDLE = 10**9


def usable_cores() -> int:
    """Counts the cores that this process may use, and that its container has memory for."""
    cores = joblib.cpu_count()
    for path in _MEMORY_LIMITS:
        with contextlib.suppress(OSError, ValueError):  # There is no limit.
            cores = min(cores, (int(Path(path).read_text()) - _BYTES_WHEN_IDLE) // _BYTES_A_THREAD)
    return max(cores, 1)


@dataclasses.dataclass(order=True)
class _Call:
    """A function at work on one element. The fewer functions it has `ahead`, the sooner it runs."""

    ahead: int
    origin: Origin
    results: Iterator[tuple[int, Any]] = dataclasses.field(compare=False)
    is_pinned: bool = dataclasses.field(compare=False)


class Workers:
    """Threads that each take the next result of any call, so that one input keeps all busy.

    Work in progress is finished first, so each thread holds only a few elements at a time.
    """

    def __init__(
        self,
        functions: Sequence[Function],
        inputs: Sequence[Any],
        deliver: Callable[[Origin, Any], None],
    ) -> None:
        """`deliver` receives the last function's results, all counters and all sent values."""
        self._functions, self._deliver = functions, deliver
        self._waiting = [self._call(element, (n,)) for n, element in enumerate(inputs)]
        self._calls_by_input = [1] * len(inputs)
        self._failures: dict[Origin, Exception] = {}
        self._stopped = False
        self._changed = threading.Condition()
        self._inputs_done = self._elements_done = 0

    def run(self, threads: int) -> None:
        """Works in this thread and in `threads - 1` others, until all is done or one fails."""
        others = [threading.Thread(target=self._work, args=[False]) for _ in range(threads - 1)]
        try:
            for thread in others:
                thread.start()
            self._work(takes_pinned=True)
        finally:
            self._stop()
            for thread in filter(threading.Thread.is_alive, others):
                thread.join()
        if self._failures:
            raise self._failures[min(self._failures)]

    def done(self) -> tuple[int, int]:
        """Counts the finished inputs, and the elements that the last function has received."""
        return self._inputs_done, self._elements_done

    def _call(self, element: Any, origin: Origin) -> _Call:
        function, ahead = self._functions[len(origin) - 1], len(self._functions) - len(origin)
        results = enumerate(_lazily(function, element))
        return _Call(ahead, origin, results, isinstance(function, Pinned))

    def _work(self, takes_pinned: bool) -> None:
        while call := self._take(takes_pinned):
            try:
                self._put_back(call, self._advance(call))
            except Exception as error:
                self._failures[call.origin] = error
                self._stop()
            del call  # Its element is not held while this thread waits.

    def _stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify_all()

    def _take(self, takes_pinned: bool) -> _Call | None:
        """Waits for a call. None overtakes a pinned one, or all input would pile up behind it."""
        with self._changed:
            while not self._stopped and self._inputs_done < len(self._calls_by_input):
                if self._waiting and (takes_pinned or not self._waiting[0].is_pinned):
                    self._changed.notify_all()  # The next one may be for any thread.
                    return heapq.heappop(self._waiting)
                self._changed.wait()
            return None

    def _advance(self, call: _Call) -> _Call | None:
        """Returns the call for the next result that needs one, or None when there are no more."""
        for number, result in call.results:
            if call.ahead and not isinstance(result, Counters | Sent):
                return self._call(result, (*call.origin, number))
            self._deliver((*call.origin, number), result)
        return None

    def _put_back(self, call: _Call, following: _Call | None) -> None:
        with self._changed:
            if following:
                heapq.heappush(self._waiting, call)
                heapq.heappush(self._waiting, following)
            self._calls_by_input[call.origin[0]] += 1 if following else -1
            self._inputs_done += not self._calls_by_input[call.origin[0]]
            self._elements_done += not call.ahead
            self._changed.notify_all()


def _lazily(function: Function, element: Any) -> Iterator[Any]:
    yield from function(element)
