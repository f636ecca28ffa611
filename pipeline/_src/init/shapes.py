"""Chooses a window's length, seasons and calendar, and the eval split, for a step and a horizon."""

from typing import Any, NamedTuple

import numpy as np

from tfx_sequences._src.errors import OptionError
from tfx_sequences._src.options.times import number
from tfx_sequences._src.time.zones import DAY, SECOND
from tfx_sequences.pipeline._src.config.scoring import eval_rows, seasons_of_step, seconds_in
from tfx_sequences.pipeline._src.init.steps import StepGuess
from tfx_sequences.pipeline._src.init.task import TaskGuess
from tfx_sequences.pipeline._src.init.timeline import Timeline

_YEAR = 365 * DAY
_PLAIN_LENGTH, _SHORTEST_LENGTH, _LONGEST_LENGTH = 24, 16, 1024
_MOST_OF_A_RUN = 0.55  # A window takes no more of a run, so that training has several.


class Shape(NamedTuple):
    """The options that say which rows a window holds.

    Attributes:
        pads: Whether some sequences are too short for a whole window, and are padded.
    """

    length: int
    horizon: int
    seasons: tuple[int, ...] = ()
    calendar: tuple[str, ...] = ()
    shift: int = 1
    pads: bool = False


def horizon_rows(given: Any, step: StepGuess) -> int:
    """Converts `--horizon`, which is a count or a duration, to rows."""
    if (rows := number(given)) is None and (seconds := seconds_in(given)):
        if not step.unit:
            raise OptionError(f"--horizon {given}: the times are plain numbers, so pass a count.")
        rows = seconds * SECOND / step.size / step.spread
        if not step.closure and abs(rows - round(rows)) > 0.04 * rows:
            raise OptionError(
                f"--horizon {given} is no whole number of steps of {step.as_option()}."
            )
        return max(round(rows), 1)
    if rows is None or rows < 1 or rows % 1:
        raise OptionError(
            f"--horizon should be a count of rows, or a duration as 14d, not {given!r}."
        )
    return int(rows)


