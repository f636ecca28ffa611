"""The forecast task, which predicts the targets over the horizon, and its naive baselines."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.errors import DataError
from tfx_sequences._src.options.window import END, FUTURE, MASK, START
from tfx_sequences._src.report import charts
from tfx_sequences._src.sequences.order import describe
from tfx_sequences._src.time.times import parse_times
from tfx_sequences.pipeline._src.config.sections import ScoringOptions
from tfx_sequences.pipeline._src.tasks.base import Chart, PredictedWindows, Score, Sums
from tfx_sequences.pipeline._src.tasks.numeric import QUANTILES, Numeric, as_matrix, ratio

_DRAWN = 4
_CANDIDATES = 40
_MOST_ROWS_DRAWN = 200
_MODEL, _LAST_VALUE, _LAST_SEASON = range(3)  # The first axis of the sums of errors.
_BASELINE_NAMES = {_LAST_VALUE: "the last value", _LAST_SEASON: "the last season"}


class _TargetArrays(NamedTuple):
    """Holds the targets as `[window, row, channel]`, with NaN for missing values and padding.

    Attributes:
        target_of: each channel's target, by index. A target may have several values in a row.
    """

    history: np.ndarray
    future: np.ndarray
    target_of: np.ndarray

    @classmethod
    def of(cls, windows: Table, scoring: ScoringOptions) -> "_TargetArrays":
        histories, futures, target_of = [], [], []
        for index, name in enumerate(scoring.task.targets):
            history, future = as_matrix(windows, name), as_matrix(windows, FUTURE + name)
            channels, rest = divmod(history.shape[1], scoring.length)
            if rest or not channels or future.shape[1] % channels:  # A filter has reshaped it.
                channels = 1
            histories.append(history.reshape(windows.rows, history.shape[1] // channels, channels))
            futures.append(future.reshape(windows.rows, future.shape[1] // channels, channels))
            target_of += [index] * channels
        if any(len({part.shape[1] for part in parts}) > 1 for parts in (histories, futures)):
            raise DataError("the targets should all have the same length and horizon.")
        history, mask = np.concatenate(histories, axis=2), as_matrix(windows, MASK)
        if mask.shape == history.shape[:2]:
            history[mask == 0] = np.nan
        return cls(history, np.concatenate(futures, axis=2), np.array(target_of))

    def by_target(self, by_channel: np.ndarray) -> np.ndarray:
        """Adds up each target's channels, along the last axis."""
        starts = np.flatnonzero(np.diff(self.target_of, prepend=-1))
        return np.add.reduceat(by_channel, starts, axis=-1)


def _last_value(history: np.ndarray) -> np.ndarray:
    """Returns each history's last finite value, as `[window, 1, channel]`."""
    if np.isfinite(history[:, -1]).all():
        return history[:, -1:]
    back = np.argmax(np.isfinite(history[:, ::-1]), axis=1)[:, None]
    return np.take_along_axis(history, history.shape[1] - 1 - back, axis=1)


def _last_season(history: np.ndarray, season: int, lead: int, horizon: int) -> np.ndarray:
    """Repeats the history's last season, and the last value where that has a gap."""
    rows = history.shape[1] - season + (lead + np.arange(horizon)) % season
    repeated = np.where(rows[:, None] >= 0, history[:, rows.clip(0)], np.nan)
    return np.where(np.isfinite(repeated), repeated, _last_value(history))


def _mase_scale(history: np.ndarray, season: int) -> np.ndarray:
    """Returns the mean absolute change over a season, or 0, as `[window, 1, channel]`.

    In a history of just one season, it is the change from row to row.
    """
    lag = season if season < history.shape[1] else 1
    with np.errstate(invalid="ignore"):
        changes = history[:, lag:] - history[:, :-lag]
    total = np.abs(changes, out=changes).sum(axis=1, keepdims=True)
    if np.isfinite(total).all():
        return total / max(changes.shape[1], 1)
    known = np.isfinite(changes)
    total = np.where(known, changes, 0).sum(axis=1, keepdims=True)
    return total / np.maximum(known.sum(axis=1, keepdims=True), 1)


