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
from tfx_sequences._src.packed.block import PackedBlock
from tfx_sequences._src.packed.records import in_stretches
from tfx_sequences._src.recipe import inheritance
from tfx_sequences._src.sequences.order import TIME, Ordering
from tfx_sequences._src.sequences.ranges import BlockSample, RangeBounds, Sequences
from tfx_sequences._src.sequences.runs import (
    check_overlap,
    find_breaks,
    has_any,
    sort_range,
    with_delivery,
)
from tfx_sequences._src.transforms.packed_shards import dealing_stages
from tfx_sequences._src.transforms.window import categories, newest, summary
from tfx_sequences._src.transforms.window.extremes import Extremes, measure_extremes
from tfx_sequences._src.transforms.window.mixing import Chosen, writing_stages
from tfx_sequences._src.transforms.window.neighbors import (
    Neighbors,
    RangeEdges,
    SortedRows,
    head_of,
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

_RANGES, _SEAMS = "ranges", "seams"
_Links = dict[int, Neighbors]  # By range.


class _Ends(NamedTuple):
    """A range's first and last rows, which earlier and later ranges may need."""

    number: int
    head: Table
    tail: Table


class _Borrowed(NamedTuple):
    """The head or the tail of the range with this number."""

    number: int
    table: Table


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
        inheritance.check_filled_steps(upstream.recipe, options, has_history)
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
        return [
            Each(self._sample),
            Barrier(self._plan),
            Each(self._scatter),
            *self._route(_RANGES).stages(),
            Each(self._sort),
            Barrier(self._link),
            Each(self._send_ends),
            Shuffle(_SEAMS),
            Each(self._attach),
            *newest.stages(self.options),
            *categories.stages(self.options),
            Each(self._choose),
            *self._writing_stages(),
        ]

    def _writing_stages(self) -> list[Stage]:
        if self.options.packed:  # A shard is then no more than its readers take in at once.
            return [Each(_pack), *dealing_stages(self._route("shards"), self.sizes.block)]
        return writing_stages(self._route("shards") if self.options.shuffle else None)

    @property
    def _ordering(self) -> Ordering:
        o = self.options
        return Ordering(o.sequence_key, o.order_by, o.ties, self.upstream.merged_values)

    def _sample(self, block: Block) -> Iterator[tuple[Block, BlockSample] | Counters]:
        o, table = self.options, self._ordering.with_order_columns(table_of(block))
        unfinished = inheritance.unfinished_step(self.upstream.recipe, o.order_by[0])
        # A later span would go on from that step, and a final event would move to the one before.
        if unfinished is not None and not (self.has_history or o.end_is_event):
            table = table.take(np.flatnonzero(table[TIME].numpy() < unfinished))
            yield _dropped("rows_in_unfinished_step", len(block) - table.rows)
            if not table.rows:
                return
        if o.features is not None:
            used = {*o.input_columns(table.features), *o.label_columns}
            table = table.select([n for n in table.columns if n in used or n not in table.features])
        windowed = {*o.features_among(table.features), *o.known_future, *o.targets}
        yield count_numerals(table, windowed & self.upstream.recipe.detected_as_text)
        has_value = has_any(table, o.values_among(table.features))
        yield measure_extremes(table, block.split, has_value, o)
        yield Block(block.split, table), BlockSample.of(table, self.sizes.group, has_value)

    def _plan(
        self, counters: Counters, samples: list[BlockSample]
    ) -> tuple[RangeBounds, WindowPlan]:
        check_numerals(counters)
        sequences = Sequences.of(self._ordering, counters, samples, self.options.timezone)
        found = Extremes.of(counters, sequences, self.options)
        plan = WindowPlan(self.options, counters.input_schema, sequences, self.has_history, found)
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
            ends = _Ends(piece.number, head_of(piece.table, piece.breaks, plan), tail)
            yield ends, (RangeEdges.of(piece, tail), plan)

    def _link(self, counters: Counters, ends: list[tuple[RangeEdges, WindowPlan]]) -> _Links:
        plan = ends[0][1]
        return link(inside_sequences([edges for edges, _ in ends], plan), plan)

    def _send_ends(self, element: tuple[_Ends, _Links]) -> Iterator[Sent]:
        (number, head, tail), links = element
        for reader in links.get(number, Neighbors()).readers:
            yield Sent(_SEAMS, str(reader), _Borrowed(number, head if reader < number else tail))

    def _attach(self, group: Group) -> Iterator[SortedRows | Counters]:
        """Joins a range with the tails and the heads that it needs."""
        number, parts = int(group.key), sorted(group.values, key=lambda part: part.number)
        if not (neighbors := group.plan.get(number)):
            yield _dropped(summary.BLANK_ROWS, parts[0].table.rows)
            return
        if [part.number for part in parts] != sorted([*neighbors.sources, number]):
            raise DataError("a range of rows is not whole. The Beam runner lost or repeated work.")
        at = [part.number for part in parts].index(number)
        earlier, later = (
            Table.concat([part.table for part in some]) if some else None
            for some in (parts[:at], parts[at + 1 :])
        )
        neighbors = dataclasses.replace(neighbors, earlier=earlier, later=later)
        yield parts[at]._replace(neighbors=neighbors)

    def _choose(self, rows: SortedRows) -> Iterator[Chosen | Counters]:
        counters = Counters().add("rows_handled", count=rows.table.rows)
        windows, (last, splits) = newest.chosen_windows(rows, counters)
        summary.count_runs(windows, counters)
        names = rows.plan.output_splits
        by_split = {names[split]: last[places] for split, places in grouped(splits)}
        for split, some in by_split.items():
            summary.count_sequences(windows, some, split, counters)
        summary.note_steps(rows.number, windows, last, counters)
        yield counters.add("windows_chosen", count=len(last))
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


def _pack(chosen: Chosen) -> Iterator[PackedBlock]:
    for split, of_split in chosen.by_split.items():
        for last in np.array_split(of_split, -(-len(of_split) // chosen.per_shard)):
            yield PackedBlock(split, in_stretches(chosen.windows.pack(last)))


def _count_chosen(chosen: Chosen) -> Iterator[Counters]:
    for split, last in chosen.by_split.items():
        yield Counters().add("rows_out", split, count=len(last))


def _dropped(reason: str, rows: int) -> Counters:
    return Counters().add("dropped", reason, count=rows).add("rows_handled", count=rows)
