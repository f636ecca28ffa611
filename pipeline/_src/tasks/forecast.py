"""The forecast task: which values will the targets take over the horizon?"""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_sequences import ops
from tfx_sequences._src.options.normalize import CENTER, SCALE
from tfx_sequences._src.options.window import FUTURE
from tfx_sequences._src.report import charts
from tfx_sequences.pipeline._src.tasks import baselines, forecast_pictures
from tfx_sequences.pipeline._src.tasks.base import Chart, Head, Predicted, Score, Sums
from tfx_sequences.pipeline._src.tasks.numeric import Numeric, NumericHead, ratio
from tfx_sequences.pipeline._src.tasks.series import Series
from tfx_sequences.pipeline._src.training.plan import Plan

_OUTPUT = "forecast"
_MODEL, _LAST_VALUE, _LAST_SEASON = range(3)  # Along the first axis of the sums of errors.
_WORDS = {_LAST_VALUE: "the last value", _LAST_SEASON: "the last season"}


class ForecastHead(NumericHead):
    OUTPUT = _OUTPUT

    def _in_real_units(self, values: tf.Tensor, features: Mapping[str, Any]) -> tf.Tensor:
        widths = {name: len(list(run)) for name, run in itertools.groupby(self.channels)}
        parts = tf.split(values, list(widths.values()), axis=2)
        normalized = self._plan.normalize.features if self._plan.normalize else ()
        for place, target in enumerate(name.removeprefix(FUTURE) for name in widths):
            if target in normalized:
                center, scale = (
                    tf.reshape(features[target + end], [-1, 1, 1, 1]) for end in (CENTER, SCALE)
                )
                parts[place] = ops.denormalize(parts[place], center, scale)
        return tf.concat(parts, axis=2)


class _Errors:
    """Sums of errors as `[who, step, target]`, where 0 is the model and 1 the baseline.

    For each target, the baseline is whichever of the two has the smaller absolute error.
    """

    def __init__(self, sums: Sums) -> None:
        totals = sums["absolute"].sum(axis=1)
        better = _LAST_VALUE + np.argmin(totals[_LAST_VALUE:], axis=0)
        who = np.stack([np.full_like(better, _MODEL), better])[:, None]
        self.absolute, self.squared, self.scaled = (
            np.take_along_axis(sums[name], who, axis=0)
            for name in ("absolute", "squared", "scaled")
        )
        self.count, self.scaled_count = sums["count"], sums["scaled_count"]
        self.words = [f"repeating {_WORDS[choice]}" for choice in better]

    def metrics(
        self, steps: Any = slice(None), targets: Any = slice(None)
    ) -> dict[str, np.ndarray]:
        """The model's and the baseline's, over some of the steps and targets."""

        def total(values: np.ndarray) -> np.ndarray:
            return values[..., steps, targets].sum(axis=(-2, -1))

        return {
            "mae": ratio(total(self.absolute), total(self.count)),
            "rmse": ratio(total(self.squared), total(self.count)) ** 0.5,
            "mase": ratio(total(self.scaled), total(self.scaled_count)),
        }

    def relative_mae(self) -> float:
        """The mean over targets. One that the baseline gets right counts only if all are so."""
        model, baseline = self.absolute.sum(axis=1)
        if baseline.any():
            return float(np.mean(model[baseline > 0] / baseline[baseline > 0]))
        return float(ratio(model.sum(), 0.0))


class Forecast(Numeric):
    SEQUENCE_METRIC = "relative_mae"
    EACH_SHOULD_WIN = True

    def head(self, answers: Iterable[tf.Tensor], channels: Sequence[str], plan: Plan) -> Head:
        return ForecastHead(answers, channels, plan)

    def sums(self, predicted: Predicted) -> Sums:
        """Arrays of `[step, target]`. Errors have the model and the baselines before that."""
        series = Series.of(predicted.windows, self.settings)
        history, answers, season = series.history, series.future, self.options.season
        if not answers.size or not history.size:
            return {}
        forecasts = [
            predicted.output(_OUTPUT, answers[0].size).reshape(answers.shape),
            np.broadcast_to(baselines.last_value(history), answers.shape),
        ]
        if season:
            forecasts.append(
                baselines.last_season(history, season, self.settings.lead, answers.shape[1])
            )
        known = np.isfinite(answers) & np.isfinite(forecasts[_LAST_VALUE])  # The same for all.
        errors = np.abs(np.where(known, np.stack(forecasts) - np.where(known, answers, 0), 0))
        scale = baselines.naive_error(history, season or 1)
        by_channel = {
            "count": known.sum(axis=0),
            "absolute": errors.sum(axis=1),
            "squared": np.square(errors).sum(axis=1),
            "scaled": (errors / np.where(scale > 0, scale, np.inf)).sum(axis=1),
            "scaled_count": (known & (scale > 0)).sum(axis=0),
        }
        return {
            **{name: series.by_target(values) for name, values in by_channel.items()},
            **self._quantile_sums(predicted, answers, known),
        }

    def scores(self, sums: Sums) -> dict[str, Score]:
        if "count" not in sums:  # No window has both a history and an answer.
            names = (*self.options.metrics, self.SEQUENCE_METRIC)
            return dict.fromkeys(names, Score(np.nan, np.nan, "none"))
        errors = _Errors(sums)
        is_mixed = len(set(errors.words)) > 1
        words = "repeating the last value or season" if is_mixed else errors.words[0]
        return {
            "relative_mae": Score(errors.relative_mae(), 1.0, words),
            **{name: Score(pair[0], pair[1], words) for name, pair in errors.metrics().items()},
            **self._coverage(sums, errors.count.sum()),
        }

    def breakdown(self, sums: Sums) -> dict[str, Any]:
        if "count" not in sums:
            return {"charts": []}
        errors, targets = _Errors(sums), self.options.targets
        by_step = [errors.metrics(steps=slice(at, at + 1)) for at in range(len(errors.count))]
        by_target = {
            name: {
                **_beside(errors.metrics(targets=slice(at, at + 1))),
                "baseline_is": errors.words[at],
            }
            for at, name in enumerate(targets)
        }
        # Targets may differ in unit, which MASE has none of.
        metric = "mase" if len(targets) > 1 else "mae"
        label = (
            "MASE"
            if len(targets) > 1
            else charts.with_unit(f"MAE of {targets[0]}", self.options.unit)
        )
        model, baseline = np.transpose([step[metric] for step in by_step])
        steps = np.arange(1, len(by_step) + 1) + self.settings.lead
        chart = charts.lines(
            "Error by horizon step",
            {"model": model, "baseline": baseline},
            x={"model": steps, "baseline": steps},
            axes=("rows ahead", label),
        )
        return {
            "charts": [chart] if len(by_step) > 1 else [],
            "by_step": [_beside(step) for step in by_step],
            "by_target": by_target,
            **self._by_quantile(sums, errors.count.sum()),
        }

    def examples(self, predicted: Predicted, worst: Sequence[int]) -> list[Chart]:
        return forecast_pictures.draw(predicted, worst, self.settings, _OUTPUT)


def _beside(metrics: Mapping[str, np.ndarray]) -> dict[str, Any]:
    return {
        name: {"value": float(pair[0]), "baseline": float(pair[1])}
        for name, pair in metrics.items()
    }
