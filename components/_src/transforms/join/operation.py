"""The stages of joining. Both tables are shuffled into the same ranges of keys and times."""

import bisect
import collections
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from tfx_sequences._src.columnar.block import Block, table_of
from tfx_sequences._src.columnar.columns import HIDDEN, Column, Table, grouped
from tfx_sequences._src.columnar.hashing import hash_rows, scramble
from tfx_sequences._src.columnar.schema import FeatureSchema, Schema, single_values
from tfx_sequences._src.engine.counters import Counters
from tfx_sequences._src.engine.operation import NO_UPSTREAM, Operation, Summary, Upstream
from tfx_sequences._src.engine.routing import address_of, tables_of
from tfx_sequences._src.engine.stages import Barrier, Each, Group, Sent, Stage
from tfx_sequences._src.errors import DataError, prefixed
from tfx_sequences._src.options.join import JoinOptions
from tfx_sequences._src.recipe import inheritance
from tfx_sequences._src.report import charts
from tfx_sequences._src.sequences.order import KEY, SPLIT, TIME, VALUES, Ordering, order_columns
from tfx_sequences._src.sequences.ranges import BlockSample, RangeBounds
from tfx_sequences._src.time.clock import Clock
from tfx_sequences._src.transforms.join import matching
from tfx_sequences._src.transforms.join.matching import NO_ROWS, TAKEN, Around, JoinPlan

OTHER = HIDDEN + "other"  # The split of all blocks of the other table.

_RANGES = "ranges"
_UNPLACED = "unplaced"  # The channel of the rows that lack a key or a time, and so match nothing.
_OF_OTHER = -1  # In the `SPLIT` column.
_BEFORE_ALL = np.iinfo(np.int64).min


class _Rows(NamedTuple):
    """A block's rows that have their keys and time, and the others."""

    split: str
    placed: Table
    unplaced: Table


class _Range(NamedTuple):
    """The rows of both tables in one range. Rows that match nothing are in range -1."""

    number: int
    rows: Table
    other: Table
    plan: JoinPlan


class _Counted(NamedTuple):
    """A range's rows, and the events that it has counted on them."""

    number: int
    rows: Table
    counts: np.ndarray
    plan: JoinPlan


class _Passed(NamedTuple):
    """The events that a range has counted on the rows just before and just after it."""

    number: int
    has_rows: bool
    before: int
    after: int


def as_other(block: Block) -> Block:
    """Marks a block as one of the other table. Anything else is left for `Joining` to refuse."""
    return Block(OTHER, table_of(block)) if isinstance(block, Block) else block


