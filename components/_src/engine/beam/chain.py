"""Runs stages as one unbranched chain of ParDo and GroupByKey, with the data in scratch files.

This driver serves the local runner, which would hold all data in memory and use one core, and
Dask's runner, which keeps only the last of several sinks and recomputes a side input for each
reader. The runner shuffles only messages. A message holds a ticket, which says where a value lies
in the scratch files, and its key begins with the number of the link that is to receive it.
"""

import atexit
import dataclasses
import functools
import gc
import os
import pickle
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

from tfx_sequences._src.engine.beam import launching
from tfx_sequences._src.engine.counters import Counters
from tfx_sequences._src.engine.progress import ProgressLog
from tfx_sequences._src.engine.scratch import Scratch, Ticket
from tfx_sequences._src.engine.stages import (
    Barrier,
    Finished,
    FusedStage,
    Group,
    Sent,
    Shuffle,
    Stage,
    fuse,
    name_of,
)
from tfx_sequences._src.engine.threads import Origin, Workers

Message = tuple[str, bytes]
Messages = tuple[str, list[bytes]]

_ALL = "all"


@dataclasses.dataclass(frozen=True)
class _Link:
    """Runs one fused stage, which is the work between two of the runner's shuffles.

    Attributes:
        shuffles: The number of the link that each shuffle leads to, by the shuffle's name.
        planner: The number of the link that made the latest plan.
        gatherer: The number of the next link that plans or finishes, and so needs the counters.
    """

    number: int
    title: str
    scratch: Scratch
    fused: FusedStage
    shuffles: Mapping[str, int]
    planner: int
    gatherer: int

    def run(self, groups: Sequence[Messages], threads: int) -> list[Message]:
        inputs = [(key, list(map(_ticket, values))) for key, values in groups]
        # The largest go first, so that no thread is left to finish one alone.
        inputs.sort(key=lambda group: (-sum(ticket.size for ticket in group[1]), group[0]))
        plan = self.scratch.published(f"plan-{self.planner}") if self.fused.after else None
        sent: dict[Origin, list[Message]] = {}  # By the call that produced them.
        counters, lock = Counters(), threading.Lock()
        progress = ProgressLog(self.title, len(inputs))
        with self.scratch.keeper() as keep:

            def deliver(origin: Origin, result: Any) -> None:
                with lock:
                    progress.update(*workers.done())
                    if isinstance(result, Counters):
                        counters.absorb(result)
                        return
                messages = sent.setdefault(origin[:-1], [])
                if isinstance(result, Sent):
                    link = self.shuffles[result.shuffle]
                    messages.append(_message(link, result.key, keep(result.value, False)))
                else:
                    # This name is stable across retries, and so are the keys made from it.
                    messages += self._messages((inputs[origin[0]][0], *origin[1:]), result, keep)

            first = functools.partial(self._open, plan)
            workers = Workers([first, *self.fused.functions], inputs, deliver)
            workers.run(threads)
            launching.count(counters)
            messages = [message for call in sorted(sent) for message in sent[call]]
            return [*messages, _message(self.gatherer, _ALL, keep(counters, False))]

    def _open(self, plan: Any, group: tuple[str, list[Ticket]]) -> Iterator[Any]:
        key, values = group[0], self.scratch.redeem(group[1])
        if isinstance(self.fused.after, Shuffle):
            yield Group(key, list(values), plan)
        else:
            yield from ((value, plan) if self.fused.after else value for value in values)

    def _messages(self, name: Any, result: Any, keep: Callable[..., Ticket]) -> Iterator[Message]:
        if isinstance(self.fused.before, Barrier):
            item, summary = result
            yield _message(self.gatherer, _ALL, keep(summary, False))
            key = ".".join(str(part).zfill(8) for part in name)
            yield _message(self.gatherer + 1, key, keep(item, True))
        else:
            yield _message(self.gatherer, _ALL, keep(result, False))


