"""Resampling that adds synthetic examples: SMOTE and jitter.

Each class that grows is dealt into *groups* by the hash of its examples' values. A group's size
follows from the data alone, so neither sharding nor memory settings change who meets whom. What a
group makes is then shuffled into the same buckets as the originals.
"""

import collections
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc
import tensorflow as tf

from tfx_sequences._src.engine.stages import Barrier, Each, Shuffle, Stage
from tfx_sequences._src.engine.tally import SAMPLES, Tally
from tfx_sequences._src.errors import DataError, prefixed
from tfx_sequences._src.operations.moments import Moments, PooledMeasures, moments_by_group
from tfx_sequences._src.operations.resampling.copying import Copying
from tfx_sequences._src.operations.resampling.plan import (
    CELLS,
    Census,
    Piece,
    Rows,
    SplitPlan,
    part_of,
)
from tfx_sequences._src.operations.resampling.points import Points, Values
from tfx_sequences._src.ops.resample import class_weights, copies_by_rank
from tfx_sequences._src.recipe.roles import INPUT_ROLES, part_by_name
from tfx_sequences._src.records.block import Block, table_of
from tfx_sequences._src.records.columns import Column, Table, grouped
from tfx_sequences._src.records.layout import Layout
from tfx_sequences._src.report import charts

_GROUP_EXAMPLES, _GROUP_BYTES, _LEAST_GROUP_EXAMPLES = 10_000, 64 << 20, 64
_MOST_VALUES_DRAWN = 256


class _Measures(NamedTuple):
    """A block's census, and for each class its features' moments and its values' bytes."""

    census: Census
    moments: dict[str, dict[str, Moments]]
    size: dict[str, int]


class _Growth(NamedTuple):
    """How one class grows.

    Attributes:
        code: its place in the quota.
        group_size: the examples in a group, on average at most.
        first_rank: of each group's first example in the class.
        spreads: the standard deviation of each feature that is changed.
    """

    code: int
    group_size: int
    first_rank: np.ndarray
    spreads: dict[str, float]


class _Plans(NamedTuple):
    splits: dict[str, SplitPlan]
    growths: dict[tuple[str, str], _Growth]  # By split and class.


class _Sources(NamedTuple):
    """Examples on their way to a group."""

    table: Table
    hashes: np.ndarray
    split: str
    group: int
    growth: _Growth
    plan: SplitPlan


