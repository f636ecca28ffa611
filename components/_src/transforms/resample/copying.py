"""Resamples by copying and dropping examples.

Examples are shuffled into buckets by a hash of their values, and ranked in their class by that
hash. A rank thus depends on the values and the seed alone, and decides the number of copies. Copies
are made after the shuffle, a shard at a time.
"""

import math
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import tensorflow as tf

from tfx_sequences._src.columnar import sequence_examples
from tfx_sequences._src.columnar.block import Block, records_of, table_of
from tfx_sequences._src.columnar.buffer import as_arrow, sizes_of
from tfx_sequences._src.columnar.columns import Column, Table, grouped, places_within
from tfx_sequences._src.columnar.exact_sums import ExactMoments, total_moments
from tfx_sequences._src.columnar.hashing import hash_rows, ranks_within, uniform
from tfx_sequences._src.columnar.schema import FeatureSchema, Schema, classes_of, single_values
from tfx_sequences._src.engine.counters import Counters, merge_by_key
from tfx_sequences._src.engine.operation import Operation, Summary
from tfx_sequences._src.engine.routing import address_of, tables_of
from tfx_sequences._src.engine.stages import Barrier, Each, Group, Sent, Stage
from tfx_sequences._src.errors import DataError, check_limit, prefixed, unknown
from tfx_sequences._src.options.resample import ResampleOptions
from tfx_sequences._src.recipe.stored import FeatureRole
from tfx_sequences._src.report import charts
from tfx_sequences._src.tf_ops.resample import (
    class_targets,
    class_weights,
    copies_by_chance,
    copies_by_rank,
)

BUCKETS = "buckets"  # The name of the shuffle.
_CELL_BITS = 12  # Classes are counted in this many slices of the hash; buckets are runs of those.
CELLS = 1 << _CELL_BITS
_SPREAD_ABOVE = 4  # One bucket makes at most this many times the mean copies of an example.


def _cells_of(hashes: np.ndarray) -> np.ndarray:
    return (hashes >> np.uint64(64 - _CELL_BITS)).astype(np.int64)


def part_of(hashes: np.ndarray, parts: int) -> np.ndarray:
    """Returns which of `parts` equal ranges of cells each hash falls in."""
    return _cells_of(hashes) * parts // CELLS


class HashedBlock(NamedTuple):
    """A block with each row's hash. `amount` is the index of its class, or its repeats."""

    block: Block
    hashes: np.ndarray
    amount: np.ndarray
    classes: list[str]


class Census(NamedTuple):
    """The counts of some examples of one split. The last two serve only synthetic examples."""

    rows: int
    size: int
    sequential: bool
    cells: Mapping[str, tuple[np.ndarray, np.ndarray]] = {}  # By class: cells, and rows in each.
    repeats: float = 0
    wrong_repeats: Sequence[float] = ()
    moments: Mapping[tuple[str, str], ExactMoments] = {}  # By class and feature.
    value_bytes: Mapping[str, int] = {}  # By class.

    @classmethod
    def total(cls, parts: Sequence["Census"]) -> "Census":
        return cls(
            rows=sum(part.rows for part in parts),
            size=sum(part.size for part in parts),
            sequential=parts[0].sequential,
            cells=merge_by_key((part.cells for part in parts), _add_cells),
            repeats=sum(part.repeats for part in parts),
            wrong_repeats=[value for part in parts for value in part.wrong_repeats][:1],
            moments=merge_by_key((part.moments for part in parts), total_moments),
            value_bytes=merge_by_key((part.value_bytes for part in parts), sum),
        )


