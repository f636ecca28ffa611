"""Finds which outputs of a user's function depend on some of its inputs, by changing those inputs.

Training permutes the labels, to find features that leak them. Serving has no labels, so it tries
placeholders for them, and for any other value that the function always had in training.
"""

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tfx_sequences._src.columnar.columns import Column, Table
from tfx_sequences._src.columnar.hashing import hash_rows
from tfx_sequences._src.errors import DataError

_STANDARD_ERRORS = 5
_FAR = 10**6  # Labels this many times as large show through any noise.
PLACEHOLDER_SCALES = (_FAR, 1, -_FAR)

RowMasks = Mapping[str, np.ndarray]  # Marks some of the rows of some features.


class Mapped(NamedTuple):
    """What a function made of each example, and which examples it keeps."""

    table: Table
    keep: np.ndarray


@dataclasses.dataclass
class LeakProbe:
    """Calls a function on altered inputs, and collects where its outputs differ from `baseline`.

    With `kept_only`, it compares only the examples that both calls keep.

    Attributes:
        changed: For each of the features `names` that has differed, the rows in which it has.
        keep_changed: The rows that one call kept and another dropped.
    """

    apply: Callable[[Table], Mapped]
    baseline: Mapped
    names: Collection[str]
    kept_only: bool

    def __post_init__(self) -> None:
        self.changed: dict[str, np.ndarray] = {}
        self.keep_changed = np.zeros(len(self.baseline.keep), bool)

    def run(self, table: Table) -> Mapped | None:
        """Tries one input. Returns None if the function rejects it, as it may an unknown class."""
        try:
            result = self.apply(table)
        except DataError:
            return None
        compared = self.baseline.keep & result.keep if self.kept_only else True
        for name in self.names:
            rows = differing_rows(self.baseline.table[name], result.table[name]) & compared
            if rows.any():
                self.changed[name] = rows | self.changed.get(name, False)
        self.keep_changed |= self.baseline.keep != result.keep
        return result


class Leaks(NamedTuple):
    """The features that depend on the labels, and those that change only by chance."""

    leaking: list[str]
    random: list[str]


def find_leaks(
    apply: Callable[[Table], Mapped],
    table: Table,
    baseline: Mapped,
    labels: Sequence[str],
    names: list[str],
) -> Leaks:
    """Examines the features `names` of `baseline`, which is what `apply` has made of `table`.

    A feature that also differs between two equal calls is random. It leaks only if other labels
    move it further than chance does.
    """
    probe = LeakProbe(apply, baseline, names, kept_only=True)
    permuted = table.select(labels).take(np.random.default_rng(0).permutation(table.rows))
    if not (result := probe.run(table.with_columns(permuted.columns))):
        return Leaks(names, [])  # It insists on the true labels, so any feature may leak them.
    # Permuting changes nothing where a label is constant, as in a block of one window.
    all_rows = dict.fromkeys(labels, np.ones(table.rows, bool))
    same = {n: all_rows[n] for n in labels if not differing_rows(table[n], permuted[n]).any()}
    for scale in PLACEHOLDER_SCALES if same else ():
        probe.run(with_placeholders(table, same, scale))
    moved = list(probe.changed)
    control = LeakProbe(apply, baseline, moved, kept_only=True)
    repeat = control.run(table) if moved else None
    if not (repeat and control.changed):
        return Leaks(moved, [])
    results = [result, probe.run(with_placeholders(table, all_rows, _FAR))]
    random = [
        name
        for name in control.changed
        if not any(_beyond_chance(name, baseline, repeat, other) for other in results if other)
    ]
    return Leaks([name for name in moved if name not in random], random)


def with_placeholders(table: Table, marked: RowMasks, scale: int) -> Table:
    """Replaces the marked values by about `scale` times their size plus one, or by `scale` as text.

    A scale of 0 gives zeros and empty text.
    """
    columns = {}
    for name, rows in marked.items():
        column = table[name]
        chosen, values = np.repeat(rows, column.lengths), np.array(column.numpy())
        if column.kind == "text":
            values[chosen] = str(scale or "").encode()
        elif column.kind:
            # Large placeholders vary from value to value, for a function that takes differences.
            variation = scale // 1000 * (np.arange(chosen.sum()) % 7) ** 2
            values[chosen] = (np.abs(np.nan_to_num(values[chosen])) + 1) * scale + variation
        else:
            continue
        columns[name] = Column.of(values, column.rows, column.width or column.lengths)
    return table.with_columns(columns)


def differing_rows(first: Column, second: Column) -> np.ndarray:
    """Marks the rows in which two columns differ."""
    same_lengths = first.width == second.width and (
        first.width or (first.lengths == second.lengths).all()
    )
    if same_lengths and (not len(first.values) or first.values.equals(second.values)):
        return np.zeros(first.rows, bool)
    if first.width and first.width == second.width and first.kind == second.kind:
        return differing_values(first.numpy(), second.numpy()).reshape(first.rows, -1).any(axis=1)
    hashes = [hash_rows(Table(column.rows, {"": column})) for column in (first, second)]
    return hashes[0] != hashes[1]


def differing_values(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Marks the values that differ, taking NaN as equal to NaN."""
    return (first != second) & ((first == first) | (second == second))


def _beyond_chance(name: str, result: Mapped, repeat: Mapped, probe: Mapped) -> bool:
    rows = np.flatnonzero(result.keep & repeat.keep & probe.keep)
    first, *others = (one.table.select([name]).take(rows)[name] for one in (result, repeat, probe))
    chance, moved = (_distances(first, other) for other in others)
    if not len(rows) or moved.max() > np.sqrt(_FAR) * chance.max():
        return True
    excess = moved - chance
    return bool(excess.sum() > _STANDARD_ERRORS * np.sqrt(np.square(excess).sum()))


def _distances(first: Column, second: Column) -> np.ndarray:
    """Measures how far apart each example's values are. Text and ragged lists give 0 or 1."""
    if "text" in (first.kind, second.kind) or not first.width or first.width != second.width:
        return differing_rows(first, second).astype(float)
    apart = np.abs(first.numpy().astype(float) - second.numpy())
    return np.nan_to_num(apart, posinf=_FAR**2).reshape(first.rows, -1).sum(axis=1)
