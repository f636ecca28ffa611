"""Counts runs, gaps and steps in each range, and sums them up for the report and the recipe."""

import collections
import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tfx_sequences._src.columnar.vocabulary import Vocabulary
from tfx_sequences._src.engine.counters import Counters
from tfx_sequences._src.engine.operation import Summary
from tfx_sequences._src.options.window import WindowOptions
from tfx_sequences._src.recipe.stored import FeatureRole
from tfx_sequences._src.report import charts
from tfx_sequences._src.report.document import describe_drops
from tfx_sequences._src.sequences.order import KEY, SPLIT, TIME, describe
from tfx_sequences._src.sequences.runs import Break
from tfx_sequences._src.time.durations import CalendarStep, FixedStep, FloatStep, TimeStep
from tfx_sequences._src.time.spacing import Week, closed_minutes, size_of
from tfx_sequences._src.time.zones import SECOND
from tfx_sequences._src.transforms.window.categories import VOCABULARY
from tfx_sequences._src.transforms.window.choosing import ACROSS_SPLITS, LOST_EVENTS
from tfx_sequences._src.transforms.window.plan import shape_of
from tfx_sequences._src.transforms.window.windows import Windows

BLANK_ROWS = "blank_rows_outside_sequences"

_TIMELINE_CELLS = 200
# The warning for each of the history's counts that should be 0.
_HISTORY_WARNINGS = {
    "corrected_rows": (
        "{} row(s) correct the history. Their windows are written again, and earlier outputs "
        "still hold the old ones."
    ),
    "insertions": (
        "in {} place(s) late rows fill no gap, but lie inside a run. Their windows are written, "
        "and earlier outputs still hold windows that skip them."
    ),
    "rows_short_of_history": (
        "the windows of {} row(s) would reach back before the history given, so they are "
        "missing, padded or not filled. If there are older spans, pass more of them as history."
    ),
    "labels_without_late_rows": (
        "late rows lie in the horizon of {} window(s) that earlier runs have written. Those are "
        "not written again, so their labels leave the late rows out."
    ),
}


def count_runs(windows: Windows, counters: Counters) -> None:
    """Counts a range's runs. Each is counted by the range that holds its first row."""
    plan, shape, breaks = windows.plan, windows.shape, windows.breaks
    starts = np.flatnonzero(breaks)
    lengths = windows.run_length[starts + windows.first]
    short = lengths < plan.shortest_run
    counters.facts["rows_needed",] = plan.shortest_run
    counters.add("sequences", count=(breaks >= Break.SPLIT).sum())
    counters.add("gaps", count=(breaks == Break.GAP).sum())
    counters.add("runs", count=len(starts))
    counters.add("short_runs", count=short.sum())
    counters.add(
        "padded_runs", count=(~short & (lengths < shape.span) & (shape.short != "drop")).sum()
    )

    splits = windows.table[SPLIT].numpy()[starts + windows.first]
    for split in np.unique(splits):
        name = None if plan.options.output_splits else plan.sequences.splits[split]
        counters.maxima["longest_run", name] = int(lengths[splits == split].max())
    clock = plan.clock
    counters.facts["clock",] = clock.show(clock.oldest), clock.show(clock.newest)
    for name, moment in plan.boundaries.items():
        counters.facts["boundary", name] = (clock.show(moment), _fraction(windows, moment))
    if plan.duration and (start := plan.found.history_start) is not None:
        is_short = plan.duration.after(np.array([start]))[0] > plan.found.history_newest.max()
        counters.facts["history_is_short",] = bool(is_short)
    _count_steps(windows, counters)
    _draw(windows, counters)


