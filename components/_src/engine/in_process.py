"""Runs stages in this process, for data that fits in memory. It needs neither Beam nor files."""

import collections
import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

from tfx_sequences._src.columnar.block import Block, table_of
from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.engine.counters import Counters
from tfx_sequences._src.engine.operation import Operation, Upstream
from tfx_sequences._src.engine.stages import Finished, Group, Sent, Shuffle, Stage, fuse, through
from tfx_sequences._src.errors import prefixed


@dataclasses.dataclass(frozen=True)
class InMemoryRun:
    """The output blocks and the final counters of an operation that ran in this process."""

    operation: Operation[Any]
    blocks: list[Block]
    counters: Counters

    def table(self) -> Table:
        """Returns the output of all splits as one table."""
        return Table.concat([table_of(block) for block in self.blocks])

    def report(self, splits: Sequence[str]) -> dict[str, Any]:
        """Checks the result as a component does, and returns the report."""
        with prefixed(self.operation.name):
            return self.operation.report(self.counters, splits)

    def downstream(self) -> Upstream:
        return self.operation.downstream(self.counters)


def run_in_memory(operation: Operation[Any], rows: Table | Iterable[Any]) -> InMemoryRun:
    """Runs an operation on one table, or on what its first stage takes, which is usually blocks."""
    elements = [Block("rows", rows)] if isinstance(rows, Table) else rows
    with prefixed(operation.name):
        return InMemoryRun(operation, *run_stages(elements, operation.stages()))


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
