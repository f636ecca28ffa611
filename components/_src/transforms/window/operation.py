"""The stages of windowing."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfx_sequences._src.columnar.block import Block, table_of
from tfx_sequences._src.columnar.columns import Table, grouped
from tfx_sequences._src.columnar.schema import Schema
from tfx_sequences._src.engine.counters import Counters
from tfx_sequences._src.engine.operation import NO_UPSTREAM, Operation, Summary, Upstream
from tfx_sequences._src.engine.routing import address_of, tables_of
from tfx_sequences._src.engine.stages import Barrier, Each, Group, Sent, Shuffle, Stage
from tfx_sequences._src.errors import DataError
from tfx_sequences._src.io.examples_folder import DataFile
from tfx_sequences._src.options.window import WindowOptions
from tfx_sequences._src.recipe import inheritance
from tfx_sequences._src.sequences.order import TIME, Ordering
from tfx_sequences._src.sequences.ranges import BlockSample, RangeBounds, Sequences
from tfx_sequences._src.sequences.runs import (
    ARRIVAL,
    Arrival,
    Break,
    check_overlap,
    find_breaks,
    has_any,
    sort_range,
    with_delivery,
)
from tfx_sequences._src.transforms.window import summary
from tfx_sequences._src.transforms.window.mixing import Chosen, writing_stages
from tfx_sequences._src.transforms.window.neighbors import (
    Neighbors,
    RangeEdges,
    SortedRows,
    inside_sequences,
    link,
    tail_of,
    trim,
    window_bytes,
)
from tfx_sequences._src.transforms.window.plan import (
    WindowPlan,
    check_numerals,
    check_rounding,
    count_numerals,
)
from tfx_sequences._src.transforms.window.windows import Windows

_RANGES, _SEAMS = "ranges", "seams"
_Links = dict[int, Neighbors]  # By range.


class _Tail(NamedTuple):
    """A range's last rows, which later ranges may need."""

    number: int
    table: Table


class _WindowCount(NamedTuple):
    """How many windows a range has of its first sequence, and where that sequence lies."""

    number: int
    in_first_sequence: int
    began_earlier: bool
    fills_range: bool


def _windows_of(rows: SortedRows) -> Windows:
    return Windows(rows.table, rows.breaks, rows.neighbors, rows.plan)


