"""What ranges must know of each other, since a run can cross any number of them."""

import collections
import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.errors import check_limit
from tfx_sequences._src.sequences.order import KEY, SPLIT, TIME
from tfx_sequences._src.sequences.runs import Break, find_breaks, overlap
from tfx_sequences._src.time.spacing import Steps, UsualStep
from tfx_sequences._src.transforms.window.plan import WindowPlan
from tfx_sequences._src.transforms.window.refusals import check_gaps, check_ties
from tfx_sequences._src.transforms.window.tails import RunSoFar, holdings


@dataclasses.dataclass(frozen=True)
class Edges:
    """The two ends of a sorted range.

    Attributes:
        head, foot: the keys and times of its first and its last row.
        holds: what its tail has for later ranges to look back to.
        first_run, last_run: the rows in these.
        first_splits, last_splits: the splits that its first and last key pass through.
        first_sequence_end: the time of its first sequence's last row in it.
        output_bytes: roughly what its windows take.
    """

    index: int
    rows: int
    head: Table
    foot: Table
    holds: np.ndarray
    first_run: int
    last_run: int
    one_key: bool
    one_sequence: bool
    first_sequence_end: Any
    first_splits: list[int]
    last_splits: list[int]
    steps: Steps
    output_bytes: int

    @classmethod
    def of(
        cls, index: int, table: Table, breaks: np.ndarray, tail: Table, plan: WindowPlan
    ) -> "Edges":
        runs, keys = np.flatnonzero(breaks), np.flatnonzero(breaks == Break.KEY)
        lengths = np.diff(runs, append=table.rows)
        sequences = np.flatnonzero(breaks >= Break.SPLIT)
        splits = table[SPLIT].numpy()[sequences]
        steps = np.diff(table[TIME].numpy())[breaks[1:] < Break.SPLIT]

        spare = np.maximum(lengths - plan.shape.shortest_run, -1)
        windows = int((spare // plan.options.shift + 1).sum())
        windows = min(windows, len(sequences) * (plan.options.max_windows or windows))
        places = table.select([KEY, *plan.options.sequence_key, SPLIT, TIME])
        return cls(
            index=index,
            rows=table.rows,
            head=places.take([0]),
            foot=places.take([table.rows - 1]),
            holds=holdings(tail, plan),
            first_run=int(lengths[0]),
            last_run=int(lengths[-1]),
            one_key=len(keys) == 1,
            one_sequence=len(sequences) == 1,
            first_sequence_end=table[TIME].numpy()[np.append(sequences, table.rows)[1] - 1].item(),
            first_splits=splits[sequences < np.append(keys, table.rows)[1]].tolist(),
            last_splits=splits[sequences >= keys[-1]].tolist(),
            steps=Steps.of(steps),
            output_bytes=windows * window_bytes(table, plan),
        )


def window_bytes(table: Table, plan: WindowPlan) -> int:
    """Roughly what one window takes in memory."""
    o = plan.options
    repeated = o.length * table.select(plan.features).nbytes
    repeated += o.horizon * table.select([*o.targets, *o.known_future]).nbytes
    repeated += (o.length + o.horizon) * len(o.calendar) * table[TIME].values.nbytes
    return max((repeated + table.nbytes) // table.rows, 4 * plan.window_values, o.length) + 64


@dataclasses.dataclass
class Neighbors:
    """What a range is told of the ranges before and after it.

    Attributes:
        first_break: what lies before its first row.
        first_step: the time since the row before, if that is of the same sequence.
        earlier: the end of the run that it goes on with, if it does. It comes from those
            ranges, and is no part of the plan.
        rows_before, rows_after: the rows that its first and last run have in other ranges.
        last_sequence_end: the newest time of its last sequence, if that goes on after it.
        smallest_step, usual_step: those of the whole data set.
    """

    first_break: int = Break.KEY
    first_step: tuple[Any, Any] | None = None
    earlier: Table | None = None
    rows_before: int = 0
    rows_after: int = 0
    last_sequence_end: Any = None
    smallest_step: Any = None
    usual_step: UsualStep | None = None


class Links(NamedTuple):
    """By range: its neighbours, the ranges whose tails it needs, and those that need its tail."""

    neighbors: dict[int, Neighbors]
    sources: dict[int, list[int]]
    readers: dict[int, list[int]]


def link(ranges: Sequence[Edges], plan: WindowPlan) -> Links:
    """The ranges are in order."""
    if not ranges:
        return Links({}, {}, {})
    limit, size = plan.options.max_output_bytes, sum(e.output_bytes for e in ranges)
    check_limit("bytes of windows, roughly", size, "max_output_bytes", limit)

    by_range = [Neighbors()]
    steps = [edges.steps for edges in ranges]
    sources: dict[int, list[int]] = {ranges[0].index: []}
    run, splits = RunSoFar(plan), ranges[0].last_splits
    for previous, edges in itertools.pairwise(ranges):
        seam = Table.concat([previous.foot, edges.head])
        neighbors = Neighbors(int(find_breaks(seam, plan.sequences, plan.max_gap)[1]))
        by_range.append(neighbors)
        if neighbors.first_break < Break.SPLIT:
            before, after = neighbors.first_step = tuple(seam[TIME].values.to_pylist())
            steps.append(Steps.of(np.array([after - before])))

        run.add(previous.index, previous.last_run, previous.holds)
        goes_on = neighbors.first_break == Break.NONE
        sources[edges.index] = run.sources() if goes_on else []
        neighbors.rows_before = run.rows if goes_on else 0
        if not goes_on or edges.last_run < edges.rows:
            run = RunSoFar(plan)

        if neighbors.first_break == Break.KEY:
            splits = []
        for split in edges.first_splits:
            if split in splits and split != splits[-1]:
                raise overlap(edges.head, 0, [split, splits[-1]], plan.sequences)
            splits = [*splits, split]
        splits = splits if edges.one_key else edges.last_splits

    for i in reversed(range(1, len(ranges))):
        if by_range[i].first_break < Break.SPLIT:
            goes_on = ranges[i].one_sequence and by_range[i].last_sequence_end is not None
            end = by_range[i].last_sequence_end if goes_on else ranges[i].first_sequence_end
            by_range[i - 1].last_sequence_end = end
        if by_range[i].first_break == Break.NONE:
            through = ranges[i].first_run == ranges[i].rows
            by_range[i - 1].rows_after = ranges[i].first_run + through * by_range[i].rows_after
    all_steps = Steps.total_of(steps)
    check_ties(all_steps, plan)
    usual_step = all_steps.usual(plan.clock)
    check_gaps(all_steps, usual_step, plan)
    for neighbors in by_range:
        neighbors.smallest_step, neighbors.usual_step = all_steps.smallest, usual_step
    readers = collections.defaultdict(list)
    for reader, needed in sources.items():
        for source in needed:
            readers[source].append(reader)
    return Links(dict(zip(sources, by_range, strict=True)), sources, dict(readers))
