"""Guesses which columns the model sees, and which one it predicts."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tfx_sequences._src.columnar.columns import Column, Table
from tfx_sequences._src.errors import DataError, text
from tfx_sequences._src.recipe import training_statistics
from tfx_sequences.pipeline._src.init import names
from tfx_sequences.pipeline._src.init.flags import Flags, flag, option_flag
from tfx_sequences.pipeline._src.init.sample import TableSample
from tfx_sequences.pipeline._src.init.timeline import Timeline

_MOST_GUESSED_CLASSES = 10
_MOST_CLASSES = 1000
_WIDE_RANGE = 10


@dataclasses.dataclass(frozen=True)
class TaskGuess:
    """A forecast, which has a `target`, or a classifier, which has a `label`.

    Attributes:
        normalized: The features from which each window's level is subtracted.
        is_scaled: Whether the sequences differ so much in size that each window is scaled too.
        classes: The label's values, with the rarest first.
        counts_rows: Whether the rows are bare events, and the target is their number in a step.
    """

    features: list[str]
    normalized: list[str]
    is_scaled: bool
    target: str | None = None
    label: str | None = None
    classes: Sequence[Any] = ()
    counts_rows: bool = False

    @property
    def predicted(self) -> str:
        return str(self.target or self.label)


def varying_numbers(rows: TableSample, taken: Sequence[str]) -> list[str]:
    numbers = [name for name in rows.of_type("int", "float", "bool") if name not in taken]
    return [name for name in numbers if rows.distinct[name] > 1]


def guess_label(rows: TableSample, taken: Sequence[str]) -> str | None:
    """Returns a column of few values that is named like a label, comes last, or is the only one."""
    columns = [name for name in rows.of_type("text", "int", "bool") if name not in taken]
    few = [
        name
        for name in columns
        if 2 <= rows.distinct[name] <= (_MOST_GUESSED_CLASSES if rows.types[name] == "text" else 2)
        and not names.CALENDAR.ends(name)
    ]
    named = [name for name in few if names.LABEL.is_in(name)]
    numbers = [name for name in varying_numbers(rows, taken) if name not in few]
    if named or not numbers:
        return next(reversed(named or few), None)
    last = [name for name in rows.types if name not in taken][-1]
    is_debris = rows.present(last) < rows.table.rows / 2 or not any(map(str.isalpha, last))
    has_target = any(map(names.TARGET.is_in, numbers))
    return last if last in few and not is_debris and not has_target else None


def tasks_to_try(
    rows: TableSample, timeline: Timeline, taken: Sequence[str], flags: Flags
) -> Iterator[TaskGuess]:
    """Returns the possible tasks, likeliest first. The columns in `taken` have other roles."""
    features = varying_numbers(rows, taken)
    if flags.target:
        if flags.target not in rows.of_type("int", "float", "bool"):
            raise DataError(
                f"--target {flags.target!r} holds no numbers to forecast. If it holds classes, "
                f"pass {flag('--label', flags.target)}; if a word in it means a missing value, "
                "pass --option 'also_missing=[WORD]'."
            )
        features = list(dict.fromkeys([*features, flags.target]))
    # Sequences of one constant value each can still be forecast.
    features = features or [name for name in rows.of_type("int", "float") if name not in taken]
    levels = [name for name in features if rows.distinct[name] > 2 or rows.types[name] == "float"]

    tasks = []
    if label := flags.label or (None if flags.target else guess_label(rows, taken)):
        normalized = [name for name in levels if name != label]
        is_scaled = any(_levels_differ(rows, timeline, name) for name in normalized)
        classes = _classes(rows, label)
        tasks.append(
            TaskGuess(features or [label], normalized, is_scaled, label=label, classes=classes)
        )
    targets = [name for name in levels or features if name != label]
    if not flags.label and (flags.target or targets):
        target = flags.target or min(
            targets, key=lambda name: _rank_as_target(rows, timeline, name)
        )
        normalized = list(dict.fromkeys([*levels, target]))
        tasks.append(
            TaskGuess(features, normalized, _levels_differ(rows, timeline, target), target)
        )
    if not (features or flags.predicted) and timeline.evenness < 0.7:
        count = names.free_name("count", rows.types)
        tasks.insert(0, TaskGuess([count], [count], False, count, counts_rows=True))
    if not tasks:
        raise DataError(
            "no column holds numbers to forecast, or classes to predict. If one should hold "
            "numbers, --option 'column_types={COLUMN: float}' shows which cell does not."
        )
    blurred = [name for name in features if _is_blurred(rows, timeline, name)]
    return (_without(task, blurred, flags) for task in tasks)


def _is_blurred(rows: TableSample, timeline: Timeline, name: str) -> bool:
    """Returns whether a model would refuse these integers, as float32 rounds their changes away."""
    if rows.types[name] != "int":
        return False
    values = rows.table[name].take(timeline.order).values
    window = Table(1, {name: Column(values, 1, len(values))})
    return "blurred" in training_statistics.described(training_statistics.measured(window, name))


def _without(task: TaskGuess, blurred: Sequence[str], flags: Flags) -> TaskGuess:
    if task.target in blurred:
        types = {**flags.options.get("column_types", {}), task.predicted: "float"}
        raise DataError(
            f"{task.target!r} is so large that float32, which the model takes, would blur its "
            "changes. In the table, subtract its first value from it. If some rounding is fine, "
            f"pass {option_flag('column_types', types)}."
        )
    return dataclasses.replace(
        task,
        features=[name for name in task.features if name not in blurred] or [task.predicted],
        normalized=[name for name in task.normalized if name not in blurred],
    )


def check_sequences_have_target(
    rows: TableSample, timeline: Timeline, task: TaskGuess, flags: Flags
) -> list[str]:
    """Asks if a guessed target leaves out sequences that have other values. Else returns a note."""

    def sequences_with(name: str) -> np.ndarray:
        return np.logical_or.reduceat(rows.table[name].lengths[timeline.order] > 0, timeline.starts)

    if task.counts_rows:
        return []
    lacking = ~sequences_with(task.predicted)
    if not lacking.any():
        return []
    fact = f"{task.predicted!r} has no value in {lacking.sum():,} of {len(lacking):,} sequences"
    if (
        task.label
        or flags.target
        or not any(sequences_with(n)[lacking].any() for n in task.features)
    ):
        return [f"{fact}, which give no windows."]
    renaming = (
        " If the files have the same columns in the same order, but under different names, pass "
        "--option 'column_names=[NAME, ...]' --option skip_rows=1."
    )
    raise DataError(
        f"{fact}, which would give no windows.{renaming if len(rows.files) > 1 else ''} To leave "
        f"them out, pass {flag('--target', task.predicted)}. Or pass another column as --target."
    )


def _follows_the_time(rows: TableSample, timeline: Timeline, name: str) -> bool:
    """Returns whether a column is the time in other units, such as a year with a fraction."""
    values = rows.numbers_by_row(name)[timeline.order]
    known = np.isfinite(values)
    values, times = values[known], timeline.times[known].astype(np.float64)
    if len(values) < 3 or not np.ptp(values) or not np.ptp(times):
        return False
    return bool(np.corrcoef(times, values)[0, 1] > 0.99999)


def _rank_as_target(rows: TableSample, timeline: Timeline, name: str) -> tuple[bool, ...]:
    return (
        _follows_the_time(rows, timeline, name),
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


def _levels_differ(rows: TableSample, timeline: Timeline, name: str) -> bool:
    sizes = np.nan_to_num(abs(rows.numbers_by_row(name)), posinf=0)[timeline.order]
    totals = np.add.reduceat(sizes, timeline.starts)
    counts = np.add.reduceat((sizes > 0).astype(int), timeline.starts)
    levels = totals[counts > 0] / counts[counts > 0]
    return bool(len(levels) and levels.max() > _WIDE_RANGE * levels.min())
