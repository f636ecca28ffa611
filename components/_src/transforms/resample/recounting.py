"""Resamples packed windows, by changing the number of copies that each stands for.

The copies are decided as they are for plain windows. But in place of its record, a window sends a
*ticket* to its bucket, and the bucket sends that back to the window's pack with the count.
"""

import dataclasses
import hashlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tfx_sequences._src.columnar.block import Block
from tfx_sequences._src.columnar.buffer import from_offsets, offsets_and_data
from tfx_sequences._src.columnar.columns import Column, Table, places_within
from tfx_sequences._src.columnar.hashing import hash_rows
from tfx_sequences._src.engine.counters import Counters
from tfx_sequences._src.engine.operation import Summary
from tfx_sequences._src.engine.routing import address_of, tables_of
from tfx_sequences._src.engine.stages import Each, Group, Sent, Stage
from tfx_sequences._src.errors import DataError
from tfx_sequences._src.packed.block import TABLE_BYTES, PackedBlock
from tfx_sequences._src.packed.pack import Pack
from tfx_sequences._src.transforms.packed_shards import dealing_stages
from tfx_sequences._src.transforms.resample.copying import (
    Copying,
    HashedBlock,
    SplitPlan,
    times_existing,
)

_PACKS = "packs"  # The name of the shuffle.
_TICKET = np.dtype([("pack", np.int64), ("window", np.int64)])
_BYTES_SHUFFLED = 48  # For a window: its ticket, and what `BucketRows` has beside it.
_SPREAD_ABOVE = 2  # A record holds at most this many times the mean of copies.
_WINDOWS_AT_ONCE = 1 << 20
_PLACES_A_BUCKET = 4  # A bucket's windows come from a few packs, each with a place of its own.


class _Waiting(NamedTuple):
    """A pack that waits for its counts. Packs of the same `name` have the same windows."""

    name: int
    pack: Pack