@dataclasses.dataclass(frozen=True)
class _Gathering:
    """Makes a barrier's plan from all summaries, or ends the chain by collecting all results."""

    number: int
    scratch: Scratch
    barrier: Barrier | None
    gatherer: int

    def run(self, groups: Sequence[Messages], threads: int) -> list[Message]:
        ((_, messages),) = groups
        counters, held = Counters(), list[Any]()
        for value in self.scratch.redeem(map(_ticket, messages)):
            if isinstance(value, Counters):
                counters.absorb(value)
            elif self.barrier:
                held = self.barrier.gather([value], held)
            else:
                held.append(value)
        if not self.barrier:
            self.scratch.publish(launching.RESULT, Finished(held, counters))
            return []
        if held:
            self.scratch.publish(f"plan-{self.number}", self.barrier.plan(counters, held))
        return [_message(self.gatherer, _ALL, Ticket.carrying(counters))]


def _message(link: int, key: str, ticket: Ticket) -> Message:
    return f"{link} {key}", pickle.dumps(tuple(ticket))  # With its class, it takes far longer.


def _ticket(data: bytes) -> Ticket:
    return Ticket(*pickle.loads(data))


class _RunLink(beam.DoFn):
    """Runs a link on all of a bundle's groups at once, so that threads can share them."""

    def __init__(self, link: _Link | _Gathering, threads: int, by_group: bool) -> None:
        self._link, self._threads, self._by_group = link, threads, by_group

    def setup(self) -> None:
        # A local runner waits for each worker process in turn, and one that has imported
        # TensorFlow would spend its last two seconds on collecting garbage.
        if "CONTROL_API_SERVICE_DESCRIPTOR" in os.environ:
            atexit.register(gc.freeze)

    def start_bundle(self) -> None:
        self._groups: list[Messages] = []

    def process(self, group: Any) -> Iterator[Any]:
        number, _, key = group[0].partition(" ")
        if int(number) != self._link.number:
            yield from ((group[0], message) for message in group[1])
        elif self._by_group:
            yield from self._run([(key, list(group[1]))])
        else:
            self._groups.append((key, list(group[1])))

    def finish_bundle(self) -> Iterator[Any]:
        groups, self._groups = self._groups, []
        yield from map(GlobalWindows.windowed_value, self._run(groups) if groups else [])

    def _run(self, groups: Sequence[Messages]) -> list[Message]:
        with self._link.scratch.publishing_errors():
            return self._link.run(groups, self._threads)


def _links(name: str, stages: Sequence[Stage], scratch: Scratch) -> Iterator[_Link | _Gathering]:
    """Yields the links. A fused stage has an even number, and its gathering the next odd one."""
    parts = list(fuse(stages))
    shuffles = {p.after.name: 2 * n for n, p in enumerate(parts) if isinstance(p.after, Shuffle)}
    gatherers = [2 * n + 1 for n, part in enumerate(parts) if not isinstance(part.before, Shuffle)]
    planner = 0
    for place, fused in enumerate(parts):
        title = f"{name}, step {place + 1} of {len(parts)} ({name_of(*fused.functions)})"
        yield _Link(2 * place, title, scratch, fused, shuffles, planner, gatherers[0])
        if not isinstance(fused.before, Shuffle):
            planner = gatherers.pop(0)
            yield _Gathering(planner, scratch, fused.before, gatherers[0] if gatherers else 0)


class ChainDriver:
    """Runs stages on an empty Beam pipeline, with a number of `threads` in each worker.

    Dask's runner loses what is emitted at the end of a bundle. For it, `by_group` makes each group
    run as it arrives.
    """

    def __init__(self, pipeline: beam.Pipeline, threads: int, by_group: bool) -> None:
        self._pipeline, self._threads, self._by_group = pipeline, threads, by_group

    def run(
        self, name: str, elements: Sequence[Any], stages: Sequence[Stage], scratch: Scratch
    ) -> Finished:
        start = [_message(0, f"{n:08}", Ticket.carrying(e)) for n, e in enumerate(elements)]
        chain = self._pipeline | "Start" >> beam.Create(start, reshuffle=False)
        for link in _links(name, stages, scratch):
            work = name_of(*link.fused.functions) if isinstance(link, _Link) else "gather"
            running = _RunLink(link, self._threads, self._by_group)
            step = beam.ParDo(running).with_output_types(tuple[str, bytes])
            chain |= f"{link.number} group" >> beam.GroupByKey()
            chain |= f"{link.number} {work}" >> step
        return launching.run_for_result(self._pipeline, scratch)
