"""What passes between the stages of resampling."""

from typing import NamedTuple

import numpy as np

from tfx_sequences._src.records.block import Block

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


class Piece(NamedTuple):
    """Examples on their way to a bucket.

    An example with very many copies is also sent to other buckets than its `home`, and each makes
    a share of them. `extra` is that share; at home it is negative, for all that went elsewhere.
    """

    records: np.ndarray
    hashes: np.ndarray
    amount: np.ndarray
    home: np.ndarray
    extra: np.ndarray
