"""Draws single windows' forecasts beside the truth."""

from collections.abc import Sequence

import numpy as np

from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.options.window import END
from tfx_sequences._src.report import charts
from tfx_sequences._src.sequences.order import describe
from tfx_sequences.pipeline._src.config.scoring import ScoringOptions
from tfx_sequences.pipeline._src.tasks.base import Chart, PredictedWindows
from tfx_sequences.pipeline._src.tasks.naive import TargetArrays
from tfx_sequences.pipeline._src.tasks.numeric import FORECAST, QUANTILES
from tfx_sequences.pipeline._src.tasks.window_times import mean_steps, times_of

_DRAWN = 4
_CANDIDATES = 40
_MOST_ROWS_DRAWN = 200


class _TimeAxis:
    """Spaces a window's rows evenly, since it holds only its first and its last time."""

    def __init__(self, window: Table, scoring: ScoringOptions) -> None:
        self.name, self.is_time, self._end, self._step = "rows ahead", False, 0.0, 1.0
        (step,) = mean_steps(window, scoring)
        if not np.isfinite(step):
            return
        self.is_time, self._end, self._step = window[END].kind == "text", times_of(window)[0], step
        self.name = "time (UTC)" if self.is_time else "time"

    def at(self, rows: np.ndarray) -> np.ndarray:
        """Converts rows, counted from the history's last, to times in seconds since 1970."""
        return self._end + rows * self._step


def window_charts(
    scoring: ScoringOptions, predictions: PredictedWindows, worst: Sequence[int]
) -> list[Chart]:
    """Draws a window of the worst sequence, and of other sequences from all over the sample."""
    spread = np.linspace(0, predictions.windows.rows - 1, _CANDIDATES).astype(int)
    spread = spread.reshape(_DRAWN, -1).T.ravel().tolist()
    by_sequence: dict[str, int] = {}
    for row in [*worst[:1], *spread]:
        sequence = describe(predictions.windows, row, scoring.sequence_key)
        by_sequence.setdefault(sequence, row)
    rows = list(dict.fromkeys([*by_sequence.values(), *spread]))[:_DRAWN]
    return [_chart(scoring, predictions.take([row]), number) for number, row in enumerate(rows)]


def _chart(scoring: ScoringOptions, one: PredictedWindows, number: int) -> Chart:
    """Draws one window's forecast beside the truth. Successive charts show each channel."""
    task = scoring.task
    series = TargetArrays.of(one.windows, scoring)
    shape, channel = series.future.shape[1:], number % len(series.target_of)
    history = series.history[0, -_MOST_ROWS_DRAWN:, channel]
    truth = series.future[0, :, channel]
    forecast = one.output(FORECAST, series.future.size).reshape(shape)[:, channel]
    axis = _TimeAxis(one.windows, scoring)
    behind = axis.at(np.arange(1 - len(history), 1) * scoring.dilation)
    ahead = axis.at(np.arange(1, len(truth) + 1) + scoring.lead)

    band = None
    if len(task.quantiles) > 1 and QUANTILES in one.outputs:
        quantiles = one.outputs[QUANTILES].reshape(*shape, -1)[:, channel]
        name = f"{task.quantiles[0]:.0%} to {task.quantiles[-1]:.0%}"
        band = charts.Band(name, ahead, quantiles[:, 0], quantiles[:, -1])
    target = task.targets[series.target_of[channel]]
    sequence = describe(one.windows, 0, scoring.sequence_key)
    return charts.lines(
        f"{target} of {sequence}" if sequence else target,
        {"truth": [*history, *truth], "forecast": forecast},
        x={"truth": [*behind, *ahead], "forecast": ahead},
        axes=(axis.name, charts.with_unit(target, task.unit)),
        x_is_time=axis.is_time,
        band=band,
    )
