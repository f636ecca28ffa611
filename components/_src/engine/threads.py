"""Passes elements through functions in several threads.

The stages spend their time in NumPy, Arrow, TensorFlow and zlib, which release Python's lock. So
threads use the cores without a second import of TensorFlow, or a copy of any block.
"""

import contextlib
import dataclasses
import heapq
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import joblib

from tfx_sequences._src.engine.stages import Function, Sent
from tfx_sequences._src.engine.tally import Tally

Origin = tuple[int, ...]  # An input's number, and then that of each result that led to this one.

_MEMORY_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_BYTES_A_THREAD = _BYTES_WHEN_IDLE = 10**9
_SECONDS_TO_STOP = 5


def usable_cores() -> int:
    """The cores that this process may use, and that its container has the memory for."""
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


class Workers:
    """Any thread takes the next result from any call, so even one input keeps them all busy.

    What has been begun is finished first, so only a few elements a thread are held at a time.

    Attributes:
        inputs_done: the inputs of which nothing is left to do.
        elements_done: the elements that the last function has finished.
    """

    def __init__(
        self,
        functions: Sequence[Function],
        inputs: Sequence[Any],
        deliver: Callable[[Origin, Any], None],
    ) -> None:
        """`deliver` gets the last function's results, and every tally and all that is sent."""
        self._functions, self._deliver = functions, deliver
        self._waiting = [self._call(element, (n,)) for n, element in enumerate(inputs)]
        self._calls_by_input = [1] * len(inputs)
        self._failures: dict[Origin, BaseException] = {}
        self._stopped = False
        self._changed = threading.Condition()
        self.inputs_done = self.elements_done = 0

    def run(self, threads: int, report: Callable[[], None], seconds: float) -> None:
        """Waits for the work, and calls `report` every so many seconds."""
        started = [threading.Thread(target=self._work, daemon=True) for _ in range(threads)]
        try:
            for thread in started:
                thread.start()
            for thread in started:
                thread.join(seconds)
                while thread.is_alive():
                    report()
                    thread.join(seconds)
        finally:  # After Ctrl-C, a user's function that hangs is left behind.
            with self._changed:
                self._stopped = True
                self._changed.notify_all()
            deadline = time.monotonic() + _SECONDS_TO_STOP
            for thread in filter(threading.Thread.is_alive, started):
                thread.join(max(deadline - time.monotonic(), 0))
        if self._failures:
            raise self._failures[min(self._failures)]

    def _call(self, element: Any, origin: Origin) -> _Call:
        results = _lazily(self._functions[len(origin) - 1], element)
        return _Call(len(self._functions) - len(origin), origin, enumerate(results))

    def _work(self) -> None:
        while call := self._take():
            try:
                self._put_back(call, self._advance(call))
            except BaseException as error:
                with self._changed:
                    self._failures[call.origin], self._stopped = error, True
                    self._changed.notify_all()
            del call

    def _take(self) -> _Call | None:
        def is_over() -> bool:
            return self._stopped or self.inputs_done == len(self._calls_by_input)

        with self._changed:
            self._changed.wait_for(lambda: self._waiting or is_over())
            return None if is_over() else heapq.heappop(self._waiting)

    def _advance(self, call: _Call) -> _Call | None:
        """The call for the next result that needs one, or None if there are no more."""
        for number, result in call.results:
            if call.ahead and not isinstance(result, Tally | Sent):
                return self._call(result, (*call.origin, number))
            self._deliver((*call.origin, number), result)
        return None

    def _put_back(self, call: _Call, following: _Call | None) -> None:
        with self._changed:
            if following:
                heapq.heappush(self._waiting, call)
                heapq.heappush(self._waiting, following)
            self._calls_by_input[call.origin[0]] += 1 if following else -1
            self.inputs_done += not self._calls_by_input[call.origin[0]]
            self.elements_done += not call.ahead
            self._changed.notify_all()


def _lazily(function: Function, element: Any) -> Iterator[Any]:
    yield from function(element)
