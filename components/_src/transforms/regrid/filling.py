"""Expands a range's finished steps to rows, adding rows for empty steps between and after them."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tfx_sequences._src.columnar.columns import HIDDEN, Column, Table
from tfx_sequences._src.sequences.order import KEY, SPLIT, TIME, differs_from_previous

SKIPS = HIDDEN + "skips"  # With a reach: 1 in a row before which empty steps are left out.


class Holes(NamedTuple):
    """What lies before each of some sorted steps.

    Attributes:
        starts_sequence: Whether it is the first step of its key in its split.
        empty: The number of empty steps since the previous step of the same sequence.
    """

    starts_sequence: np.ndarray
    empty: np.ndarray

    @classmethod
    def of(cls, steps: Table, sequence_key: tuple[str, ...]) -> "Holes":
        starts = differs_from_previous(steps, [KEY, *sequence_key, SPLIT])
        index = steps[TIME].numpy()
        # Unsigned, since two int64 can lie further apart than an int64 can say.
        empty = np.diff(index, prepend=index[0]).view(np.uint64) - np.uint64(1)
        return cls(starts, np.where(starts, np.uint64(0), empty))

    def filled(self, max_fill: int) -> np.ndarray:
        """Returns how many steps to fill before each step."""
        return np.where(self.empty <= max_fill, self.empty, np.uint64(0)).astype(np.int64)


def quiet_steps(
    steps: Table, sequence_key: tuple[str, ...], newest: np.ndarray, max_fill: int
) -> np.ndarray:
    """Returns how many steps to fill after each step that is the last of its sequence here.

    Args:
        newest: The number of each split's newest step, up to which no row means no event.
    """
    index = steps[TIME].numpy()
    is_last = np.append(differs_from_previous(steps, [KEY, *sequence_key, SPLIT])[1:], True)
    in_next_split = np.append(~differs_from_previous(steps, [KEY, *sequence_key])[1:], False)
    until = newest[steps[SPLIT].numpy()]
    until = np.where(in_next_split, np.minimum(until, np.roll(index, -1) - 1), until)
    quiet = np.minimum((until - index).view(np.uint64), np.uint64(max_fill)).astype(np.int64)
    return np.where(is_last & (until > index), quiet, 0)


def within_reach(filled: np.ndarray, reach: int | None) -> np.ndarray:
    """Limits the filled steps to `reach` at each end of a long hole."""
    return filled if reach is None else np.where(filled > 2 * reach + 1, 2 * reach, filled)


@dataclasses.dataclass(frozen=True)
class Filling:
    """Steps, each with the number of steps to fill before it.

    Attributes:
        kept: The columns that an added row copies from the step after it.
        zeros: The columns in which it has 0. In all others it has no value.
    """

    steps: Table
    filled: np.ndarray
    kept: set[str]
    zeros: set[str]

    def followed_by(self, quiet: np.ndarray) -> "Filling":
        """Adds so many empty steps after each step. The last becomes a step, with a hole before."""
        if not quiet.any():
            return self
        source = np.repeat(np.arange(self.steps.rows), 1 + (quiet > 0))
        ahead = np.where(np.diff(source, prepend=-1) == 0, quiet[source], 0)
        filled = np.where(ahead > 0, ahead - 1, self.filled[source])
        return dataclasses.replace(self, steps=self._rows(source, -ahead), filled=filled)

    def tables(self, most_rows: int, reach: int | None = None) -> Iterator[Table]:
        """Yields all rows in order, in several tables, since there may be far more than steps.

        With a `reach`, only so many steps are filled at each end of a long hole, and the `SKIPS`
        column marks where the others are left out.
        """
        added = within_reach(self.filled, reach)
        places, omitted = np.cumsum(added + 1) - 1, self.filled - added
        for start in range(0, places[-1] + 1, most_rows):
            wanted = np.arange(start, min(start + most_rows, places[-1] + 1))
            following = np.searchsorted(places, wanted)
            rows_back = places[following] - wanted
            if reach is None:
                yield self._rows(following, rows_back)
                continue
            rows = self._rows(following, rows_back + omitted[following] * (rows_back > reach))
            skips = (omitted[following] > 0) & (rows_back == reach)
            yield rows.with_columns({SKIPS: Column.of(skips.astype(np.int64))})

    def _rows(self, following: np.ndarray, steps_back: np.ndarray) -> Table:
        real = steps_back == 0
        if real.all():
            return self.steps if len(following) == self.steps.rows else self.steps.take(following)
        columns = {TIME: Column.of(self.steps[TIME].numpy()[following] - steps_back)}
        for name, column in self.steps.columns.items():
            if name in self.kept:
                columns[name] = column.take(following)
            elif name in self.zeros:
                values = column.numpy()[following]
                columns[name] = Column.of(np.where(real, values, np.zeros_like(values)))
            elif name != TIME:
                columns[name] = column.take(following[real]).spread(real)
        return Table(len(following), columns)
