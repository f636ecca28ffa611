"""Decides which rows of a range end a window, and its split. Each other row gets a reason."""

from typing import NamedTuple

import numpy as np

from tfx_sequences._src.engine.counters import Counters
from tfx_sequences._src.errors import DataError
from tfx_sequences._src.sequences.order import SPLIT, TIME, split_by_key
from tfx_sequences._src.sequences.runs import Break
from tfx_sequences._src.transforms.window.arrivals import Arrivals
from tfx_sequences._src.transforms.window.windows import Windows

ACROSS_SPLITS = "windows_across_split_boundary"
LOST_EVENTS = "windows_lost_before_events"


class Choice(NamedTuple):
    """The last history rows of some windows, in order, and the index of each one's split."""

    last: np.ndarray
    splits: np.ndarray

    def only(self, keep: np.ndarray) -> "Choice":
        return Choice(self.last[keep], self.splits[keep])


def choose(windows: Windows, counters: Counters) -> Choice:
    """Returns the windows to keep, apart from what `max_windows` and `split_last` do."""
    plan, last = windows.plan, _with_history_and_horizon(windows, counters)
    if windows.options.align == "clock":
        on_time = plan.on_the_clock(windows.table[TIME].numpy()[last])
        counters.add("dropped", "windows_off_the_clock", count=(~on_time).sum())
        last = last[on_time]
    if plan.has_history:
        last = _brought_by_examples(windows, last, counters)
    splits, in_one_split = _splits(windows, last)
    counters.add("dropped", ACROSS_SPLITS, count=(~in_one_split).sum())
    choice = Choice(last, splits).only(in_one_split)
    complete = [windows.complete(some, counters) for some in windows.in_parts(choice.last)]
    return choice.only(np.concatenate(complete))


def _with_history_and_horizon(windows: Windows, counters: Counters) -> np.ndarray:
    """Looks at each row whose horizon, or as much of it as its run has, ends in this range."""
    shape, rows = windows.shape, slice(max(windows.first - windows.shape.ahead, 0), None)
    last = np.arange(windows.table.rows)[rows]
    ends, run_length = windows.position[rows] + shape.ahead, windows.run_length[rows]
    undecided = last + shape.ahead - np.maximum(ends + 1 - run_length, 0) < windows.table.rows

    has_history = shape.has_history(ends, run_length)
    if shape.min_length > 1:  # Rows that lookback turns into padding do not count.
        has_history &= windows.real_rows(last) >= shape.min_length
    has_horizon, is_lost = _has_horizon(windows)
    has_horizon = has_horizon[rows]
    counters.add(LOST_EVENTS, count=(undecided & has_history & is_lost[rows]).sum())
    reasons = {
        "rows_in_short_runs": run_length < windows.plan.shortest_run,
        "rows_without_enough_history": ~has_history,
        "rows_without_whole_horizon": ~has_horizon,
    }
    if shape.shift > 1:
        skipped = ~shape.is_in_step(ends, run_length)
        reasons["rows_left_over_by_shift"] = skipped & shape.is_left_over(ends, run_length)
        reasons["rows_between_windows"] = skipped
    for reason, applies in reasons.items():
        counters.add("dropped", reason, count=np.count_nonzero(undecided & applies))
        undecided &= ~applies
    return last[undecided]


def _has_horizon(windows: Windows) -> tuple[np.ndarray, np.ndarray]:
    """Marks the rows that have what a window needs of its horizon, and those with only a label."""
    is_whole = windows.horizons.is_whole
    if not windows.plan.event_settles_label:
        return is_whole, np.zeros(len(is_whole), bool)
    is_settled = windows.labels.is_settled & ~is_whole
    if _needs_future_rows(windows):
        return is_whole, is_settled
    return (is_whole | is_settled) & ~windows.labels.is_over, np.zeros(len(is_whole), bool)


def _needs_future_rows(windows: Windows) -> bool:
    o = windows.options
    return bool(
        o.targets or o.known_future or (o.known_calendar_features and not windows.step_ahead)
    )