class Joining(Operation[JoinOptions]):
    """Adds features to the blocks of all splits, from those of the split `OTHER`."""

    def __init__(
        self,
        options: JoinOptions,
        schema: Schema | None = None,
        upstream: Upstream = NO_UPSTREAM,
        other: Upstream = NO_UPSTREAM,
    ) -> None:
        for recipe in (upstream.recipe, other.recipe):
            inheritance.check_rows(recipe, options)
        if options.max_age:
            options = inheritance.inherit_options(upstream.recipe, options)
        super().__init__(options, schema, upstream)
        self._other = other

    def _stages(self) -> list[Stage]:
        counting: list[Stage] = [Each(self._count), Barrier(_pass_counts), Each(self._add_counts)]
        return [
            Each(self._place),
            Barrier(self._plan, _condense),
            Each(self._scatter),
            *self._route(_RANGES).stages(),
            Each(self._sort),
            Barrier(_link),
            *(counting if self.options.count_feature else [Each(self._look_up)]),
        ]

    def _conform(self, block: Block) -> Block:
        return as_other(block) if block.split == OTHER else super()._conform(block)

    def _admit(self, block: Block) -> Iterator[Block | Counters]:
        if isinstance(block, Block) and block.split == OTHER:
            return iter([block] if len(block) else [])
        return super()._admit(block)

    def _place(self, block: Block) -> Iterator[Any]:
        o, table, is_other = self.options, table_of(block), block.split == OTHER
        schema = Schema.of(table) if is_other else Schema()
        with prefixed("other" if is_other else "examples"):
            table = self._needed_of_other(table) if is_other else table
            lacking = np.any([single_values(name, table[name])[1] for name in o.places], axis=0)
            unplaced = table.take(np.flatnonzero(lacking))
            placed = table.take(np.flatnonzero(~lacking)) if unplaced.rows else table
            placed = self._with_order_columns(placed, is_other) if placed.rows else NO_ROWS
        yield Counters().add("unplaced", is_other, count=unplaced.rows)
        samples = [BlockSample.of(placed, self.sizes.group)] if placed.rows else []
        yield _Rows(block.split, placed, NO_ROWS if is_other else unplaced), (samples, schema)

    def _needed_of_other(self, table: Table) -> Table:
        """Gives the keys and the time the names that `examples` has for them."""
        o = self.options
        columns = {
            ours: table[theirs] for ours, theirs in zip(o.places, o.other_places, strict=True)
        }
        if not o.count_feature:
            columns.update(table.select(o.order_by[1:]).columns)
            columns.update({TAKEN + name: table[name] for name in o.features_added(table.features)})
        return Table(table.rows, columns)

    def _with_order_columns(self, table: Table, is_other: bool) -> Table:
        o, upstream = self.options, self._other if is_other else self.upstream
        merged = upstream.merged_values
        if is_other:
            names = dict(zip(o.other_places, o.places, strict=True))
            merged = {names[name]: value for name, value in merged.items() if name in names}
        has_ties = is_other != bool(o.count_feature)  # Only the table that is searched is sorted.
        order_by = o.order_by if has_ties else o.order_by[:1]
        table = Ordering(o.on, order_by, "error", merged).with_order_columns(table)
        if order_by:
            times = self._comparable(table[TIME].numpy(), table[order_by[0]].kind, is_other)
        else:
            times = np.full(table.rows, _BEFORE_ALL) if is_other else _spread_times(table)
        return table.with_columns({TIME: Column.of(times)})

    def _comparable(self, times: np.ndarray, kind: str | None, is_other: bool) -> np.ndarray:
        """Allows for Regridder, whose rows hold the whole step that begins at their time."""
        o = self.options
        ours = inheritance.grid_of(self.upstream.recipe, o.places[-1], kind)
        theirs = inheritance.grid_of(self._other.recipe, o.other_places[-1], kind)
        if theirs:  # Such a row is known from its step's end.
            grid = theirs if is_other else ours
            return grid.after(times) if grid else times
        if ours and is_other and o.count_feature:  # An event belongs to the step that holds it.
            return ours.start_of(ours.index_of(times))
        return times

    def _plan(self, counters: Counters, found: list[Any]) -> tuple[RangeBounds | None, JoinPlan]:
        o, ((samples, other),) = self.options, _condense(found)
        declared = {name: FeatureSchema(f.type) for name, f in self._other.recipe.features.items()}
        other = other if other.rows else Schema(0, declared)
        counters.facts["other",] = other
        self._check(counters.input_schema, other)
        clock = max_age = None
        if o.order_by and samples:
            extremes = min(s.oldest for s in samples), max(s.newest for s in samples)
            kind = other.features.get(o.other_places[-1], FeatureSchema()).kind
            kind = counters.input_schema.features.get(o.places[-1], FeatureSchema()).kind or kind
            clock = Clock(o.places[-1], kind, *extremes, o.timezone)
            max_age = clock.distance("max_age", o.max_age) if o.max_age else None
        plan = JoinPlan(o, list(counters.counts_under("rows_in")), other, clock, max_age)
        return RangeBounds.of(samples, self.sizes.group) if samples else None, plan

    def _check(self, ours: Schema, other: Schema) -> None:
        o = self.options
        if not (added := o.features_added(other.features)):
            what = "no feature but its keys and its time" if other.rows else "no rows"
            raise DataError(f"other has {what}. To count its rows as events, pass count_feature.")
        with prefixed("other"):
            other.require(o.other_places if other.rows else ())
            other.require(() if o.count_feature else added)
        with prefixed("examples"):
            ours.require(o.places if ours.rows else ())
        for name in (name for name in added if name in ours.features):
            remedy = "Choose another" if o.count_feature else "List those to take in features"
            raise DataError(f"examples has a feature {name!r} already. {remedy}, or rename it.")
        if not (ours.rows and other.rows):
            return
        for name, theirs in zip(o.places, o.other_places, strict=True):
            kinds = ours[name].kind, other[theirs].kind
            if None not in kinds and kinds[0] != kinds[1]:
                raise DataError(
                    f"{name!r} is {kinds[0]} in examples, but {kinds[1]} in other, so no row would "
                    "match. Give it one type in both, with TableExampleGen's column_types."
                )

    def _scatter(self, element: tuple[_Rows, tuple[RangeBounds, JoinPlan]]) -> Iterator[Sent]:
        (split, placed, unplaced), (bounds, plan) = element
        route = self._route(_RANGES)
        index = _OF_OTHER if split == OTHER else plan.splits.index(split)
        if placed.rows:
            yield from bounds.scatter(placed, index, route)
        if rows := unplaced.rows:  # They stay together, under a number of their own.
            numbers = np.full(rows, _spread_times(unplaced)[0] % 2**31)
            unplaced = unplaced.with_columns({SPLIT: Column.of(np.full(rows, index, np.int16))})
            yield from route.send(unplaced, numbers, 1, _UNPLACED)

    def _sort(self, group: Group) -> Iterator[tuple[_Range, tuple[int, Table]]]:
        (channel, number), (_, plan) = address_of(group), group.plan
        by_table = collections.defaultdict(list)
        for table in tables_of(group):
            is_other = table[SPLIT].numpy() == _OF_OTHER
            for kind, places in grouped(is_other.astype(np.int8)):
                by_table[kind].append(table if len(places) == table.rows else table.take(places))
        rows, other = (Table.concat(by_table[kind]) for kind in (0, 1))
        if channel == _UNPLACED:
            number, searched = -1, NO_ROWS
        elif self.options.count_feature:
            rows = matching.sorted_rows(rows, plan)
            searched = self._places_of(rows)
        else:
            searched = other = matching.sorted_other(other, plan)
        yield _Range(number, rows, other, plan), (number, matching.first_and_last(searched))

    def _places_of(self, rows: Table) -> Table:
        return rows.select([KEY, TIME, *self.options.on])

    def _look_up(self, element: tuple[_Range, dict[int, Around]]) -> Iterator[Block | Counters]:
        (number, rows, other, plan), around = element
        if not rows.rows:
            return
        columns, outcomes = matching.looked_up(rows, _joined(around[number].before, other), plan)
        counters = Counters()
        for outcome, count in enumerate(np.bincount(outcomes)):
            counters.add("outcome", outcome, count=count)
        yield counters
        yield from _blocks(rows, columns, plan)

    def _count(self, element: tuple[_Range, dict[int, Around]]) -> Iterator[Any]:
        (number, rows, events, plan), around = element
        before, after = around[number]
        counts, late = matching.counted(_joined(before, self._places_of(rows), after), events, plan)
        yield Counters().add("events", count=counts.sum()).add("late_events", count=late)
        earlier, own, later = np.split(counts, [before.rows, before.rows + rows.rows])
        passed = _Passed(number, rows.rows > 0 and number >= 0, earlier.sum(), later.sum())
        yield _Counted(number, rows, own, plan), passed

    def _add_counts(self, element: tuple[_Counted, Mapping[int, list[int]]]) -> Iterator[Any]:
        (number, rows, counts, plan), passed = element
        if rows.rows:
            counts = counts.copy()
            np.add.at(counts, [0, -1], passed.get(number, 0))
            yield Counters().add("rows_with_events", count=np.count_nonzero(counts))
            yield from _blocks(rows, {plan.added[0]: Column.of(counts)}, plan)

    def summarize(self, counters: Counters) -> Summary:
        o, counts, other = self.options, counters.counts, counters.facts.get(("other",), Schema())
        added, warnings = o.features_added(other.features), []
        figures = {"features_added": added, "other_rows": other.rows}
        figures["rows_without_key_or_time"] = counts["unplaced", False]
        figures["other_rows_without_key_or_time"] = counts["unplaced", True]
        if o.count_feature:
            outcomes = {"events_counted": counts["events",]}
            outcomes["events_without_match"] = other.rows - counts["events",]
            figures["events_after_last_row"] = late = counts["late_events",]
            figures["rows_with_events"] = counts["rows_with_events",]
            warnings += [_LATE_EVENTS.format(late)] if late else []
        else:
            outcomes = {"rows_matched": counts["outcome", matching.MATCHED]}
            outcomes["rows_without_match"] = counters.input_schema.rows - outcomes["rows_matched"]
            figures["rows_with_too_old_match"] = counts["outcome", matching.TOO_OLD]
        if other.rows and counters.input_schema.rows and not next(iter(outcomes.values())):
            warnings.append("nothing has matched. Are the keys spelt alike, and do the times meet?")
        zones = [inheritance.zone_of(one.recipe) for one in (self.upstream, self._other)]
        if o.order_by and (zones[0] is None) != (zones[1] is None) and "UTC" not in zones:
            warnings.append(_ONE_ZONE.format(zones[0] or zones[1]))
        bars = {name.replace("_", " "): {"rows": count} for name, count in outcomes.items()}
        recipe = self._other.recipe
        return Summary(
            {**outcomes, **figures},
            charts=[charts.bars("Matches", bars)],
            warnings=warnings,
            fitted={"features": added},
            other=recipe.model_copy(update={"features": recipe.describe(other, {})}),
            merged_values={n: v for n, v in self._other.merged_values.items() if n in added},
        )


