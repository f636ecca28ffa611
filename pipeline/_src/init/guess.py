"""Guesses a config for a table, and tries it by running the real operations on the table's rows."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tfx_sequences._src.columnar.block import table_of
from tfx_sequences._src.columnar.columns import Column, Table
from tfx_sequences._src.engine.in_process import InMemoryRun, run_in_memory
from tfx_sequences._src.engine.operation import Upstream
from tfx_sequences._src.errors import DataError, listed
from tfx_sequences._src.options.regrid import RegridOptions
from tfx_sequences._src.options.window import WindowOptions
from tfx_sequences._src.report.document import describe_drops
from tfx_sequences._src.sequences.runs import has_any
from tfx_sequences._src.transforms.regrid.operation import Regridding
from tfx_sequences._src.transforms.window.operation import Windowing
from tfx_sequences.pipeline._src.config.config import Config, load_config
from tfx_sequences.pipeline._src.config.yaml_text import parse_yaml
from tfx_sequences.pipeline._src.init import absent, ties
from tfx_sequences.pipeline._src.init.column_roles import check_totals, find_roles
from tfx_sequences.pipeline._src.init.missing import check_markers
from tfx_sequences.pipeline._src.init.proposal import Proposal
from tfx_sequences.pipeline._src.init.sample import ColumnRoles, TableSample
from tfx_sequences.pipeline._src.init.shapes import shapes_to_try, splits_to_try
from tfx_sequences.pipeline._src.init.steps import StepGuess, find_step, with_closures
from tfx_sequences.pipeline._src.init.task import (
    TaskGuess,
    check_lacking_target,
    note_on_guess,
    tasks_to_try,
)
from tfx_sequences.pipeline._src.init.timeline import Timeline

_ANY = "(any feature)"
_REMEDY = "If a guess is wrong, pass --key, --time, --target or --label."


class Findings(NamedTuple):
    """What SequenceWindower makes of the rows.

    Attributes:
        windows, classes: How many of them each split has. A forecast has no classes.
        evaluated: The number of sequences that have windows in the eval split.
        dropped: A phrase that says what is left out and why.
    """

    sequences: int
    evaluated: int
    gaps: int
    windows: dict[str, int]
    classes: dict[str, int]
    dropped: str

    @property
    def problem(self) -> str | None:
        """Says why no model could be trained and evaluated on these windows, if that is so."""
        for split, count in self.windows.items():
            if not count:
                return f"the {split} split gets no window (left out: {self.dropped})"
            if self.classes.get(split) == 1:
                return f"all windows of the {split} split are of one class"
        return None


def _count_windows(table: Table, rows: TableSample, options: WindowOptions) -> Findings:
    """Counts the windows. To save time, one feature marks the blank rows and stands for all."""
    has_value = has_any(table, options.values_among(table.features))
    table = table.with_columns({_ANY: Column.of(np.float32([np.nan, 0])[has_value * 1])})
    options = options.model_copy(update={"features": (_ANY,), "missing": "keep"})
    run = _run(Windowing, options, table, rows)
    figures = run.operation.summarize(run.counters).figures
    classes: dict[str, set[Any]] = {}
    for block in run.blocks if options.label else ():
        found = table_of(block)[options.label_name].values.unique().to_pylist()
        classes.setdefault(block.split, set()).update(found)
    return Findings(
        sequences=figures["sequences"],
        evaluated=figures["sequences_by_split"].get("eval", 0),
        gaps=figures["gaps"],
        windows={split: run.counters.counts["rows_out", split] for split in ("train", "eval")},
        classes={split: len(found) for split, found in classes.items()},
        dropped=describe_drops(run.counters.counts_under("dropped")),
    )


def _run(
    kind: type[Regridding | Windowing], options: Any, table: Table, rows: TableSample
) -> InMemoryRun:
    """Runs an operation in the reader's time zone, which in a pipeline it gets from the recipe."""
    options = options.model_copy(update={"timezone": options.timezone or rows.parsed.timezone})
    return run_in_memory(kind(options, upstream=Upstream(merged_values=rows.merged)), table)


class CheckedConfig(NamedTuple):
    """A config's text, and the result of trying it on the rows."""

    text: str
    proposal: Proposal
    findings: Findings


def guess_config(first: ColumnRoles, write: Callable[[Proposal], str]) -> CheckedConfig:
    """Returns the first proposal whose config, as `write` writes it, has train and eval windows."""
    roles = _with_room_for_nan(find_roles(first))
    problem = None
    for proposal, table in _proposals(roles):
        text = write(proposal)
        windows = load_config(parse_yaml(text, Config)).windows
        findings = _count_windows(table, rows := proposal.roles.rows, windows)
        if not findings.problem:
            # One whole window of each sequence raises any error that the features cause.
            _run(Windowing, windows.model_copy(update={"max_windows": 1}), table, rows)
            return CheckedConfig(text, proposal, findings)
        problem = problem or f"with a step of {proposal.step.as_option()}, {findings.problem}"
    remedy = "A shorter --horizon needs fewer rows. " if first.flags.horizon else ""
    raise DataError(f"{_described(roles)}: {problem}. {remedy}{_REMEDY}")


