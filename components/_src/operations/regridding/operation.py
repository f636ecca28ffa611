"""The stages of regridding. From the first on, the `TIME` column holds a step's number."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tfx_sequences._src.engine.operation import Operation
from tfx_sequences._src.engine.routing import address_of, tables_of
from tfx_sequences._src.engine.stages import Barrier, Each, Group, Stage
from tfx_sequences._src.engine.tally import Tally
from tfx_sequences._src.errors import DataError, OptionError, check_limit, listed, quoted
from tfx_sequences._src.operations.regridding import summaries
from tfx_sequences._src.operations.regridding.filling import Filling, Holes
from tfx_sequences._src.operations.regridding.summaries import ROWS, Aggregates
from tfx_sequences._src.options.regrid import RegridOptions
from tfx_sequences._src.recipe.roles import Part
from tfx_sequences._src.records.block import Block, table_of
from tfx_sequences._src.records.columns import HIDDEN, TYPES, Column, Table, grouped
from tfx_sequences._src.records.hashing import scramble
from tfx_sequences._src.records.layout import Layout
from tfx_sequences._src.records.times import format_times
from tfx_sequences._src.report import charts
from tfx_sequences._src.sequences.clock import Clock
from tfx_sequences._src.sequences.durations import FixedStep, Step
from tfx_sequences._src.sequences.order import KEY, SPLIT, TIME, Ordering, differs_from_previous
from tfx_sequences._src.sequences.overview import Sample
from tfx_sequences._src.sequences.ranges import Cuts, sorted_by

_EXACT_TIME = HIDDEN + "exact time"
_ROWS_WORTH_A_SUMMARY = 3
_RANGES = "ranges"


class _Plan(NamedTuple):
    """`splits` are the input's, which the `SPLIT` column indexes."""

    layout: Layout
    aggregates: Aggregates
    splits: list[str]


class _Range(NamedTuple):
    """Finished steps, in order."""

    number: int
    steps: Table
    plan: _Plan


class _Edges(NamedTuple):
    """A range's first and last step, and roughly what its rows take."""

    number: int
    head: Table
    tail: Table
    rows: int
    row_bytes: int


