"""From a table to a config that has been tried on its rows."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.records.columns import Table
from tfx_sequences._src.records.hashing import hash_rows
from tfx_sequences.pipeline._src.config import load_config
from tfx_sequences.pipeline._src.guessing import checking
from tfx_sequences.pipeline._src.guessing.flags import Flags, key_flags
from tfx_sequences.pipeline._src.guessing.layout import Layout, find_layout
from tfx_sequences.pipeline._src.guessing.proposal import Proposal
from tfx_sequences.pipeline._src.guessing.rows import TIME_TYPES, Rows
from tfx_sequences.pipeline._src.guessing.splits import splits_to_try
from tfx_sequences.pipeline._src.guessing.steps import Step, find_step
from tfx_sequences.pipeline._src.guessing.task import Task, tasks_to_try
from tfx_sequences.pipeline._src.guessing.timeline import Timeline
from tfx_sequences.pipeline._src.yaml_text import parse_yaml

_LONGEST_WINDOW = 24
_MOST_STEPS_FILLED = 2
_REMEDY = "If a guess is wrong, pass --key, --time, --target or --label."


class Checked(NamedTuple):
    """A config's text, and what came of running it."""

    text: str
    proposal: Proposal
    findings: checking.Findings


def guess(rows: Rows, flags: Flags, write: Callable[[Proposal], str]) -> Checked:
    """The first proposal that gives windows to train on and to judge by, as `write` spells it."""
    layout = _with_room_for_nan(find_layout(rows, flags))
    problem = None
    for proposal, table in _proposals(layout, flags):
        text = write(proposal)
        windows = load_config(parse_yaml(text)).windows
        findings = checking.count_windows(table, layout.rows, windows)
        if not findings.problem:
            checking.check_features(table, layout.rows, windows)
            return Checked(text, proposal, findings)
        problem = problem or f"with a step of {proposal.step.times()}, {findings.problem}"
    raise DataError(f"{_described(layout)}: {problem}. {_REMEDY}")


def _described(layout: Layout) -> str:
    return f"the key is taken to be {layout.key or 'none'}, and the time {layout.time!r}"


def _with_room_for_nan(layout: Layout) -> Layout:
    """Large integers with empty cells are declared floats, since only a float can be NaN."""
    rows = layout.rows
    gappy = [n for n in rows.of_type("int") if n not in layout.taken and not rows.is_complete(n)]
    large = [n for n in gappy if abs(rows.numbers(n)).max() > 2**24 and n not in rows.declared]
    return layout._replace(rows=rows.reread(column_types=dict.fromkeys(large, "float")))


def _proposals(layout: Layout, flags: Flags) -> Iterator[tuple[Proposal, Table]]:
    """Each with the rows that SequenceWindower would get. The likelier come first."""
    rows, key, time = layout.rows, layout.key, layout.time
    timeline = Timeline.of(rows.table, key, time)
    if not len(timeline.steps):
        raise DataError(f"{_described(layout)}, but no sequence has rows at two times. {_REMEDY}")
    is_clock = rows.types[time] in TIME_TYPES
    for task in tasks_to_try(rows, timeline, layout.taken, flags):
        conflicts = 0 if task.counts_rows else _conflicts(layout, task, timeline)
        must_combine = bool(conflicts) or task.counts_rows
        step = find_step(timeline, is_clock, rows.options.get("timezone"), must_combine)
        regrid = _regrid(layout, task, step) if must_combine or step.is_imposed else None
        table = checking.regridded(rows, regrid) if regrid else rows.table
        answered = table.take(np.flatnonzero(table[task.answer].lengths))
        final = Timeline.of(answered, key, time)
        runs = final.run_lengths(step.longest * (1 + (regrid or {}).get("max_fill", 0)))
        usual_run = int(np.median(np.repeat(runs, runs)))
        length = max(1, min(_LONGEST_WINDOW, usual_run // 4))
        notes = layout.notes + _notes(layout, step, conflicts)
        for shorter in dict.fromkeys([length, max(1, length // 4)]):
            for split in splits_to_try(final, step, is_clock, rows.is_whole):
                parts = (step, timeline.ties, regrid, task, shorter, split, notes)
                yield Proposal(rows, key, time, *parts), table


def _conflicts(layout: Layout, task: Task, timeline: Timeline) -> int:
    """How many rows share a key and time with another, but not its values."""
    if not timeline.ties:
        return 0
    used = layout.rows.table.select([*layout.key, layout.time, *task.features, task.answer])
    return timeline.ties - (used.rows - len(np.unique(hash_rows(used))))


def _regrid(layout: Layout, task: Task, step: Step) -> dict[str, Any]:
    aggregate = {name: "mean" for name in task.features if not task.counts_rows}
    if task.label:
        aggregate[task.label] = "last"
    options = {
        "sequence_key": layout.key,
        "order_by": layout.time,
        "step": step.times(),
        "timezone": step.zone,
        "aggregate": aggregate,
        "count_feature": task.target if task.counts_rows else None,
        "max_fill": _MOST_STEPS_FILLED if step.is_imposed else 0,
    }
    return {name: value for name, value in options.items() if value}


def _notes(layout: Layout, step: Step, conflicts: int) -> list[str]:
    rows, notes = layout.rows, []
    if step.is_imposed:
        notes.append(f"The times are irregular, so regrid makes one row for each {step.times()}.")
    if conflicts:
        notes.append(
            f"Different rows share a time ({conflicts:,} too many), so regrid takes their mean. "
            f"If they are of different series, add {key_flags([*layout.key, 'COLUMN'])}."
        )
    if step.zone and "timezone" not in rows.options:
        notes.append(
            f"The times fit the days of {step.zone}. If they are of another zone, add "
            "--option timezone=NAME."
        )
    if not rows.is_whole:
        notes.append(
            f"Only the first {rows.table.rows:,} rows were read. Later ones may have other keys, "
            "steps or ties."
        )
    return notes