class _ErrorSums:
    """Holds the model's and the baseline's sums of errors, as `[2, step, target]`.

    For each target, the baseline is whichever of the two has the smaller absolute error.
    """

    def __init__(self, sums: Sums) -> None:
        totals = sums["absolute"].sum(axis=1)
        better = _LAST_VALUE + np.argmin(totals[_LAST_VALUE:], axis=0)
        chosen = np.stack([np.full_like(better, _MODEL), better])[:, None]
        self.absolute, self.squared, self.scaled = (
            np.take_along_axis(sums[name], chosen, axis=0)
            for name in ("absolute", "squared", "scaled")
        )
        self.count, self.scaled_count = sums["count"], sums["scaled_count"]
        self.baseline_is = [f"repeating {_BASELINE_NAMES[choice]}" for choice in better]

    def metrics(
        self, steps: Any = slice(None), targets: Any = slice(None)
    ) -> dict[str, np.ndarray]:
        """Returns the model's and the baseline's metrics over some of the steps and targets."""

        def total(values: np.ndarray) -> np.ndarray:
            return values[..., steps, targets].sum(axis=(-2, -1))

        return {
            "mae": ratio(total(self.absolute), total(self.count)),
            "rmse": ratio(total(self.squared), total(self.count)) ** 0.5,
            "mase": ratio(total(self.scaled), total(self.scaled_count)),
        }

    def relative_mae(self) -> float:
        """Averages over targets. One on which the baseline is perfect counts only if all are."""
        model, baseline = self.absolute.sum(axis=1)
        if baseline.any():
            return float(np.mean(model[baseline > 0] / baseline[baseline > 0]))
        return float(ratio(model.sum(), 0.0))


class _TimeAxis:
    """Spaces a window's rows evenly, since it holds only its first and its last time."""

    def __init__(self, window: Table, scoring: ScoringOptions) -> None:
        self.name, self.is_time, self._end, self._step = "rows ahead", False, 0.0, 1.0
        mask = as_matrix(window, MASK)
        steps = (int(mask.sum()) if mask.size else scoring.length) - 1
        if steps < 1 or not window[START].width or not window[END].width:
            return
        self.is_time = window[END].kind == "text"
        start, self._end = (
            parse_times(window[name].values)[0] / 1e9
            if self.is_time
            else float(window[name].numpy()[0])
            for name in (START, END)
        )
        self._step = (self._end - start) / (steps * scoring.dilation)
        self.name = "time (UTC)" if self.is_time else "time"

    def at(self, rows: np.ndarray) -> np.ndarray:
        """Converts rows, counted from the history's last, to times in seconds since 1970."""
        return self._end + rows * self._step


