"""Keeps what was inferred in training, for prediction, where a few rows may not show it."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.tables.cells import FRAME, Cells, matches
from tfx_sequences._src.tables.inference import forms
from tfx_sequences._src.tables.inference.forms import Evidence, decimal_marks_in, merge_evidence
from tfx_sequences._src.tables.inference.readings import ColumnReading, decimal_mark, time_reading


class FittedReadings(NamedTuple):
    """The readings as the recipe stores them. A column is absent where its cells showed nothing.

    Attributes:
        types: Each column's type, which also says whether words such as `NA` are missing values.
        decimal: Each column's decimal mark, by the style of file.
        day_first, intervals: By column, as in `ColumnReading`.
        recent_epochs: The columns whose epoch times were all recent.
        dialects: For each kind of text file, the options that say how it was read.
    """

    types: Mapping[str, str] = {}
    decimal: Mapping[str, Mapping[str, str]] = {}
    day_first: Mapping[str, bool] = {}
    intervals: Mapping[str, bool] = {}
    recent_epochs: Sequence[str] = ()
    dialects: Sequence[Mapping[str, Any]] = ()

    @classmethod
    def of(
        cls, readings: Mapping[str, ColumnReading], dialects: list[dict[str, Any]]
    ) -> "FittedReadings":
        return cls(
            types={name: r.type for name, r in readings.items()},
            decimal={n: dict(sorted(r.marks.items())) for n, r in readings.items() if r.marks},
            day_first={n: r.day_first for n, r in readings.items() if r.day_first is not None},
            intervals={n: r.intervals for n, r in readings.items() if r.intervals is not None},
            recent_epochs=[name for name, r in readings.items() if r.is_recent],
            dialects=dialects,
        )

    def only_mark(self, name: str) -> str | None:
        """Returns a column's decimal mark, if it was the same in all files."""
        marks = set(self.decimal.get(name, {}).values())
        return marks.pop() if len(marks) == 1 else None

    def readings(self, parts: Sequence[Cells], options: TableOptions) -> dict[str, ColumnReading]:
        """Returns the readings for one file or frame, all of whose types are in `column_types`."""
        readings, numeric = {}, []
        for name in dict.fromkeys(name for cells in parts for name in cells.columns):
            kind = options.column_types.get(name, "text")
            if parts[0].typed.get(name) == "time":
                readings[name] = ColumnReading("time")
            elif kind == "time":
                readings[name] = self._time_reading(name, parts, options)
            else:
                readings[name] = ColumnReading(kind, is_recent=name in self.recent_epochs)
                are_floats = all(cells.typed.get(name) == "float" for cells in parts)
                if kind not in ("text", "bool") and not are_floats:
                    numeric.append(name)
        for name, mark in self._marks(numeric, parts, options).items():
            readings[name] = readings[name]._replace(marks={parts[0].style: mark})
        return readings

    def _time_reading(
        self, name: str, parts: Sequence[Cells], options: TableOptions
    ) -> ColumnReading:
        own = _evidence(forms.observe_times, parts, name)
        orders = {self.day_first[name]} if name in self.day_first else {*self.day_first.values()}
        if len(orders) == 1:
            options = options.model_copy(update={"day_first": orders.pop()})
        try:
            reading = time_reading(name, own, {}, options)
        except DataError:  # Nothing settles the order, so the dates that need it are unreadable.
            return ColumnReading("time")
        return reading._replace(intervals=self.intervals.get(name, reading.intervals))

    def _marks(
        self, names: Sequence[str], parts: Sequence[Cells], options: TableOptions
    ) -> dict[str, str]:
        """Returns the marks of training, unless a file of another style shows only the other."""
        if not names or (style := parts[0].style) in ("parquet", "jsonl"):
            return {}
        if options.decimal:
            return dict.fromkeys(names, options.decimal)
        marks = {
            name: self.only_mark(name) if style == FRAME else self.decimal.get(name, {}).get(style)
            for name in names
        }
        seen = {n: _evidence(forms.observe_marks, parts, n) for n in names if not marks[n]}
        others = merge_evidence(seen.values())
        for name, own in seen.items():
            shown = decimal_marks_in(own) or decimal_marks_in(others)
            trained = self.only_mark(name)
            if len(decimal_marks_in(own)) > 1:  # A stray cell must not spoil all the others.
                marks[name] = _commoner_mark(parts, name)
            elif trained and (trained in shown or not shown):
                marks[name] = trained
            else:
                # If nothing settles the mark, the numbers that need one are unreadable.
                with contextlib.suppress(DataError):
                    like = "," if style == FRAME else style
                    marks[name] = decimal_mark(own, others, like, options)
        return {name: mark or "" for name, mark in marks.items()}


def _evidence(observe: Callable[..., Evidence], parts: Sequence[Cells], name: str) -> Evidence:
    return merge_evidence(observe(cells, name) for cells in parts if name in cells.columns)


def _commoner_mark(parts: Sequence[Cells], name: str) -> str:
    """Returns the mark that precedes the last digits in more of a column's cells."""
    texts = [cells.columns[name].values for cells in parts if name in cells.columns]
    return max(".,", key=lambda mark: sum(matches(t, rf"[{mark}]\d+$").sum() for t in texts))