def _described(roles: ColumnRoles) -> str:
    return f"the key is taken to be {roles.key or 'none'}, and the time {roles.time!r}"


def _with_room_for_nan(roles: ColumnRoles) -> ColumnRoles:
    """Declares large integers with empty cells as floats, since only a float can be NaN."""
    rows = roles.rows
    gappy = [n for n in roles.free("int") if not rows.is_complete(n)]
    large = [n for n in gappy if abs(rows.numbers(n)).max() > 2**24 and n not in rows.declared]
    return roles.reread(column_types=dict.fromkeys(large, "float"))


def _proposals(roles: ColumnRoles) -> Iterator[tuple[Proposal, Table]]:
    """Yields the proposals, likeliest first, each with the rows that SequenceWindower would get."""
    key, time, timeline, zone = roles.key, roles.time, roles.timeline, roles.rows.parsed.timezone
    if not len(timeline.steps):
        raise DataError(f"{_described(roles)}, but no sequence has rows at two times. {_REMEDY}")
    ties.check_clock_change(roles)
    for task in tasks_to_try(roles):
        if timeline.is_datetime and _is_blank_while_closed(roles, task):
            dropping = [*roles.rows.parsed.drop_if_missing, task.predicted]
            note = "The rows for closed days or hours are blank, so drop_if_missing drops them."
            yield from _proposals(roles.reread(drop_if_missing=dropping).noted(note))
            return
        tied, notes, regrid = ties.count_ties(roles, task), note_on_guess(roles, task), None
        ties.check_key_matters(roles, task)
        ties.check_conflicts(roles, tied.conflicts)
        if not task.counts_rows:
            notes += check_lacking_target(roles, task)
            notes += check_markers(roles, task.features, task.predicted)
        check_totals(roles, task.predicted)
        absent.check_zeros(roles, task)
        is_asked = roles.flags.repeats in ("sum", "mean") or bool(roles.flags.absent)
        must_combine = bool(tied.conflicts) or task.counts_rows or is_asked
        step = find_step(timeline, zone, must_combine=must_combine)
        step = (roles.flags.absent and absent.own_step(roles)) or step
        is_regridded = must_combine or step.is_imposed
        rows = ties.settle_repeats(roles, task, tied, is_regridded)
        table = rows.table
        if is_regridded:
            regrid = ties.regrid_options(roles, task, step)
            notes += ties.regrid_notes(roles, step, tied.conflicts, regrid)
            table = _run(Regridding, RegridOptions.parse(regrid), table, rows).table()
        step = with_closures(step, Timeline.of(table, key, time) if regrid else timeline, zone)
        labelled = table.take(np.flatnonzero(table[task.predicted].lengths))
        final = Timeline.of(labelled, key, time)
        filled = 0 if step.closure else (regrid or {}).get("max_fill", 0)
        usual_run = final.usual_run(step.longest * (1 + filled))
        absent.check_runs(roles, final, step, usual_run)
        chosen = roles.changed(rows=rows).noted(*notes, *_notes(roles, task, step))
        for shape in shapes_to_try(final, step, usual_run, task, roles.flags.horizon):
            for split in splits_to_try(final, step, task, shape.horizon, is_whole=rows.is_whole):
                yield Proposal(chosen, step, timeline.ties, regrid, task, shape, split), table


def _is_blank_while_closed(roles: ColumnRoles, task: TaskGuess) -> bool:
    """Returns whether blank rows stand for weekends or holidays, which would else be closures."""
    table, zone = roles.rows.table, roles.rows.parsed.timezone
    has_value = has_any(table, [*task.features, task.predicted])
    if task.counts_rows or has_value.all() or (has_value != has_any(table, [task.predicted])).any():
        return False
    timeline = Timeline.of(table.take(np.flatnonzero(has_value)), roles.key, roles.time)
    if not len(timeline.steps):
        return False
    step = with_closures(find_step(timeline, zone), timeline, zone)
    return bool(step.closure) or step.unit == "bd"


def _notes(roles: ColumnRoles, task: TaskGuess, step: StepGuess) -> list[str]:
    rows, notes = roles.rows, []
    used = ties.used_columns(roles, task)
    if unused := [name for name in rows.types if name not in used]:
        notes.append(f"The model does not see {listed(unused, 10)}.")
    if step.closure:
        notes.append(
            f"The rows pause for closures or holidays, so windows cross up to {step.closure}. To "
            "change that, edit windows.max_gap in the config."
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
