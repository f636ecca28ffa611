"""Defines `Block`, the element that moves between the stages of a transform."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from tfx_sequences._src.columnar import decoding, python_values
from tfx_sequences._src.columnar.buffer import Records, as_arrow, as_list, sizes_of
from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.columnar.encoding import encode_to_arrow

_COLUMNS_OF_A_USUAL_BLOCK = 500


class Block:
    """Many examples of one split, held as columns or as serialised records.

    Attributes:
        split: the name of the split.
    """

    def __init__(
        self,
        split: str,
        _table: Table | None = None,
        _records: Records | None = None,
        _sequential: bool = False,
    ) -> None:
        self.split = split
        self._table = _table
        self._records = _records
        self._sequential = _sequential

    @classmethod
    def from_dicts(cls, examples: Iterable[Mapping[str, Any]], split: str = "train") -> "Block":
        """Makes a block from dicts of values or lists of values. None is a missing value."""
        return cls(split, python_values.to_table(list(examples)))

    @classmethod
    def from_records(cls, records: Iterable[bytes], split: str = "train") -> "Block":
        """Makes a block from serialised tf.Examples."""
        return cls(split, None, list(records))

    def to_dicts(self) -> list[dict[str, list[Any]]]:
        """Each example as a dict of lists. Text is `bytes`; a missing feature is an empty list."""
        return table_of(self).to_dicts()

    def to_records(self) -> Sequence[bytes]:
        """Each example serialised."""
        return as_list(records_of(self))

    def __len__(self) -> int:
        return table_of(self).rows if self._records is None else len(self._records)

    def __reduce__(self) -> tuple[Any, ...]:
        table = self._table if self._records is None else None
        return Block, (self.split, table, self._records, self._sequential)


def table_of(block: Block) -> Table:
    if block._table is None and block._sequential:
        from tfx_sequences._src.columnar import sequence_examples

        block._table = sequence_examples.decode(block.to_records())
    if block._table is None:
        block._table = decoding.decode(records_of(block))
    return block._table


def records_of(block: Block) -> Records:
    if block._records is not None:
        return block._records
    return [] if block._table is None else encode_to_arrow(block._table)


def coalesce(blocks: Iterable[Block], block_bytes: int) -> Iterator[Block]:
    """Joins small blocks of one split, so that many small files do not make many small steps."""
    held: list[Block] = []
    size = 0
    for block in blocks:
        held.append(block)
        table = table_of(block)
        kept_bytes = 0 if block._records is None else int(sizes_of(block._records).sum())
        # Columns take a fraction of the bytes of their records, which some blocks keep as well.
        size += max(table.nbytes, kept_bytes // 4)
        if size >= widened(block_bytes // 8, len(table.columns), most_times=8):
            yield _joined(held)
            held, size = [], 0
    if held:
        yield _joined(held)


def widened(size: int, columns: int, most_times: int) -> int:
    """Scales a block's size up for many columns, whose fixed cost a few rows do not repay."""
    return int(size * min(max(columns / _COLUMNS_OF_A_USUAL_BLOCK, 1), most_times))


def _joined(blocks: list[Block]) -> Block:
    first = blocks[0]
    records = first._records
    if records is not None and len(blocks) > 1:
        records = pa.concat_arrays([as_arrow(records_of(block)) for block in blocks])
    table = Table.concat([table_of(block) for block in blocks])
    return Block(first.split, table, records, first._sequential)
