"""Divides evaluated windows into blocks, so that a margin can be told from chance.

Neighbouring windows share their rows, and series share their good and bad weeks, so single windows
would overstate the evidence. Blocks of time and groups of whole sequences are nearly independent.
"""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.columnar.hashing import hash_rows
from tfx_sequences._src.io.examples_folder import DataFile
from tfx_sequences._src.options.base import Options
from tfx_sequences._src.options.window import END
from tfx_sequences.pipeline._src.config.scoring import ScoringOptions, rows_in_horizon
from tfx_sequences.pipeline._src.counting import scan_features
from tfx_sequences.pipeline._src.tasks.base import Sums, add_sums
from tfx_sequences.pipeline._src.tasks.window_times import times_of

_FEWEST_TIME_BLOCKS, MOST_BLOCKS = 4, 16
_FEWEST_SEQUENCES = 8  # Among fewer, differences say more about the series than about chance.


def _sequences_of(windows: Table, scoring: ScoringOptions) -> np.ndarray:
    return hash_rows(windows.select(scoring.sequence_key)).astype(np.float64)


def _edges(distinct: np.ndarray, blocks: int) -> tuple[float, ...]:
    """Divides sorted values evenly, and returns the first of each block but the first."""
    return tuple(part[0].item() for part in np.array_split(distinct, blocks)[1:] if len(part))


class Blocks(Options):
    """Divides the windows of a split by their time, and by their sequence.

    Attributes:
        time_edges, sequence_edges: where the blocks begin. Without any, that way is not used.
        horizons: how many horizons that share no row the split holds, at most.
    """

    time_edges: tuple[float, ...] = ()
    sequence_edges: tuple[float, ...] = ()
    horizons: float | None = None

    @classmethod
    def of(cls, files: Iterable[DataFile], scoring: ScoringOptions) -> "Blocks":
        def distinct(windows: Table) -> tuple[np.ndarray, np.ndarray]:
            return np.unique(times_of(windows)), np.unique(_sequences_of(windows, scoring))

        found = list(scan_features(files, [END, *scoring.sequence_key], distinct))
        if not found:
            return cls()
        times, sequences = (np.unique(np.concatenate(parts)) for parts in zip(*found, strict=True))
        if np.isnan(times).any():
            return cls(sequence_edges=_edges(sequences, MOST_BLOCKS))
        horizon = rows_in_horizon(times, scoring.horizon, scoring.horizon_seconds)
        if len(sequences) > 1 and (scoring.split_by_sequence or len(times) < _FEWEST_TIME_BLOCKS):
            return cls(sequence_edges=_edges(sequences, MOST_BLOCKS), horizons=len(sequences))
        blocks = min(max(len(times) // horizon, _FEWEST_TIME_BLOCKS), MOST_BLOCKS)
        has_many = len(sequences) >= _FEWEST_SEQUENCES
        return cls(
            time_edges=_edges(times, blocks),
            sequence_edges=_edges(sequences, MOST_BLOCKS) if has_many else (),
            horizons=len(sequences) * (len(times) + horizon - 1) / horizon,
        )

    def numbers(self, windows: Table, scoring: ScoringOptions) -> tuple[np.ndarray, np.ndarray]:
        """Returns each window's block of time, and its group of sequences."""
        by_time = np.searchsorted(self.time_edges, times_of(windows), "right")
        if not self.sequence_edges and windows[END].width != 1:  # Nothing says where they lie.
            by_time = np.arange(windows.rows) * MOST_BLOCKS // windows.rows
        sequences = _sequences_of(windows, scoring)
        return by_time, np.searchsorted(self.sequence_edges, sequences, "right")


@dataclasses.dataclass(frozen=True)
class BlockSums:
    """Holds a task's sums over the same windows twice: by block of time, and by sequences."""

    by_time: Mapping[int, Sums] = dataclasses.field(default_factory=dict)
    by_sequences: Mapping[int, Sums] = dataclasses.field(default_factory=dict)

    def __add__(self, other: "BlockSums") -> "BlockSums":
        def added(one: Mapping[int, Sums], more: Mapping[int, Sums]) -> dict[int, Sums]:
            return {**one, **{at: add_sums(one.get(at, {}), sums) for at, sums in more.items()}}

        return BlockSums(
            added(self.by_time, other.by_time), added(self.by_sequences, other.by_sequences)
        )

    @functools.cached_property
    def total(self) -> Sums:
        return functools.reduce(add_sums, self.by_time.values(), {})

    def without_each(self) -> Iterator[list[Sums]]:
        """Yields for each way that has several blocks what remains as each one is left out."""
        nothing: Sums = {}
        for by_block in (way for way in (self.by_time, self.by_sequences) if len(way) > 1):
            blocks = [sums for _, sums in sorted(by_block.items())]
            before, after = (
                list(itertools.accumulate(some[:-1], add_sums, initial=nothing))
                for some in (blocks, blocks[::-1])
            )
            yield list(map(add_sums, before, after[::-1]))