class Recounting(Copying):
    TAKES_PACKS = True

    def _stages(self) -> list[Stage]:
        return [
            *super()._stages(),
            *self._route(_PACKS).stages(),
            Each(self._note_copies),
            *dealing_stages(self._route("shards"), self.sizes.block),
        ]

    def _count(self, block: Block) -> Iterator[Any]:
        if not isinstance(block, PackedBlock):
            raise DataError(
                "the schema changes the type of a feature, which packed windows cannot do here. "
                "Give the schema to SequenceWindower instead."
            )
        o, pack = self.options, block.pack
        if block.split not in o.splits:
            yield block, {}
            return
        hashes, amounts = [], []
        for table in pack.tables(TABLE_BYTES):
            hashes.append(hash_rows(table, o.seed))
            amounts.append(table.select([o.label or o.repeats or ""]))
        windows = pack.each_copy()
        table = Table.concat(amounts).take(windows)
        size = len(windows) * _BYTES_SHUFFLED
        yield self._counted(block, table, np.concatenate(hashes)[windows], size)

    def _scatter(self, element: tuple[Any, dict[str, SplitPlan]]) -> Iterator[Any]:
        rows, plans = element
        if not isinstance(rows, HashedBlock):
            name = _name_of(hash_rows(rows.pack.per_window))
            pack = self._with_weights(rows.pack, np.ones(len(rows.pack)))
            yield Counters().add("rows_handled", count=len(rows))
            yield Sent(_PACKS, f"{rows.split}/{name}", _Waiting(name, pack))
            return
        assert isinstance(rows.block, PackedBlock)
        split, pack, name = rows.block.split, rows.block.pack, _name_of(rows.hashes)
        plan = plans[split]
        pack = self._with_weights(pack, self._weights(rows, plan.quota)[pack.first_copies])
        yield Sent(_PACKS, f"{split}/{name % _places(plan)}", _Waiting(name, pack))

        tickets = np.empty(len(rows.hashes), _TICKET)
        tickets["pack"], tickets["window"] = name, np.arange(len(tickets))
        offsets = np.arange(len(tickets) + 1) * _TICKET.itemsize
        yield from self._send_records(rows, from_offsets(offsets, tickets.view(np.uint8)), plan)

    def _with_weights(self, pack: Pack, weights: np.ndarray) -> Pack:
        if not (name := self.options.weight_feature):
            return pack
        layout = pack.layout
        normalized = [n for step in layout.normalizations for n in (*step.reads, *step.adds)]
        if name in (*layout.history, *layout.future, *normalized):
            raise DataError(
                f"weight_feature={name!r} is cut from packed rows or is normalised, so it cannot "
                "be replaced. Choose a new name, or list it in SequenceWindower's static_features."
            )
        return pack.with_features({name: times_existing(name, pack.per_window[name], weights)})

    def _emit(self, group: Group) -> Iterator[Any]:
        split = address_of(group).channel
        records, order, copies, counters = self._decide(group)
        yield counters.add("copies", split, count=copies.sum())
        tickets = np.frombuffer(offsets_and_data(records.take(order))[1], _TICKET)
        columns = {name: Column.of(tickets[name].copy()) for name in ("pack", "window")}
        counts = Table(len(tickets), {**columns, "copies": Column.of(copies)})
        places = _places(group.plan[split])
        yield from self._route(_PACKS).send(counts, tickets["pack"] % places, places, split)

    def _note_copies(self, group: Group) -> Iterator[PackedBlock]:
        split = address_of(group).channel
        waiting = [value for value in group.values if isinstance(value, _Waiting)]
        if split not in self.options.splits:
            yield from (PackedBlock(split, pack) for _, pack in waiting)
            return
        pieces = [value for value in group.values if not isinstance(value, _Waiting)]
        counts = Table.concat(tables_of(group._replace(values=pieces)))
        for name, pack in dict(waiting).items():
            own = counts.take(np.flatnonzero(counts["pack"].numpy() == name))
            copies = np.zeros(len(pack), np.int64)
            np.add.at(copies, pack.windows_at(own["window"].numpy()), own["copies"].numpy())
            counted = dataclasses.replace(pack, copies=copies)
            for part in _spread(counted, group.plan[split].mean_copies):
                yield PackedBlock(split, part)

    def summarize(self, counters: Counters) -> Summary:
        for split, copies in counters.counts_under("copies").items():
            if copies != counters.counts["rows_out", split]:
                raise DataError(f"split {split!r} has wrong counts: the Beam runner lost work.")
        return super().summarize(counters)


def _spread(pack: Pack, mean_copies: float) -> Iterator[Pack]:
    """Repeats each record that has far more copies than others, and shares them among the repeats.

    A reader that holds only some records would otherwise get all copies of a rare event, or none.
    This adds at most half as many records again. Windows without a copy are left out.
    """
    firsts, sizes = pack.by_record()
    most = _SPREAD_ABOVE * max(mean_copies, 1) * sizes.mean()
    ways = np.maximum(np.ceil(np.add.reduceat(pack.copies, firsts) / most), 1).astype(np.int64)
    sources, repeats = np.repeat(np.arange(len(firsts)), ways), places_within(ways)
    step = max(_WINDOWS_AT_ONCE // sizes.max(), 1)
    for at in range(0, len(sources), step):
        source, repeat = sources[at : at + step], repeats[at : at + step]  # For each new record.
        record = np.repeat(np.arange(len(source)), sizes[source])  # For each of their windows.
        windows = firsts[source][record] + places_within(sizes[source])
        count = ways[source][record]
        copies = (pack.copies[windows] + (repeat[record] + windows) % count) // count
        if len(kept := np.flatnonzero(copies)):
            some = pack.take(windows[kept])
            yield dataclasses.replace(some, copies=copies[kept], record=record[kept])


def _name_of(hashes: np.ndarray) -> int:
    return int.from_bytes(hashlib.sha256(hashes.tobytes()).digest()[:7], "big")


def _places(plan: SplitPlan) -> int:
    return plan.buckets * _PLACES_A_BUCKET