_ONE_ZONE = (
    "only one table was read with timezone={!r}, so the other's times without an offset count as "
    "UTC. Give both TableExampleGens their timezone."
)
_LATE_EVENTS = (
    "{:,} event(s) lie after their sequence's last row, and are not counted. To count a failure "
    "that is logged after the last reading, pass a max_age that reaches it."
)


def _spread_times(table: Table) -> np.ndarray:
    """Makes up times for rows that have none, so that one key's rows can fill many ranges."""
    seed = hash_rows(Table(table.rows, table.features).take([0, table.rows // 2, table.rows - 1]))
    bits = scramble(np.arange(table.rows, dtype=np.uint64) + scramble(seed).sum())
    return (bits >> np.uint64(1)).astype(np.int64)


def _condense(found: list[tuple[list[BlockSample], Schema]]) -> list[Any]:
    samples = [sample for some, _ in found for sample in some]
    return [(samples, sum((schema for _, schema in found), Schema()))]


def _link(counters: Counters, ends: list[tuple[int, Table]]) -> dict[int, Around]:
    return {**matching.around_each(dict(ends)), -1: Around()}


def _pass_counts(counters: Counters, ranges: list[_Passed]) -> dict[int, list[int]]:
    """Returns for each range what others have counted on its first and on its last row."""
    with_rows = sorted(part.number for part in ranges if part.has_rows)
    passed = {number: [0, 0] for number in with_rows}
    for part in ranges:
        if part.after:
            passed[with_rows[bisect.bisect_right(with_rows, part.number)]][0] += part.after
        if part.before:
            passed[with_rows[bisect.bisect_left(with_rows, part.number) - 1]][1] += part.before
    return passed


def _joined(*tables: Table) -> Table:
    return Table.concat([table for table in tables if table.rows])


def _blocks(rows: Table, added: Mapping[str, Column], plan: JoinPlan) -> Iterator[Block | Counters]:
    yield Counters().add("rows_handled", count=rows.rows)
    working = {KEY, SPLIT, VALUES, *order_columns(rows)}
    kept = {name: column for name, column in rows.columns.items() if name not in working}
    table = Table(rows.rows, {**kept, **added})
    for split, places in grouped(rows[SPLIT].numpy()):
        yield Block(plan.splits[split], table if len(places) == rows.rows else table.take(places))