class Windowing(Operation[WindowOptions]):
    """Makes windows. With `has_history`, it leaves out those that the history alone would give."""

    def __init__(
        self,
        options: WindowOptions,
        schema: Schema | None = None,
        upstream: Upstream = NO_UPSTREAM,
        *,
        has_history: bool = False,
    ) -> None:
        super().__init__(inheritance.inherit_options(upstream.recipe, options), schema, upstream)
        self.has_history = has_history
        options.check_label()
        if has_history:
            options.check_for_history()

    def read(self, files: Sequence[DataFile]) -> Iterator[Block]:
        """Where spans are compared, marks each row with its span's age and whether it is new."""
        if not self.has_history and self.options.ties != "latest":
            yield from super().read(files)
            return
        for delivery, some in itertools.groupby(files, lambda file: file.delivery):
            for block in super().read(list(some)):
                yield Block(block.split, with_delivery(table_of(block), delivery, self.has_history))

    def _stages(self) -> list[Stage]:
        newest: list[Stage] = [Each(self._count), Barrier(self._count_later), Each(self._limit)]
        return [
            Each(self._sample),
            Barrier(self._plan),
            Each(self._scatter),
            *self._route(_RANGES).stages(),
            Each(self._sort),
            Barrier(self._link),
            Each(self._send_tail),
            Shuffle(_SEAMS),
            Each(self._attach),
            *(newest if self.options.max_windows else []),
            Each(self._choose),
            *self._writing_stages(),
        ]

    def _writing_stages(self) -> list[Stage]:
        return writing_stages(self._route("shards") if self.options.shuffle else None)

    @property
    def _ordering(self) -> Ordering:
        o = self.options
        return Ordering(o.sequence_key, o.order_by, o.ties, self.upstream.merged_values)

    def _sample(self, block: Block) -> Iterator[tuple[Block, BlockSample] | Counters]:
        o, table = self.options, self._ordering.with_order_columns(table_of(block))
        if o.features is not None:
            used = {*o.input_columns(table.features), *o.label_columns}
            table = table.select([n for n in table.columns if n in used or n not in table.features])
        if self.has_history:
            earlier = table[TIME].numpy()[table[ARRIVAL].numpy() == Arrival.EARLIER]
            if len(earlier):
                counters = Counters(minima={("history_start",): earlier.min().item()})
                yield counters.add("history", "rows", count=len(earlier))
        windowed = {*o.features_among(table.features), *o.known_future, *o.targets}
        yield count_numerals(table, windowed & self.upstream.recipe.detected_as_text)
        has_value = has_any(table, o.values_among(table.features))
        yield Block(block.split, table), BlockSample.of(table, self.sizes.group, has_value)

    def _plan(
        self, counters: Counters, samples: list[BlockSample]
    ) -> tuple[RangeBounds, WindowPlan]:
        check_numerals(counters)
        sequences = Sequences.of(self._ordering, counters, samples, self.options.timezone)
        start = counters.minima.get(("history_start",))
        plan = WindowPlan(self.options, counters.input_schema, sequences, self.has_history, start)
        return RangeBounds.of(samples, self.sizes.group), plan

    def _scatter(self, element: tuple[Block, tuple[RangeBounds, WindowPlan]]) -> Iterator[Sent]:
        block, (cuts, plan) = element
        pooled = self.options.output_splits is not None
        split = 0 if pooled else plan.sequences.splits.index(block.split)
        return cuts.scatter(table_of(block), split, self._route(_RANGES))

    def _sort(self, group: Group) -> Iterator[Any]:
        number, (_, plan) = address_of(group).number, group.plan
        table, duplicates, superseded = sort_range(tables_of(group), plan.sequences)
        yield _dropped("superseded_rows", superseded)
        yield _dropped("duplicate_rows", duplicates)
        breaks = find_breaks(table, plan.sequences, plan.max_gap)
        check_overlap(table, breaks, plan.sequences)
        check_rounding(table, breaks, plan)
        pieces = trim(number, table, breaks, plan)
        yield _dropped(summary.BLANK_ROWS, table.rows - sum(piece.table.rows for piece in pieces))
        for piece in pieces:
            tail = tail_of(piece.table, piece.breaks, plan)
            yield Sent(_SEAMS, str(piece.number), piece)
            yield _Tail(piece.number, tail), (RangeEdges.of(piece, tail), plan)

    def _link(self, counters: Counters, ends: list[tuple[RangeEdges, WindowPlan]]) -> _Links:
        plan = ends[0][1]
        return link(inside_sequences([edges for edges, _ in ends], plan), plan)

    def _send_tail(self, element: tuple[_Tail, _Links]) -> Iterator[Sent]:
        tail, links = element
        for number in links.get(tail.number, Neighbors()).readers:
            yield Sent(_SEAMS, str(number), tail)

    def _attach(self, group: Group) -> Iterator[SortedRows | Counters]:
        """Joins a range with the tails that it needs. It has the greatest number in its group."""
        *tails, rows = sorted(group.values, key=lambda value: value.number)
        if not (neighbors := group.plan.get(int(group.key))):
            yield _dropped(summary.BLANK_ROWS, rows.table.rows)
            return
        if isinstance(rows, _Tail) or [tail.number for tail in tails] != list(neighbors.sources):
            raise DataError("a range of rows is not whole. The Beam runner lost or repeated work.")
        earlier = Table.concat([tail.table for tail in tails]) if tails else None
        yield rows._replace(neighbors=dataclasses.replace(neighbors, earlier=earlier))

    def _count(self, rows: SortedRows) -> Iterator[Any]:
        windows = _windows_of(rows)
        in_first = int((windows.sequence_of(windows.choose(Counters())[0]) == 0).sum())
        starts = windows.breaks >= Break.SPLIT
        yield rows, _WindowCount(rows.number, in_first, not starts[0], not starts[1:].any())

    def _count_later(self, counters: Counters, counts: list[_WindowCount]) -> dict[int, int]:
        later, following = {}, 0
        for count in sorted(counts, reverse=True):
            later[count.number] = following
            from_here = count.in_first_sequence + (following if count.fills_range else 0)
            following = from_here if count.began_earlier else 0
        return later

    def _limit(self, element: tuple[SortedRows, dict[int, int]]) -> Iterator[SortedRows]:
        rows, later = element
        yield rows._replace(later_windows=later[rows.number])

    def _choose(self, rows: SortedRows) -> Iterator[Chosen | Counters]:
        windows, counters = _windows_of(rows), Counters().add("rows_handled", count=rows.table.rows)
        summary.count_runs(windows, counters)
        ends, splits = windows.choose(counters)
        if self.options.max_windows:
            sequence = windows.sequence_of(ends)
            newer = np.searchsorted(sequence, sequence, side="right") - np.arange(len(ends)) - 1
            last = windows.sequence_of(np.array(windows.table.rows - 1))
            keep = newer + (sequence == last) * rows.later_windows < self.options.max_windows
            counters.add("dropped", "windows_beyond_max_windows", count=(~keep).sum())
            ends, splits = ends[keep], splits[keep]
        names = self.options.output_splits or rows.plan.sequences.splits
        by_split = {names[split]: ends[places] for split, places in grouped(splits)}
        for split, some in by_split.items():
            summary.count_sequences(windows, some, split, counters)
        summary.note_steps(rows.number, windows, ends, counters)
        yield counters.add("windows_chosen", count=len(ends))
        size = window_bytes(rows.table, rows.plan)
        yield Chosen(windows, by_split, max(1, self.sizes.shard // size), size)

    def summarize(self, counters: Counters) -> Summary:
        made = sum(counters.counts_under("rows_out").values())
        if (chosen := counters.counts["windows_chosen",]) != made:
            raise DataError(
                f"{chosen:,} windows were chosen, but {made:,} reached the last step. "
                "The Beam runner lost or repeated work."
            )
        return summary.summarize(counters, self.options, has_history=self.has_history)


class WindowCounting(Windowing):
    """Gives the same report and the same errors, but assembles no window."""

    def _writing_stages(self) -> list[Stage]:
        return [Each(_count_chosen)]


def _count_chosen(chosen: Chosen) -> Iterator[Counters]:
    for split, ends in chosen.ends.items():
        yield Counters().add("rows_out", split, count=len(ends))


def _dropped(reason: str, rows: int) -> Counters:
    return Counters().add("dropped", reason, count=rows).add("rows_handled", count=rows)
