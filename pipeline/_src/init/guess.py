"""Guesses a config for a table, and tries it on the table's rows."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.errors import DataError, listed
from tfx_sequences._src.sequences.runs import has_any
from tfx_sequences.pipeline._src.config.config import Config, load_config
from tfx_sequences.pipeline._src.config.yaml_text import parse_yaml
from tfx_sequences.pipeline._src.init import checking, ties
from tfx_sequences.pipeline._src.init.column_roles import check_totals, find_roles
from tfx_sequences.pipeline._src.init.missing import check_markers
from tfx_sequences.pipeline._src.init.proposal import Proposal, splits_to_try
from tfx_sequences.pipeline._src.init.sample import ColumnRoles
from tfx_sequences.pipeline._src.init.steps import StepGuess, find_step, with_closures
from tfx_sequences.pipeline._src.init.task import TaskGuess, check_lacking_target, tasks_to_try
from tfx_sequences.pipeline._src.init.timeline import Timeline

_LONGEST_WINDOW = 24
_REMEDY = "If a guess is wrong, pass --key, --time, --target or --label."


class CheckedConfig(NamedTuple):
    """A config's text, and the result of trying it on the rows."""

    text: str
    proposal: Proposal
    findings: checking.Findings


def guess_config(first: ColumnRoles, write: Callable[[Proposal], str]) -> CheckedConfig:
    """Returns the first proposal whose config, as `write` writes it, has train and eval windows."""
    roles = _with_room_for_nan(find_roles(first))
    problem = None
    for proposal, table in _proposals(roles):
        text = write(proposal)
        windows = load_config(parse_yaml(text, Config)).windows
        findings = checking.count_windows(table, proposal.roles.rows, windows)
        if not findings.problem:
            checking.check_features(table, proposal.roles.rows, windows)
            return CheckedConfig(text, proposal, findings)
        problem = problem or f"with a step of {proposal.step.as_option()}, {findings.problem}"
    raise DataError(f"{_described(roles)}: {problem}. {_REMEDY}")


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
        tied, notes, regrid = ties.count_ties(roles, task), [], None
        ties.check_conflicts(roles, tied.conflicts)
        if not task.counts_rows:
            notes += check_lacking_target(roles, task)
            notes += check_markers(roles, task.features, task.predicted)
        check_totals(roles, task.predicted)
        is_asked = roles.flags.repeats in ("sum", "mean")
        must_combine = bool(tied.conflicts) or task.counts_rows or is_asked
        step = find_step(timeline, zone, must_combine=must_combine)
        is_regridded = must_combine or step.is_imposed
        rows = ties.settle_repeats(roles, task, tied, is_regridded)
        if is_regridded:
            regrid = ties.regrid_options(roles, task, step)
            notes += ties.regrid_notes(roles, step, tied.conflicts, regrid)
        table = checking.regridded(rows, regrid) if regrid else rows.table
        step = with_closures(step, Timeline.of(table, key, time) if regrid else timeline, zone)
        labelled = table.take(np.flatnonzero(table[task.predicted].lengths))
        final = Timeline.of(labelled, key, time)
        filled = 0 if step.closure else (regrid or {}).get("max_fill", 0)
        runs = final.run_lengths(step.longest * (1 + filled))
        usual_run = int(np.median(np.repeat(runs, runs)))
        length = max(1, min(_LONGEST_WINDOW, usual_run // 4))
        chosen = roles.changed(rows=rows).noted(*notes, *_notes(roles, task, step))
        for shorter in dict.fromkeys([length, max(1, length // 4)]):
            for split in splits_to_try(final, step, is_whole=rows.is_whole):
                yield Proposal(chosen, step, timeline.ties, regrid, task, shorter, split), table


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