def _add_cells(pairs: Sequence[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    counts = np.bincount(*map(np.concatenate, zip(*pairs, strict=True))).astype(np.int64)
    return np.flatnonzero(counts), counts[counts > 0]


def condense(censuses: list[dict[str, Census]]) -> list[dict[str, Census]]:
    return [merge_by_key(censuses, Census.total)]


class Quota(NamedTuple):
    """Counts by class. The arrays have a last entry for examples without one."""

    classes: list[str]
    before: np.ndarray
    after: np.ndarray
    copied: np.ndarray  # Of `after`, those that are not synthetic.
    first_rank: np.ndarray  # In each bucket.

    def codes_of(self, rows: HashedBlock) -> np.ndarray:
        """Returns each row's class as an index into these arrays."""
        codes = {name: code for code, name in enumerate(self.classes)}
        return np.array([*(codes[name] for name in rows.classes), len(codes)])[rows.amount]


class SplitPlan(NamedTuple):
    """How one split is resampled. `growths` are by class, and only for synthetic examples."""

    buckets: int
    mean_copies: float
    output_bytes: int
    quota: Quota
    sequential: bool
    growths: Mapping[int, Any] = {}


class BucketRows(NamedTuple):
    """Examples on their way to a bucket.

    An example with very many copies is also sent to other buckets than its `home`, and each makes
    a share of them. `extra` is that share; at home it is negative, for all that went elsewhere.
    """

    records: pa.Array
    hashes: np.ndarray
    amount: np.ndarray
    home: np.ndarray
    extra: np.ndarray

    def to_table(self) -> Table:
        numbers = self._replace(home=self.home.view(np.uint8))._asdict()
        return Table(len(self.hashes), {name: Column.of(part) for name, part in numbers.items()})

    @classmethod
    def of(cls, table: Table) -> "BucketRows":
        hashes, amount, home, extra = (table[name].numpy() for name in cls._fields[1:])
        return cls(table["records"].values, hashes, amount, home.view(bool), extra)


class Copying(Operation[ResampleOptions]):
    KEEPS_RECORDS = True

    def _stages(self) -> list[Stage]:
        return [
            Each(self._count),
            Barrier(self._plan, condense),
            Each(self._scatter),
            *self._route(BUCKETS).stages(),
            Each(self._emit),
        ]

    def check_splits(self, splits: Sequence[str]) -> None:
        for split in self.options.splits:
            if split not in splits:
                raise DataError(unknown("split", split, splits))

    def _count(self, block: Block) -> Iterator[Any]:
        table = table_of(block)
        block = Block(block.split, None, records_of(block), block._sequential)
        if block.split not in self.options.splits:
            yield block, {}
            return
        size = int(sizes_of(records_of(block)).sum())
        yield self._counted(block, table, hash_rows(table, self.options.seed), size)

    def _counted(
        self, block: Block, table: Table, hashes: np.ndarray, size: int
    ) -> tuple[HashedBlock, dict[str, Census]]:
        """Counts a block's examples, whose labels or repeats are in `table`."""
        o, split, census = self.options, block.split, Census(table.rows, size, block._sequential)
        if o.repeats:
            column, missing = _numbers(o.repeats, table[o.repeats])
            repeats = np.where(missing, np.nan, column)
            wrong = repeats[~(repeats >= 0) | (repeats > o.max_copies)][:1].tolist()
            census = census._replace(repeats=repeats.sum(), wrong_repeats=wrong)
            return HashedBlock(block, hashes, repeats, []), {split: census}
        classes, codes = classes_of(o.label or "", table[o.label or ""])
        check_limit("classes", len(classes), "max_classes", o.max_classes)
        cells = _cells_of(hashes)
        counts = {
            classes[code - 1]: np.unique(cells[rows], return_counts=True)
            for code, rows in grouped(codes + 1)
            if code
        }
        return HashedBlock(block, hashes, codes, classes), {split: census._replace(cells=counts)}

    def _plan(self, counters: Counters, censuses: list[dict[str, Census]]) -> dict[str, SplitPlan]:
        o, plans = self.options, {}
        counters.input_schema.require([o.label, o.repeats])
        for split, census in merge_by_key(censuses, Census.total).items():
            for value in census.wrong_repeats:
                if 0 <= value < np.inf:
                    copies = math.ceil(value)
                    check_limit("copies of one example", copies, "max_copies", o.max_copies)
                found = "no value" if np.isnan(value) else f"the value {value:g}"
                raise DataError(
                    f"an example has {found} for {o.repeats!r}. It should be 0 or more."
                )
            with prefixed(f"split {split!r}"):
                plans[split] = self._plan_split(census)
        size = sum(plan.output_bytes for plan in plans.values())
        check_limit("bytes of output, roughly", size, "max_output_bytes", o.max_output_bytes)
        return plans

    def _plan_split(self, census: Census) -> SplitPlan:
        o, rows, size, names = self.options, census.rows, census.size, sorted(census.cells)
        check_limit("classes", len(names), "max_classes", o.max_classes)
        if o.label and not names:
            raise DataError(f"no example has a value for {o.label!r}.")
        before = {name: int(census.cells[name][1].sum()) for name in names}
        after = class_targets(before, o)
        for name in names:
            most = -(-after[name] // before[name])
            check_limit(
                f"copies of one example of class {name!r}", most, "max_copies", o.max_copies
            )
        total = rows + sum(after.values()) - sum(before.values())
        mean_copies = (census.repeats if o.repeats else total) / rows

        # Copies are made in their bucket, but synthetic examples have to get there.
        shuffled = size if o.method == "copy" else int(size * max(mean_copies, 1))
        buckets = min(CELLS, shuffled // self.sizes.group + 1)
        counts = np.zeros((len(names) + 1, buckets), np.int64)
        for code, name in enumerate(names):
            cells, found = census.cells[name]
            np.add.at(counts[code], cells * buckets // CELLS, found)
        had, has = np.array([*before.values(), 1]), np.array([*after.values(), 1])
        copied = has if o.method == "copy" else np.minimum(had, has)
        quota = Quota(names, had, has, copied, np.cumsum(counts, axis=1) - counts)
        return SplitPlan(buckets, mean_copies, int(size * mean_copies), quota, census.sequential)

    def _scatter(self, element: tuple[HashedBlock | Block, dict[str, SplitPlan]]) -> Iterator[Any]:
        rows, plans = element
        if isinstance(rows, Block):
            block = self._weighted(rows, np.ones(len(rows)))
            first = as_arrow(records_of(block))[0].as_py()
            yield Sent(BUCKETS, f"{block.split}/unchanged/{zlib.crc32(first)}", block)
            return
        plan = plans[rows.block.split]
        records = records_of(self._weighted(rows.block, self._weights(rows, plan.quota)))
        yield from self._send_records(rows, as_arrow(records), plan)

    def _weights(self, rows: HashedBlock, quota: Quota) -> np.ndarray:
        if self.options.repeats:
            return 1 / np.where(rows.amount > 0, rows.amount, 1)
        return class_weights(quota.before, quota.after)[quota.codes_of(rows)]

    def _send_records(
        self, rows: HashedBlock, records: pa.Array, plan: SplitPlan
    ) -> Iterator[Sent]:
        amount, quota = rows.amount, plan.quota
        if self.options.repeats:
            least = amount.astype(np.int64)
        else:
            amount = quota.codes_of(rows)
            least = (quota.copied // quota.before)[amount]
        ways = np.ceil(least / (_SPREAD_ABOVE * max(plan.mean_copies, 1)))
        ways = ways.clip(1, plan.buckets).astype(np.int64)
        row, way = np.repeat(np.arange(len(ways)), ways), places_within(ways)
        home = part_of(rows.hashes, plan.buckets)
        bucket = (home[row] + way * plan.buckets // ways[row]) % plan.buckets
        extra = (least[row] + way) // ways[row] - least[row] * (way == 0)
        records = records.take(row) if len(row) > len(records) else records
        piece = BucketRows(records, rows.hashes[row], amount[row], way == 0, extra)
        yield from self._route(BUCKETS).send(
            piece.to_table(), bucket, plan.buckets, rows.block.split
        )

    def _weighted(self, block: Block, weights: np.ndarray) -> Block:
        if not (name := self.options.weight_feature):
            return block
        table = table_of(block)
        table = table.with_columns({name: times_existing(name, table[name], weights)})
        if block._sequential:
            records = sequence_examples.with_context(block.to_records(), table)
            return Block(block.split, None, records, True)
        return Block(block.split, None, records_of(Block(block.split, table)))

    def _emit(self, group: Group) -> Iterator[Block | Counters]:
        if isinstance(group.values[0], Block):
            yield Counters().add("rows_handled", count=sum(map(len, group.values)))
            yield from group.values
            return

        split = address_of(group).channel
        records, order, copies, counters = self._decide(group)
        yield counters

        # Each shard gets an even share of every example's copies.
        size = int(sizes_of(records)[order] @ copies)
        shards = (size + 16 * int(copies.sum())) // self.sizes.shard + 1
        random = self._random(group)
        phase = random.integers(shards, size=len(copies))
        for shard in range(shards):
            share = ((shard + 1) * copies + phase) // shards - (shard * copies + phase) // shards
            chosen = random.permutation(np.repeat(np.arange(len(copies)), share))
            yield Block(split, None, records.take(order[chosen]), group.plan[split].sequential)

    def _decide(self, group: Group) -> tuple[pa.Array, np.ndarray, np.ndarray, Counters]:
        """Returns a bucket's records, their order by hash, and in that order their copies."""
        split, number = address_of(group)
        quota = group.plan[split].quota
        quota = quota._replace(first_rank=quota.first_rank[:, number])
        arrived = BucketRows.of(Table.concat(tables_of(group)))
        order = np.argsort(arrived.hashes, kind="stable")
        # The records stay where they are until they are copied.
        rows = BucketRows(arrived.records, *(numbers[order] for numbers in arrived[1:]))
        copies = rows.extra.copy()
        copies[rows.home] += self._copies(rows.hashes[rows.home], rows.amount[rows.home], quota)
        return rows.records, order, copies, self._counters(split, rows, copies, quota)

    def _random(self, group: Group) -> np.random.Generator:
        return np.random.default_rng([self.options.seed % 2**64, zlib.crc32(group.key.encode())])

    def _copies(self, hashes: np.ndarray, amount: np.ndarray, quota: Quota) -> np.ndarray:
        if self.options.repeats:
            draws = uniform(hashes, ranks_within(hashes))
            return copies_by_chance(tf.constant(amount), tf.constant(draws)).numpy()
        rank = quota.first_rank[amount] + ranks_within(amount)
        counts = (tf.constant(count[amount]) for count in (quota.before, quota.copied))
        return copies_by_rank(tf.constant(rank), *counts).numpy()

    def _counters(self, split: str, rows: BucketRows, copies: np.ndarray, quota: Quota) -> Counters:
        counters = Counters().add("rows_handled", count=rows.home.sum())
        reason = "examples_with_no_repeats" if self.options.repeats else "examples_undersampled"
        counters.add("dropped", reason, count=(rows.home & (copies == 0)).sum())
        if self.options.label:
            before = np.bincount(rows.amount[rows.home], minlength=len(quota.before))
            after = np.bincount(rows.amount, copies, minlength=len(quota.before))
            for code, name in enumerate(quota.classes):
                counters.add("classes", split, name, "before", count=before[code])
                counters.add("classes", split, name, "after", count=after[code])
            counters.add("unlabelled", count=before[-1])
        return counters

    def summarize(self, counters: Counters) -> Summary:
        classes = {
            split: {name: {"before": 0, "after": 0, **counts} for name, counts in found.items()}
            for split, found in counters.counts_under("classes").items()
        }
        for split, found in classes.items():
            planned = class_targets({name: c["before"] for name, c in found.items()}, self.options)
            if planned != {name: counts["after"] for name, counts in found.items()}:
                raise DataError(f"split {split!r} has wrong counts: the Beam runner lost work.")
        return Summary(
            {"classes": classes, "unlabelled": counters.counts["unlabelled",]},
            charts=[charts.bars(f"Classes in {split}", found) for split, found in classes.items()],
            roles=self._roles(),
            fitted={"classes": classes},
            schema=self._output_schema(counters.input_schema),
        )

    def _roles(self) -> dict[str, FeatureRole]:
        o, roles = self.options, {}
        # If there are labels already, the classes may be those of an input, such as a region.
        if o.label and not self.upstream.recipe.with_role("answer"):
            roles[o.label] = FeatureRole("answer")
        if o.repeats and o.repeats not in self.upstream.recipe.with_role("answer"):
            roles[o.repeats] = FeatureRole("ignored")
        if o.weight_feature:
            roles[o.weight_feature] = FeatureRole("weight")
        return roles

    def _output_schema(self, schema: Schema) -> Schema:
        """Derives the output's schema from the input's, which saves decoding the records again."""
        if not (weight := self.options.weight_feature) or not schema.rows:
            return schema
        added = {weight: FeatureSchema("float", (1, 1), schema.rows)}
        return Schema(schema.rows, {**schema.features, **added})


def times_existing(name: str, existing: Column, weights: np.ndarray) -> Column:
    """Multiplies new weights by those that the examples have already."""
    numbers, missing = _numbers(name, existing)
    return Column.of((weights * np.where(missing, 1, numbers)).astype(np.float32))


def _numbers(name: str, column: Column) -> tuple[np.ndarray, np.ndarray]:
    if column.kind == "text":
        raise DataError(f"feature {name!r} should be a number, but is text.")
    filled, missing = single_values(name, column)
    return filled.numpy().astype(np.float64), missing