def count_sequences(windows: Windows, rows: np.ndarray, split: str, counters: Counters) -> None:
    """Counts the sequences that these windows of one split come from.

    A range's first and last sequence may have windows in other ranges too, so those are named.
    """
    sequences, firsts = np.unique(windows.sequence_of(rows), return_index=True)
    last = windows.sequence_of(np.array(windows.table.rows - 1))
    at_edge = (sequences == 0) | (sequences == last)
    counters.add("sequences_by_split", split, count=(~at_edge).sum())
    for row in rows[firsts[at_edge]]:
        identity = [windows.table[name].values[row].as_py() for name in (KEY, SPLIT)]
        counters.facts["edge_sequence", (split, *identity)] = split


def _count_steps(windows: Windows, counters: Counters) -> None:
    neighbors = windows.neighbors
    if neighbors.smallest_step is None:
        return
    clock, times = windows.plan.clock, windows.table[TIME].numpy()[windows.first :]
    earlier = np.append(neighbors.first_step[0] if neighbors.first_step else times[0], times[:-1])
    within = windows.breaks < Break.SPLIT
    earlier, later = earlier[within], times[within]
    usual: TimeStep = FixedStep(neighbors.smallest_step)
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


def summarize(counters: Counters, options: WindowOptions, *, has_history: bool) -> Summary:
    """Builds SequenceWindower's summary from the counters of all ranges."""
    by_split = collections.Counter(counters.counts_under("sequences_by_split"))
    by_split.update(counters.facts_under("edge_sequence").values())
    counted = ("sequences", "runs", "gaps", "short_runs", "padded_runs", "irregular_steps")
    longest_runs = [rows for path, rows in counters.maxima.items() if path[0] == "longest_run"]
    statistics = {
        **{name: counters.counts[name,] for name in counted},
        "smallest_step": counters.minima.get(("smallest_step",)),
        "largest_step": counters.maxima.get(("largest_step",)),
        "rows_needed": counters.facts.get(("rows_needed",), shape_of(options).shortest_run),
        "longest_run": max(longest_runs, default=0),
        "boundaries": {name: at for name, (at, _) in counters.facts_under("boundary").items()},
        "sequences_by_split": dict(sorted(by_split.items())),
        "missing": counters.counts_under("missing"),
    }
    if has_history:
        names = ("rows", "windows_left_to_earlier_runs", *_HISTORY_WARNINGS)
        statistics["history"] = {name: counters.counts["history", name] for name in names}
    stored = counters.facts_under(VOCABULARY)
    if options.categorical:
        statistics["vocabularies"] = {n: len(Vocabulary.from_stored(v)) for n, v in stored.items()}
    roles = {
        f.name: FeatureRole(f.role, f.future_of, f.source if f.source in stored else None)
        for f in options.features_written(counters.input_schema.features)
    }
    return Summary(
        statistics,
        charts=[_timeline(counters)],
        warnings=list(_warnings(counters, options, by_split if options.split_at else {})),
        roles=roles,
        vocabularies=stored,
        fitted=_fitted_steps(counters),
        splits=options.output_splits,
        why_empty=functools.partial(_why_empty, counters, options, statistics),
    )


def _warnings(
    counters: Counters, o: WindowOptions, sequences_by_split: Mapping[str, int]
) -> Iterator[str]:
    if o.split_last and (o.end_is_event or o.horizon_is_duration):
        yield (
            "this label tells whether a sequence goes on, so its last windows are unlike the "
            "others. For figures that hold, pass split_at or split_by_sequence, not split_last."
        )
    for name, warning in _HISTORY_WARNINGS.items():
        if count := counters.counts["history", name]:
            yield warning.format(count)
    if counters.facts.get(("history_is_short",)):
        yield (
            "the history covers less time than the horizon, so windows whose horizon has just "
            "ended are missing. If there are older spans, pass more of them as history."
        )
    if lost := counters.counts[LOST_EVENTS,]:
        yield (
            f"{lost:,} window(s) before an event at the end of a run are dropped, since targets, "
            "known_future, and a calendar of irregular rows need the horizon's rows after it. "
            "To keep them, leave those options out."
        )
    for split, count in sorted(sequences_by_split.items()):
        if count < (most := max(sequences_by_split.values())) / 2:
            yield (
                f"split {split!r} has windows of only {count} sequences, and another of {most}. "
                'If sequences end at different times, pass a split_at such as "-14d" with '
                "split_each_sequence=True."
            )


