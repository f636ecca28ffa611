"""Decides whether rows are regular readings, and how many readings a step should then hold.

That follows from each sequence's step, and from the times of the week that have no readings, such
as nights and weekends. The sorted times are surveyed one range at a time.
"""

import collections
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfx_sequences._src.options.times import duration
from tfx_sequences._src.time.clock import Clock
from tfx_sequences._src.time.durations import step_of
from tfx_sequences._src.time.spacing import (
    Closures,
    Minutes,
    StepCounts,
    UsualStep,
    Week,
    closed_minutes,
    size_of,
)
from tfx_sequences._src.time.zones import DAY

_SLACK = 0.1  # Of a reading, since months and days are not all as long as their mean.
_FEWEST_STEPS = 4  # Fewer are often equal by chance.
_LIKE_SIZE = 1.25  # More than the longest month is to the shortest.


@dataclasses.dataclass(frozen=True)
class Readings:
    """When readings are due. `keys` are values of the `KEY` column, and times those of `TIME`.

    Attributes:
        step: The step between two readings of most sequences, such as `"1h"` or 5.
        other_steps: Each other step, with the keys of the sequences that have it.
        closed: The periods of the week without readings, in minutes from Monday's midnight.
        zone: The time zone of that week.
    """

    step: Any
    other_steps: Sequence[tuple[Any, Sequence[int]]] = ()
    closed: Minutes = ()
    zone: str | None = None

    def expected(self, keys: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Returns the least number of readings that each period holds, if none is lost."""
        sizes = np.array([size_of(step) for step in self._steps])
        return np.floor(self._open_time(starts, ends) / sizes[self._step_numbers(keys)] + _SLACK)

    def any_due(self, keys: np.ndarray, newest: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Marks the sequences with another reading due after `newest` and before `ends`."""
        due, numbers = np.zeros(len(keys), bool), self._step_numbers(keys)
        for number, step in enumerate(self._steps):
            rows, length = numbers == number, duration(step)
            last = newest[rows]
            times = step_of(length, self.zone).after(last) if length else last + step
            rounding = step * _SLACK if newest.dtype.kind == "f" else 0
            due[rows] = self._open_time(times, ends[rows]) > rounding
        return due

    @property
    def _steps(self) -> list[Any]:
        return [self.step, *(step for step, _ in self.other_steps)]

    def _step_numbers(self, keys: np.ndarray) -> np.ndarray:
        numbers = np.zeros(len(keys), np.int64)
        for number, (_, others) in enumerate(self.other_steps, start=1):
            numbers[np.isin(keys, np.array(others, np.uint64))] = number
        return numbers

    def _open_time(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        if not self.closed:
            return ends - starts
        return Closures(self.closed, self.zone).open_time(starts, ends)


class _SequencePart(NamedTuple):
    """The rows of one sequence that lie in one range."""

    key: int
    oldest: Any
    newest: Any
    rows: int
    steps: StepCounts


class _Regular(NamedTuple):
    """Some sequences that have one step, and how many pairs of neighbouring rows they hold."""

    step: Any
    keys: np.ndarray
    pairs: int


class Survey(NamedTuple):
    """What a range's times show.

    Attributes:
        steps, pairs: Totals over its sequences. A pair of rows at one time makes no step.
        regular: The sequences that lie wholly inside it, and are regular by themselves.
        edges: Its first and its last sequence, which may continue in other ranges.
        week: The times of the week at which it has rows, if times are text.
    """

    steps: StepCounts
    pairs: int
    regular: list[_Regular]
    edges: list[_SequencePart]
    week: Week | None

    @classmethod
    def of(cls, keys: np.ndarray, times: np.ndarray, clock: Clock) -> "Survey":
        """Surveys rows that are sorted by key and time."""
        starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
        rows = np.diff(starts, append=len(keys))
        sizes = np.diff(times, prepend=times[0])
        sizes[starts] = 0

        def part(number: int) -> _SequencePart:
            first, stop = starts[number], starts[number] + rows[number]
            steps = StepCounts.of(sizes[first:stop])
            return _SequencePart(
                int(keys[first]), times[first], times[stop - 1], int(stop - first), steps
            )

        steps, regular = StepCounts.of(sizes), []
        undecided = rows > _FEWEST_STEPS
        undecided[[0, -1]] = False
        if usual := steps.usual(clock):  # Most sequences have this one, and are decided at once.
            fitting = (sizes >= usual.shortest) & (sizes <= usual.longest)
            alike = undecided & (2 * np.add.reduceat(fitting, starts, dtype=np.int64) >= rows)
            regular.append(_Regular(usual.option, keys[starts[alike]], (rows[alike] - 1).sum()))
            undecided &= ~alike
        for number in _may_be_regular(sizes, rows, undecided):
            regular += _regular([part(number)], clock)
        edges = [part(number) for number in sorted({0, len(starts) - 1})]
        week = Week.of(times, clock.zone) if clock.kind == "text" else None
        return cls(steps, len(keys) - len(starts), regular, edges, week)


def readings_of(surveys: Sequence[Survey], clock: Clock) -> Readings | None:
    """Combines the surveys of all ranges. It returns None if the rows are irregular events.

    The rows are readings if all together are regular, or if half of them are in sequences that
    are regular by themselves. A sequence that is not gets the commonest step.
    """
    regular = [found for survey in surveys for found in survey.regular]
    steps, pairs = [survey.steps for survey in surveys], sum(survey.pairs for survey in surveys)
    edges = sorted((part for survey in surveys for part in survey.edges), key=lambda p: p[:2])
    for _, of_one_key in itertools.groupby(edges, lambda part: part.key):
        parts = list(of_one_key)
        regular += _regular(parts, clock)
        steps.append(_between(parts))
        pairs += len(parts) - 1

    pairs_by_step: collections.Counter[Any] = collections.Counter()
    keys_by_step = collections.defaultdict(list)
    for found in (found for found in regular if found.pairs):
        pairs_by_step[found.step] += found.pairs
        keys_by_step[found.step].append(found.keys)
    by_size = sorted(pairs_by_step, key=size_of)
    if usual := _usual(StepCounts.total_of(steps), pairs, clock):
        step = usual.option
    elif by_size and 2 * pairs_by_step.total() >= pairs:
        step = max(by_size, key=pairs_by_step.__getitem__)
    else:
        return None
    others = [(s, np.sort(np.concatenate(keys_by_step[s])).tolist()) for s in by_size if s != step]
    weeks = [survey.week for survey in surveys if survey.week]
    longest = max((size for size in map(size_of, [step, *by_size]) if size <= DAY), default=None)
    closed = closed_minutes(weeks, longest, also_rare=True) if weeks and longest else []
    return Readings(step, others, closed, clock.zone)


def _may_be_regular(sizes: np.ndarray, rows: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Finds the chosen sequences in which half of the steps are of a similar size.

    This spares a look at each sequence of events, of which there may be millions.
    """
    sizes = sizes[np.repeat(chosen, rows)]
    sequence = np.repeat(np.flatnonzero(chosen), rows[chosen])
    sizes = sizes[np.lexsort((sizes, sequence))]
    half_on = (np.arange(len(sizes)) + rows[sequence] // 2 - 1).clip(max=len(sizes) - 1)
    alike = (sequence[half_on] == sequence) & (sizes[half_on] < _LIKE_SIZE * sizes)
    return np.unique(sequence[alike])


def _usual(steps: StepCounts, pairs: int, clock: Clock) -> UsualStep | None:
    """Finds the usual step. Ties count against it, or dated sales would pass as readings."""
    if steps.total < _FEWEST_STEPS:
        return None
    return dataclasses.replace(steps, total=pairs).usual(clock)


def _regular(parts: Sequence[_SequencePart], clock: Clock) -> Iterator[_Regular]:
    """Yields the sequence that these parts make up, if it is regular."""
    steps = StepCounts.total_of([*(part.steps for part in parts), _between(parts)])
    pairs = sum(part.rows for part in parts) - 1
    if usual := _usual(steps, pairs, clock):
        yield _Regular(usual.option, np.array([parts[0].key], np.uint64), pairs)


def _between(parts: Sequence[_SequencePart]) -> StepCounts:
    return StepCounts.of(np.array([b.oldest - a.newest for a, b in itertools.pairwise(parts)]))