class Forecast(Numeric):
    OUTPUT = "forecast"
    SEQUENCE_METRIC = "relative_mae"
    COMPARES_SEQUENCES = True

    def sums(self, predictions: PredictedWindows) -> Sums:
        """Returns `[step, target]` arrays. Errors have a first axis for the model and baselines."""
        series = _TargetArrays.of(predictions.windows, self.scoring)
        history, labels, season = series.history, series.future, self.options.season
        if not labels.size or not history.size:
            return {}
        forecasts = [
            predictions.output(self.OUTPUT, labels[0].size).reshape(labels.shape),
            np.broadcast_to(_last_value(history), labels.shape),
        ]
        if season:
            forecasts.append(_last_season(history, season, self.scoring.lead, labels.shape[1]))
        known = np.isfinite(labels) & np.isfinite(forecasts[_LAST_VALUE])  # The same for all.
        errors = np.stack(forecasts) - np.where(known, labels, 0)
        np.abs(errors, out=errors)[:, ~known] = 0
        scale = _mase_scale(history, season or 1)
        over_scale = 1 / np.where(scale > 0, scale, np.inf)[:, 0]
        by_channel = {
            "count": known.sum(axis=0),
            "absolute": errors.sum(axis=1),
            "squared": np.einsum("fwsc,fwsc->fsc", errors, errors),
            "scaled": np.einsum("fwsc,wc->fsc", errors, over_scale),
            "scaled_count": (known & (scale > 0)).sum(axis=0),
        }
        return {
            **{name: series.by_target(values) for name, values in by_channel.items()},
            **self._quantile_sums(predictions, labels, known),
        }

    def scores(self, sums: Sums) -> dict[str, Score]:
        if "count" not in sums:  # No window has both a history and a target.
            names = (*self.options.metrics, self.SEQUENCE_METRIC)
            return dict.fromkeys(names, Score(np.nan, np.nan, "none"))
        errors = _ErrorSums(sums)
        is_mixed = len(set(errors.baseline_is)) > 1
        words = "repeating the last value or season" if is_mixed else errors.baseline_is[0]
        return {
            "relative_mae": Score(errors.relative_mae(), 1.0, words),
            **{name: Score(pair[0], pair[1], words) for name, pair in errors.metrics().items()},
            **self._coverage(sums, errors.count.sum()),
        }

    def breakdown(self, sums: Sums) -> dict[str, Any]:
        if "count" not in sums:
            return {"charts": []}
        errors, targets = _ErrorSums(sums), self.options.targets
        by_step = [errors.metrics(steps=slice(at, at + 1)) for at in range(len(errors.count))]
        by_target = {
            name: {
                **_with_baselines(errors.metrics(targets=slice(at, at + 1))),
                "baseline_is": errors.baseline_is[at],
            }
            for at, name in enumerate(targets)
        }
        # Several targets may differ in unit, so their chart shows MASE, which has none.
        metric, label = "mase", "MASE"
        if len(targets) == 1:
            metric, label = "mae", charts.with_unit(f"MAE of {targets[0]}", self.options.unit)
        model, baseline = np.transpose([step[metric] for step in by_step])
        steps = np.arange(1, len(by_step) + 1) + self.scoring.lead
        chart = charts.lines(
            "Error by horizon step",
            {"model": model, "baseline": baseline},
            x={"model": steps, "baseline": steps},
            axes=("rows ahead", label),
        )
        return {
            "charts": [chart] if len(by_step) > 1 else [],
            "by_step": [_with_baselines(step) for step in by_step],
            "by_target": by_target,
            **self._by_quantile(sums, errors.count.sum()),
        }

    def window_charts(self, predictions: PredictedWindows, worst: Sequence[int]) -> list[Chart]:
        """Draws a window of the worst sequence, and of other sequences from all over the sample."""
        spread = np.linspace(0, predictions.windows.rows - 1, _CANDIDATES).astype(int)
        spread = spread.reshape(_DRAWN, -1).T.ravel().tolist()
        by_sequence: dict[str, int] = {}
        for row in [*worst[:1], *spread]:
            sequence = describe(predictions.windows, row, self.scoring.sequence_key)
            by_sequence.setdefault(sequence, row)
        rows = list(dict.fromkeys([*by_sequence.values(), *spread]))[:_DRAWN]
        return [self._chart(predictions.take([row]), number) for number, row in enumerate(rows)]

    def _chart(self, one: PredictedWindows, number: int) -> Chart:
        """Draws one window's forecast beside the truth. Successive charts show each channel."""
        task, scoring = self.options, self.scoring
        series = _TargetArrays.of(one.windows, scoring)
        shape, channel = series.future.shape[1:], number % len(series.target_of)
        history = series.history[0, -_MOST_ROWS_DRAWN:, channel]
        truth = series.future[0, :, channel]
        forecast = one.output(self.OUTPUT, series.future.size).reshape(shape)[:, channel]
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


def _with_baselines(metrics: Mapping[str, np.ndarray]) -> dict[str, Any]:
    return {
        name: {"value": float(pair[0]), "baseline": float(pair[1])}
        for name, pair in metrics.items()
    }
