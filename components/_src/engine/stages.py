"""The three kinds of stage, which describe work without saying how it is run.

Any stage may also yield a `Tally`. Later stages do not see it; it is carried to the end.
"""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from tfx_sequences._src.engine.tally import Tally


@dataclasses.dataclass(frozen=True)
class Each:
    """Turns each element into any number of others."""

    function: Callable[[Any], Iterable[Any]]


@dataclasses.dataclass(frozen=True)
class Shuffle:
    """Turns `(key, value)` pairs into `(key, values)`. The key comes back as text."""


@dataclasses.dataclass(frozen=True)
class Barrier:
    """Waits for all `(item, summary)` pairs, and turns each into `(item, plan)`.

    The plan is made once, from the tally so far and all summaries, which must be small.
    What it adds to that tally is kept.
    """

    plan: Callable[[Tally, list[Any]], Any]


Stage = Each | Shuffle | Barrier


def through(functions: Sequence[Callable[..., Any]], element: Any, tally: Tally) -> Iterator[Any]:
    """Passes an element through functions in turn, and takes out the tallies that they yield."""
    if isinstance(element, Tally):
        tally.absorb(element)
    elif not functions:
        yield element
    else:
        for result in functions[0](element):
            yield from through(functions[1:], result, tally)