class Regridding(Operation[RegridOptions]):
    def _stages(self) -> list[Stage]:
        return [
            Each(self._summarize),
            Barrier(self._plan),
            Each(self._scatter),
            *self._route(_RANGES).stages(),
            Each(self._finish),
            Barrier(self._link),
            Each(self._emit),
        ]

    @property
    def _ordering(self) -> Ordering:
        o = self.options
        return Ordering(o.sequence_key, o.order_by, "error", self.merged_values)

    @property
    def _place(self) -> list[str]:
        """The columns that tell steps apart."""
        return [KEY, *self.options.sequence_key, TIME]

    def _step(self, kind: str | None, oldest: Any = 0, newest: Any = 0) -> Step:
        o = self.options
        step = Clock(o.time, kind, oldest, newest, o.timezone).step("step", o.step)
        if isinstance(step, FixedStep) and step.size % 1:
            raise OptionError(f"step is {o.step!r}, but {o.time!r} is int: pass a whole number.")
        return step

    def _summarize(self, block: Block) -> Iterator[Any]:
        table = self._ordering.with_order_columns(table_of(block))
        aggregates = self.options.aggregates({n: c.kind for n, c in table.features.items()})
        times = table[TIME].numpy()
        step = self._step(table[self.options.time].kind, times.min(), times.max())
        table = table.select([*self._place, *aggregates]).with_columns(
            {TIME: Column.of(step.index_of(times)), _EXACT_TIME: table[TIME]}
        )
        tally = Tally()
        for name in aggregates:
            tally.add("values", name, count=summaries.present(table[name]).sum())
        yield tally

        # A summary takes about three times a row's bytes, so it pays only for several rows.
        places = Column.of(table[KEY].numpy() ^ scramble(table[TIME].numpy().view(np.uint64)))
        if len(places.values.unique()) * _ROWS_WORTH_A_SUMMARY <= table.rows:
            table = self._as_summaries(sorted_by(table, self._place), aggregates)
            table = summaries.combined(table, differs_from_previous(table, self._place), aggregates)
        yield Block(block.split, table), Sample.of(table, self.sizes.group)

    def _as_summaries(self, table: Table, aggregates: Aggregates) -> Table:
        """Makes each row a summary of itself, unless it is a summary already."""
        if _EXACT_TIME not in table.columns:
            return table
        working = summaries.of_single_rows(table, table[_EXACT_TIME].numpy(), aggregates)
        kept = [name for name in (*self._place, SPLIT) if name in table.columns]
        return table.select(kept).with_columns(working)

    def _plan(self, tally: Tally, samples: list[Sample]) -> tuple[Cuts, _Plan]:
        o, layout = self.options, tally.input_layout
        layout.require(o.aggregate if isinstance(o.aggregate, dict) else [])
        aggregates = self._aggregates(layout)
        if o.count_feature in aggregates:
            raise DataError(
                f"count_feature={o.count_feature!r} is a feature's name. Choose another."
            )
        plan = _Plan(layout, aggregates, list(tally.counts_under("rows_in")))
        return Cuts.of(samples, self.sizes.group), plan

    def _aggregates(self, layout: Layout) -> Aggregates:
        return self.options.aggregates({name: f.kind for name, f in layout.features.items()})

    def _scatter(self, element: tuple[Block, tuple[Cuts, _Plan]]) -> Iterator[Any]:
        block, (cuts, plan) = element
        return cuts.scatter(table_of(block), plan.splits.index(block.split), self._route(_RANGES))

    def _finish(self, group: Group) -> Iterator[Any]:
        o, number, (_, plan) = self.options, address_of(group).number, group.plan
        table = Table.concat([self._as_summaries(t, plan.aggregates) for t in tables_of(group)])
        table = sorted_by(table, [*self._place, SPLIT])
        starts = differs_from_previous(table, self._place)
        if (shared := ~starts & differs_from_previous(table, [SPLIT])).any():
            raise self._shared_step(table, int(shared.argmax()), plan)
        table = summaries.combined(table, starts, plan.aggregates)

        features = summaries.finished(table, plan.aggregates, plan.layout)
        places = table.select([*self._place, SPLIT])
        steps = places.with_columns({**features, ROWS: table[ROWS]})
        rows = steps.rows + int(Holes.of(steps, o.sequence_key).filled(o.max_fill).sum(dtype=float))
        edges = _Edges(
            number, places.take([0]), places.take([steps.rows - 1]), rows, _row_bytes(steps)
        )
        yield _Range(number, steps, plan), edges

    def _link(self, tally: Tally, all_edges: list[_Edges]) -> dict[int, Holes]:
        """What lies before each range's first step, but for the first range's."""
        o, ranges = self.options, sorted(all_edges, key=lambda edges: edges.number)
        seams, size = {}, sum(edges.rows * edges.row_bytes for edges in ranges)
        for before, after in itertools.pairwise(ranges):
            seam = seams[after.number] = Holes.of(
                Table.concat([before.tail, after.head]), o.sequence_key
            )
            size += int(seam.filled(o.max_fill)[1]) * after.row_bytes
        check_limit("bytes of rows, roughly", size, "max_output_bytes", o.max_output_bytes)
        return seams

    def _emit(self, element: tuple[_Range, dict[int, Holes]]) -> Iterator[Block | Tally]:
        o, ((number, steps, plan), seams) = self.options, element
        holes = Holes.of(steps, o.sequence_key)
        if seam := seams.get(number):
            holes.starts_sequence[0], holes.empty[0] = seam.starts_sequence[1], seam.empty[1]
        added = holes.filled(o.max_fill)
        yield self._tally(steps, holes, added)

        zeros = [name for name, how in plan.aggregates.items() if how in ("sum", "count")]
        filling = Filling(steps, added, {*o.sequence_key, SPLIT}, {*zeros, ROWS})
        for table in filling.parts(max(1, self.sizes.shard // _row_bytes(steps))):
            columns = {o.time: self._times(table[TIME].numpy(), plan)}
            if o.count_feature:
                columns[o.count_feature] = table[ROWS]
            rows = table.select([*o.sequence_key, *plan.aggregates]).with_columns(columns)
            for split, places in grouped(table[SPLIT].numpy()):
                yield Block(
                    plan.splits[split], rows if len(places) == rows.rows else rows.take(places)
                )

    def _times(self, index: np.ndarray, plan: _Plan) -> Column:
        """Each step's first time, in the input's type."""
        kind = plan.layout[self.options.time].kind
        starts = self._step(kind).start_of(index)
        if kind == "text":
            return Column.of(format_times(starts).cast(TYPES["text"]))
        return Column.of(starts.astype(np.float32) if kind == "float" else starts)

    def _shared_step(self, table: Table, row: int, plan: _Plan) -> DataError:
        splits = [plan.splits[split] for split in table[SPLIT].numpy()[[row - 1, row]]]
        (start,) = self._times(table[TIME].numpy()[[row]], plan).values.to_pylist()
        return DataError(
            f"{self._ordering.sequence_name(table, row)} has rows in the step at {quoted(start)} "
            f"in two splits, {listed(splits)}, so neither would have the whole step. Give "
            "Regridder its rows in one split, and split them afterwards with SequenceWindower."
        )

    def _tally(self, steps: Table, holes: Holes, added: np.ndarray) -> Tally:
        rows = steps[ROWS].numpy()
        tally = Tally(maxima={("rows_in_a_step",): int(rows.max())})
        tally.add("rows_handled", count=rows.sum())
        tally.add("sequences", count=holes.starts_sequence.sum())
        tally.add("steps_with_rows", count=steps.rows)
        tally.add("filled_steps", count=added.sum())
        return tally.add("gaps", count=((holes.empty > 0) & (added == 0)).sum())

    def parts(self, tally: Tally) -> dict[str, Part]:
        keys = dict.fromkeys(self.options.sequence_key, Part("key"))
        return {**keys, self.options.time: Part("time")}

    def figures(self, tally: Tally) -> dict[str, Any]:
        o, layout = self.options, tally.input_layout
        aggregates, counted = (
            self._aggregates(layout),
            ("sequences", "steps_with_rows", "filled_steps", "gaps"),
        )
        missing = {name: layout.rows - tally.counts["values", name] for name in aggregates}
        return {
            **{name: tally.counts[name,] for name in counted},
            "most_rows_in_a_step": tally.maxima.get(("rows_in_a_step",), 0),
            "aggregates": aggregates,
            "features_removed": sorted(
                layout.features.keys() - {*aggregates, *o.sequence_key, o.time}
            ),
            "missing": {name: count for name, count in missing.items() if count},
        }

    def charts(self, tally: Tally) -> list[dict[str, Any]]:
        kinds = {"with rows": "steps_with_rows", "filled": "filled_steps"}
        return [
            charts.bars(
                "Steps", {kind: {"steps": tally.counts[name,]} for kind, name in kinds.items()}
            )
        ]


def _row_bytes(steps: Table) -> int:
    """Roughly what a row takes as a record, where each feature has its name."""
    return steps.nbytes // steps.rows + sum(len(name) + 8 for name in steps.columns)
