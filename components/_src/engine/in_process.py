"""Runs stages in this process, for data that fits in memory. It needs neither Beam nor files."""

import collections
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from tfx_sequences._src.columnar.block import Block
from tfx_sequences._src.engine.counters import Counters
from tfx_sequences._src.engine.driver import Finished
from tfx_sequences._src.engine.operation import Operation
from tfx_sequences._src.engine.scratch import Scratch
from tfx_sequences._src.engine.stages import Group, Sent, Shuffle, Stage, fuse, through
from tfx_sequences._src.errors import prefixed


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
        blocks, counters = run_stages(elements, operation.stages())
        return Output(blocks, operation.report(counters, splits))


def run_stages(elements: Iterable[Any], stages: Sequence[Stage]) -> Finished:
    counters, plan = Counters(), None
    sent: dict[str, dict[str, list[Any]]] = collections.defaultdict(dict)
    for _, functions, stage in fuse(stages):
        results = []
        for result in (r for element in elements for r in through(functions, element, counters)):
            if isinstance(result, Sent):
                sent[result.shuffle].setdefault(result.key, []).append(result.value)
            else:
                results.append(result)
        if isinstance(stage, Shuffle):
            results = [Group(*pair, plan) for pair in sent.pop(stage.name, {}).items()]
        elif stage and results:
            plan = stage.plan(counters, stage.gather((summary for _, summary in results), []))
            results = [(item, plan) for item, _ in results]
        elements = results
    return Finished(results, counters)
