"""Arranges a model's outputs and statuses in lines, and formats them as a wide or long DataFrame.

A *line* stands for one window, or for a sequence that has none.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from tfx_sequences._src.columnar.columns import HIDDEN, Column, Table
from tfx_sequences._src.columnar.hashing import hash_rows
from tfx_sequences._src.errors import OptionError, text
from tfx_sequences._src.options.window import END
from tfx_sequences._src.recipe.stored import Step
from tfx_sequences._src.sequences.ranges import sorted_by
from tfx_sequences._src.serving.statuses import OK, Faults, joined, where

DROPPED = "the filter drops its window"

_NUMBER = HIDDEN + "number"
STATUS = "status"
_CLASSES, _LEVELS = "classes", "quantile_levels"  # Outputs that only name the columns of others.

_Named = tuple[str, Any]


class Lines(NamedTuple):
    """The lines of a result. `window` is -1 without a prediction; `is_last` ends a sequence."""

    keys: Table
    sequence: np.ndarray
    is_last: np.ndarray
    window: np.ndarray
    status: np.ndarray


def arrange_lines(
    keys: Table,
    problems: Mapping[int, str],
    sequence: np.ndarray,
    is_newest: np.ndarray,
    status: np.ndarray,
    all_windows: bool,
) -> Lines:
    """Orders the lines by key and time, and puts each sequence's problem in its last status.

    Args:
        keys, problems: Indexed by sequence.
        sequence, is_newest, status: Indexed by window.
        all_windows: Whether an older window stands for itself, and not for its sequence.
    """
    has_line = np.zeros(keys.rows, bool)
    has_line[sequence[is_newest] if all_windows else sequence] = True
    empty = np.flatnonzero(~has_line)
    window = np.append(np.arange(len(sequence)), np.full(len(empty), -1))
    sequence = np.append(sequence, empty)
    status = np.append(status, np.full(len(empty), DROPPED, object))

    order = np.argsort(_ranks(keys)[sequence], kind="stable")
    window, sequence, status = window[order], sequence[order], status[order]
    last_line = np.zeros(keys.rows, np.int64)
    np.maximum.at(last_line, sequence, np.arange(len(sequence)))
    troubled = last_line[list(problems)]
    doubts = np.where(window[troubled] < 0, OK, status[troubled])
    status[troubled] = joined(np.array(list(problems.values()), object), doubts)
    is_last = last_line[sequence] == np.arange(len(sequence))
    return Lines(keys.take(sequence), sequence, is_last, window, status)


def with_lost_sequences(
    keys: Table, problems: Mapping[int, str], given: Table, filters: Sequence[Step], faults: Faults
) -> tuple[Table, dict[int, str]]:
    """Adds back the given sequences of which a filter or a fault has left no row."""
    names = list(keys.columns)
    changed = {name for step in filters for name in step.learnt.get("changed", ())}
    same = all(given[n].kind == keys[n].kind and given[n].lengths.max() <= 1 for n in names)
    if not (names and (filters or faults) and same) or changed & set(names):
        return keys, dict(problems)
    hashes, firsts = np.unique(hash_rows(given.select(names)), return_index=True)
    lost = given.select(names).take(firsts[~np.isin(hashes, hash_rows(keys))])
    numbers = range(keys.rows, keys.rows + lost.rows)
    why = where(faults.of(lost) == OK, "the filter drops all its rows")
    reasons = dict(zip(numbers, why, strict=True))
    return Table.concat([keys, lost]), {**problems, **reasons}


def _ranks(keys: Table) -> np.ndarray:
    if keys.rows == 1:
        return np.zeros(1, np.int64)
    filled = {name: key.filled(1, key.kind or "float") for name, key in keys.columns.items()}
    numbered = Table(keys.rows, {**filled, _NUMBER: Column.of(np.arange(keys.rows))})
    return np.argsort(sorted_by(numbered, list(keys.columns))[_NUMBER].numpy())


class HistoryEnds(NamedTuple):
    """The type of the time column, each row's time, and each line's last history row or -1."""

    kind: str | None
    times: np.ndarray
    row: np.ndarray


@dataclasses.dataclass(frozen=True)
class PredictionLines:
    """A line for each window that was predicted from, and for each sequence without one.

    Attributes:
        keys, status: A row for each line.
        window: Each line's index in `outputs` and `horizon`, or -1 if it has no prediction.
        ends: Where each line's history ends. None for a model of rows.
        horizon: The `[windows, horizon]` times, masked where they are unknown.
        targets: The names along a forecast's last axis.
    """

    keys: Table
    status: np.ndarray
    window: np.ndarray
    ends: HistoryEnds | None
    outputs: Mapping[str, np.ndarray]
    horizon: np.ma.MaskedArray | None = None
    targets: Sequence[str] = ()
    classes: Sequence[str] = ()

    def only_predicted(self) -> "PredictionLines":
        kept = np.flatnonzero(self.window >= 0)
        return dataclasses.replace(
            self,
            keys=self.keys.take(kept),
            status=self.status[kept],
            window=self.window[kept],
            ends=self.ends and self.ends._replace(row=self.ends.row[kept]),
        )

    def wide(self) -> pd.DataFrame:
        """Returns a row for each line, with a column for each value of each output."""
        outputs = [
            column
            for name, values in self.outputs.items()
            if name not in (_CLASSES, _LEVELS)
            for column in self._columns(name, values, self.window, self._axes(name, values))
        ]
        return self._frame(np.arange(len(self.window)), outputs)

    def long(self) -> pd.DataFrame:
        """Returns a row for each key, time and target, and one for a line with no prediction."""
        if self.horizon is None or not self.targets or self.ends is None:
            raise OptionError("the long form is for forecasts, and this model predicts no targets.")
        steps, targets = self.horizon.shape[1], len(self.targets)
        each = steps * targets
        counts = np.where(self.window < 0, 1, each)
        line = np.repeat(np.arange(len(counts)), counts)
        within = np.arange(len(line)) - np.repeat(np.cumsum(counts) - counts, counts)
        window = self.window[line]
        cell = np.where(window < 0, -1, window * each + within)

        times, unknown = self.horizon.data.ravel(), np.ma.getmaskarray(self.horizon).ravel()
        moment = np.where(cell < 0, -1, cell // targets)
        moment[np.append(unknown, True)[moment]] = -1
        target = np.where(cell < 0, -1, within % targets)
        columns: list[_Named] = [
            ("step", _taken(np.arange(1, steps + 1), np.where(cell < 0, -1, within // targets))),
            ("time", _times(times, self.ends.kind, moment)),
            ("target", _taken(np.array(self.targets, object), target)),
        ]
        for name, values in self.outputs.items():
            size = math.prod(values.shape[1:])
            if name == _LEVELS:
                continue
            if size % each or name == "passes_filter":  # It is about the whole window.
                columns += self._columns(name, values, window, self._axes(name, values))
            else:
                by_cell = values.reshape(len(values) * each, size // each)
                columns += self._columns(
                    name, by_cell, cell, [self._levels(name) or _numbers(size // each)]
                )
        return self._frame(line, columns)

    def _axes(self, name: str, values: np.ndarray) -> list[Sequence[str]]:
        """Returns the names along each axis but the first."""
        axes = [_numbers(size) for size in values.shape[1:]]
        named = self.outputs.get(_CLASSES, ())
        classes = [text(value) for value in named[0]] if len(named) else self.classes
        by_class = name.endswith(("probabilities", "prediction"))
        if by_class and values.shape[1:] == (len(classes),):
            return [classes]
        if values.ndim > 2 and values.shape[2] == len(self.targets):
            axes[1] = self.targets
        if levels := self._levels(name):
            axes[-1] = levels
        return axes

    def _levels(self, name: str) -> list[str]:
        """Returns the names along the last axis of quantiles."""
        levels = self.outputs.get(_LEVELS, ())
        return [f"{level:g}" for level in levels[0]] if name == "quantiles" and len(levels) else []

    @staticmethod
    def _columns(
        name: str, values: np.ndarray, places: np.ndarray, axes: Sequence[Sequence[str]]
    ) -> Iterator[_Named]:
        axes = [axis for axis in axes if len(axis) > 1]
        stem = name.replace("probabilities", "probability") if axes else name
        flat = values.reshape(len(values), math.prod(values.shape[1:]))
        for at, labels in enumerate(itertools.product(*axes)):
            yield "_".join([stem, *labels]), _taken(flat[:, at], places)

    def _frame(self, line: np.ndarray, outputs: Sequence[_Named]) -> pd.DataFrame:
        columns = {name: _key_values(key, line) for name, key in self.keys.columns.items()}
        added = [*outputs, (STATUS, self.status[line])]
        if (ends := self.ends) is not None:
            added.insert(0, (END, _times(ends.times, ends.kind, ends.row[line])))
        for name, values in added:
            while name in columns:  # A key keeps its name.
                name += "_"
            columns[name] = values
        return pd.DataFrame(columns, copy=False)


def _numbers(count: int) -> Sequence[str]:
    return [str(number) for number in range(1, count + 1)]


def _key_values(key: Column, line: np.ndarray) -> Any:
    """Returns a key's value for each line, which is missing where the rows lacked it."""
    places = line if key.width == 1 else np.where(key.lengths > 0, key.offsets[:-1], -1)[line]
    return _taken(key.numpy() if key.kind else np.zeros(0), places)


def _decoded(values: np.ndarray) -> np.ndarray:
    try:
        return pa.array(values, pa.large_string()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return np.array([text(value) for value in values], object)


def _taken(values: np.ndarray, places: np.ndarray) -> Any:
    """Takes the values at these places, with a missing value for -1 and text as `str`."""
    if values.dtype == object:
        values = _decoded(values)
    if (places >= 0).all():
        return values[places]
    if values.dtype.kind in "iub":
        return pd.array(values).take(places, allow_fill=True)
    missing = np.array([None if values.dtype == object else np.nan], values.dtype)
    return np.append(values, missing)[places]


def _times(times: np.ndarray, kind: str | None, places: np.ndarray) -> Any:
    if kind != "text":
        return _taken(times.astype(np.float32) if kind == "float" else times, places)
    return pd.DatetimeIndex(np.append(times, pd.NaT.value)[places].view("M8[ns]"), tz="UTC").array
