"""Runs stages as one unbranched chain of ParDo and GroupByKey.

Every Beam runner can run such a chain, Dask's included, which keeps only the last of several
sinks and recomputes a side input for each reader. At a barrier the items wait in scratch files,
so the runner holds only their names.
"""

import atexit
import contextlib
import dataclasses
import functools
import gc
import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import apache_beam as beam

from tfx_sequences._src.engine.beam.cancelling import cancelling_on_interrupt
from tfx_sequences._src.engine.driver import Finished
from tfx_sequences._src.engine.scratch import Scratch, pack
from tfx_sequences._src.engine.stages import Barrier, Each, Shuffle, Stage, through
from tfx_sequences._src.engine.tally import Tally
from tfx_sequences._src.errors import DataError, Error

_RESULT = "result"

_TALLY, _ALL = "tally", "all"
_PROGRESS_SECONDS = 15

_logger = logging.getLogger("tfx_sequences")


@dataclasses.dataclass
class _Link:
    """One link of the chain: the work between two shuffles.

    Attributes:
        open: makes elements of a group's key and values.
        functions: those of the `Each` stages that the elements then pass through.
        close: makes a key and a value of each result, given a name for where that came from.
        gathers: whether all results go to one key, and the tally with them.
    """

    name: str
    scratch: Scratch
    open: Callable[[str, Iterable[Any]], Iterable[Any]]
    functions: list[Callable[..., Any]] = dataclasses.field(default_factory=list)
    close: Callable[[str, Any], tuple[str, Any]] = lambda origin, pair: pair
    gathers: bool = False

    def __post_init__(self) -> None:
        self._done, self._logged = 0, 0.0

    def run(self, group: tuple[str, Iterable[bytes]]) -> Iterator[tuple[str, bytes]]:
        key, values = group[0], map(self.scratch.receive, group[1])
        tally = Tally()
        try:
            elements = values if key == _TALLY else self.open(key, values)
            results = (r for element in elements for r in through(self.functions, element, tally))
            with self.scratch.sender() as send:
                for number, result in enumerate(results):
                    # The origin is the same if this group runs again, and so are keys made from it.
                    target, value = self.close(f"{key}.{number}", result)
                    yield str(target), send(value)
                    self._progress()
        except Error as error:
            self.scratch.publish_error(error)
            raise
        if tally != Tally():
            yield _ALL if self.gathers else _TALLY, pack(tally)

    def _progress(self) -> None:
        self._done += 1
        now = time.monotonic()
        self._logged = self._logged or now
        if now - self._logged >= _PROGRESS_SECONDS:
            _logger.info("%s: this worker has finished %d blocks.", self.name, self._done)
            self._logged = now


class _RunLink(beam.DoFn):
    def __init__(self, link: _Link) -> None:
        self._link = link

    def setup(self) -> None:
        # A local runner waits for each worker process in turn, and one that has imported
        # TensorFlow would spend its last two seconds on collecting garbage.
        if "CONTROL_API_SERVICE_DESCRIPTOR" in os.environ:
            atexit.register(gc.freeze)

    def process(self, group: Any) -> Iterator[Any]:
        return self._link.run(group)


def _each(key: str, values: Iterable[Any]) -> Iterable[Any]:
    return values


def _together(key: str, values: Iterable[Any]) -> Iterable[Any]:
    return [(key, list(values))]


def _split_tallies(values: Iterable[Any]) -> tuple[Tally, list[Any]]:
    tally = Tally()
    return tally, [rest for value in values for rest in through([], value, tally)]


def _park(scratch: Scratch, origin: str, pair: tuple[Any, Any]) -> tuple[str, Any]:
    item, summary = pair
    return _ALL, (origin, scratch.park(item), summary)


def _plan(scratch: Scratch, barrier: Barrier, key: str, values: Iterable[Any]) -> Iterator[Any]:
    tally, waiting = _split_tallies(values)
    if waiting:
        waiting.sort(key=lambda entry: (len(entry[0]), entry[0]))
        plan = scratch.park(barrier.plan(tally, [summary for _, _, summary in waiting]))
        # Runners deal keys out in turn, so with the largest first all workers get a like share.
        waiting.sort(key=lambda entry: -entry[1].size)
        yield from ((origin, (item, plan)) for origin, item, _ in waiting)
    yield tally


def _resume(scratch: Scratch, key: str, values: Iterable[Any]) -> Iterator[Any]:
    return ((scratch.fetch(item), scratch.fetch(plan)) for item, plan in values)


def _collect(origin: str, result: Any) -> tuple[str, Any]:
    return _ALL, result


def _finish(scratch: Scratch, key: str, values: Iterable[Any]) -> Iterable[Any]:
    tally, results = _split_tallies(values)
    scratch.publish(_RESULT, Finished(results, tally))
    return []


def _links(name: str, stages: Sequence[Stage], scratch: Scratch) -> list[_Link]:
    links = [_Link(name, scratch, _each)]
    for stage in stages:
        if isinstance(stage, Each):
            links[-1].functions.append(stage.function)
        elif isinstance(stage, Shuffle):
            links.append(_Link(name, scratch, _together))
        else:
            links[-1].close, links[-1].gathers = functools.partial(_park, scratch), True
            links.append(_Link(name, scratch, functools.partial(_plan, scratch, stage)))
            links.append(_Link(name, scratch, functools.partial(_resume, scratch)))
    links[-1].close, links[-1].gathers = _collect, True
    links.append(_Link(name, scratch, functools.partial(_finish, scratch)))
    for number, link in enumerate(links, start=1):
        link.name = f"{name}, step {number} of {len(links)}"
    return links


class ChainDriver:
    """Runs stages on a Beam pipeline that is still empty, and waits for it."""

    def __init__(self, pipeline: beam.Pipeline) -> None:
        self._pipeline = pipeline

    def run(
        self, name: str, elements: Sequence[Any], stages: Sequence[Stage], scratch: Scratch
    ) -> Finished:
        self._build(elements, _links(name, stages, scratch))
        try:
            running = self._pipeline.run()
            client = getattr(running, "client", contextlib.nullcontext())  # Dask's is left open.
            with client, cancelling_on_interrupt():
                running.wait_until_finish()
        except Exception:
            if (error := scratch.published("error")) is not None:
                raise error from None
            raise
        if (finished := scratch.published(_RESULT)) is None:
            raise scratch.published("error") or DataError(
                "the Beam runner stopped without a result. "
                f"Can every worker write to {os.path.dirname(scratch.folder)}?"
            )
        return finished

    def _build(self, elements: Sequence[Any], links: Sequence[_Link]) -> None:
        keyed = [(str(number), pack(element)) for number, element in enumerate(elements)]
        chain = self._pipeline | "Start" >> beam.Create(keyed, reshuffle=False)
        for number, link in enumerate(links, start=1):
            step = beam.ParDo(_RunLink(link)).with_output_types(tuple[str, bytes])
            chain = chain | f"Group{number}" >> beam.GroupByKey() | f"Step{number}" >> step
