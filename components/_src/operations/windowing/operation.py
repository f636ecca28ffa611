"""The stages of windowing."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfx_sequences._src.engine.operation import Operation
from tfx_sequences._src.engine.stages import Barrier, Each, Shuffle, Stage
from tfx_sequences._src.engine.tally import Tally
from tfx_sequences._src.operations.windowing import figures
from tfx_sequences._src.operations.windowing.edges import Context, Edges, link, window_bytes
from tfx_sequences._src.operations.windowing.order import SPLIT, with_order_columns
from tfx_sequences._src.operations.windowing.ranges import (
    Break,
    check_overlap,
    find_breaks,
    sort_range,
)
from tfx_sequences._src.operations.windowing.survey import Sample, Survey, shape_of
from tfx_sequences._src.operations.windowing.windows import Windows
from tfx_sequences._src.options.window import WindowOptions
from tfx_sequences._src.records.block import Block, table_of
from tfx_sequences._src.records.columns import Column, Table, grouped


class _Range(NamedTuple):
    """Sorted rows. `later_windows` are those that its last sequence has in later ranges."""

    number: int
    table: Table
    breaks: np.ndarray
    survey: Survey
    context: Context = Context()
    later_windows: int = 0

    def windows(self) -> Windows:
        return Windows(self.table, self.breaks, self.context, self.survey)


class Windowing(Operation[WindowOptions]):
    def _stages(self) -> list[Stage]:
        newest: list[Stage] = [Each(self._count), Barrier(self._count_later), Each(self._limit)]
        return [
            Each(self._sample),
            Barrier(self._survey),
            Each(self._scatter),
            Shuffle(),
            Each(self._sort),
            Barrier(self._link),
            Each(self._attach),
            *(newest if self.options.max_windows else []),
            Each(self._emit),
        ]

    def _sample(self, block: Block) -> Iterator[Any]:
        o, table = self.options, table_of(block)
        table = with_order_columns(table, o)
        if o.features is not None:
            used = {*o.sequence_key, *o.order_by, *o.features, *o.statics, *o.targets, o.label}
            table = table.select([n for n in table.columns if n in used or n not in table.features])
        yield (block.split, table), Sample.of(table, self.sizes.group)

    def _survey(self, tally: Tally, samples: list[Sample]) -> Survey:
        return Survey.of(self.options, tally, samples, self.sizes.group)

    def _scatter(self, element: tuple[tuple[str, Table], Survey]) -> Iterator[Any]:
        (split, table), survey = element
        code = 0 if self.options.output_splits else survey.splits.index(split)
        table = table.with_columns({SPLIT: Column.of(np.full(table.rows, code, np.int16))})
        for number, rows in grouped(survey.cuts.range_of(table)):
            yield number, (table.take(rows), survey.without_cuts())

    def _sort(self, group: tuple[Any, list[tuple[Table, Survey]]]) -> Iterator[Any]:
        number, pieces, survey = int(group[0]), [piece for piece, _ in group[1]], group[1][0][1]
        table = sort_range(pieces, survey)
        duplicates = sum(piece.rows for piece in pieces) - table.rows
        yield Tally().add("dropped", "duplicate_rows", count=duplicates)
        yield Tally().add("rows_handled", count=duplicates)
        breaks = find_breaks(table, survey)
        check_overlap(table, breaks, survey)
        yield (
            _Range(number, table, breaks, survey),
            (Edges.of(number, table, breaks, survey), survey),
        )

    def _link(self, tally: Tally, summaries: list[tuple[Edges, Survey]]) -> dict[int, Context]:
        return link([edges for edges, _ in summaries], summaries[0][1])

    def _attach(self, element: tuple[_Range, dict[int, Context]]) -> Iterator[_Range]:
        rows, contexts = element
        yield rows._replace(context=contexts[rows.number])

    def _count(self, rows: _Range) -> Iterator[Any]:
        windows = rows.windows()
        in_first = int((windows.sequence_of(windows.choose(Tally())[0]) == 0).sum())
        starts = windows.breaks >= Break.SPLIT
        yield rows, (rows.number, in_first, not starts[0], not starts[1:].any())

    def _count_later(self, tally: Tally, counts: list[tuple[int, int, bool, bool]]) -> Any:
        later, following = {}, 0
        for number, in_first, goes_on, one_sequence in sorted(counts, reverse=True):
            later[number] = following
            following = goes_on * (in_first + one_sequence * following)
        return later

    def _limit(self, element: tuple[_Range, dict[int, int]]) -> Iterator[_Range]:
        rows, later = element
        yield rows._replace(later_windows=later[rows.number])

    def _emit(self, rows: _Range) -> Iterator[Block | Tally]:
        windows, tally = rows.windows(), Tally().add("rows_handled", count=rows.table.rows)
        figures.count_runs(windows, rows.context, tally)
        ends, splits = windows.choose(tally)
        if self.options.max_windows:
            sequence = windows.sequence_of(ends)
            newer = np.searchsorted(sequence, sequence, side="right") - np.arange(len(ends)) - 1
            last = windows.sequence_of(np.array(windows.table.rows - 1))
            keep = newer + (sequence == last) * rows.later_windows < self.options.max_windows
            tally.add("dropped", "windows_beyond_max_windows", count=(~keep).sum())
            ends, splits = ends[keep], splits[keep]
        yield tally

        names = self.output_splits(rows.survey.splits)
        step = max(1, self.sizes.shard // window_bytes(rows.table, rows.survey))
        for split, places in grouped(splits):
            for part in np.array_split(places, -(-len(places) // step)):
                yield Block(names[split], windows.assemble(ends[part]))

    def output_splits(self, splits: Sequence[str]) -> list[str]:
        return self.options.output_splits or list(splits)

    def figures(self, tally: Tally) -> dict[str, Any]:
        return figures.figures(tally, shape_of(self.options).shortest_run)

    def charts(self, tally: Tally) -> list[dict[str, Any]]:
        return [figures.timeline(tally)]

    def why_empty(self, split: str, tally: Tally) -> str:
        o, found = self.options, self.figures(tally)
        longest = tally.maxima.get(("longest_run", None if o.output_splits else split), 0)
        if longest < found["rows_needed"]:
            gaps = f" ({found['gaps']:,} steps exceed max_gap)" if found["gaps"] else ""
            return (
                f"a window needs {found['rows_needed']} rows, the longest run has {longest}{gaps}"
            )
        reasons = [super().why_empty(split, tally)]
        if found["missing"]:
            reasons.append(f"values are missing in {', '.join(map(repr, found['missing']))}")
        if o.split_at:
            oldest, newest = tally.facts["clock",]
            starts = ", ".join(f"{name} at {at}" for name, at in found["boundaries"].items())
            reasons.append(f"the rows run from {oldest} to {newest}, and split_at starts {starts}")
        if o.split_by_sequence:
            reasons.append(f"split_by_sequence shares out {found['sequences']:,} sequences by hash")
        return "; ".join(reasons)
