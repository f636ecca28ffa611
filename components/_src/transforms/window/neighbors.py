"""What sorted ranges must know of each other, since a run can cross any number of them.

Each range trims its blank rows and describes its two ends. `link` then tells each range how it
continues its neighbours, and whose last rows, or *tails*, it needs. If the horizon is a duration,
it also needs the labels in the first rows, or *heads*, of later ranges.
"""

import collections
import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.errors import check_limit
from tfx_sequences._src.sequences.order import KEY, SPLIT, TIME
from tfx_sequences._src.sequences.runs import (
    AGE,
    ARRIVAL,
    Arrival,
    Break,
    find_breaks,
    has_any,
    overlap,
    values_around,
)
from tfx_sequences._src.time.spacing import StepCounts, UsualStep
from tfx_sequences._src.transforms.window.plan import WindowPlan, check_gaps, check_ties
from tfx_sequences._src.transforms.window.series import missing_values

_HEAD, _CORE, _FOOT = _PIECES = range(3)


@dataclasses.dataclass(frozen=True)
class RangeEdges:
    """The two ends of a sorted range.

    Attributes:
        first_row, last_row: The keys and times of its first and its last row.
        holds: What its tail has for later ranges to look back to.
        first_run, last_run: The number of rows in each.
        first_splits, last_splits: The splits that its first and its last key pass through.
        first_sequence_end: The time of its first sequence's last row in it.
        deadline: The latest time that a duration as horizon reaches from its last key's rows.
        output_bytes: The estimated size of its windows.
    """

    index: int
    rows: int
    first_row: Table
    last_row: Table
    holds: np.ndarray
    first_run: int
    last_run: int
    one_key: bool
    one_sequence: bool
    first_sequence_end: Any
    first_splits: list[int]
    last_splits: list[int]
    deadline: Any
    steps: StepCounts
    output_bytes: int

    @classmethod
    def of(cls, rows: "SortedRows", tail: Table) -> "RangeEdges":
        index, table, breaks, plan, *_ = rows
        runs, keys = np.flatnonzero(breaks), np.flatnonzero(breaks == Break.KEY)
        lengths = np.diff(runs, append=table.rows)
        sequences = np.flatnonzero(breaks >= Break.SPLIT)
        splits = table[SPLIT].numpy()[sequences]
        times = table[TIME].numpy()
        steps = np.diff(times)[breaks[1:] < Break.SPLIT]

        spare = np.maximum(lengths - plan.shortest_run, -1)
        windows = int((spare // plan.options.shift + 1).sum())
        windows = min(windows, len(sequences) * (plan.options.max_windows or windows))
        places = table.select([KEY, *plan.options.sequence_key, SPLIT, TIME])
        return cls(
            index=index,
            rows=table.rows,
            first_row=places.take([0]),
            last_row=places.take([table.rows - 1]),
            holds=_holdings(tail, plan),
            first_run=int(lengths[0]),
            last_run=int(lengths[-1]),
            one_key=len(keys) == 1,
            one_sequence=len(sequences) == 1,
            first_sequence_end=times[np.append(sequences, table.rows)[1] - 1].item(),
            first_splits=splits[sequences < np.append(keys, table.rows)[1]].tolist(),
            last_splits=splits[sequences >= keys[-1]].tolist(),
            deadline=plan.duration and plan.duration.after(times[keys[-1] :]).max(),
            steps=StepCounts.of(steps),
            output_bytes=windows * window_bytes(table, plan),
        )


def window_bytes(table: Table, plan: WindowPlan) -> int:
    """Estimates the memory that one window takes."""
    o = plan.options
    if o.packed:  # A window then adds its own features, and the rows that no earlier one has.
        calendar_ahead = 8 * o.horizon_rows * len(o.calendar) * plan.event_settles_label
        return min(o.shift, plan.shape.span) * table.nbytes // table.rows + calendar_ahead + 64
    repeated = o.length * table.select(plan.features).nbytes
    repeated += o.horizon_rows * table.select([*o.targets, *o.known_future]).nbytes
    repeated += (o.length + o.horizon_rows) * len(o.calendar) * table[TIME].values.nbytes
    return max((repeated + table.nbytes) // table.rows, 4 * plan.window_values, o.length) + 64


@dataclasses.dataclass
class Neighbors:
    """What a range is told of the ranges before and after it.

    Attributes:
        first_break: The kind of break before its first row.
        first_step: The times of the row before and of its first row, if they are of one sequence.
        first_row: The number of rows in all earlier ranges.
        earlier, later: The tails and the heads that it needs. They are shuffled, and are no part of
            the plan.
        sources: The ranges that those come from.
        readers: The ranges that need its tail or its head.
        key_goes_on: Whether its last key has rows after its own and those heads.
        rows_before, rows_after: The rows that its first and its last run have in other ranges.
        last_sequence_end: The newest time of its last sequence, if that continues after it.
        smallest_step, usual_step: Those of the whole data set.
    """

    first_break: int = Break.KEY
    first_step: tuple[Any, Any] | None = None
    first_row: int = 0
    earlier: Table | None = None
    later: Table | None = None
    sources: list[int] = dataclasses.field(default_factory=list)
    readers: list[int] = dataclasses.field(default_factory=list)
    key_goes_on: bool = False
    rows_before: int = 0
    rows_after: int = 0
    last_sequence_end: Any = None
    smallest_step: Any = None
    usual_step: UsualStep | None = None


def link(ranges: Sequence[RangeEdges], plan: WindowPlan) -> dict[int, Neighbors]:
    """Works out each range's neighbours from the ends of all ranges, which are in order."""
    if not ranges:
        return {}
    limit, size = plan.options.max_output_bytes, sum(e.output_bytes for e in ranges)
    check_limit("bytes of windows, roughly", size, "max_output_bytes", limit)

    by_range = [Neighbors()]
    steps = [edges.steps for edges in ranges]
    run, splits = _RunSoFar(plan), ranges[0].last_splits
    for previous, edges in itertools.pairwise(ranges):
        seam = Table.concat([previous.last_row, edges.first_row])
        neighbors = Neighbors(int(find_breaks(seam, plan.sequences, plan.max_gap)[1]))
        neighbors.first_row = by_range[-1].first_row + previous.rows
        by_range.append(neighbors)
        if neighbors.first_break < Break.SPLIT:
            before, after = neighbors.first_step = tuple(seam[TIME].values.to_pylist())
            steps.append(StepCounts.of(np.array([after - before])))

        run.add(previous)
        if goes_on := neighbors.first_break == Break.NONE:
            neighbors.sources, neighbors.rows_before = run.sources(), run.rows
        if not goes_on or edges.last_run < edges.rows:
            run = _RunSoFar(plan)

        if neighbors.first_break == Break.KEY:
            splits = []
        for split in edges.first_splits:
            if split in splits and split != splits[-1]:
                raise overlap(edges.first_row, 0, [split, splits[-1]], plan.sequences)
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
    for i in range(len(ranges)):
        _find_heads(i, ranges, by_range, plan)
    all_steps = StepCounts.total_of(steps)
    check_ties(all_steps, plan)
    usual_step = all_steps.usual(plan.clock)
    check_gaps(all_steps, usual_step, plan)
    links = {edges.index: neighbors for edges, neighbors in zip(ranges, by_range, strict=True)}
    for number, neighbors in links.items():
        neighbors.smallest_step, neighbors.usual_step = all_steps.smallest, usual_step
        for source in neighbors.sources:
            links[source].readers.append(number)
    return links


def _find_heads(
    at: int, ranges: Sequence[RangeEdges], by_range: Sequence[Neighbors], plan: WindowPlan
) -> None:
    """Adds to a range's sources the later ones that its last key's horizons reach into."""
    rows, limit = 0, plan.options.max_window_values
    for later in range(at + 1, len(ranges)):
        if by_range[later].first_break == Break.KEY:
            return
        if not plan.duration or ranges[later].first_row[TIME].numpy()[0] > ranges[at].deadline:
            by_range[at].key_goes_on = True
            return
        check_limit("rows in a horizon, at least", rows, "max_window_values", limit)
        by_range[at].sources.append(ranges[later].index)
        if not ranges[later].one_key:
            return
        rows += ranges[later].rows


def label_columns(plan: WindowPlan) -> list[str]:
    """Lists the columns of a head: those that place a row, and its label."""
    o, arrival = plan.options, [AGE, ARRIVAL] if plan.has_history else []
    return [KEY, SPLIT, TIME, *arrival, *o.sequence_key, *o.order_by, *plan.labels]


def head_of(table: Table, breaks: np.ndarray, plan: WindowPlan) -> Table:
    """Returns the labels of the first key's rows if the horizon is a duration, or else no rows."""
    rows = np.count_nonzero(np.cumsum(breaks == Break.KEY) == 1) if plan.duration else 0
    return table.select(label_columns(plan)).take(np.arange(rows))


def tail_of(table: Table, breaks: np.ndarray, plan: WindowPlan) -> Table:
    """Returns the last run's last rows, and any earlier ones that "ffill" or a history needs."""
    run_start = int(np.flatnonzero(breaks)[-1])
    start = max(run_start, table.rows - plan.tail_rows)
    sources: set[int] = set()
    if plan.options.missing == "ffill" and start > run_start:
        for name in plan.inputs:
            known = ~missing_values(table[name], plan.schema[name])[run_start:start]
            sources.update((start - 1 - known[::-1].argmax(axis=0))[known.any(axis=0)].tolist())
    if plan.has_history and start > run_start:
        # `Arrivals` needs the run's first row, and its last of each kind.
        arrivals = table[ARRIVAL].numpy()[run_start:start]
        _, from_the_end = np.unique(arrivals[::-1], return_index=True)
        sources |= {run_start, *(start - 1 - from_the_end).tolist()}
    return table.take([*sorted(sources), *range(start, table.rows)])


def _holdings(tail: Table, plan: WindowPlan) -> np.ndarray:
    """Marks which values for "ffill", and which kinds of row of a history, a tail has."""
    held = [np.zeros(0, bool)]
    if plan.options.missing == "ffill":
        held += [~missing_values(tail[n], plan.schema[n]).all(axis=0) for n in plan.inputs]
    if plan.has_history:
        held.append(np.isin(list(Arrival), tail[ARRIVAL].numpy()))
    return np.concatenate(held)


class _RunSoFar:
    """Follows a run through consecutive ranges, and counts its `rows`."""

    def __init__(self, plan: WindowPlan) -> None:
        self.rows = 0
        self._plan = plan
        self._first: int | None = None
        self._near: collections.deque[RangeEdges] = collections.deque()  # Within a window's reach.
        self._near_rows = 0
        self._last_holders = np.array(-1)  # Among the parts before those, for each holding.

    def add(self, part: RangeEdges) -> None:
        """Adds the last run of the next range."""
        self._first = part.index if self._first is None else self._first
        self._near.append(part)
        self._near_rows += part.last_run
        self.rows += part.last_run
        while self._near_rows - self._near[0].last_run >= self._plan.tail_rows:
            far = self._near.popleft()
            self._near_rows -= far.last_run
            self._last_holders = np.where(far.holds, far.index, self._last_holders)

    def sources(self) -> list[int]:
        """Returns the ranges whose tails the run's next part needs, in order."""
        needed = {*(part.index for part in self._near), *np.unique(self._last_holders).tolist()}
        if self._plan.has_history:  # It must know where the run began.
            needed.add(self._first)
        return sorted(needed - {-1})


class Later(NamedTuple):
    """What later ranges have of a range's last sequence, in one round of picking the newest.

    Attributes:
        label_start: Where the labels begin of the windows that the round takes from them.
    """

    windows: int
    label_start: int


class SortedRows(NamedTuple):
    """A range, or a piece of one. They are numbered in the order of their rows."""

    number: int
    table: Table
    breaks: np.ndarray
    plan: WindowPlan
    neighbors: Neighbors = Neighbors()
    later: tuple[Later, ...] = ()


def trim(number: int, table: Table, breaks: np.ndarray, plan: WindowPlan) -> list[SortedRows]:
    """Removes the blank rows that certainly lie before or after their sequence's values.

    A range cannot tell that for the blank rows at its own two ends, so those become pieces of their
    own, which `inside_sequences` decides on.
    """
    first_number = number * len(_PIECES)
    has_value = has_any(table, plan.values)
    if has_value.all() or not plan.values:
        return [SortedRows(first_number + _CORE, table, breaks, plan)]
    starts = breaks >= Break.SPLIT
    earlier, later = values_around(has_value, starts)
    later |= plan.has_history  # A later span may bring one.
    sequence = np.cumsum(starts)
    in_first, in_last = sequence == 1, sequence == sequence[-1]
    rows = {
        _HEAD: in_first & ~earlier & (later | in_last),
        _CORE: earlier & later,
        _FOOT: in_last & earlier & ~later,
    }
    tables = {at: table.take(np.flatnonzero(some)) for at, some in rows.items() if some.any()}
    return [
        SortedRows(first_number + at, some, find_breaks(some, plan.sequences, plan.max_gap), plan)
        for at, some in tables.items()
    ]


def inside_sequences(pieces: Sequence[RangeEdges], plan: WindowPlan) -> list[RangeEdges]:
    """Sorts the pieces, and drops the blank ones before a first value or after a last one."""
    pieces = sorted(pieces, key=lambda edges: edges.index)
    is_core = np.array([edges.index % len(_PIECES) == _CORE for edges in pieces])
    if is_core.all():
        return pieces
    ends = Table.concat([row for edges in pieces for row in (edges.first_row, edges.last_row)])
    starts = find_breaks(ends, plan.sequences, None) >= Break.SPLIT
    earlier, later = values_around(np.repeat(is_core, 2), starts)
    inside = (earlier & (later | plan.has_history))[::2]
    return [edges for edges, is_inside in zip(pieces, inside, strict=True) if is_inside]
