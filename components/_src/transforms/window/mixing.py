"""Writes windows in a mixed order, within each shard or across all of them.

Each window has a *draw* in [0, 1), made from its key and its place. Shards are in order of draw.

Neighbouring windows share most of their values, and if each lay anywhere, the files would be ten
times as large. So a few form a *bundle* with one draw, and as many bundles as gzip can see at once
take turns.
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
from tfx_sequences._src.sequences.order import KEY, TIME
from tfx_sequences._src.transforms.window.windows import Windows

_DRAW = HIDDEN + "draw"
_BUNDLE = 8
_GZIP_SEES_BYTES = 6500  # At its fastest level, it finds few repeats that lie further back.
_BYTES_WORTH_BUNDLING = range(512, 12_000)  # Of a window.
_FEWEST_BUNDLED = 4096  # Windows. Fewer take little space, and would be mixed badly.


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
    windows = chosen.windows
    keys, times = windows.table[KEY].numpy(), windows.table[TIME].numpy().view(np.uint64)
    for split, last in chosen.by_split.items():
        places = windows.position[last]  # These tell tied rows apart.
        draws = uniform(keys[last] + scramble(times[last]), places)
        if _is_worth_bundling(chosen, len(last)):
            order = _in_bundles(draws, max(_GZIP_SEES_BYTES // chosen.window_bytes, 2))
        else:
            order = np.argsort(draws)
        for part in np.array_split(order, -(-len(last) // chosen.per_shard)):
            yield split, windows.assemble(last[part]), draws[part]


def _is_worth_bundling(chosen: Chosen, count: int) -> bool:
    o = chosen.windows.options
    overlap = 2 * o.shift <= o.length and o.dilation == 1
    is_large = count >= _FEWEST_BUNDLED and chosen.window_bytes in _BYTES_WORTH_BUNDLING
    return overlap and is_large and not o.shuffle


def _in_bundles(draws: np.ndarray, turns: int) -> np.ndarray:
    """Orders the first windows of `turns` bundles, then their second ones, and so on."""
    bundle, member = np.divmod(np.arange(len(draws)), _BUNDLE)
    rank = np.argsort(np.argsort(draws[::_BUNDLE]))[bundle]
    return np.lexsort((rank, member, rank // turns))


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
