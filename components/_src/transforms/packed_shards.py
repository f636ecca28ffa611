"""Deals packed records to shards, so that the beginning of each is a fair sample of all windows.

A reader that can hold only the beginnings of some shards then still sees all sequences and times.
"""

import functools
import hashlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tfx_sequences._src.columnar.columns import Column, Table
from tfx_sequences._src.engine.counters import Counters, merge_by_key
from tfx_sequences._src.engine.routing import Route, address_of, tables_of
from tfx_sequences._src.engine.stages import Barrier, Each, Group, Sent, Stage
from tfx_sequences._src.packed.block import PackedBlock
from tfx_sequences._src.packed.layout import Layout
from tfx_sequences._src.packed.records import from_records, to_records

_RECORD, _DRAW = "record", "draw"
# Steps of this size spread any number of consecutive records evenly over [0, 1).
_GOLDEN_STEP = (5**0.5 - 1) / 2


class _Share(NamedTuple):
    """The bytes of some records of one split and layout."""

    split: str
    layout: Layout
    size: int


def dealing_stages(route: Route, shard_bytes: int) -> list[Stage]:
    """Returns stages that turn packed blocks into others, with the same records."""
    return [
        Each(_encode),
        Barrier(_total_sizes, _added),
        Each(functools.partial(_deal, route, shard_bytes)),
        *route.stages(),
        Each(_join),
    ]


def _encode(block: PackedBlock) -> Iterator[tuple[tuple[str, Table], dict[str, _Share]]]:
    """Gives each record a *draw* in [0, 1), which is its place in its shard."""
    layout, records = block.pack.layout, to_records(block.pack)
    start = int.from_bytes(hashlib.sha256(records[0].as_py()).digest()[:6], "big") / 2**48
    draws = (start + _GOLDEN_STEP * np.arange(len(records))) % 1
    table = Table(len(records), {_RECORD: Column.of(records), _DRAW: Column.of(draws)})
    channel = f"{block.split} {hashlib.sha256(layout.header).hexdigest()[:16]}"
    yield (channel, table), {channel: _Share(block.split, layout, records.nbytes)}


def _added(parts: list[dict[str, _Share]]) -> list[dict[str, _Share]]:
    return [merge_by_key(parts, lambda some: some[0]._replace(size=sum(s.size for s in some)))]


def _total_sizes(counters: Counters, parts: list[dict[str, _Share]]) -> dict[str, _Share]:
    return _added(parts)[0]


def _deal(
    route: Route, shard_bytes: int, element: tuple[tuple[str, Table], dict[str, _Share]]
) -> Iterator[Sent]:
    """Gives the records to the shards in turn."""
    (channel, table), shares = element
    count = shares[channel].size // shard_bytes + 1
    first = int(table[_DRAW].numpy()[0] * count)
    return route.send(table, (first + np.arange(table.rows)) % count, count, channel)


def _join(group: Group) -> Iterator[PackedBlock]:
    table = Table.concat(tables_of(group))
    split, layout, _ = group.plan[address_of(group).channel]
    records = table[_RECORD].values.take(np.argsort(table[_DRAW].numpy()))
    yield PackedBlock(split, from_records(layout, records))
