"""Guesses which columns the model sees, and which one it predicts."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfx_sequences._src.columnar.columns import Column, Table
from tfx_sequences._src.errors import DataError, OptionError, listed, text
from tfx_sequences._src.recipe import training_statistics
from tfx_sequences.pipeline._src.init import names
from tfx_sequences.pipeline._src.init.flags import Flags, flag
from tfx_sequences.pipeline._src.init.sample import ColumnRoles, TableSample
from tfx_sequences.pipeline._src.init.timeline import Timeline

_MOST_GUESSED_CLASSES = 10
_MOST_CLASSES = 1000
_WIDE_RANGE = 10


class TaskGuess(NamedTuple):
    """A forecast of the column `predicted`, or a classifier if that has `classes`.

    Attributes:
        normalized: The features from which a classifier's windows have their level taken.
        is_scaled: Whether the sequences differ so much in size that those are scaled too.
        classes: The label's values, with the rarest first.
        counts_rows: Whether the rows are bare events, and the target is their number in a step.
        known: The columns whose values over the horizon are inputs.
        labels_sequences: Whether each sequence has one class throughout, as a recording has.
    """

    features: list[str]
    normalized: list[str]
    is_scaled: bool
    predicted: str
    classes: Sequence[Any] = ()
    counts_rows: bool = False
    known: Sequence[str] = ()
    labels_sequences: bool = False


def varying_numbers(roles: ColumnRoles) -> list[str]:
    return [name for name in roles.free("int", "float", "bool") if roles.rows.distinct[name] > 1]


def guess_label(roles: ColumnRoles) -> str | None:
    """Returns a column of few values that is named like a label, comes last, or is the only one."""
    rows = roles.rows
    few = [
        name
        for name in roles.free("text", "int", "bool")
        if 2 <= rows.distinct[name] <= (_MOST_GUESSED_CLASSES if rows.types[name] == "text" else 2)
        and not names.CALENDAR.ends(name)
        and name not in roles.known
    ]
    numbers = [name for name in varying_numbers(roles) if name not in (*few, *roles.known)]
    if classes := [name for name in few if names.CLASS.ends(name)]:
        return classes[-1]
    if any(map(names.QUANTITY.is_in, numbers)):
        return None
    if numbers:  # A store's state describes the store.
        few = [n for n in few if not (names.KEY.is_in(n) and _is_constant_in_sequences(roles, n))]
    named = [name for name in few if names.LABEL.is_in(name)]
    if named or not numbers:
        return next(reversed(named or few), None)
    last = [name for name in rows.types if name not in roles.taken][-1]
    is_debris = rows.present(last) < rows.table.rows / 2 or not any(map(str.isalpha, last))
    has_target = any(map(names.TARGET.is_in, numbers))
    return last if last in few and not is_debris and not has_target else None


def _is_constant_in_sequences(roles: ColumnRoles, name: str) -> bool:
    labelled = roles.rows.table.take(np.flatnonzero(roles.rows.table[name].lengths))
    return not Timeline.of(labelled, roles.key, roles.time).changes(labelled, name).any()


def tasks_to_try(roles: ColumnRoles) -> Iterator[TaskGuess]:
    """Returns the possible tasks, likeliest first."""
    rows, flags, features = roles.rows, roles.flags, varying_numbers(roles)
    if flags.target:
        if flags.target not in rows.of_type("int", "float", "bool"):
            raise DataError(
                f"--target {flags.target!r} holds no numbers to forecast. If it holds classes, "
                f"pass {flag('--label', flags.target)}; if a word in it means a missing value, "
                "pass --option 'also_missing=[WORD]'."
            )
        features = list(dict.fromkeys([*features, flags.target]))
    # Sequences of one constant value each can still be forecast.
    features = features or roles.free("int", "float")
    levels = [name for name in features if rows.distinct[name] > 2 or rows.types[name] == "float"]

    tasks = []
    if label := flags.label or (None if flags.target else guess_label(roles)):
        normalized = [name for name in levels if name != label]
        is_scaled = any(_levels_differ(roles, name) for name in normalized)
        classes = _classes(rows, label)
        # A label that changes slowly would mostly be told by its own history.
        inputs = [name for name in features if name != label] or [label]
        task = TaskGuess(inputs, normalized, is_scaled, label, classes)
        tasks.append(task._replace(labels_sequences=_is_constant_in_sequences(roles, label)))
    targets = [name for name in levels or features if name not in (label, *roles.known)]
    if not flags.label and (flags.target or targets):
        target = flags.target or min(targets, key=lambda name: _rank_as_target(roles, name))
        tasks.append(TaskGuess(features, [], False, target))
    if not (features or flags.predicted) and roles.timeline.evenness < 0.7:
        count = names.free_name("count", rows.types)
        tasks.insert(0, TaskGuess([count], [], False, count, counts_rows=True))
    if not tasks:
        raise DataError(
            "no column holds numbers to forecast, or classes to predict. If one should hold "
            "numbers, --option 'column_types={COLUMN: float}' shows which cell does not."
        )
    blurred = [name for name in features if _is_blurred(roles, name)]
    return (_checked(_without(task, blurred, flags), roles) for task in tasks)


def _checked(task: TaskGuess, roles: ColumnRoles) -> TaskGuess:
    """Adds the known columns, and refuses flags that do not suit the task."""
    flags, remedy = roles.flags, "To forecast numbers instead, pass --target COLUMN."
    if task.classes and flags.quantiles:
        raise OptionError(f"--quantiles are for a forecast, not for {task.predicted!r}. {remedy}")
    if task.classes and flags.absent == "zero":
        raise OptionError(
            f"--absent zero is for a forecast, not for {task.predicted!r}. Pass --absent unknown. "
            f"{remedy}"
        )
    if (flags.absent, flags.repeats) in (("zero", "mean"), ("unknown", "sum")):
        raise OptionError(
            f"--absent {flags.absent} cannot go with --repeats {flags.repeats}, since an empty "
            "step's sum is 0, and its mean is unknown."
        )
    if task.labels_sequences and (flags.horizon or flags.known):
        raise OptionError(
            f"{task.predicted!r} never changes within a sequence, so there is nothing to look "
            f"ahead to. Leave out --horizon and --known. {remedy}"
        )
    if task.labels_sequences and task.features == [task.predicted]:
        raise DataError(
            f"{task.predicted!r} never changes within a sequence, and no column holds numbers "
            "from which it could be told."
        )
    return task._replace(known=roles.known)


def note_on_guess(roles: ColumnRoles, task: TaskGuess) -> list[str]:
    """Names the other columns that could be predicted, if the user has named none."""
    rows = roles.rows
    others = [n for n in roles.free("int", "float", "bool", "text") if n != task.predicted]
    others = [name for name in others if rows.distinct[name] > 1 and name not in task.known]
    targets = [name for name in others if rows.types[name] != "text" and rows.distinct[name] > 2]
    labels = [name for name in others if name not in targets]
    labels = [name for name in labels if rows.distinct[name] <= _MOST_GUESSED_CLASSES]
    choices = [
        f"{given} with one of {listed(some, 8)}" if len(some) > 1 else flag(given, some[0])
        for given, some in (("--target", targets), ("--label", labels))
        if some
    ]
    if roles.flags.predicted or not choices:
        return []
    return [f"{task.predicted!r} is a guess. To predict another, add {', or '.join(choices)}."]


def _is_blurred(roles: ColumnRoles, name: str) -> bool:
    """Returns whether a model would refuse these integers, as float32 rounds their changes away."""
    if roles.rows.types[name] != "int":
        return False
    values = roles.rows.table[name].take(roles.timeline.order).values
    window = Table(1, {name: Column(values, 1, len(values))})
    changes = training_statistics.count_changes(window, name)
    return "blurred" in training_statistics.described(
        training_statistics.measured(window, name), changes
    )


def _without(task: TaskGuess, blurred: Sequence[str], flags: Flags) -> TaskGuess:
    if task.predicted in blurred and not task.classes:
        raise DataError(
            f"{task.predicted!r} is so large that float32, which the model takes, would blur its "
            "changes. In the table, subtract its first value from it. If some rounding is fine, "
            f"pass {flags.types_flag({task.predicted: 'float'})}."
        )
    return task._replace(
        features=[name for name in task.features if name not in blurred] or [task.predicted],
        normalized=[name for name in task.normalized if name not in blurred],
    )


def check_lacking_target(roles: ColumnRoles, task: TaskGuess) -> list[str]:
    """Asks if a guessed target leaves out sequences that have other values. Else returns a note."""
    rows, timeline = roles.rows, roles.timeline

    def sequences_with(name: str) -> np.ndarray:
        return np.logical_or.reduceat(rows.table[name].lengths[timeline.order] > 0, timeline.starts)

    if not (lacking := ~sequences_with(task.predicted)).any():
        return []
    fact = f"{task.predicted!r} has no value in {lacking.sum():,} of {len(lacking):,} sequences"
    have_others = any(sequences_with(name)[lacking].any() for name in task.features)
    if task.classes or roles.flags.target or not have_others:
        return [f"{fact}, which give no windows."]
    renaming = (
        " If the files have the same columns in the same order, but under different names, pass "
        "--option 'column_names=[NAME, ...]' --option skip_rows=1."
    )
    raise DataError(
        f"{fact}, which would give no windows.{renaming if len(rows.files) > 1 else ''} To leave "
        f"them out, pass {flag('--target', task.predicted)}. Or pass another column as --target."
    )


def _follows_the_time(roles: ColumnRoles, name: str) -> bool:
    """Returns whether a column is the time in other units, such as a year with a fraction."""
    values = roles.rows.numbers_by_row(name)[roles.timeline.order]
    known = np.isfinite(values)
    values, times = values[known], roles.timeline.times[known].astype(np.float64)
    if len(values) < 3 or not np.ptp(values) or not np.ptp(times):
        return False
    return bool(np.corrcoef(times, values)[0, 1] > 0.99999)


def _rank_as_target(roles: ColumnRoles, name: str) -> tuple[bool, ...]:
    rows = roles.rows
    return (
        _follows_the_time(roles, name),
        rows.present(name) < 0.8 * rows.table.rows,
        names.CALENDAR.covers(name) or names.TIME.ends(name),
        not names.TARGET.is_in(name),
        rows.types[name] != "float",
    )


def _classes(rows: TableSample, label: str) -> list[Any]:
    is_discrete = label in rows.of_type("text", "int", "bool")
    if not is_discrete or not 2 <= rows.distinct[label] <= _MOST_CLASSES:
        raise DataError(
            f"--label {label!r} has {rows.distinct[label]:,} values of type {rows.types[label]}, "
            f"but classes are 2 to {_MOST_CLASSES:,} texts or integers. To forecast it, pass "
            f"{flag('--target', label)}."
        )
    found, counts = np.unique(rows.table[label].numpy(), return_counts=True)
    ordered = found[np.argsort(counts, kind="stable")].tolist()
    return [text(value) if isinstance(value, bytes) else value for value in ordered]


def _levels_differ(roles: ColumnRoles, name: str) -> bool:
    rows, timeline = roles.rows, roles.timeline
    sizes = np.nan_to_num(abs(rows.numbers_by_row(name)), posinf=0)[timeline.order]
    totals = np.add.reduceat(sizes, timeline.starts)
    counts = np.add.reduceat((sizes > 0).astype(int), timeline.starts)
    levels = totals[counts > 0] / counts[counts > 0]
    return bool(len(levels) and levels.max() > _WIDE_RANGE * levels.min())
