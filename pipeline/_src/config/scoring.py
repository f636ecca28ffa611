"""What scoring must know of a task and its windows, and the seasons that suit a time step."""

from typing import Any

import numpy as np

from tfx_sequences._src.options.base import Count, Options, Positive
from tfx_sequences._src.options.times import SECONDS, duration
from tfx_sequences._src.options.window import END, WindowOptions
from tfx_sequences._src.recipe.stored import StoredRecipe
from tfx_sequences.pipeline._src.config.sections import AUTO, TaskOptions

_HOUR, _DAY, _WEEK = 3600, 86400, 604800
_YEAR = 365.25 * _DAY
_BUSINESS_WEEK = 5
_FEWEST_ROWS_IN_AN_HOUR = 12
_LEEWAY = 0.04  # Months differ in length, and a year is no whole number of weeks.
_LIKE_ONE_ROW = (
    "last",
    "any",
    "min",
    "max",
    "mean",
)  # The last row is a fair guess of such labels.


def seconds_in(value: Any) -> float:
    """Returns the mean length of a duration such as `"1mo"`, or 0 if the value is none."""
    units: dict[str, Any] = {
        **SECONDS,
        "bd": _WEEK / _BUSINESS_WEEK,
        "mo": _YEAR / 12,
        "q": _YEAR / 4,
        "y": _YEAR,
    }
    length = duration(value)
    return float(length.amount * units[length.unit]) if length else 0.0


def seasons_of_step(step: Any) -> tuple[int, ...]:
    """Returns the rows in an hour, a day, a week and a year, as far as they suit a duration."""
    if not (seconds := seconds_in(step)):
        return ()
    cycles = [_DAY, _WEEK] if seconds < _DAY else [_WEEK, _YEAR]
    if seconds * _FEWEST_ROWS_IN_AN_HOUR <= _HOUR:
        cycles.insert(0, _HOUR)
    counts = [cycle / seconds for cycle in cycles]
    return tuple(round(n) for n in counts if round(n) > 1 and abs(n - round(n)) < _LEEWAY * n)


class ScoringOptions(Options):
    """The task, with what scoring needs to know of the windows.

    Attributes:
        length, dilation, lead: as in `windows`.
        horizon, horizon_seconds: its rows, or else its duration. The other is 0.
        sequence_key: the features by which errors are sliced.
        split_by_sequence: whether the eval split consists of whole sequences.
        usual_seasons: those that suit the windows' step and fit their history.
        label_history: the input that holds the label's earlier values, if there is one.
        label_is_any: whether the label only says if such a value is other than 0.
    """

    task: TaskOptions
    length: Positive = 1
    dilation: Positive = 1
    lead: Count = 0
    horizon: Count = 0
    horizon_seconds: float = 0
    sequence_key: tuple[str, ...] = ()
    split_by_sequence: bool = False
    usual_seasons: tuple[int, ...] = ()
    label_history: str | None = None
    label_is_any: bool = False

    @classmethod
    def of(cls, task: TaskOptions, recipe: StoredRecipe | None) -> "ScoringOptions":
        """Reads the windows' options from their recipe."""
        if not recipe or not (windows := recipe.window_options):
            return cls(task=task)
        history = recipe.features.get(windows.label or "")
        has_history = (
            history is not None
            and history.role == "history"
            and history.width == windows.length
            and task.labels == (windows.label_name,)
            and windows.label_reduce in _LIKE_ONE_ROW
        )
        return cls(
            task=task,
            **windows.model_dump(include={"length", "dilation", "lead", "sequence_key"}),
            horizon=windows.horizon_rows,
            horizon_seconds=seconds_in(windows.horizon),
            split_by_sequence=bool(windows.split_by_sequence),
            usual_seasons=_usual_seasons(recipe, windows),
            label_history=windows.label if has_history else None,
            label_is_any=windows.label_reduce == "any",
        )

    @property
    def seasons(self) -> tuple[int, ...]:
        """The seasons that a forecast's baseline may repeat."""
        return self.usual_seasons if self.task.season == AUTO else self.task.given_seasons


def _usual_seasons(recipe: StoredRecipe, windows: WindowOptions) -> tuple[int, ...]:
    step = recipe.last(WindowOptions.SUBJECT)
    seconds = step and step.learnt.get("typical_steps", [None])[0]
    has_dates = END in recipe.features and recipe.features[END].type == "text"
    if not seconds or not has_dates or windows.dilation > 1:
        return ()
    is_business_daily = str(windows.max_gap).endswith("bd") and seconds >= _DAY
    seasons = seasons_of_step("1bd" if is_business_daily else f"{seconds:f}s")
    return tuple(rows for rows in seasons if rows <= windows.length)


def eval_rows(rows: int, horizon: int) -> int:
    """Returns how many of a sequence's newest rows should be evaluated on.

    That is a fifth. Fewer than three horizons would tell little, so it may grow to a third.
    """
    return max(rows // 5, min(3 * horizon, rows // 3), horizon)


def rows_in_horizon(times: np.ndarray, rows: int, seconds: float) -> int:
    """Returns how many of these distinct, sorted times a horizon usually spans, and at least 1."""
    within = np.searchsorted(times, times + seconds) - np.arange(len(times))
    return max(rows, int(np.median(within)), 1)
