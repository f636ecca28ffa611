"""The unit that moves between steps."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from tfx_sequences._src.records import decoding, python_values, sequence_examples
from tfx_sequences._src.records.buffer import Buffer
from tfx_sequences._src.records.columns import Table
from tfx_sequences._src.records.encoding import encode


class Block:
    """Many examples of one split, held as columns or as serialised records.

    Attributes:
        split: the name of the split.
    """

    def __init__(
        self,
        split: str,
        _table: Table | None = None,
        _records: Sequence[bytes] | Buffer | None = None,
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
        if isinstance(self._records, Buffer):
            self._records = list(self._records)
        return encode(table_of(self)) if self._records is None else self._records

    def __len__(self) -> int:
        return table_of(self).rows if self._records is None else len(self._records)

    def __reduce__(self) -> tuple[Any, ...]:
        table = self._table if self._records is None else None
        return Block, (self.split, table, self._records, self._sequential)


def table_of(block: Block) -> Table:
    if block._table is None:
        codec = sequence_examples if block._sequential else decoding
        block._table = codec.decode(block._records or [])
    return block._table


def coalesce(blocks: Iterable[Block], block_bytes: int) -> Iterator[Block]:
    """Joins small blocks of one split, so that many small files do not make many small steps."""
    held: list[Block] = []
    size = 0
    for block in blocks:
        held.append(block)
        size += table_of(block).nbytes
        if size >= block_bytes // 8:  # Columns take a fraction of the bytes of their records.
            yield _joined(held)
            held, size = [], 0
    if held:
        yield _joined(held)


def _joined(blocks: list[Block]) -> Block:
    first = blocks[0]
    records = None if first._records is None else [r for b in blocks for r in b.to_records()]
    table = Table.concat([table_of(block) for block in blocks])
    return Block(first.split, table, records, first._sequential)