def shapes_to_try(
    timeline: Timeline, step: StepGuess, usual_run: int, task: TaskGuess, horizon: Any
) -> list[Shape]:
    """Returns the possible shapes, best first."""
    rows_in_sequences = timeline.run_lengths(np.inf)
    if task.labels_sequences:
        length = min(usual_run, int(np.quantile(rows_in_sequences, 0.1)), _LONGEST_LENGTH)
        return [Shape(length, 0, shift=max(length // 4, 1), pads=rows_in_sequences.min() < length)]
    plain = max(1, min(_PLAIN_LENGTH, usual_run // 4))
    default = 1 if task.classes else max(1, plain // 4)
    ahead = default if horizon is None else horizon_rows(horizon, step)
    seasons = [] if task.classes else _seasons(timeline, step)
    seasons = [s for s in seasons if _with_spare(s) + ahead <= _MOST_OF_A_RUN * usual_run]
    length = plain if task.classes else _length(max(seasons, default=0), ahead, usual_run)
    return [
        Shape(
            rows,
            ahead,
            tuple(season for season in seasons if season <= rows),
            _calendar(timeline, step),
            pads=not task.classes and rows_in_sequences.min() < rows,
        )
        for rows in dict.fromkeys([length, min(length, plain), max(1, min(length, plain) // 4)])
    ]


def _with_spare(season: int) -> int:
    """Adds a few rows to a season, which show how the newest rows differ from a season before."""
    return season + max(2, season // 13)


def _length(season: int, horizon: int, usual_run: int) -> int:
    """Returns two seasons or four horizons, or as much of that as leaves enough windows."""
    wanted = max(2 * season, 4 * horizon, _SHORTEST_LENGTH if season else _PLAIN_LENGTH)
    room = max(min(usual_run // 3, _LONGEST_LENGTH), 1)
    if wanted <= room or not season:
        return min(wanted, room)
    return max(room // season * season, _with_spare(season))


def _seasons(timeline: Timeline, step: StepGuess) -> list[int]:
    if step.closure and step.unit != "bd":
        return _rows_between_closures(timeline, step)
    seasons = seasons_of_step(step.as_option() if step.unit else None)
    if DAY <= step.size < 7 * DAY:  # A year of days would drown the last weeks.
        seasons = tuple(rows for rows in seasons if rows <= 7)
    return [rows for rows in seasons if _with_spare(rows) <= _LONGEST_LENGTH]


def _rows_between_closures(timeline: Timeline, step: StepGuess) -> list[int]:
    """Counts the rows in a day and a week, where most hold the same number."""
    sequence, seasons = np.append(0, np.cumsum(~timeline.continues)), []
    for cycle in (DAY, 7 * DAY):
        later = np.searchsorted(
            timeline.times // SECOND + sequence * 2**35,
            (timeline.times + cycle) // SECOND + sequence * 2**35,
        )
        counts = np.bincount(later - np.arange(len(later)))
        if counts.max() > len(later) / 2 and 1 < counts.argmax() < _LONGEST_LENGTH / 2:
            seasons.append(int(counts.argmax()))
    return seasons


def _calendar(timeline: Timeline, step: StepGuess) -> tuple[str, ...]:
    """Returns the parts that change from row to row, and come round at least twice.

    A forecast needs them for its horizon too, whose times only a steady step can tell.
    """
    if not step.unit or step.wavers or (step.closure and step.unit != "bd"):
        return ()
    size, span = step.size, np.ptp(timeline.times)
    parts = {
        "hour": size < DAY and span >= 2 * DAY,
        "day_of_week": size < 7 * DAY and span >= 14 * DAY,
        "day_of_year": DAY <= size < 28 * DAY and span >= 2 * _YEAR,
        "month": 28 * DAY <= size < _YEAR and span >= 2 * _YEAR,
    }
    return tuple(part for part, suits in parts.items() if suits)


class EvalSplit(NamedTuple):
    """SequenceWindower's options for the eval split, and a sentence that explains them."""

    options: dict[str, Any]
    reason: str


def splits_to_try(
    timeline: Timeline, step: StepGuess, task: TaskGuess, horizon: int, *, is_whole: bool
) -> list[EvalSplit]:
    """Returns the possible splits, best first. All count back, and so move with new rows."""
    if task.labels_sequences:
        reason = "A fifth of the sequences are the eval split, each as a whole."
        return [EvalSplit({"split_by_sequence": {"train": 4, "eval": 1}}, reason)]

    def back(steps: float) -> dict[str, Any]:
        return {"split_at": {"eval": f"-{step.as_option(max(1, int(np.ceil(steps))))}"}}

    times, rows = timeline.times, int(np.median(timeline.ends - timeline.starts + 1))
    usual = [(count - 1) * step.spread for count in (eval_rows(rows, horizon), horizon + 1)]
    if _are_positions(timeline, step):
        reason = "Each sequence counts back from its own end, since its times are mere positions."
        return [EvalSplit({**back(n), "split_each_sequence": True}, reason) for n in usual]
    # Sequences may end at different times, so the newest fifth of all rows may reach further back.
    fifth = (times.max() - np.sort(times)[len(times) - max(len(times) // 5, 1)]) / step.size
    distances = [max(usual[0], round(fifth)), *usual] if is_whole else usual
    reason = "The eval split begins this far before the newest row, so it moves as rows are added."
    return [EvalSplit(back(steps), reason) for steps in dict.fromkeys(distances)]


def _are_positions(timeline: Timeline, step: StepGuess) -> bool:
    """Tells whether the times count from each sequence's start, as a machine's cycles do."""
    starts, ends = timeline.times[timeline.starts], timeline.times[timeline.ends]
    begin_at_0 = np.mean(np.abs(starts) <= step.longest) >= 0.9
    return not timeline.is_datetime and begin_at_0 and np.ptp(ends) > step.longest
