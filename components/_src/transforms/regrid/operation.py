"""The stages of regridding. After the first, the `TIME` column holds a step's number."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow.compute as pc

from tfx_sequences._src.columnar.block import Block, table_of
from tfx_sequences._src.columnar.columns import HIDDEN, TYPES, Column, Table, grouped
from tfx_sequences._src.columnar.hashing import scramble
from tfx_sequences._src.columnar.schema import Schema
from tfx_sequences._src.engine.counters import Counters, merge_by_key
from tfx_sequences._src.engine.operation import NO_UPSTREAM, Operation, Summary, Upstream
from tfx_sequences._src.engine.routing import address_of, tables_of
from tfx_sequences._src.engine.stages import Barrier, Each, Group, Stage
from tfx_sequences._src.errors import DataError, OptionError, check_limit, listed, quoted
from tfx_sequences._src.options.regrid import RegridOptions
from tfx_sequences._src.recipe import inheritance
from tfx_sequences._src.recipe.stored import FeatureRole
from tfx_sequences._src.report import charts
from tfx_sequences._src.sequences.order import (
    KEY,
    SPLIT,
    TIME,
    VALUES,
    Ordering,
    differs_from_previous,
    order_columns,
)
from tfx_sequences._src.sequences.ranges import BlockSample, RangeBounds, sorted_by
from tfx_sequences._src.time.clock import Clock
from tfx_sequences._src.time.durations import FixedStep, TimeStep
from tfx_sequences._src.time.times import format_times
from tfx_sequences._src.time.zones import DAY
from tfx_sequences._src.transforms.regrid import events, summaries
from tfx_sequences._src.transforms.regrid.filling import Filling, Holes, quiet_steps
from tfx_sequences._src.transforms.regrid.readings import Readings, Survey, readings_of
from tfx_sequences._src.transforms.regrid.summaries import ROWS, Aggregates, count_of

_EXACT_TIME = HIDDEN + "exact time"
_ROWS_WORTH_A_SUMMARY = 3
_RANGES, _TIMES = "ranges", "times"
_Bounds = dict[str, RangeBounds]  # By the name of the shuffle.
_TIME_OF_DAY = r"^\d\d?:\d\d"


class RegridPlan(NamedTuple):
    """What is known of the whole data set. The `SPLIT` column indexes `splits` and `newest`.

    Attributes:
        newest: The number of the newest step in which something was summed or counted.
    """

    schema: Schema
    aggregates: Aggregates
    splits: list[str]
    clock: Clock
    readings: Readings | None
    newest: np.ndarray


class _FinishedSteps(NamedTuple):
    """The steps of one range, in order."""

    number: int
    steps: Table
    plan: RegridPlan


class _StepEdges(NamedTuple):
    """A range's first and last step, and roughly what its rows take."""

    number: int
    head: Table
    tail: Table
    rows: int
    added: int
    row_bytes: int
    plan: RegridPlan


class _Seam(NamedTuple):
    """What a range needs of its neighbours: the hole before it, and the steps to fill after it."""

    hole: Holes | None
    quiet: int


