"""Runs stages in this process, for data that fits in memory. It needs neither Beam nor files."""

import collections
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from tfx_sequences._src.engine.driver import Finished
from tfx_sequences._src.engine.operation import Operation
from tfx_sequences._src.engine.scratch import Scratch
from tfx_sequences._src.engine.stages import Barrier, Each, Shuffle, Stage, through
from tfx_sequences._src.engine.tally import Tally
from tfx_sequences._src.errors import prefixed
from tfx_sequences._src.records.block import Block


class Output(NamedTuple):
    """An operation's blocks, and its report as in `report.json`."""

    blocks: list[Block]
    report: dict[str, Any]


class InProcessDriver:
    """For a job from files to files. What waits between stages stays in memory."""

    def run(
        self, name: str, elements: Sequence[Any], stages: Sequence[Stage], scratch: Scratch
    ) -> Finished:
        return run_stages(elements, stages)


def run_operation(operation: Operation, elements: Iterable[Any], splits: Sequence[str]) -> Output:
    """Runs an operation on what its `read` gives, and checks the result as a component does."""
    with prefixed(operation.name):
        blocks, tally = run_stages(elements, operation.stages())
        return Output(blocks, operation.report(tally, splits))


def run_stages(elements: Iterable[Any], stages: Sequence[Stage]) -> Finished:
    tally = Tally()
    for stage in stages:
        if isinstance(stage, Each):
            elements = _mapped(elements, stage, tally)
        elif isinstance(stage, Shuffle):
            elements = _grouped(elements)
        else:
            elements = _planned(elements, stage, tally)
    return Finished(list(elements), tally)


def _mapped(elements: Iterable[Any], stage: Each, tally: Tally) -> Iterator[Any]:
    for element in elements:
        yield from through([stage.function], element, tally)


def _grouped(pairs: Iterable[tuple[Any, Any]]) -> Iterable[tuple[str, list[Any]]]:
    groups = collections.defaultdict(list)
    for key, value in pairs:
        groups[str(key)].append(value)
    return groups.items()


def _planned(pairs: Iterable[tuple[Any, Any]], barrier: Barrier, tally: Tally) -> list[Any]:
    waiting = list(pairs)
    if not waiting:
        return []
    plan = barrier.plan(tally, [summary for _, summary in waiting])
    return [(item, plan) for item, _ in waiting]
