"""Defines `PackedBlock`, and functions that take a block whether it is packed or not."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tfx_sequences._src.columnar.block import Block, records_of, table_of
from tfx_sequences._src.columnar.buffer import Records, as_arrow
from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.columnar.schema import Schema
from tfx_sequences._src.packed import witnesses
from tfx_sequences._src.packed.pack import Pack
from tfx_sequences._src.packed.records import to_records

TABLE_BYTES = 8 << 20  # Of the windows that are cut out at once, by default.


class PackedBlock(Block):
    """A block of packed windows. Whatever asks for its table or its records gets plain ones."""

    def __init__(self, split: str, pack: Pack) -> None:
        self.split, self.pack, self._records, self._sequential = split, pack, None, False

    @functools.cached_property
    def _table(self) -> Table:  # type: ignore[override]
        return Table.concat(list(self.pack.examples(TABLE_BYTES)))

    def __len__(self) -> int:
        return int(self.pack.copies.sum())

    def __reduce__(self) -> tuple[Any, ...]:
        return PackedBlock, (self.split, self.pack)


def unpacked(block: Block, size: int = TABLE_BYTES) -> Iterator[Block]:
    """Yields a plain block as it is, and a packed one as plain blocks of about `size` bytes."""
    if isinstance(block, PackedBlock):
        yield from (Block(block.split, table) for table in block.pack.examples(size))
    else:
        yield block


def tables_with(block: Block, names: Sequence[str]) -> Iterator[Table]:
    """Yields all a block's examples in any order. If it is packed, only these features are cut."""
    if isinstance(block, PackedBlock):
        return block.pack.only(names).examples(TABLE_BYTES)
    return iter([table_of(block)])


def features_of(block: Block, names: Sequence[str]) -> Table:
    """Returns some features of all a block's examples. They must be small, as keys are."""
    if isinstance(block, PackedBlock):
        block = Block(block.split, block.pack.only(names).take(block.pack.each_copy()).table())
    return table_of(block).select(names)


def examples_at(block: Block, places: np.ndarray) -> Table:
    """Returns some whole examples, by their places in what `features_of` gives."""
    if isinstance(block, PackedBlock):
        return block.pack.take(block.pack.windows_at(places)).table()
    return table_of(block).take(places)


def witnesses_of(block: Block, distinct: Mapping[str, int]) -> np.ndarray:
    """Returns the places of a block's witnesses."""
    if isinstance(block, PackedBlock):
        return block.pack.first_copies[witnesses.of_pack(block.pack, distinct)]
    return witnesses.of_table(table_of(block), distinct)


def example_bytes(block: Block) -> int:
    """Estimates the memory that one plain example takes."""
    if isinstance(block, PackedBlock):
        return block.pack.window_bytes
    return max(table_of(block).nbytes // len(block), 1)


def to_store(block: Block) -> Records:
    """Returns the records of a file that holds this block."""
    if isinstance(block, PackedBlock):
        return pa.concat_arrays([as_arrow([block.pack.layout.header]), to_records(block.pack)])
    return records_of(block)


class Outline:
    """A block's schema, and tables that have all its extremes. It takes no pass over windows."""

    def __init__(self, block: Block) -> None:
        self._block = block
        self._witnesses = None
        if isinstance(block, PackedBlock):
            self._witnesses = block.pack.take(witnesses.of_pack(block.pack, {}))

    def tables(self) -> Iterator[Table]:
        if self._witnesses is None:
            return iter([table_of(self._block)])
        return self._witnesses.tables(TABLE_BYTES)

    def schema(self) -> Schema:
        found = sum(map(Schema.of, self.tables()), Schema())
        if not isinstance(self._block, PackedBlock):
            return found
        pack, count = self._block.pack, len(self._block)
        present = {
            name: int(pack.copies[column.lengths > 0].sum())
            for name, column in pack.per_window.columns.items()
        }
        features = {
            name: dataclasses.replace(feature, present=present.get(name, count))
            for name, feature in found.features.items()
        }
        return Schema(count, features)
