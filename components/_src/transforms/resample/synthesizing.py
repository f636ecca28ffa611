"""Resamples by adding synthetic examples, with SMOTE or jitter.

Each class that grows is dealt into *groups* by the hash of its examples' values. A group's size
follows from the data alone, so neither sharding nor memory settings change who meets whom. What a
group makes is then shuffled into the same buckets as the originals.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc
import tensorflow as tf

from tfx_sequences._src.columnar.block import Block, records_of, table_of
from tfx_sequences._src.columnar.buffer import as_arrow
from tfx_sequences._src.columnar.columns import HIDDEN, Column, Table, grouped
from tfx_sequences._src.columnar.exact_sums import ExactMoments, moments_by_group
from tfx_sequences._src.columnar.schema import Schema
from tfx_sequences._src.engine.counters import SAMPLES, Counters
from tfx_sequences._src.engine.operation import Summary
from tfx_sequences._src.engine.routing import address_of, tables_of
from tfx_sequences._src.engine.stages import Barrier, Each, Group, Sent, Stage
from tfx_sequences._src.errors import DataError, prefixed
from tfx_sequences._src.options.window import AMOUNTS
from tfx_sequences._src.recipe.inheritance import check_not_categorical
from tfx_sequences._src.recipe.stored import INPUT_ROLES, FeatureRole, role_by_name
from tfx_sequences._src.report import charts
from tfx_sequences._src.tf_ops.resample import class_weights, copies_by_rank
from tfx_sequences._src.transforms.normalize import PooledMeasures
from tfx_sequences._src.transforms.resample.copying import (
    BUCKETS,
    CELLS,
    BucketRows,
    Census,
    Copying,
    HashedBlock,
    SplitPlan,
    condense,
    part_of,
)
from tfx_sequences._src.transforms.resample.points import FeatureValues, Followers, Points

_GROUP_EXAMPLES, _GROUP_BYTES, _LEAST_GROUP_EXAMPLES = 10_000, 64 << 20, 64
_MOST_VALUES_DRAWN = 256
_GROUPS = "groups"  # The name of the shuffle.
_HASH = HIDDEN + "hash"
_CLASS = "/class "  # Between a split and a class's code, in the channel of a group.


class _Features(NamedTuple):
    """What becomes of the features in a synthetic example. All others are copied from its source.

    Attributes:
        changed: The features that are measured and moved.
        following: The features that SMOTE moves by the same fraction.
        classes: The categorical labels, for which SMOTE takes the nearer example's.
        whole: The features whose values in the split are all whole numbers.
    """

    changed: list[str]
    following: list[str]
    classes: list[str]
    whole: set[str]


class _Growth(NamedTuple):
    """How one class grows.

    Attributes:
        name, code: The class, and its index in the quota.
        group_size: The most examples that a group has on average.
        first_rank: The rank in the class of each group's first example.
        spreads: The standard deviation of each changed feature, or 0 if it is constant.
    """

    split: str
    name: str
    code: int
    group_size: int
    first_rank: np.ndarray
    spreads: dict[str, float]
    features: _Features


class Synthesizing(Copying):
    def _stages(self) -> list[Stage]:
        return [
            Each(self._measure),
            Barrier(self._plan, condense),
            Each(self._deal),
            *self._route(_GROUPS).stages(),
            Each(self._synthesize),
            *self._route(BUCKETS).stages(),
            Each(self._emit),
        ]

    def _role(self, name: str) -> FeatureRole:
        known = self.upstream.recipe.features.get(name)
        return known.feature_role if known else role_by_name(name)

    def _changes(self, name: str, kind: str | None) -> bool:
        o = self.options
        if o.features is not None:
            return kind == "float" and name in o.features
        is_input = self._role(name).role in INPUT_ROLES and name not in (o.label, o.weight_feature)
        return kind == "float" and is_input and not self._role(name).vocabulary

    def _values(self, table: Table, name: str) -> FeatureValues:
        role = self._role(name).role
        may_be_history = role == "static" and name not in self.upstream.recipe.features
        return FeatureValues.of(table, name, padded=role == "history" or may_be_history)

    def _measure(self, block: Block) -> Iterator[Any]:
        if block._sequential:
            raise DataError(f'method="{self.options.method}" cannot change SequenceExamples.')
        table = table_of(block)
        ((rows, census),) = self._count(block)
        if census:
            yield _fractions(block.split, table)
            codes, count, moments = rows.amount + 1, len(rows.classes) + 1, {}
            for name, column in table.features.items():
                if self._changes(name, column.kind) and len(column.values):
                    numbers, valid = self._values(table, name)
                    group = np.repeat(codes, valid.sum(axis=1))
                    found = moments_by_group(numbers[valid], group, count)[1:]
                    moments.update({(c, name): m for c, m in zip(rows.classes, found, strict=True)})
            totals = np.bincount(codes, _value_bytes(table), count)[1:].astype(np.int64).tolist()
            sizes = dict(zip(rows.classes, totals, strict=True))
            census = {block.split: census[block.split]._replace(moments=moments, value_bytes=sizes)}
        yield rows, census

    def _plan(self, counters: Counters, censuses: list[dict[str, Census]]) -> dict[str, SplitPlan]:
        (totals,) = condense(censuses)
        plans = super()._plan(counters, [totals])
        for split, plan in plans.items():
            quota, features, growths = plan.quota, self._features(counters, split), {}
            for code, name in enumerate(quota.classes):
                if quota.after[code] > quota.before[code]:
                    with prefixed(f"split {split!r}"):
                        growths[code] = self._growth(split, name, code, totals[split], features)
                    counters.add("groups", split, name, count=len(growths[code].first_rank))
            plans[split] = plan._replace(growths=growths)
        return plans

    def _features(self, counters: Counters, split: str) -> _Features:
        o, schema = self.options, counters.input_schema
        changed = self._changed(schema)
        following: list[str] = []
        classes: list[str] = []
        for name in sorted(schema.features.keys() - {*changed, o.label, o.weight_feature}):
            (role, source, vocabulary), kind = self._role(name), schema[name].kind
            if source in schema.features and self._role(source).role in INPUT_ROLES:
                if source in changed:  # A feature's future goes where its history goes.
                    following.append(name)
            elif role == "answer":
                is_number = kind == "float" or (kind == "int" and self._is_amount(name))
                (following if is_number and not vocabulary else classes).append(name)
        whole = schema.features.keys() - counters.counts_under("fractions", split).keys()
        return _Features(changed, following, classes, whole)

    def _is_amount(self, name: str) -> bool:
        """Checks whether an integer label is a target or an amount, and so is no class number."""
        windows = self.upstream.recipe.window_options
        is_label = windows and windows.label_name == name
        return bool(
            (windows and is_label and windows.label_reduce in AMOUNTS) or self._role(name).future_of
        )

    def _changed(self, schema: Schema) -> list[str]:
        o = self.options
        check_not_categorical(self.upstream.recipe, o.features or (), "changed")
        for name in o.features or ():
            if schema[name].kind != "float":
                raise DataError(
                    f"features: {name!r} is {schema[name].kind or 'empty'}, and only floats can be "
                    "changed. Leave it out, or make it a float."
                )
        names = sorted(n for n, found in schema.features.items() if self._changes(n, found.kind))
        if not names and schema.rows:
            raise DataError(
                f'method="{o.method}" changes floats, and no input is one. Pass method="copy", or '
                "make a feature a float."
            )
        return names

    def _growth(
        self, split: str, name: str, code: int, total: Census, features: _Features
    ) -> _Growth:
        by_cell = np.bincount(*total.cells[name], CELLS).astype(np.int64)
        examples = int(by_cell.sum())
        if examples == 1 and self.options.method == "smote":
            raise DataError(
                f"class {name!r} has one example, so SMOTE has no neighbour for it. Pass "
                'method="jitter" or "copy", or leave the class as it is, with counts.'
            )
        fitting = _GROUP_BYTES * examples // total.value_bytes[name]
        group_size = min(max(fitting, _LEAST_GROUP_EXAMPLES), _GROUP_EXAMPLES)
        groups = min(-(-examples // group_size), CELLS)
        by_group = np.bincount(np.arange(CELLS) * groups // CELLS, by_cell).astype(np.int64)
        moments = [total.moments.get((name, n), ExactMoments()) for n in features.changed]
        measures = PooledMeasures(moments, integer=False)
        stds = np.where(measures.is_flat, 0, measures.std)[:, 0].tolist()
        spreads = dict(zip(features.changed, stds, strict=True))
        first_rank = np.cumsum(by_group) - by_group
        return _Growth(split, name, code, group_size, first_rank, spreads, features)

    def _deal(self, element: tuple[HashedBlock | Block, dict[str, SplitPlan]]) -> Iterator[Sent]:
        yield from self._scatter(element)
        rows, plans = element
        if isinstance(rows, Block):
            return
        plan, route = plans[rows.block.split], self._route(_GROUPS)
        for code, of_class in grouped(plan.quota.codes_of(rows)):
            if growth := plan.growths.get(code):
                hashes, count = rows.hashes[of_class], len(growth.first_rank)
                table = table_of(rows.block).take(of_class).with_columns({_HASH: Column.of(hashes)})
                channel = f"{growth.split}{_CLASS}{code}"
                yield from route.send(table, part_of(hashes, count), count, channel)

    def _synthesize(self, group: Group) -> Iterator[Any]:
        channel, number = address_of(group)
        split, _, code = channel.rpartition(_CLASS)
        plan, table = group.plan[split], Table.concat(tables_of(group))
        quota, growth = plan.quota, plan.growths[int(code)]
        order = np.argsort(table[_HASH].numpy(), kind="stable")
        ranks = tf.constant(growth.first_rank[number] + np.arange(table.rows))
        more = copies_by_rank(ranks, quota.before[growth.code], quota.after[growth.code]) - 1
        random = self._random(group)
        # Identical examples share a hash, and can make a group far larger than was planned.
        count = table.rows // (2 * growth.group_size) + 1
        for part in np.array_split(np.arange(table.rows), count):
            sources = table.take(order[part])
            yield from self._made_from(sources, more.numpy()[part], growth, plan, random)

    def _made_from(
        self, table: Table, more: np.ndarray, growth: _Growth, plan: SplitPlan, random: Any
    ) -> Iterator[Any]:
        """Makes `more` synthetic examples from each row, and sends them to their buckets."""
        o = self.options
        changed, following, classes, whole = growth.features
        points = Points({n: self._values(table, n) for n in changed}, growth.spreads, whole)
        following = [name for name in following if len(table[name].values)]
        followers = Followers({n: self._values(table, n) for n in following}, whole)
        neighbors = points.nearest(o.neighbors) if o.method == "smote" else None
        ends = np.cumsum(more)
        for start in range(0, ends[-1], growth.group_size):
            numbers = np.arange(start, min(start + growth.group_size, ends[-1]))
            first = np.searchsorted(ends, numbers, side="right")
            examples, drawn = table.take(first), {"source": points.numbers[first]}
            if neighbors is not None:
                second = neighbors[first, random.integers(neighbors.shape[1], size=len(first))]
                drawn["neighbour"] = points.numbers[second]
                # Inputs stay where they are if their labels cannot go with them.
                way = random.random(len(first)) * followers.can_follow(first, second)
                made = points.between(first, second, way)
                present = [name for name in classes if name in table.columns]
                nearer = table.select(present).take(np.where(way > 0.5, second, first))
                examples = followers.written_into(examples, first, second, way)
                examples = examples.with_columns(nearer.columns)
            else:
                made = points.near(first, random.normal(0, o.noise, drawn["source"].shape))
            hashes = random.integers(2**64, size=len(first), dtype=np.uint64)
            yield _samples(growth, hashes, points.places, {**drawn, "synthetic": made})
            yield from self._to_buckets(points.written_into(examples, made), hashes, growth, plan)

    def _to_buckets(
        self, table: Table, hashes: np.ndarray, growth: _Growth, plan: SplitPlan
    ) -> Iterator[Sent]:
        weight = class_weights(plan.quota.before, plan.quota.after)[growth.code]
        block = self._weighted(Block(growth.split, table), np.full(table.rows, weight))
        records, ones = as_arrow(records_of(block)), np.ones(table.rows, np.int64)
        piece = BucketRows(records, hashes, ones * growth.code, home=ones == 0, extra=ones)
        buckets = part_of(hashes, plan.buckets)
        return self._route(BUCKETS).send(piece.to_table(), buckets, plan.buckets, growth.split)

    def summarize(self, counters: Counters) -> Summary:
        summary = super().summarize(counters)
        synthetic = {
            split: {n: added for n, c in found.items() if (added := c["after"] - c["before"]) > 0}
            for split, found in summary.figures["classes"].items()
        }
        statistics = {
            **summary.figures,
            "synthetic": synthetic,
            "features_changed": self._changed(counters.input_schema),
            "groups": counters.counts_under("groups"),
        }
        drawn = [chart for _, some in sorted(counters.samples.items()) for _, chart in some]
        return summary._replace(figures=statistics, charts=[*summary.charts, *drawn])


def _samples(
    growth: _Growth, hashes: np.ndarray, places: Mapping[str, slice], drawn: Mapping[str, Any]
) -> Counters:
    """Charts the examples with the least hashes: their widest feature, or all single numbers."""
    name = max(places, key=lambda name: places[name].stop - places[name].start)
    place, axes = places[name], ("step", name)
    if place.stop - place.start == 1:
        place, axes = slice(None), ("feature, in the order of their names", "")
    title = f"A synthetic example of class {growth.name} in {growth.split}"
    samples = []
    for row in np.argsort(hashes)[:SAMPLES]:
        series = {n: found[row, place][:_MOST_VALUES_DRAWN].tolist() for n, found in drawn.items()}
        samples.append((int(hashes[row]), charts.lines(title, series, axes=axes)))
    return Counters(samples={("synthetic", growth.split): samples})


def _fractions(split: str, table: Table) -> Counters:
    """Counts the values that are not whole. Integers with an empty cell arrive as floats."""
    counters = Counters()
    for name, column in table.features.items():
        if column.kind == "float":
            values = column.numpy()
            counters.add("fractions", split, name, count=(values > np.floor(values)).sum())
    return counters


def _value_bytes(table: Table) -> np.ndarray:
    """Measures each row's values, whose size, unlike a record's, no encoder affects."""

    def of(column: Column) -> np.ndarray:
        if column.kind != "text":
            return 8 * column.lengths
        running = np.cumsum(np.append(0, pc.binary_length(column.values).to_numpy()))
        return np.diff(running[column.offsets]) + 8 * column.lengths

    return np.sum([of(column) for column in table.features.values()], axis=0)
