"""Samples windows, for the steps that would learn no more from all of them.

Beside the windows that are drawn at random, a sample holds the witnesses of the whole split. Of
packed windows, only those in the sample are cut out.
"""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from tfx_sequences._src.columnar.block import Block, table_of
from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.columnar.hashing import hash_last_values, ranks_within, uniform
from tfx_sequences._src.io.examples_folder import DataFile
from tfx_sequences._src.options.window import END
from tfx_sequences._src.packed import witnesses
from tfx_sequences._src.packed.block import (
    example_bytes,
    examples_at,
    features_of,
    witnesses_of,
)
from tfx_sequences._src.recipe.stored import StoredRecipe
from tfx_sequences.pipeline._src.counting import scan_blocks

_MOST_BYTES = 256 << 20


@dataclasses.dataclass(frozen=True)
class Sample:
    """Holds the windows drawn from some blocks, and the witnesses among the rest."""

    drawn: tuple[Table, ...] = ()
    witnesses: tuple[Table, ...] = ()

    def table(self) -> Table:
        return in_order_of_hash([*self.drawn, *self.witnesses])


@dataclasses.dataclass(frozen=True)
class Sampler:
    """Samples a split that has `total` windows.

    Attributes:
        windows: About so many are drawn, or fewer if they would take more than `size` bytes.
        fewest: So many are drawn even then, unless they are huge.
        distinct: For some features, a number of distinct values that the sample must show.
        identity: The features that tell windows apart, if any do. Otherwise all count.
    """

    total: int
    windows: int
    size: int
    fewest: int
    distinct: Mapping[str, int] = dataclasses.field(default_factory=dict)
    identity: Sequence[str] = ()

    def of_files(self, files: Iterable[DataFile]) -> Sample:
        return self.joined(scan_blocks(files, self.of_block))

    def of_block(self, block: Block) -> Sample:
        size = example_bytes(block)
        affordable = max(self.size / size, min(self.fewest, _MOST_BYTES / size))
        hashes = hash_last_values(
            features_of(block, self.identity) if self.identity else table_of(block)
        )
        draws = uniform(hashes, ranks_within(hashes))
        drawn = np.flatnonzero(draws * self.total < min(self.windows, affordable))
        rest = np.setdiff1d(witnesses_of(block, self.distinct), drawn)
        return Sample(*((examples_at(block, at),) if len(at) else () for at in (drawn, rest)))

    def joined(self, parts: Iterable[Sample]) -> Sample:
        """Joins samples of different blocks, and keeps only the witnesses that still count."""
        drawn: list[Table] = []
        kept: tuple[Table, ...] = ()
        for part in parts:
            drawn += part.drawn
            if (together := in_order_of_hash([*kept, *part.witnesses])).rows:
                kept = (together.take(witnesses.of_table(together, self.distinct)),)
        return Sample(tuple(drawn), kept)


def identity_of(recipe: StoredRecipe) -> list[str]:
    """Returns the features that say where a window lies, unless a step has removed them."""
    windows = recipe.window_options
    names = [*windows.sequence_key, END] if windows else []
    return names if recipe.features.keys() >= set(names) else []


def in_order_of_hash(tables: Sequence[Table]) -> Table:
    """Joins windows in an order that does not depend on which worker was first."""
    together = Table.concat(tables or [Table(0, {})])
    return together.take(np.argsort(hash_last_values(together), kind="stable"))
