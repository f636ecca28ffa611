"""Writes plain windows in a mixed order, within each shard or across all of them.

Each window has a *draw* in [0, 1), made from its key and its place. Shards are in order of draw.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tfx_sequences._src.columnar.block import Block
from tfx_sequences._src.columnar.columns import HIDDEN, Column, Table
from tfx_sequences._src.columnar.hashing import scramble, uniform
from tfx_sequences._src.engine.counters import Counters, merge_by_key
from tfx_sequences._src.engine.routing import Route, address_of, tables_of
from tfx_sequences._src.engine.stages import Barrier, Each, Group, Sent, Stage
from tfx_sequences._src.packed.bundling import mixed_order
from tfx_sequences._src.sequences.order import KEY, TIME
from tfx_sequences._src.transforms.window.windows import Windows

_DRAW = HIDDEN + "draw"


class Chosen(NamedTuple):
    """The windows that a range will write: their last rows by split, and how many fill a shard."""

    windows: Windows
    by_split: dict[str, np.ndarray]
    per_shard: int
    window_bytes: int


def writing_stages(route: Route | None) -> list[Stage]:
    """Returns the stages from `Chosen` to blocks. With a route, they mix across shards."""
    if not route:
        return [Each(_assemble)]
    dealing = Each(functools.partial(_deal, route))
    return [Each(_measure), Barrier(_count_shards), dealing, *route.stages(), Each(_join)]


def _batches(chosen: Chosen) -> Iterator[tuple[str, Table, np.ndarray]]:
    """Yields each shard's split, its windows in a mixed order, and their draws."""
    windows, o = chosen.windows, chosen.windows.options
    may_bundle = windows.shape.overlaps(o.shift) and not o.shuffle
    keys, times = windows.table[KEY].numpy(), windows.table[TIME].numpy().view(np.uint64)
    for split, last in chosen.by_split.items():
        places = windows.position[last]  # These tell tied rows apart.
        draws = uniform(keys[last] + scramble(times[last]), places)
        order = mixed_order(draws, chosen.window_bytes, may_bundle=may_bundle)
        for part in np.array_split(order, -(-len(last) // chosen.per_shard)):
            yield split, windows.pack(last[part]).table(), draws[part]


def _assemble(chosen: Chosen) -> Iterator[Block]:
    for split, table, _ in _batches(chosen):
        yield Block(split, table)


def _measure(chosen: Chosen) -> Iterator[tuple[Chosen, dict[str, float]]]:
    yield chosen, {split: len(last) / chosen.per_shard for split, last in chosen.by_split.items()}


def _count_shards(counters: Counters, by_range: list[dict[str, float]]) -> dict[str, int]:
    return merge_by_key(by_range, lambda shares: int(sum(shares)) + 1)


def _deal(route: Route, element: tuple[Chosen, dict[str, int]]) -> Iterator[Sent]:
    """Sends the windows to shards, each of which takes an equal interval of the draws."""
    chosen, shards = element
    for split, table, draws in _batches(chosen):
        table = table.with_columns({_DRAW: Column.of(draws)})
        yield from route.send(table, (draws * shards[split]).astype(np.int64), shards[split], split)


def _join(group: Group) -> Iterator[Block]:
    table = Table.concat(tables_of(group))
    order = np.argsort(table[_DRAW].numpy())
    yield Block(address_of(group).channel, Table(table.rows, table.features).take(order))
