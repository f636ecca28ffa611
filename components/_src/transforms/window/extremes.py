"""What labels must know of the whole data set: how far it reaches, and whether it has events."""

from typing import Any, NamedTuple

import numpy as np

from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.columnar.schema import is_whole
from tfx_sequences._src.engine.counters import Counters
from tfx_sequences._src.options.window import WindowOptions
from tfx_sequences._src.sequences.order import TIME
from tfx_sequences._src.sequences.ranges import Sequences
from tfx_sequences._src.sequences.runs import ARRIVAL, Arrival

_LONG_AGO = np.iinfo(np.int64).min
_FEWEST_ZEROS = 0.1  # As a share of the label's values.


class Extremes(NamedTuple):
    """The totals of `measure_extremes`.

    Attributes:
        newest: The newest time with a value in each split that is windowed alone, indexed by the
            `SPLIT` column. Only a duration as horizon needs it.
        history_newest: The same for the history's rows.
        history_start: The history's oldest time, if it has rows.
        label_marks_events: Whether the label is a flag, or a code that is mostly 0. The greatest
            value of any other, such as a temperature, is not known before the horizon ends.
        all_are_events: Whether hardly a label is 0, as in a log of orders. An event on a sequence's
            last row is then no end, and says nothing.
    """

    newest: np.ndarray = np.zeros(0, np.int64)
    history_newest: np.ndarray = np.zeros(0, np.int64)
    history_start: Any = None
    label_marks_events: bool = False
    all_are_events: bool = False

    @classmethod
    def of(cls, counters: Counters, sequences: Sequences, options: WindowOptions) -> "Extremes":
        def newest(what: str) -> np.ndarray:
            times = [counters.maxima.get((what, split), _LONG_AGO) for split in sequences.splits]
            return np.array([max(times)] if options.output_splits else times)

        values = counters.counts_under("label_values")
        is_code = values.get("zero", 0) >= values.get("flag", 0) + values.get("code", 0)
        marks_events = "other" not in values and (is_code or "code" not in values)
        all_are_events = values.get("zero", 0) < _FEWEST_ZEROS * sum(values.values())
        start = counters.minima.get(("history_start",))
        return cls(newest("newest"), newest("history_newest"), start, marks_events, all_are_events)


def measure_extremes(table: Table, split: str, has_value: np.ndarray, o: WindowOptions) -> Counters:
    """Measures one block of a split. `has_value` marks the rows that are not blank."""
    counters, times = Counters(), table[TIME].numpy()
    is_history = np.zeros(table.rows, bool)
    if ARRIVAL in table.columns:
        is_history = table[ARRIVAL].numpy() == Arrival.EARLIER
    if is_history.any():
        counters.minima["history_start",] = times[is_history].min().item()
        counters.add("history", "rows", count=is_history.sum())
    if o.horizon_is_duration:
        has_value = has_value | (not o.values_among(table.features))
        counters.maxima["newest", split] = times[has_value].max(initial=_LONG_AGO)
        counters.maxima["history_newest", split] = times[has_value & is_history].max(
            initial=_LONG_AGO
        )
    if o.label and o.label_reduce in ("any", "max") and table[o.label].kind in ("int", "float"):
        values = table[o.label].numpy()[~table[o.label].is_missing()]
        is_code = is_whole(values) & (values > 1)
        kinds = {"zero": values == 0, "flag": values == 1, "code": is_code}
        kinds["other"] = ~np.any(list(kinds.values()), axis=0)
        for kind, marked in kinds.items():
            counters.add("label_values", kind, count=marked.sum())
    return counters