def _why_empty(counters: Counters, o: WindowOptions, found: Mapping[str, Any], split: str) -> str:
    longest = counters.maxima.get(("longest_run", None if o.output_splits else split), 0)
    if longest < found["rows_needed"]:
        gaps = f" ({found['gaps']:,} steps exceed max_gap)" if found["gaps"] else ""
        if blank := counters.counts["dropped", BLANK_ROWS]:
            gaps += f" ({blank:,} rows without any value are left out)"
        return (
            f"a window needs {found['rows_needed']} rows, the longest run has {longest}{gaps}. "
            "A smaller length or horizon needs fewer"
        )
    reasons = [describe_drops(counters.counts_under("dropped"))]
    if o.horizon_is_duration:
        reasons.append(f"a window needs the {o.horizon} after it to lie within its split")
    if counters.counts["dropped", "windows_off_the_clock"]:
        reasons.append('align="clock" needs rows at multiples of max_gap, as Regridder gives')
    if left := counters.counts["history", "windows_left_to_earlier_runs"]:
        reasons.append(f"{left:,} windows use only the history, and are left to earlier runs")
    if found["missing"]:
        reasons.append(f"values are missing in {', '.join(map(repr, found['missing']))}")
    if found["boundaries"]:
        oldest, newest = counters.facts["clock",]
        starts = ", ".join(f"{name} at {at}" for name, at in found["boundaries"].items())
        reasons.append(f"the rows run from {oldest} to {newest}, and split_at starts {starts}")
    if o.split_by_sequence:
        reasons.append(f"split_by_sequence shares out {found['sequences']:,} sequences by hash")
    elif o.horizon_rows > 1 and counters.counts["dropped", ACROSS_SPLITS]:
        reasons.append(
            f"a split must hold a whole horizon of {o.horizon_rows:,} rows, so make this one "
            "longer, or the horizon shorter"
        )
    return "; ".join(reasons)


def _timeline(counters: Counters) -> dict[str, Any]:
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


def note_steps(number: int, windows: Windows, last: np.ndarray, counters: Counters) -> None:
    """Records the steps of the range `number`, whose histories end at these rows."""
    clock, step = windows.plan.clock, windows.neighbors.usual_step
    typical = windows.typical_steps(last)
    if len(typical := typical[~np.isnan(typical)]):
        unit = SECOND if clock.kind == "text" else 1
        counters.minima["typical_step",] = float(f"{typical.min() / unit:.4g}")
        counters.maxima["typical_step",] = float(f"{typical.max() / unit:.4g}")
    if step:
        counters.facts["usual_step",] = step
    if step and clock.kind == "text":
        times = windows.table[TIME].numpy()[windows.first :]
        counters.facts["week", number] = Week.of(times, clock.zone)


def _fitted_steps(counters: Counters) -> dict[str, Any]:
    """Returns the timing of the rows, for serving. A key is present only if the rows show it.

    `typical_steps` are the least and the greatest of `Windows.typical_steps`, in seconds for text
    times. `step` is that of regular readings, such as `"1h"`, and `closed` their `closed_minutes`.
    """
    found: dict[str, Any] = {}
    if ("typical_step",) in counters.minima:
        least, most = counters.minima["typical_step",], counters.maxima["typical_step",]
        found["typical_steps"] = [least, most]
    if ("usual_step",) in counters.facts:
        step = counters.facts["usual_step",]
        found["step"], weeks = step.option, list(counters.facts_under("week").values())
        if weeks and (closed := closed_minutes(weeks, size_of(step.option), also_rare=False)):
            found["closed"] = closed
    return found