class Synthesizing(Copying):
    def _stages(self) -> list[Stage]:
        return [
            Each(self._measure),
            Barrier(self._plan_growth),
            Each(self._deal),
            Shuffle(),
            Each(self._synthesize),
            Shuffle(),
            Each(self._emit),
        ]

    def _role(self, name: str) -> str:
        known = self.input_recipe.features.get(name)
        return known.role if known else part_by_name(name).role

    def _changes(self, name: str, kind: str | None) -> bool:
        o = self.options
        if o.features is not None:
            return kind == "float" and name in o.features
        is_input = self._role(name) in INPUT_ROLES and name not in (o.label, o.weight_feature)
        return kind == "float" and is_input

    def _values(self, table: Table, name: str) -> Values:
        known = self.input_recipe.features.get(name)
        return Values.of(table, name, padded=known is None or known.role == "history")

    def _measure(self, block: Block) -> Iterator[tuple[Rows | Block, _Measures | None]]:
        if block._sequential:
            raise DataError(f'method="{self.options.method}" cannot change SequenceExamples.')
        table = table_of(block)
        for rows, census in self._count(block):
            if census is None:
                yield rows, None
                continue
            codes, classes = rows.amount + 1, len(rows.classes) + 1
            moments: dict[str, dict[str, Moments]] = {name: {} for name in rows.classes}
            for name, column in table.features.items():
                if self._changes(name, column.kind) and len(column.values):
                    numbers, valid = self._values(table, name)
                    group = np.repeat(codes, valid.sum(axis=1))
                    found = moments_by_group(numbers[valid], group, classes)
                    for class_name, of_class in zip(rows.classes, found[1:], strict=True):
                        moments[class_name][name] = of_class
            sizes = np.bincount(codes, _value_bytes(table), classes)[1:].astype(np.int64).tolist()
            yield rows, _Measures(census, moments, dict(zip(rows.classes, sizes, strict=True)))

    def _plan_growth(self, tally: Tally, measures: list[_Measures | None]) -> _Plans:
        plans = self._plan(tally, [found and found.census for found in measures])
        features = self._features(tally.input_layout)
        by_class = collections.defaultdict(list)
        for found in filter(None, measures):
            for name in found.size:
                by_class[found.census.split, name].append(found)
        growths = {}
        for split, plan in plans.items():
            quota = plan.quota
            for code, name in enumerate(quota.classes):
                if quota.after[code] > quota.before[code]:
                    with prefixed(f"split {split!r}"):
                        growths[split, name] = self._growth(
                            code, name, by_class[split, name], features
                        )
                    tally.add("groups", split, name, count=len(growths[split, name].first_rank))
        return _Plans(plans, growths)

    def _features(self, layout: Layout) -> list[str]:
        o = self.options
        for name in o.features or ():
            if layout[name].kind != "float":
                raise DataError(
                    f"features: {name!r} is {layout[name].kind or 'empty'}, and only floats can be "
                    "changed. Leave it out, or make it a float."
                )
        names = sorted(n for n, found in layout.features.items() if self._changes(n, found.kind))
        if not names and layout.rows:
            raise DataError(
                f'method="{o.method}" changes floats, and no input is one. Pass method="copy", or '
                "make a feature a float."
            )
        return names

    def _growth(self, code: int, name: str, parts: list[_Measures], features: list[str]) -> _Growth:
        by_cell = np.zeros(CELLS, np.int64)
        for part in parts:
            cells, found = part.census.cells[name]
            by_cell[cells] += found
        examples = int(by_cell.sum())
        if examples == 1 and self.options.method == "smote":
            raise DataError(
                f"class {name!r} has one example, so SMOTE has no neighbour for it. Pass "
                'method="jitter" or "copy", or leave the class as it is, with counts.'
            )
        fitting = _GROUP_BYTES * examples // sum(part.size[name] for part in parts)
        group_size = min(max(fitting, _LEAST_GROUP_EXAMPLES), _GROUP_EXAMPLES)
        groups = min(-(-examples // group_size), CELLS)
        by_group = np.bincount(np.arange(CELLS) * groups // CELLS, by_cell).astype(np.int64)
        moments = [
            sum((part.moments[name].get(feature, Moments()) for part in parts), Moments())
            for feature in features
        ]
        spreads = PooledMeasures(moments, integer=False).std.numpy()[:, 0].tolist()
        first_rank = np.cumsum(by_group) - by_group
        return _Growth(code, group_size, first_rank, dict(zip(features, spreads, strict=True)))

    def _deal(self, element: tuple[Rows | Block, _Plans]) -> Iterator[tuple[str, Any]]:
        rows, plans = element
        yield from self._scatter((rows, plans.splits))
        if isinstance(rows, Block):
            return
        split = rows.block.split
        for code, of_class in grouped(rows.amount + 1):
            if code and (growth := plans.growths.get((split, rows.classes[code - 1]))):
                groups = part_of(rows.hashes[of_class], len(growth.first_rank))
                for group, places in grouped(groups):
                    sent = of_class[places]
                    table, plan = table_of(rows.block).take(sent), plans.splits[split]
                    sources = _Sources(table, rows.hashes[sent], split, group, growth, plan)
                    yield f"{split}/class {growth.code}/{group}", sources

    def _synthesize(self, group: tuple[str, list[Any]]) -> Iterator[Any]:
        key, values = group
        if not isinstance(values[0], _Sources):  # Originals wait for the others in their bucket.
            yield from ((key, value) for value in values)
            return
        sources = values[0]
        growth, quota = sources.growth, sources.plan.quota
        order = np.argsort(np.concatenate([part.hashes for part in values]), kind="stable")
        table = Table.concat([part.table for part in values])
        ranks = tf.constant(growth.first_rank[sources.group] + np.arange(table.rows))
        added = copies_by_rank(ranks, quota.before[growth.code], quota.after[growth.code]) - 1
        random = np.random.default_rng([self.options.seed % 2**64, zlib.crc32(key.encode())])
        # Identical examples share a hash, and can make a group far larger than was planned.
        for part in np.array_split(
            np.arange(table.rows), table.rows // (2 * growth.group_size) + 1
        ):
            yield from self._made_from(
                table.take(order[part]), added.numpy()[part], sources, random
            )

    def _made_from(
        self, table: Table, added: np.ndarray, sources: _Sources, random: np.random.Generator
    ) -> Iterator[Any]:
        """So many synthetic examples from each of `table`, on their way to their buckets."""
        o, growth = self.options, sources.growth
        points = Points(
            {name: self._values(table, name) for name in growth.spreads}, growth.spreads
        )
        neighbors = points.nearest(o.neighbors) if o.method == "smote" else None
        ends = np.cumsum(added)
        for start in range(0, ends[-1], growth.group_size):
            numbers = np.arange(start, min(start + growth.group_size, ends[-1]))
            first = np.searchsorted(ends, numbers, side="right")
            drawn = {"source": points.numbers[first]}
            if neighbors is not None:
                second = neighbors[first, random.integers(neighbors.shape[1], size=len(first))]
                drawn["neighbour"] = points.numbers[second]
                made = points.between(first, second, random.random(len(first)))
            else:
                made = points.near(first, random.normal(0, o.noise, drawn["source"].shape))
            hashes = random.integers(2**64, size=len(first), dtype=np.uint64)
            yield _samples(sources, hashes, points.places, {**drawn, "synthetic": made})
            yield from self._to_buckets(
                points.written_into(table.take(first), made), hashes, sources
            )

    def _to_buckets(self, table: Table, hashes: np.ndarray, sources: _Sources) -> Iterator[Any]:
        plan, code = sources.plan, sources.growth.code
        weight = class_weights(plan.quota.before, plan.quota.after)[code]
        records = np.empty(table.rows, object)
        block = self._weighted(Block(sources.split, table), np.full(table.rows, weight))
        records[:] = block.to_records()
        for number, at in grouped(part_of(hashes, plan.buckets)):
            ones = np.ones(len(at), np.int64)
            piece = Piece(records[at], hashes[at], ones * code, home=ones == 0, extra=ones)
            yield f"{sources.split}/{number}", (piece, plan.quota.in_bucket(number), False)

    def figures(self, tally: Tally) -> dict[str, Any]:
        figures = super().figures(tally)
        synthetic = {
            split: {
                n: c["after"] - c["before"] for n, c in found.items() if c["after"] > c["before"]
            }
            for split, found in figures["classes"].items()
        }
        return {
            **figures,
            "synthetic": synthetic,
            "features_changed": self._features(tally.input_layout),
            "groups": tally.counts_under("groups"),
        }

    def charts(self, tally: Tally) -> list[dict[str, Any]]:
        found = [s for path in sorted(tally.samples) for s in tally.samples[path]]
        return super().charts(tally) + [
            charts.lines(sample.title, dict(sample.series), axes=sample.axes) for sample in found
        ]


class _Sample(NamedTuple):
    """A synthetic example for the report. Those with the least hashes are drawn."""

    hash: int
    title: str
    axes: tuple[str, str]
    series: list[tuple[str, list[float]]]


def _samples(
    sources: _Sources, hashes: np.ndarray, places: Mapping[str, slice], drawn: Mapping[str, Any]
) -> Tally:
    """The widest feature is shown, or all together if each is one number."""
    name = max(places, key=lambda name: places[name].stop - places[name].start)
    place, axes = places[name], ("step", name)
    if place.stop - place.start == 1:
        place, axes = slice(None), ("feature, in the order of their names", "")
    class_name = sources.plan.quota.classes[sources.growth.code]
    title = f"A synthetic example of class {class_name} in {sources.split}"
    samples = [
        _Sample(
            int(hashes[row]),
            title,
            axes,
            [
                (role, found[row, place][:_MOST_VALUES_DRAWN].tolist())
                for role, found in drawn.items()
            ],
        )
        for row in np.argsort(hashes)[:SAMPLES]
    ]
    return Tally(samples={("synthetic", sources.split): samples})


def _value_bytes(table: Table) -> np.ndarray:
    """The size of each row's values, which unlike its record's does not depend on the encoder."""

    def of(column: Column) -> np.ndarray:
        if column.kind != "text":
            return 8 * column.lengths
        running = np.cumsum(np.append(0, pc.binary_length(column.values).to_numpy()))
        return np.diff(running[column.offsets]) + 8 * column.lengths

    return np.sum([of(column) for column in table.features.values()], axis=0)
