"""Finds which of a function's results depend on the answers, by calling it with other answers.

A result that also differs between two equal calls is random. It depends on the answers only if
other answers move it further than chance does.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tfx_sequences._src.columnar.columns import Column, Table
from tfx_sequences._src.columnar.hashing import hash_rows
from tfx_sequences._src.errors import DataError

_STANDARD_ERRORS = 5
_FAR = 10**6  # Answers this many times as large show through any noise.


class Result(NamedTuple):
    """What a function made of each example, and which examples it keeps."""

    table: Table
    keep: np.ndarray


class Dependence(NamedTuple):
    on_answers: list[str]
    random: list[str]


def dependence(
    apply: Callable[[Table], Result],
    table: Table,
    answers: Sequence[str],
    names: list[str],
    result: Result,
) -> Dependence:
    """Of the features `names` in `result`, which is what `apply` has made of `table`."""
    permuted = table.select(answers).take(np.random.default_rng(0).permutation(table.rows))
    try:
        probes = [apply(table.with_columns(permuted.columns))]
    except DataError:  # It insists on the true answers, so anything may come of them.
        return Dependence(names, [])
    moved = differing(result.table, probes[0].table, result.keep & probes[0].keep, names)
    if not moved:
        return Dependence([], [])
    repeat = apply(table)
    random = differing(result.table, repeat.table, result.keep & repeat.keep, moved)
    if random:
        try:
            probes.append(apply(table.with_columns({n: _far_off(table[n]) for n in answers})))
        except DataError:  # It cannot take such values, as when it looks a class up.
            probes = probes[:1]
    by_chance = [n for n in random if not any(_beyond_chance(n, result, repeat, p) for p in probes)]
    return Dependence([name for name in moved if name not in by_chance], by_chance)


def differing(first: Table, second: Table, rows: np.ndarray, names: Iterable[str]) -> list[str]:
    """The features that differ between two tables, in the chosen rows."""
    names, places = list(names), np.flatnonzero(rows)
    if not rows.all():
        first, second = first.select(names).take(places), second.select(names).take(places)
    return [name for name in names if not _equal(first[name], second[name])]


def differing_rows(first: Column, second: Column) -> np.ndarray:
    if first.width and first.width == second.width and first.values.equals(second.values):
        return np.zeros(first.rows, bool)
    if first.width and first.width == second.width and first.kind == second.kind:
        return differing_values(first.numpy(), second.numpy()).reshape(first.rows, -1).any(axis=1)
    hashes = [hash_rows(Table(column.rows, {"": column})) for column in (first, second)]
    return hashes[0] != hashes[1]


def differing_values(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Here NaN equals NaN."""
    return (first != second) & ((first == first) | (second == second))


def _equal(first: Column, second: Column) -> bool:
    if not np.array_equal(first.lengths, second.lengths):
        return False
    if first.kind == second.kind == "float":
        return np.array_equal(first.numpy(), second.numpy(), equal_nan=True)
    return not len(first.values) or first.values.equals(second.values)


def _far_off(column: Column) -> Column:
    if column.kind not in ("int", "float"):
        return column
    values = (np.abs(column.numpy()) + 1) * _FAR
    return Column.of(values, column.rows, column.width or column.lengths)


def _beyond_chance(name: str, result: Result, repeat: Result, probe: Result) -> bool:
    rows = np.flatnonzero(result.keep & repeat.keep & probe.keep)
    first, *others = (one.table.select([name]).take(rows)[name] for one in (result, repeat, probe))
    chance, moved = (_distances(first, other) for other in others)
    if not len(rows) or moved.max() > np.sqrt(_FAR) * chance.max():
        return True
    excess = moved - chance
    return bool(excess.sum() > _STANDARD_ERRORS * np.sqrt(np.square(excess).sum()))


def _distances(first: Column, second: Column) -> np.ndarray:
    """How far each example's values lie apart. Text, and lists of other lengths, by 0 or 1."""
    if "text" in (first.kind, second.kind) or not first.width or first.width != second.width:
        return differing_rows(first, second).astype(float)
    apart = np.abs(first.numpy().astype(float) - second.numpy())
    return np.nan_to_num(apart, posinf=_FAR**2).reshape(first.rows, -1).sum(axis=1)