def _brought_by_examples(windows: Windows, last: np.ndarray, counters: Counters) -> np.ndarray:
    """Keeps the windows that no earlier run has written as they are now."""
    plan, horizons = windows.plan, windows.horizons
    arrivals = Arrivals(windows.with_later_rows, windows.first, windows.run_start, plan)
    arrivals.count(windows.inputs.values(), horizons, counters)
    settles = plan.event_settles_label and not _needs_future_rows(windows)
    brought = ~arrivals.were_written(last, horizons, windows.labels if settles else None, counters)
    last_change = np.maximum(arrivals.last_new, arrivals.last_corrected)[horizons.stop[last] - 1]
    maybe = ~brought & (last_change >= windows.run_start[last])
    parts = windows.in_parts(last[maybe])
    brought[maybe] = np.concatenate([_corrected(windows, some, arrivals) for some in parts])
    counters.add("history", "windows_left_to_earlier_runs", count=(~brought).sum())
    return last[brought]


def _corrected(windows: Windows, last: np.ndarray, arrivals: Arrivals) -> np.ndarray:
    """Marks which of these windows, all written before, have a value from a corrected row."""
    history, horizons = windows.history_rows(last), windows.horizons
    corrected = arrivals.are_corrected(np.where(history < windows.table.rows, history, -1))
    corrected = corrected.any(axis=1)
    if windows.options.horizon:
        corrected |= arrivals.last_corrected[horizons.stop[last] - 1] >= horizons.first[last]
    filled = []
    for name, series, rows in windows.gappy_inputs(last):
        if windows.options.missing == "ffill":  # Padding repeats the last row, and adds nothing.
            filled.append((name, series, np.where(rows < windows.table.rows, rows, last[:, None])))
    for _, series, rows in filled:
        corrected |= (arrivals.last_corrected[rows] >= series.filled_from[rows]).any(axis=1)
    for name, series, rows in filled:
        changed = (arrivals.last_new[rows] >= series.filled_from[rows]) & ~corrected[:, None]
        if changed.any():
            sequence, place = windows.where(rows[changed][0])
            raise DataError(
                f'{sequence} has late rows, across which missing="ffill" now fills {name!r} at '
                f"{place}, in windows that an earlier run has written. Start afresh, with all "
                'spans as examples. With missing="keep" or missing="drop", late rows never '
                "change such windows."
            )
    return corrected


def _splits(windows: Windows, last: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns each window's split, and whether its whole horizon lies in that split."""
    o, horizons, rows = windows.options, windows.horizons, windows.with_later_rows
    if o.split_by_sequence:
        of_window = windows.sequence_of(last)
        _, firsts, sequence = np.unique(of_window, return_index=True, return_inverse=True)
        keys = windows.table.select(o.sequence_key).take(last[firsts])
        return split_by_key(keys, o.split_by_sequence)[sequence], np.ones(len(last), bool)
    if not o.split_at:
        splits = rows[SPLIT].numpy()
        return splits[last], splits[last] == splits[horizons.stop[last] - 1]

    times = rows[TIME].numpy()
    if horizons.deadline is None:
        begins, ends = times[horizons.first[last]], times[horizons.stop[last] - 1]
    else:
        begins, ends = times[last] + 1, horizons.deadline[last]
    clock = windows.plan.clock
    newest = _sequence_ends(windows)[last] if o.split_each_sequence else np.array([clock.newest])
    starts = list(windows.plan.split_starts(newest).values())
    splits = _split_of(ends, starts)
    return splits, splits == _split_of(begins, starts)


def _split_of(times: np.ndarray, starts: list[np.ndarray]) -> np.ndarray:
    """Returns for each time the index of the last split to begin before it. `train` is 0."""
    split, since = np.zeros(len(times), np.int64), times
    for index, start in enumerate(starts, start=1):
        inside = (start <= times) & ((split == 0) | (start >= since))
        split, since = np.where(inside, index, split), np.where(inside, start, since)
    return split


def _sequence_ends(windows: Windows) -> np.ndarray:
    """Returns for each row the newest time of its sequence."""
    rows = windows.table.rows
    starts = np.flatnonzero(windows.breaks[1:] >= Break.SPLIT) + 1 + windows.first
    ends = windows.table[TIME].numpy()[np.append(starts, rows) - 1]
    if windows.neighbors.last_sequence_end is not None:
        ends[-1] = windows.neighbors.last_sequence_end
    return np.repeat(ends, np.diff(starts, prepend=0, append=rows))
