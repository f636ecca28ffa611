"""Writes packed windows, so that every shard holds stretches of all sequences and all times.

A reader that can hold only the beginnings of some shards then still has a fair sample of all rows.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tfx_sequences._src.columnar.columns import Column, Table
from tfx_sequences._src.columnar.hashing import uniform
from tfx_sequences._src.engine.counters import Counters, merge_by_key
from tfx_sequences._src.engine.routing import Route, address_of, tables_of
from tfx_sequences._src.engine.stages import Barrier, Each, Group, Sent, Stage
from tfx_sequences._src.packed.block import PackedBlock
from tfx_sequences._src.packed.layout import Layout
from tfx_sequences._src.packed.records import from_records, in_stretches, to_records
from tfx_sequences._src.sequences.order import KEY, TIME
from tfx_sequences._src.transforms.window.mixing import Chosen

_RECORD, _DRAW = "record", "draw"
# Steps of this size spread any number of consecutive records evenly over [0, 1).
_GOLDEN_STEP = (5**0.5 - 1) / 2


class _Stretches(NamedTuple):
    """Consecutive records of one split, with the draw that orders each in its shard."""

    split: str
    table: Table


class _Shards(NamedTuple):
    layout: Layout
    by_split: dict[str, int]


def packing_stages(route: Route, shard_bytes: int) -> list[Stage]:
    """Returns the stages from `Chosen` to packed blocks."""
    return [
        Each(_pack),
        Barrier(functools.partial(_count_shards, shard_bytes)),
        Each(functools.partial(_deal, route)),
        *route.stages(),
        Each(_join),
    ]


def _pack(chosen: Chosen) -> Iterator[tuple[_Stretches, tuple[Layout, dict[str, int]]]]:
    windows = chosen.windows
    keys, times = windows.table[KEY].numpy(), windows.table[TIME].numpy().view(np.int64)
    for split, of_split in chosen.by_split.items():
        for last in np.array_split(of_split, -(-len(of_split) // chosen.per_shard)):
            pack = in_stretches(windows.pack(last))
            records = to_records(pack)
            start = uniform(keys[last[:1]], times[last[:1]])
            draws = (start + _GOLDEN_STEP * np.arange(len(records))) % 1
            table = Table(len(records), {_RECORD: Column.of(records), _DRAW: Column.of(draws)})
            yield _Stretches(split, table), (pack.layout, {split: records.nbytes})


def _count_shards(
    shard_bytes: int, counters: Counters, packs: list[tuple[Layout, dict[str, int]]]
) -> _Shards:
    layout, sizes = packs[0][0], [size for _, size in packs]
    assert all(other.header == layout.header for other, _ in packs)
    return _Shards(layout, merge_by_key(sizes, lambda some: sum(some) // shard_bytes + 1))


def _deal(route: Route, element: tuple[_Stretches, _Shards]) -> Iterator[Sent]:
    """Gives the records to the shards in turn."""
    (split, table), shards = element
    count = shards.by_split[split]
    first = int(table[_DRAW].numpy()[0] * count)
    return route.send(table, (first + np.arange(table.rows)) % count, count, split)


def _join(group: Group) -> Iterator[PackedBlock]:
    table = Table.concat(tables_of(group))
    records = table[_RECORD].values.take(np.argsort(table[_DRAW].numpy()))
    yield PackedBlock(address_of(group).channel, from_records(group.plan.layout, records))
