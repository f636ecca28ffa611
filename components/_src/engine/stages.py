"""The three kinds of stage, which describe work without saying how it is run.

Any stage may also yield `Counters`, which are carried to the end, or a `Sent` value, which is
carried to its shuffle. The stages in between do not see them.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from tfx_sequences._src.engine.counters import Counters

Function = Callable[[Any], Iterable[Any]]

_SUMMARIES_HELD = 32


@dataclasses.dataclass(frozen=True)
class Each:
    """Turns each element into any number of others. It may run in several threads at once."""

    function: Function


@dataclasses.dataclass(frozen=True)
class Pinned:
    """A function that stays in the runner's own thread, since a user's code may depend on that."""

    func: Function

    def __call__(self, element: Any) -> Iterable[Any]:
        return self.func(element)


@dataclasses.dataclass(frozen=True)
class Sent:
    """A value on its way to the `Shuffle` of that name, which may be any later one."""

    shuffle: str
    key: str
    value: Any


class Group(NamedTuple):
    """The values that were sent under one key, in any order, and the last barrier's plan."""

    key: str
    values: list[Any]
    plan: Any


@dataclasses.dataclass(frozen=True)
class Shuffle:
    """Gives a `Group` for each key. The stage before it may only send values and count."""

    name: str


@dataclasses.dataclass(frozen=True)
class Barrier:
    """Waits for all `(item, summary)` pairs, and turns each into `(item, plan)`.

    Attributes:
        plan: Is called once, with the counters so far and all summaries in any order. What it adds
            to the counters is kept. Every worker holds the plan, so it must be small.
        condense: Makes fewer summaries that give the same plan, if all together would be large.
    """

    plan: Callable[[Counters, list[Any]], Any]
    condense: Callable[[list[Any]], list[Any]] | None = None

    def gather(self, summaries: Iterable[Any], held: list[Any]) -> list[Any]:
        """Adds summaries to those that are held, and condenses them now and then."""
        for summary in summaries:
            held.append(summary)
            if self.condense and len(held) % _SUMMARIES_HELD == 0:
                held = self.condense(held)
        return held


Stage = Each | Shuffle | Barrier


class Finished(NamedTuple):
    """The results of the last stage, and the total of all counters."""

    elements: list[Any]
    counters: Counters


class FusedStage(NamedTuple):
    """The functions of consecutive `Each` stages, and the stages around them, if any."""

    after: Shuffle | Barrier | None
    functions: list[Function]
    before: Shuffle | Barrier | None


def fuse(stages: Sequence[Stage]) -> Iterator[FusedStage]:
    """Joins consecutive `Each` stages, so that no data is held between them."""
    after, functions = None, []
    for stage in (*stages, None):
        if isinstance(stage, Each):
            functions.append(stage.function)
        else:
            yield FusedStage(after, functions, stage)
            after, functions = stage, []


def name_of(*functions: Callable[..., Any]) -> str:
    """Names functions for logs and for a runner's graph: `write_shard` becomes "write shard"."""
    plain = (f.func if isinstance(f, functools.partial | Pinned) else f for f in functions)
    return ", ".join(function.__name__.strip("_").replace("_", " ") for function in plain)


def through(functions: Sequence[Function], element: Any, counters: Counters) -> Iterator[Any]:
    """Passes an element through functions in turn, and takes out the counters that they yield."""
    if isinstance(element, Counters):
        counters.absorb(element)
    elif not functions or isinstance(element, Sent):
        yield element
    else:
        for result in functions[0](element):
            yield from through(functions[1:], result, counters)
