"""The forecast task, which predicts the targets over the horizon."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tfx_sequences._src.columnar.hashing import hash_rows
from tfx_sequences._src.report import charts
from tfx_sequences.pipeline._src.tasks import forecast_charts
from tfx_sequences.pipeline._src.tasks.base import Chart, PredictedWindows, Score, Sums
from tfx_sequences.pipeline._src.tasks.naive import LAST_VALUE, TargetArrays, mean_change, repeated
from tfx_sequences.pipeline._src.tasks.numeric import FORECAST, Numeric, ratio

# The first axis of the sums of errors. The seasons follow the last value.
_MODEL, _FIRST_BASELINE = range(2)
_MOST_TIMES_ITS_SCALE = 10  # A series that was almost flat must not outweigh all others.


@dataclasses.dataclass(frozen=True)
class _BySeries:
    """Adds up arrays by series, and merges them seldom enough to take linear time.

    Attributes:
        parts: pairs of the series' hashes and a `[series, ...]` array.
    """

    parts: tuple[tuple[np.ndarray, np.ndarray], ...]

    def __add__(self, other: "_BySeries") -> "_BySeries":
        both = _BySeries(self.parts + other.parts)
        sizes = [len(keys) for keys, _ in both.parts]
        return _BySeries((both.merged(),)) if sum(sizes) >= 2 * max(sizes) else both

    def merged(self) -> tuple[np.ndarray, np.ndarray]:
        keys, values = map(np.concatenate, zip(*self.parts, strict=True))
        order = np.argsort(keys, kind="stable")
        distinct, starts = np.unique(keys[order], return_index=True)
        return distinct, np.add.reduceat(values[order], starts)


def _errors_of_like_series(sums: Sums) -> np.ndarray:
    """Returns `[forecast, target]` totals of each series' MAE over its mean absolute change."""
    _, by_series = sums["by_series"].merged()
    changes, errors = by_series[:, :1], by_series[:, 1:]
    scales = np.maximum(changes, errors[:, _FIRST_BASELINE, None] / _MOST_TIMES_ITS_SCALE)
    return (errors / np.where(scales > 0, scales, np.inf)).sum(axis=0)


class _ErrorSums:
    """Holds the model's and the baseline's sums of errors, as `[2, step, target]`.

    Attributes:
        seasons: for each target, the season whose repetition is its baseline.
    """

    def __init__(self, sums: Sums, seasons: Sequence[int]) -> None:
        of_series = _errors_of_like_series(sums)
        best = np.argmin(of_series[_FIRST_BASELINE:], axis=0)
        chosen = np.stack([np.full_like(best, _MODEL), _FIRST_BASELINE + best])
        self._of_series = np.take_along_axis(of_series, chosen, axis=0)
        self.absolute, self.squared, self.scaled = (
            np.take_along_axis(sums[name], chosen[:, None], axis=0)
            for name in ("absolute", "squared", "scaled")
        )
        self.count, self.scaled_count = sums["count"], sums["scaled_count"]
        self.seasons = [seasons[index] for index in best]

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
        model, baseline = self._of_series
        if baseline.any():
            return float(np.mean(model[baseline > 0] / baseline[baseline > 0]))
        return float(ratio(self.absolute[_MODEL].sum(), 0.0))


class Forecast(Numeric):
    OUTPUT = FORECAST
    SEQUENCE_METRIC = "relative_mae"
    COMPARES_SEQUENCES = True

    @property
    def _seasons(self) -> tuple[int, ...]:
        return LAST_VALUE, *self.scoring.seasons

    def sums(self, predictions: PredictedWindows) -> Sums:
        """Returns `[step, target]` arrays. Errors have a first axis for the model and baselines."""
        series = TargetArrays.of(predictions.windows, self.scoring)
        history, labels, lead = series.history, series.future, self.scoring.lead
        if not labels.size or not history.size:
            return {}
        forecasts = [
            predictions.output(self.OUTPUT, labels[0].size).reshape(labels.shape),
            *(repeated(history, season, lead, labels.shape[1]) for season in self._seasons),
        ]
        known = np.isfinite(labels) & np.isfinite(forecasts[_FIRST_BASELINE])  # The same for all.
        errors = np.stack(forecasts) - np.where(known, labels, 0)
        np.abs(errors, out=errors)[:, ~known] = 0
        change, season = mean_change(history, 1), next(iter(self.options.given_seasons), 1)
        scale = change if season == 1 else mean_change(history, season)
        over_scale = 1 / np.where(scale > 0, scale, np.inf)[:, 0]
        by_channel = {
            "count": known.sum(axis=0),
            "absolute": errors.sum(axis=1),
            "squared": np.einsum("fwsc,fwsc->fsc", errors, errors),
            "scaled": np.einsum("fwsc,wc->fsc", errors, over_scale),
            "scaled_count": (known & (scale > 0)).sum(axis=0),
        }
        changes = change * known.sum(axis=1, keepdims=True)
        by_window = np.concatenate([changes, np.einsum("fwsc->wfc", errors)], axis=1)
        keys = hash_rows(predictions.windows.select(self.scoring.sequence_key))
        return {
            **{name: series.by_target(values) for name, values in by_channel.items()},
            "by_series": _BySeries((_BySeries(((keys, series.by_target(by_window)),)).merged(),)),
            **self._quantile_sums(predictions, labels, known),
        }

    def baseline_seasons(self, sums: Sums) -> list[int]:
        """Returns for each target the season that is best to repeat, which may be one row."""
        if "count" not in sums:
            return [LAST_VALUE] * len(self.options.targets)
        return _ErrorSums(sums, self._seasons).seasons

    def _in_words(self, *seasons: int) -> str:
        if len(set(seasons)) > 1:
            return "repeating the last value or season"
        if seasons[0] == LAST_VALUE:
            return "repeating the last value"
        which = f" of {seasons[0]:,} rows" if len(self.scoring.seasons) > 1 else ""
        return f"repeating the last season{which}"

    def scores(self, sums: Sums) -> dict[str, Score]:
        if "count" not in sums:  # No window has both a history and a target.
            return dict.fromkeys(self.options.metrics, Score(np.nan, np.nan, "none"))
        errors = _ErrorSums(sums, self._seasons)
        words = self._in_words(*errors.seasons)
        return {
            "relative_mae": Score(errors.relative_mae(), 1.0, words),
            **{name: Score(pair[0], pair[1], words) for name, pair in errors.metrics().items()},
            **self._coverage(sums, errors.count.sum()),
        }

    def breakdown(self, sums: Sums) -> dict[str, Any]:
        if "count" not in sums:
            return {"charts": []}
        errors, targets = _ErrorSums(sums, self._seasons), self.options.targets
        by_step = [errors.metrics(steps=slice(at, at + 1)) for at in range(len(errors.count))]
        by_target = {
            name: {
                **_with_baselines(errors.metrics(targets=slice(at, at + 1))),
                "baseline_is": self._in_words(errors.seasons[at]),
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
        return forecast_charts.window_charts(self.scoring, predictions, worst)


def _with_baselines(metrics: Mapping[str, np.ndarray]) -> dict[str, Any]:
    return {
        name: {"value": float(pair[0]), "baseline": float(pair[1])}
        for name, pair in metrics.items()
    }
