"""What a table's columns seem to be for."""

import dataclasses
import itertools
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.options.times import SECONDS
from tfx_sequences._src.records.columns import Table
from tfx_sequences._src.records.hashing import hash_rows
from tfx_sequences._src.records.times import format_times, parse_times

_TIME_NAME = re.compile(r"(?i)time|date|epoch|stamp|step|cycle|(^|_)(t|ts|at|day|index)$")
_KEY_NAME = re.compile(r"(?i)(^|[_ ])(id|key|no|unit|device|sensor|station|site|machine)$")


@dataclasses.dataclass(frozen=True)
class Guesses:
    """Guesses at a table.

    Attributes:
        regular: the share of steps that equal `step`.
        ties: rows with the key and time of another.
        run: rows in a typical run.
        numbers, labels: columns that could be forecast, and those that could be classes.
    """

    time: str
    key: list[str]
    step: Any
    regular: float
    ties: int
    run: int
    eval_from: Any
    numbers: list[str]
    labels: dict[str, list[Any]]


def guess(table: Table, types: Mapping[str, str]) -> Guesses:
    complete = [name for name in types if table[name].width == 1]
    distinct = {name: len(table[name].values.unique()) for name in types}
    time = _time_column(complete, types, distinct)
    is_text = table[time].kind == "text"
    times = parse_times(table[time].values) if is_text else table[time].numpy()

    candidates = [n for n in complete if n != time and types[n] in ("text", "int")]
    candidates = [n for n in candidates if distinct[n] <= table.rows / 2]
    key, ties = _key_columns(table, time, candidates, types, distinct)
    sequence = hash_rows(table.select(key))
    order = np.lexsort((times, sequence))
    same = sequence[order][1:] == sequence[order][:-1]
    differences = np.diff(times[order])
    steps, counts = np.unique(differences[same & (differences > 0)], return_counts=True)
    if not len(steps):
        raise DataError(f"no sequence has rows at two values of {time!r}, so there are no windows.")
    step, regular = steps[counts.argmax()], counts.max() / counts.sum()
    ends = ~same | (differences > step) if regular >= 0.9 else ~same
    runs = np.diff(np.flatnonzero(np.concatenate([[True], ends, [True]])))

    boundary = np.sort(times)[int(len(times) * 0.8)]
    rest = [n for n in types if n not in (time, *key) and table[n].lengths.max() == 1]
    few = [n for n in rest if 2 <= distinct[n] <= (10 if types[n] == "text" else 2)]
    return Guesses(
        time=time,
        key=key,
        step=_duration(int(step)) if is_text else _plain(step),
        regular=float(regular),
        ties=ties,
        run=int(np.median(np.repeat(runs, runs))),
        eval_from=format_times(np.array([boundary]))[0].as_py() if is_text else _plain(boundary),
        numbers=[n for n in rest if types[n] in ("int", "float", "bool") and distinct[n] > 1],
        labels={
            n: _rarest_first(table[n].numpy()) for n in few if types[n] in ("text", "int", "bool")
        },
    )


def _time_column(names: list[str], types: Mapping[str, str], distinct: Mapping[str, int]) -> str:
    for candidates in (
        [n for n in names if types[n] in ("time", "epoch_s", "epoch_ms")],
        [n for n in names if types[n] in ("int", "float") and _TIME_NAME.search(n)],
        [n for n in names if types[n] == "int" and not _KEY_NAME.search(n)][:1],
    ):
        if candidates:
            return max(candidates, key=distinct.__getitem__)
    raise DataError(
        "no column has a time or a step number in every row. If one does, say so, as in "
        '--option "column_types={when: time}".'
    )


def _key_columns(
    table: Table, time: str, names: list[str], types: Mapping[str, str], distinct: Mapping[str, int]
) -> tuple[list[str], int]:
    """The fewest columns that nearly tell rows with one time apart, and the ties they leave."""
    names = sorted(names, key=lambda n: (not _KEY_NAME.search(n), types[n] != "text", distinct[n]))
    named = [name for name in names if _KEY_NAME.search(name)][:1]
    tried = []
    for key in (named, *([n] for n in names[:8]), *itertools.combinations(names[:5], 2)):
        ties = table.rows - len(np.unique(hash_rows(table.select([time, *key]))))
        if ties <= table.rows / 100:
            return list(key), ties
        tried.append((ties, list(key)))
    return min(tried, key=lambda found: found[0])[::-1]


def _duration(nanoseconds: int) -> str:
    for unit in ("d", "h", "m", "s"):
        if nanoseconds % (size := int(str(SECONDS[unit])) * 10**9) == 0:
            return f"{nanoseconds // size}{unit}"
    return f"{nanoseconds / 1e6:.6f}".rstrip("0").rstrip(".") + "ms"


def _plain(value: Any) -> Any:
    return float(f"{value:.6g}") if isinstance(value, np.floating) else int(value)


def _rarest_first(values: np.ndarray) -> list[Any]:
    found, counts = np.unique(values, return_counts=True)
    return [
        v.decode(errors="replace") if isinstance(v, bytes) else v
        for v in found[np.argsort(counts)].tolist()
    ]
