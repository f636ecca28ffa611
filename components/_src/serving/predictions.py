"""Arranges a model's outputs and statuses in lines, and makes wide or long columns of them.

A *line* stands for one window, or for a sequence that has none.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from tfx_sequences._src.columnar.columns import HIDDEN, Column, Table, places_within
from tfx_sequences._src.errors import OptionError, text
from tfx_sequences._src.options.window import END
from tfx_sequences._src.sequences.ranges import sorted_by
from tfx_sequences._src.serving.histories import Histories
from tfx_sequences._src.serving.ranking import CLASS, CLASSES, is_by_class
from tfx_sequences._src.serving.statuses import OK, joined, where
from tfx_sequences._src.time.times import format_times

DROPPED = "the filter drops its window"

_NUMBER = HIDDEN + "number"
STATUS = "status"
LEVELS = "quantile_levels"  # An output that only names the columns of another.

Columns = dict[str, Any]
_Named = tuple[str, Any]


class ModelOutputs(NamedTuple):
    """What the model made of the examples that reached it.

    Attributes:
        places: The indices of those examples.
        shown: Each one's index in `outputs`, or -1 if it lacks too many inputs to be shown.
    """

    places: np.ndarray
    outputs: dict[str, np.ndarray]
    status: np.ndarray
    shown: np.ndarray

    @classmethod
    def concat(cls, parts: Sequence["ModelOutputs"], sizes: Sequence[int]) -> "ModelOutputs":
        """Joins the results for consecutive tables, which held `sizes` examples."""
        if len(parts) == 1:
            return parts[0]
        starts = np.cumsum([0, *sizes])
        places = np.concatenate([part.places + at for part, at in zip(parts, starts, strict=False)])
        is_shown = np.concatenate([part.shown >= 0 for part in parts])
        outputs = {n: np.concatenate([part.outputs[n] for part in parts]) for n in parts[0].outputs}
        status = np.concatenate([part.status for part in parts])
        return cls(places, outputs, status, np.where(is_shown, np.arange(len(places)), -1))


@dataclasses.dataclass(frozen=True)
class PredictionLines:
    """A line for each window that was predicted from, and for each sequence without one.

    Attributes:
        keys, status: A row for each line.
        window: Each line's index in `outputs` and `horizon`, or -1 if it has no prediction.
        ends: The time at which each line's history ends. A model of rows has none.
        horizon: The `[windows, horizon]` times. Like `ends`, they are masked where unknown.
        time_kind: The type of the column that these times come from.
        targets, classes: The names along a forecast's last axis, and along a classifier's.
        levels: Those of the quantiles.
        are_ranked: Whether the outputs are those of `Classes.top`.
    """

    keys: Table
    status: np.ndarray
    window: np.ndarray
    outputs: Mapping[str, np.ndarray]
    ends: np.ma.MaskedArray | None = None
    horizon: np.ma.MaskedArray | None = None
    time_kind: str | None = None
    targets: Sequence[str] = ()
    classes: Any = ()
    levels: Sequence[float] = ()
    are_ranked: bool = False

    def only_predicted(self) -> "PredictionLines":
        kept = np.flatnonzero(self.window >= 0)
        keys, ends = self.keys.take(kept), None if self.ends is None else self.ends[kept]
        return dataclasses.replace(
            self, keys=keys, status=self.status[kept], window=self.window[kept], ends=ends
        )

    def columns(self, long: bool) -> Columns:
        """Returns the result's columns. Each is an array of NumPy's, or of pandas' own."""
        return self._long() if long else self._ranked() if self.are_ranked else self._wide()

    def _wide(self) -> Columns:
        """Returns a row for each line, with a column for each value of each output."""
        outputs = [
            column
            for name, values in self.outputs.items()
            if name not in (CLASSES, LEVELS)
            for column in self._columns(name, values, self.window, self._axes(name, values))
        ]
        return self._with_keys(np.arange(len(self.window)), outputs)

    def _long(self) -> Columns:
        """Returns a row for each key, time and target, and one for a line with no prediction."""
        if self.horizon is None or not self.targets:
            raise OptionError("the long form is for forecasts, and this model predicts no targets.")
        steps, targets = self.horizon.shape[1], len(self.targets)
        each = steps * targets
        line, window, within, cell = self._cells(each)
        step, target = np.where(window < 0, -1, np.divmod(within, targets))
        columns: list[_Named] = [
            ("step", _taken(np.arange(1, steps + 1), step)),
            ("time", self._times(self.horizon.ravel(), cell // targets)),
            ("target", _taken(np.array(self.targets, object), target)),
        ]
        for name, values in self.outputs.items():
            size = math.prod(values.shape[1:])
            if name == LEVELS:
                continue
            if size % each or name == "passes_filter":  # It is about the whole window.
                columns += self._columns(name, values, window, self._axes(name, values))
            else:
                by_cell = values.reshape(len(values) * each, size // each)
                axis = self._levels(name) or _numbers(size // each)
                columns += self._columns(name, by_cell, cell, [axis])
        return self._with_keys(line, columns)

    def _ranked(self) -> Columns:
        """Returns a row for each rank, and one for a line with no prediction."""
        ranks = self.outputs[CLASS].shape[1]
        line, window, within, cell = self._cells(ranks)
        columns: list[_Named] = [
            ("rank", _taken(np.arange(1, ranks + 1), np.where(window < 0, -1, within))),
            (CLASS, _taken(self.outputs[CLASS].ravel(), cell)),
        ]
        for name, values in self.outputs.items():
            if is_by_class(name) and values.shape[1:] == (ranks,):
                columns.append((_singular(name), _taken(values.ravel(), cell)))
            elif name != CLASS:
                columns += self._columns(name, values, window, self._axes(name, values))
        return self._with_keys(line, columns)

    def _cells(self, each: int) -> tuple[np.ndarray, ...]:
        """Gives each line with a prediction so many rows.

        Returns:
            Each row's line, its window, its place in that, and its place among all windows' rows.
        """
        counts = np.where(self.window < 0, 1, each)
        line = np.repeat(np.arange(len(counts)), counts)
        window, within = self.window[line], places_within(counts)
        return line, window, within, np.where(window < 0, -1, window * each + within)

    def _axes(self, name: str, values: np.ndarray) -> list[Sequence[str]]:
        """Returns the names along each axis but the first."""
        axes = [_numbers(size) for size in values.shape[1:]]
        if is_by_class(name) and values.shape[1:] == (len(self.classes),):
            return [list(map(text, self.classes))]
        if values.ndim > 2 and values.shape[2] == len(self.targets):
            axes[1] = self.targets
        if levels := self._levels(name):
            axes[-1] = levels
        return axes

    def _levels(self, name: str) -> list[str]:
        """Returns the names along the last axis of quantiles."""
        return [f"{level:g}" for level in self.levels] if name == "quantiles" else []

    @staticmethod
    def _columns(
        name: str, values: np.ndarray, places: np.ndarray, axes: Sequence[Sequence[str]]
    ) -> Iterator[_Named]:
        axes = [axis for axis in axes if len(axis) > 1]
        stem = _singular(name) if axes else name
        flat = values.reshape(len(values), math.prod(values.shape[1:]))
        for at, labels in enumerate(itertools.product(*axes)):
            yield "_".join([stem, *labels]), _taken(flat[:, at], places)

    def _with_keys(self, line: np.ndarray, outputs: Sequence[_Named]) -> Columns:
        columns = {name: _key_values(key, line) for name, key in self.keys.columns.items()}
        added = [*outputs, (STATUS, self.status[line])]
        if self.ends is not None:
            added.insert(0, (END, self._times(self.ends, line)))
        for name, values in added:
            while name in columns:  # A key keeps its name.
                name += "_"
            columns[name] = values
        return columns

    def _times(self, times: np.ma.MaskedArray, places: np.ndarray) -> Any:
        """Takes the times at these places, with a missing value for -1 and for a masked one."""
        if self.time_kind == "text":
            nanoseconds = np.append(times.filled(pd.NaT.value), pd.NaT.value)[places]
            return pd.DatetimeIndex(nanoseconds.view("M8[ns]"), tz="UTC").array
        places = np.where(np.append(np.ma.getmaskarray(times), True)[places], -1, places)
        return _taken(times.data.astype("f4") if self.time_kind == "float" else times.data, places)


def lines_of_windows(
    histories: Histories,
    result: ModelOutputs,
    of_age: Callable[[np.ndarray], np.ndarray] | None,
    all_windows: bool,
) -> PredictionLines:
    """Orders the lines by key and time, and puts each sequence's problem in its last status.

    Args:
        of_age: Returns the statuses of sequences whose histories end at some times.
        all_windows: Whether an older window stands for itself, and not for its sequence.
    """
    h, places = histories, result.places
    has_line = np.zeros(h.keys.rows, bool)
    has_line[h.sequence[places[h.is_newest[places]] if all_windows else places]] = True
    empty = np.flatnonzero(~has_line)
    sequence = np.append(h.sequence[places], empty)
    order = np.argsort(_ranks(h.keys)[sequence], kind="stable")
    sequence, row = sequence[order], np.append(h.row[places], h.waiting[empty])[order]
    window = np.append(result.shown, np.full(len(empty), -1))[order]

    dropped = where(h.problems[empty] == OK, DROPPED)
    status = np.append(joined(result.status, h.status[places]), dropped)[order]
    is_last = np.diff(sequence, append=-1) != 0
    status[is_last] = joined(h.problems[sequence[is_last]], status[is_last])
    status = joined(h.faults[sequence], status)
    if of_age:
        dated = is_last & (row >= 0)
        status[dated] = joined(status[dated], of_age(h.times[row[dated]]))
    ends = np.ma.masked_array(h.times[row], row < 0)
    horizon = h.horizon[places] if h.horizon.shape[1] else None
    keys = h.keys.take(sequence)
    return PredictionLines(keys, status, window, result.outputs, ends, horizon, h.clock.kind)


def plain_values(column: Any) -> np.ndarray:
    """Returns a column of the result as NumPy values, with times as text and None for NA."""
    if isinstance(column, np.ndarray):
        return column
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        texts, known = np.full(len(column), None, object), ~column.isna()
        texts[known] = format_times(column.asi8[known]).to_pylist()
        return texts
    return column.to_numpy(object, na_value=None)


def _ranks(keys: Table) -> np.ndarray:
    if keys.rows <= 1:
        return np.zeros(keys.rows, np.int64)
    filled = {name: key.filled(1, key.kind or "float") for name, key in keys.columns.items()}
    numbered = Table(keys.rows, {**filled, _NUMBER: Column.of(np.arange(keys.rows))})
    return np.argsort(sorted_by(numbered, list(keys.columns))[_NUMBER].numpy())


def _singular(name: str) -> str:
    return name.replace("probabilities", "probability")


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
