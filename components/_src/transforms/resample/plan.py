"""What passes between the stages of resampling."""

import collections
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfx_sequences._src.columnar.block import Block
from tfx_sequences._src.columnar.columns import Column, Table

_CELL_BITS = 12  # Classes are counted in this many slices of the hash; buckets are runs of those.
CELLS = 1 << _CELL_BITS


def cells_of(hashes: np.ndarray) -> np.ndarray:
    return (hashes >> np.uint64(64 - _CELL_BITS)).astype(np.int64)


def part_of(hashes: np.ndarray, parts: int) -> np.ndarray:
    """Which of so many equal runs of cells each hash falls in."""
    return cells_of(hashes) * parts // CELLS


class Rows(NamedTuple):
    """A block, and what resampling reads of it. `amount` is a class's index, or the repeats."""

    block: Block
    hashes: np.ndarray
    amount: np.ndarray
    classes: list[str]


class Census(NamedTuple):
    split: str
    rows: int
    size: int
    cells: dict[str, tuple[np.ndarray, np.ndarray]]  # For each class: cells, and rows in each.
    repeats: float
    wrong_repeats: list[float]
    sequential: bool

    @classmethod
    def total(cls, parts: Sequence["Census"]) -> "Census":
        """Of one split."""
        by_class = collections.defaultdict(list)
        for part in parts:
            for name, found in part.cells.items():
                by_class[name].append(found)
        cells = {}
        for name, pairs in by_class.items():
            counts = np.bincount(*map(np.concatenate, zip(*pairs, strict=True))).astype(np.int64)
            cells[name] = np.flatnonzero(counts), counts[counts > 0]
        return parts[0]._replace(
            rows=sum(part.rows for part in parts),
            size=sum(part.size for part in parts),
            cells=cells,
            repeats=sum(part.repeats for part in parts),
            wrong_repeats=[value for part in parts for value in part.wrong_repeats][:1],
        )


def by_split(censuses: Iterable[Census | None]) -> list[Census]:
    """One census for each split that is resampled."""
    parts = collections.defaultdict(list)
    for census in filter(None, censuses):
        parts[census.split].append(census)
    return [Census.total(parts[split]) for split in sorted(parts)]


class Quota(NamedTuple):
    """Counts by class. The arrays have a last entry for examples without one."""

    classes: list[str]
    before: np.ndarray
    after: np.ndarray
    copied: np.ndarray  # Of `after`, those that are not synthetic.
    first_rank: np.ndarray  # In each bucket.

    def codes_of(self, rows: Rows) -> np.ndarray:
        """Each row's class, as a place in these arrays."""
        codes = {name: code for code, name in enumerate(self.classes)}
        return np.array([*(codes[name] for name in rows.classes), len(codes)])[rows.amount]

    def in_bucket(self, number: int) -> "Quota":
        return self._replace(first_rank=self.first_rank[:, number])


class SplitPlan(NamedTuple):
    """For one split."""

    buckets: int
    mean_copies: float
    output_bytes: int
    quota: Quota
    sequential: bool


class Piece(NamedTuple):
    """Examples on their way to a bucket.

    An example with very many copies is also sent to other buckets than its `home`, and each makes
    a share of them. `extra` is that share; at home it is negative, for all that went elsewhere.
    """

    records: pa.Array
    hashes: np.ndarray
    amount: np.ndarray
    home: np.ndarray
    extra: np.ndarray

    def to_table(self) -> Table:
        numbers = self._replace(home=self.home.view(np.uint8))._asdict()
        return Table(len(self.hashes), {name: Column.of(part) for name, part in numbers.items()})

    @classmethod
    def of(cls, table: Table) -> "Piece":
        hashes, amount, home, extra = (table[name].numpy() for name in cls._fields[1:])
        return cls(table["records"].values, hashes, amount, home.view(bool), extra)
