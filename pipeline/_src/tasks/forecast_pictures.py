"""Single forecasts, drawn beside what came true."""

from collections.abc import Sequence

import numpy as np

from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.options.window import END, MASK, START
from tfx_sequences._src.report import charts
from tfx_sequences._src.sequences.order import describe
from tfx_sequences._src.time.times import parse_times
from tfx_sequences.pipeline._src.tasks.base import Chart, Predicted
from tfx_sequences.pipeline._src.tasks.numeric import QUANTILES, numbers_of
from tfx_sequences.pipeline._src.tasks.options import TaskSettings
from tfx_sequences.pipeline._src.tasks.series import Series

_DRAWN = 4
_CANDIDATES = 40
_MOST_ROWS_DRAWN = 200


def draw(
    predicted: Predicted, worst: Sequence[int], settings: TaskSettings, output: str
) -> list[Chart]:
    """One of the worst sequence, and others from all over the sample, each of another sequence."""
    spread = np.linspace(0, predicted.windows.rows - 1, _CANDIDATES).astype(int)
    spread = spread.reshape(_DRAWN, -1).T.ravel().tolist()
    by_sequence: dict[str, int] = {}
    for row in [*worst[:1], *spread]:
        by_sequence.setdefault(describe(predicted.windows, row, settings.sequence_key), row)
    rows = list(dict.fromkeys([*by_sequence.values(), *spread]))[:_DRAWN]
    return [_chart(predicted.take([row]), n, settings, output) for n, row in enumerate(rows)]


def _chart(one: Predicted, number: int, settings: TaskSettings, output: str) -> Chart:
    """Successive charts show the channels in turn."""
    task, series = settings.task, Series.of(one.windows, settings)
    shape, channel = series.future.shape[1:], number % len(series.target_of)
    history, answers = series.history[0, -_MOST_ROWS_DRAWN:, channel], series.future[0, :, channel]
    forecast = one.output(output, series.future.size).reshape(shape)[:, channel]
    behind, ahead = np.arange(1 - len(history), 1), np.arange(1, len(answers) + 1) + settings.lead
    clock = _Clock(one.windows, settings)
    behind, ahead = clock.at(behind * settings.dilation), clock.at(ahead)

    band = None
    if len(task.quantiles) > 1 and QUANTILES in one.outputs:
        quantiles = one.outputs[QUANTILES].reshape(*shape, -1)[:, channel]
        name = f"{task.quantiles[0]:.0%} to {task.quantiles[-1]:.0%}"
        band = charts.Band(name, ahead, quantiles[:, 0], quantiles[:, -1])
    target = task.targets[series.target_of[channel]]
    sequence = describe(one.windows, 0, settings.sequence_key)
    return charts.lines(
        f"{target} of {sequence}" if sequence else target,
        {"truth": [*history, *answers], "forecast": forecast},
        x={"truth": [*behind, *ahead], "forecast": ahead},
        axes=(clock.name, charts.with_unit(target, task.unit)),
        x_is_time=clock.is_time,
        band=band,
    )


class _Clock:
    """A window holds only its first and last time, so its rows are taken to be evenly spaced."""

    def __init__(self, window: Table, settings: TaskSettings) -> None:
        self.name, self.is_time, self._end, self._step = "rows ahead", False, 0.0, 1.0
        mask = numbers_of(window, MASK)
        steps = (int(mask.sum()) if mask.size else settings.length) - 1
        if steps < 1 or not window[START].width or not window[END].width:
            return
        self.is_time = window[END].kind == "text"
        start, self._end = (
            parse_times(window[name].values)[0] / 1e9
            if self.is_time
            else float(window[name].numpy()[0])
            for name in (START, END)
        )
        self._step = (self._end - start) / (steps * settings.dilation)
        self.name = "time (UTC)" if self.is_time else "time"

    def at(self, rows: np.ndarray) -> np.ndarray:
        """Rows count from the history's last. Times are in seconds since 1970."""
        return self._end + rows * self._step