class Regridding(Operation[RegridOptions]):
    """Aggregates the rows of each sequence by step. Serving subclasses it."""

    HIDDEN_OUTPUTS: ClassVar[tuple[str, ...]] = ()  # Working columns that stay in the output.

    def __init__(
        self, options: RegridOptions, schema: Schema | None = None, upstream: Upstream = NO_UPSTREAM
    ) -> None:
        super().__init__(inheritance.inherit_options(upstream.recipe, options), schema, upstream)
        # Summaries hide the steps between rows, so the times take a shuffle of their own.
        self._surveys = options.adds_up

    def _stages(self) -> list[Stage]:
        survey = [
            *self._route(_TIMES).stages(),
            Each(self._survey),
            Barrier(self._find_readings),
            Each(_drop),
        ]
        return [
            Each(self._assign_steps),
            Barrier(self._plan),
            Each(self._scatter),
            *(survey if self._surveys else []),
            *self._route(_RANGES).stages(),
            Each(self._finish),
            Barrier(self._link),
            Each(self._emit),
        ]

    @property
    def ordering(self) -> Ordering:
        o = self.options
        ties: Any = "dedupe" if o.ties == "dedupe" else "error"  # The latter hashes no rows.
        return Ordering(o.sequence_key, o.order_by, ties, self.upstream.merged_values)

    @property
    def _place(self) -> list[str]:
        """The columns that tell steps apart."""
        return [KEY, *self.options.sequence_key, TIME]

    def grid(self, kind: str | None, oldest: Any = 0, newest: Any = 0) -> TimeStep:
        o = self.options
        step = Clock(o.time, kind, oldest, newest, o.timezone).step("step", o.step)
        if isinstance(step, FixedStep) and step.size % 1:
            raise OptionError(f"step is {o.step!r}, but {o.time!r} is int: pass a whole number.")
        return step

    def _assign_steps(self, block: Block) -> Iterator[Any]:
        yield from self._reduce(block.split, self.ordering.with_order_columns(table_of(block)))

    def _reduce(self, split: str, table: Table) -> Iterator[Any]:
        o = self.options
        aggregates = o.aggregates({n: c.kind for n, c in table.features.items()})
        times = table[TIME].numpy()
        oldest, newest = times.min().item(), times.max().item()
        kind = table[o.time].kind
        step = self.grid(kind, oldest, newest)
        self._check_tie_breakers(table, step)
        hashes = [VALUES] if o.ties == "dedupe" else []
        to_sort = {_TIMES: table.select([KEY, TIME, *hashes])} if self._surveys else {}
        kept = [*self._place, *order_columns(table), *hashes, *aggregates]
        table = table.select(kept).with_columns(
            {TIME: Column.of(step.index_of(times)), _EXACT_TIME: table[TIME]}
        )
        counters = Counters(minima={("time",): oldest}, maxima={("time",): newest})
        if o.adds_up:
            happened = times[events.have_happened(table, o, _added_up(aggregates))]
            yield events.measure(split, happened, kind, step, o.timezone)
        for name in aggregates:
            counters.add("values", name, count=summaries.present(table[name]).sum())
        yield counters

        # A summary takes about three times a row's bytes, so it pays only for several rows.
        places = Column.of(table[KEY].numpy() ^ scramble(table[TIME].numpy().view(np.uint64)))
        if not hashes and len(places.values.unique()) * _ROWS_WORTH_A_SUMMARY <= table.rows:
            table = self._as_summaries(sorted_by(table, self._place), aggregates)
            table = summaries.combined(table, differs_from_previous(table, self._place), aggregates)
        to_sort[_RANGES] = table
        samples = {name: BlockSample.of(rows, self.sizes.group) for name, rows in to_sort.items()}
        yield (split, to_sort), samples

    def _check_tie_breakers(self, table: Table, step: TimeStep) -> None:
        o = self.options
        if table[o.time].kind != "text" or not (isinstance(step, FixedStep) and step.size < DAY):
            return
        for name in (name for name in o.order_by[1:] if table[name].kind == "text"):
            if pc.any(pc.match_substring_regex(table[name].values, _TIME_OF_DAY)).as_py():
                raise DataError(
                    f"order_by {name!r} holds times of day, but only {o.time!r} says which step a "
                    "row is in. Join them with TableExampleGen's time_columns."
                )

    def _as_summaries(self, table: Table, aggregates: Aggregates) -> Table:
        """Makes each row a summary of itself, unless it is a summary already."""
        if _EXACT_TIME not in table.columns:
            return table
        order = [table[name] for name in (_EXACT_TIME, *order_columns(table)[1:])]
        ranks = self._tie_ranks(table, aggregates)
        working = summaries.of_single_rows(table, order, aggregates, ranks)
        kept = [name for name in (*self._place, SPLIT) if name in table.columns]
        return table.select(kept).with_columns(working)

    def _tie_ranks(self, table: Table, aggregates: Aggregates) -> dict[str, np.ndarray]:
        return summaries.ranks_among_ties(table, aggregates)

    def _plan(self, counters: Counters, samples: list[Any]) -> tuple[_Bounds, RegridPlan]:
        o, schema = self.options, counters.input_schema
        schema.require(o.aggregate if isinstance(o.aggregate, dict) else [])
        aggregates = self._aggregates(schema)
        if o.count_feature in aggregates:
            raise DataError(
                f"count_feature={o.count_feature!r} is a feature's name. Choose another."
            )
        bounds = merge_by_key(samples, lambda some: RangeBounds.of(some, self.sizes.group))
        extremes = counters.minima["time",], counters.maxima["time",]
        clock = Clock(o.time, schema[o.time].kind, *extremes, o.timezone)
        splits = list(counters.counts_under("rows_in"))
        newest = events.newest_steps(counters, splits)
        return bounds, RegridPlan(schema, aggregates, splits, clock, None, newest)

    def _aggregates(self, schema: Schema) -> Aggregates:
        return self.options.aggregates({name: f.kind for name, f in schema.features.items()})

    def _scatter(self, element: Any) -> Iterator[Any]:
        (split, to_sort), (bounds, plan) = element
        for name, table in to_sort.items():
            yield from bounds[name].scatter(table, plan.splits.index(split), self._route(name))

    def _survey(self, group: Group) -> Iterator[tuple[None, tuple[Survey, RegridPlan]]]:
        """Surveys a range's times, and passes the plan on, since the next barrier replaces it."""
        _, plan = group.plan
        rows = sorted_by(self._distinct(Table.concat(tables_of(group))), [KEY, TIME])
        yield None, (Survey.of(rows[KEY].numpy(), rows[TIME].numpy(), plan.clock), plan)

    def _find_readings(
        self, counters: Counters, found: list[tuple[Survey, RegridPlan]]
    ) -> tuple[None, RegridPlan]:
        _, plan = found[0]
        if self.options.max_fill and not self.options.min_coverage:  # Absent rows then mean 0.
            return None, plan
        readings = readings_of([survey for survey, _ in found], plan.clock)
        if readings:
            counters.facts["readings",] = dataclasses.asdict(readings)
        return None, plan._replace(readings=readings)

    def _distinct(self, rows: Table) -> Table:
        """Removes duplicates. Equal rows of two splits both stay, and are refused later."""
        if self.options.ties != "dedupe":
            return rows
        hashes = rows[VALUES].numpy() + rows[SPLIT].numpy().astype(np.uint64)
        _, firsts = np.unique(hashes, return_index=True)
        return rows.take(firsts)

    def _finish(self, group: Group) -> Iterator[Any]:
        o, number, (_, plan) = self.options, address_of(group).number, group.plan
        tables = tables_of(group)
        if o.ties == "dedupe":
            rows = Table.concat(tables)
            tables = [self._distinct(rows)]
            counters = Counters().add("dropped", "duplicate_rows", count=rows.rows - tables[0].rows)
            yield counters.add("rows_handled", count=rows.rows - tables[0].rows)
        table = Table.concat([self._as_summaries(t, plan.aggregates) for t in tables])
        table = sorted_by(table, [*self._place, SPLIT])
        starts = differs_from_previous(table, self._place)
        if (shared := ~starts & differs_from_previous(table, [SPLIT])).any():
            raise self._shared_step(table, int(shared.argmax()), plan)
        table = summaries.combined(table, starts, plan.aggregates)

        features = self._finished(table, plan)
        places = table.select([*self._place, SPLIT])
        steps = places.with_columns({**features, ROWS: table[ROWS]})
        added = int(self._added(Holes.of(steps, o.sequence_key)).sum(dtype=float))
        added += int(self._within_reach(self._quiet(steps, plan)[:-1]).sum(dtype=float))
        head, tail = places.take([0]), places.take([steps.rows - 1])
        edges = _StepEdges(number, head, tail, steps.rows, added, _row_bytes(steps), plan)
        yield _FinishedSteps(number, steps, plan), edges

    def _finished(self, table: Table, plan: RegridPlan) -> dict[str, Column]:
        return summaries.finished(table, plan.aggregates, plan.schema)

    def _added(self, holes: Holes) -> np.ndarray:
        """Returns the number of rows to add before each step."""
        return self._within_reach(holes.filled(self.options.max_fill))

    def _within_reach(self, filled: np.ndarray) -> np.ndarray:
        """Returns how many of these empty steps get a row. Serving needs only some."""
        return filled

    def _quiet(self, steps: Table, plan: RegridPlan) -> np.ndarray:
        """Returns the steps to fill after each. Readings that have stopped are not a sum of 0."""
        o = self.options
        return quiet_steps(steps, o.sequence_key, plan.newest, 0 if plan.readings else o.max_fill)

    def _link(self, counters: Counters, all_edges: list[_StepEdges]) -> dict[int, _Seam]:
        """Finds what lies between the ranges, and checks the size of the output."""
        o, ranges = self.options, sorted(all_edges, key=lambda edges: edges.number)
        seams, added, hole = {}, [], None
        for edges, following in itertools.zip_longest(ranges, ranges[1:]):
            pair = Table.concat([edges.tail, following.head]) if following else edges.tail
            quiet = self._quiet(pair, edges.plan)[:1]
            seams[edges.number] = _Seam(hole, int(quiet[0]))
            before = int(self._added(hole)[1]) if hole else 0
            added.append(edges.added + before + int(self._within_reach(quiet)[0]))
            hole = Holes.of(pair, o.sequence_key)
        size = sum((e.rows + more) * e.row_bytes for e, more in zip(ranges, added, strict=True))
        self._check_size(sum(added), size)
        return seams

    def _check_size(self, added_rows: int, size: int) -> None:
        limit = self.options.max_output_bytes
        check_limit("bytes of rows, roughly", size, "max_output_bytes", limit)

    def _emit(self, element: tuple[_FinishedSteps, dict[int, _Seam]]) -> Iterator[Block | Counters]:
        o, ((number, steps, plan), seams) = self.options, element
        holes = Holes.of(steps, o.sequence_key)
        if seam := seams[number].hole:
            holes.starts_sequence[0], holes.empty[0] = seam.starts_sequence[1], seam.empty[1]
        added, quiet = holes.filled(o.max_fill), self._quiet(steps, plan)
        quiet[-1] = seams[number].quiet
        yield self._counters(steps, holes, added).add("filled_steps", count=quiet.sum())

        zeros = _added_up(plan.aggregates)
        zeros += [ROWS, *map(count_of, zeros)]
        filling = Filling(steps, added, {KEY, *o.sequence_key, SPLIT}, set(zeros)).followed_by(
            quiet
        )
        for table in self._filled(filling, max(1, self.sizes.shard // _row_bytes(steps))):
            columns = {o.time: self._times(table[TIME].numpy(), plan)}
            if o.count_feature:
                columns[o.count_feature] = table[ROWS]
            for name, is_whole in self._whole_sums(table, plan).items():
                columns[name] = summaries.only_where(table[name], is_whole)
                yield Counters().add("incomplete_sums", name, count=(~is_whole).sum())
            kept = [*o.sequence_key, *plan.aggregates, *self.HIDDEN_OUTPUTS]
            rows = table.select(kept).with_columns(columns)
            for split, places in grouped(table[SPLIT].numpy()):
                of_split = rows if len(places) == rows.rows else rows.take(places)
                yield Block(plan.splits[split], of_split)

    def _filled(self, filling: Filling, most_rows: int) -> Iterator[Table]:
        return filling.tables(most_rows)

    def _whole_sums(self, steps: Table, plan: RegridPlan) -> dict[str, np.ndarray]:
        """Marks, for each sum, the steps that have enough values to count as complete."""
        o, summed = self.options, [name for name, how in plan.aggregates.items() if how == "sum"]
        if not summed:
            return {}
        needed = np.minimum(steps[ROWS].numpy(), 1)
        if plan.readings:
            grid, index = self.grid(plan.schema[o.time].kind), steps[TIME].numpy()
            starts, ends = grid.start_of(index), grid.start_of(index + 1)
            expected = plan.readings.expected(steps[KEY].numpy(), starts, ends)
            needed = np.maximum(needed, np.round(o.min_coverage * expected, 6))
        return {name: steps[count_of(name)].numpy() >= needed for name in summed}

    def _times(self, index: np.ndarray, plan: RegridPlan) -> Column:
        """Returns each step's first time, in the input's type."""
        kind = plan.schema[self.options.time].kind
        starts = self.grid(kind).start_of(index)
        if kind == "text":
            return Column.of(format_times(starts).cast(TYPES["text"]))
        return Column.of(starts.astype(np.float32) if kind == "float" else starts)

    def _shared_step(self, table: Table, row: int, plan: RegridPlan) -> DataError:
        splits = [plan.splits[split] for split in table[SPLIT].numpy()[[row - 1, row]]]
        (start,) = self._times(table[TIME].numpy()[[row]], plan).values.to_pylist()
        return DataError(
            f"{self.ordering.sequence_name(table, row)} has rows in the step at {quoted(start)} "
            f"in two splits, {listed(splits)}, so neither would have the whole step. Give "
            "Regridder its rows in one split, and split them afterwards with SequenceWindower."
        )

    def _counters(self, steps: Table, holes: Holes, added: np.ndarray) -> Counters:
        rows = steps[ROWS].numpy()
        counters = Counters(maxima={("rows_in_a_step",): int(rows.max())})
        counters.add("rows_handled", count=rows.sum())
        counters.add("sequences", count=holes.starts_sequence.sum())
        counters.add("steps_with_rows", count=steps.rows)
        counters.add("filled_steps", count=added.sum())
        return counters.add("gaps", count=((holes.empty > 0) & (added == 0)).sum())

    def summarize(self, counters: Counters) -> Summary:
        o, schema, counts = self.options, counters.input_schema, counters.counts
        aggregates, readings = self._aggregates(schema), counters.facts.get(("readings",), {})
        counted = ("sequences", "steps_with_rows", "filled_steps", "gaps")
        missing = {name: schema.rows - counts["values", name] for name in aggregates}
        removed = schema.features.keys() - {*aggregates, *o.sequence_key, o.time}
        steps = {"with rows": counts["steps_with_rows",], "filled": counts["filled_steps",]}
        fitted = {"readings": readings} if readings else {}
        if not readings and events.has_any(counters):
            fitted = events.fitted(counters, self.grid(schema[o.time].kind), o)
        return Summary(
            {
                **{name: counts[name,] for name in counted},
                "most_rows_in_a_step": counters.maxima.get(("rows_in_a_step",), 0),
                "reading_step": readings.get("step"),
                "incomplete_sums": counters.counts_under("incomplete_sums"),
                "aggregates": aggregates,
                "features_removed": sorted(removed),
                "missing": {name: count for name, count in missing.items() if count},
            },
            charts=[charts.bars("Steps", {kind: {"steps": n} for kind, n in steps.items()})],
            roles={
                **dict.fromkeys(o.sequence_key, FeatureRole("key")),
                o.time: FeatureRole("time"),
            },
            fitted=fitted,
        )


def _added_up(aggregates: Aggregates) -> list[str]:
    return [name for name, how in aggregates.items() if how in ("sum", "count")]


def _drop(element: Any) -> Iterator[Any]:
    """Discards a survey's element. The steps wait in their own shuffle, and need only the plan."""
    return iter(())


def _row_bytes(steps: Table) -> int:
    """Estimates a row's size as a record, in which each feature has its name."""
    return steps.nbytes // steps.rows + sum(len(name) + 8 for name in steps.columns)
