"""What the report says about runs, gaps and steps."""

import collections
from typing import Any

import numpy as np

from tfx_sequences._src.engine.counters import Counters
from tfx_sequences._src.report import charts
from tfx_sequences._src.sequences.order import KEY, SPLIT, TIME, describe
from tfx_sequences._src.sequences.runs import Break
from tfx_sequences._src.time.durations import CalendarStep, FixedStep, FloatStep, Step
from tfx_sequences._src.transforms.window.edges import Neighbors
from tfx_sequences._src.transforms.window.windows import Windows

_TIMELINE_CELLS = 200


def count_runs(windows: Windows, neighbors: Neighbors, counters: Counters) -> None:
    """A run is counted by the range that holds its first row."""
    plan, shape, breaks = windows.plan, windows.shape, windows.breaks
    starts = np.flatnonzero(breaks)
    lengths = windows.run_length[starts]
    short = lengths < shape.shortest_run
    counters.add("sequences", count=(breaks >= Break.SPLIT).sum())
    counters.add("gaps", count=(breaks == Break.GAP).sum())
    counters.add("runs", count=len(starts))
    counters.add("short_runs", count=short.sum())
    counters.add("padded_runs", count=(~short & (lengths < shape.span)).sum())
    counters.add("dropped", "rows_in_short_runs", count=lengths[short].sum())
    counters.add("dropped", "rows_left_over_by_shift", count=shape.left_over(lengths).sum())

    splits = windows.table[SPLIT].numpy()[starts + windows.first]
    for split in np.unique(splits):
        name = None if plan.options.output_splits else plan.sequences.splits[split]
        counters.maxima["longest_run", name] = int(lengths[splits == split].max())
    counters.facts["clock",] = (
        plan.clock.show(plan.clock.oldest),
        plan.clock.show(plan.clock.newest),
    )
    for name, moment in plan.boundaries.items():
        counters.facts["boundary", name] = (plan.clock.show(moment), _fraction(windows, moment))
    _count_steps(windows, neighbors, counters)
    _draw(windows, counters)


def count_sequences(windows: Windows, ends: np.ndarray, split: str, counters: Counters) -> None:
    """Counts the sequences that these windows of one split come from.

    A range's first and last sequence may have windows in other ranges too, so those are named.
    """
    sequences, firsts = np.unique(windows.sequence_of(ends), return_index=True)
    at_edge = (sequences == 0) | (
        sequences == windows.sequence_of(np.array(windows.table.rows - 1))
    )
    counters.add("sequences_by_split", split, count=(~at_edge).sum())
    for row in ends[firsts[at_edge]]:
        identity = [windows.table[name].values[row].as_py() for name in (KEY, SPLIT)]
        counters.facts["edge_sequence", (split, *identity)] = split


def sequences_by_split(counters: Counters) -> dict[str, int]:
    counts = collections.Counter(counters.counts_under("sequences_by_split"))
    counts.update(counters.facts_under("edge_sequence").values())
    return dict(sorted(counts.items()))


def _count_steps(windows: Windows, neighbors: Neighbors, counters: Counters) -> None:
    if neighbors.smallest_step is None:
        return
    clock, times = windows.plan.clock, windows.table[TIME].numpy()[windows.first :]
    earlier = np.append(neighbors.first_step[0] if neighbors.first_step else times[0], times[:-1])
    within = windows.breaks < Break.SPLIT
    earlier, later = earlier[within], times[within]
    usual: Step = FixedStep(neighbors.smallest_step)
    if clock.kind == "float":  # The smallest step is the one that rounding has shrunk most.
        usual = FloatStep(neighbors.smallest_step + clock.resolution)
    elif isinstance(windows.plan.max_gap, CalendarStep):  # Such steps differ in length anyway.
        usual = windows.plan.max_gap
    irregular = usual.exceeded(earlier, later)
    counters.add("irregular_steps", count=irregular.sum())
    counters.minima["smallest_step",] = clock.show_step(neighbors.smallest_step)
    counters.maxima["largest_step",] = clock.show_step((later - earlier).max(initial=0).item())


def _fraction(windows: Windows, times: Any) -> Any:
    clock = windows.plan.clock
    return (times - float(clock.oldest)) / (float(clock.newest - clock.oldest) or 1)


def _draw(windows: Windows, counters: Counters) -> None:
    table, first = windows.table, windows.first
    keys, times = table[KEY].numpy()[first:], table[TIME].numpy()[first:]
    for key in windows.plan.sequences.drawn:
        start, stop = np.searchsorted(keys, key), np.searchsorted(keys, key, side="right")
        if start == stop:
            continue
        name = describe(table, first + start, windows.options.sequence_key) or "all rows"
        cells = (_fraction(windows, times[start:stop]) * _TIMELINE_CELLS).astype(np.int64)
        cells = cells.clip(0, _TIMELINE_CELLS - 1)
        breaks = windows.breaks[start:stop]
        # A cell is covered from a row to the next of its run, however sparse the rows are.
        for begin, end in zip(*_run_cells(cells, breaks), strict=True):
            counters.add("timeline", name, "runs", (int(begin), int(end)))
        for cell in np.unique(cells[breaks == Break.GAP]):
            counters.add("timeline", name, "gaps", int(cell))


def _run_cells(cells: np.ndarray, breaks: np.ndarray) -> np.ndarray:
    starts = np.flatnonzero(np.append(True, breaks[1:] != Break.NONE))
    ends = np.append(starts[1:], len(cells)) - 1
    return np.unique(np.stack([cells[starts], cells[ends]]), axis=1)


def figures(counters: Counters, rows_needed: int) -> dict[str, Any]:
    counted = ("sequences", "runs", "gaps", "short_runs", "padded_runs", "irregular_steps")
    return {
        **{name: counters.counts[name,] for name in counted},
        "smallest_step": counters.minima.get(("smallest_step",)),
        "largest_step": counters.maxima.get(("largest_step",)),
        "rows_needed": rows_needed,
        "longest_run": max(counters.maxima_under("longest_run").values(), default=0),
        "boundaries": {name: at for name, (at, _) in counters.facts_under("boundary").items()},
        "sequences_by_split": sequences_by_split(counters),
        "missing": counters.counts_under("missing"),
    }


def history_figures(counters: Counters) -> dict[str, int]:
    names = ("rows", "windows_left_to_earlier_runs", "corrected_rows", "insertions")
    return {name: counters.counts["history", name] for name in (*names, "rows_short_of_history")}


def timeline(counters: Counters) -> dict[str, Any]:
    rows = {
        name: {
            "runs": [[a / _TIMELINE_CELLS, (b + 1) / _TIMELINE_CELLS] for a, b in drawn["runs"]],
            "gaps": [cell / _TIMELINE_CELLS for cell in drawn.get("gaps", ())],
        }
        for name, drawn in counters.counts_under("timeline").items()
    }
    boundaries = {name: at for name, (_, at) in counters.facts_under("boundary").items()}
    title = f"Timeline of {len(rows)} of {counters.counts['sequences',]:,} sequences"
    return charts.timeline(title, rows, boundaries, counters.facts.get(("clock",), ("", "")))
