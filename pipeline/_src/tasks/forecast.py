"""The forecast task: which values will a target take over the horizon?"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfx_sequences import ops
from tfx_sequences._src.errors import DataError, text
from tfx_sequences._src.options.normalize import CENTER, SCALE
from tfx_sequences._src.options.window import END
from tfx_sequences._src.report import charts
from tfx_sequences.pipeline._src.plan import Plan
from tfx_sequences.pipeline._src.tasks.base import Chart, Head, PredictedWindow, Score, Sums, Task

_FORECASTS_DRAWN = 4
_MOST_ROWS_DRAWN = 200


class ForecastHead(Head):
    """Learns standardised answers, so that one learning rate suits any unit."""

    def __init__(self, target: str, answers: Iterable[tf.Tensor], plan: Plan) -> None:
        # All the answers count: in whatever order a later run reads them, they must be encoded
        # as they were for the checkpoint that it resumes.
        counts, means, variances = [], [], []
        for batch in answers:
            values = batch.numpy().astype(np.float64)
            if not np.isfinite(values).all():
                raise DataError(
                    f"some training windows have no finite {plan.roles.answer!r}. Drop them."
                )
            self.units = values.shape[1]
            counts.append(len(values))
            means.append(values.mean())
            variances.append(values.var())
        self.loss = keras.losses.MeanAbsoluteError()
        self._mean = float(np.average(means, weights=counts))
        around_mean = np.add(variances, np.subtract(means, self._mean) ** 2)
        self._std = float(np.average(around_mean, weights=counts)) ** 0.5 or 1.0
        self._target = target
        self._is_normalized = plan.normalize is not None and target in plan.normalize.features

    def encode(self, answers: tf.Tensor) -> tf.Tensor:
        return (tf.cast(answers, tf.float32) - self._mean) / self._std

    def decode(self, outputs: tf.Tensor, features: Mapping[str, Any]) -> dict[str, tf.Tensor]:
        forecast = outputs * self._std + self._mean
        if self._is_normalized:
            center, scale = features[self._target + CENTER], features[self._target + SCALE]
            forecast = ops.denormalize(forecast, center, scale)
        return {Forecast.PREDICTION: forecast}


class Forecast(Task):
    PREDICTION = "forecast"
    BASELINE = "repeating the last value"
    LOWER_IS_BETTER = True

    @property
    def _target(self) -> str:
        assert self.options.target, "TaskOptions demands one of a forecast."
        return self.options.target

    @property
    def scored_features(self) -> list[str]:
        return [self.options.answer, self._target]

    def head(self, answers: Iterable[tf.Tensor], plan: Plan) -> Head:
        return ForecastHead(self._target, answers, plan)

    def sums(self, window: PredictedWindow) -> Mapping[Any, float]:
        answer = np.ravel(window.features[self.options.answer]).astype(np.float64)
        model_errors = np.ravel(window.prediction) - answer
        baseline_errors = self._last_value(window) - answer
        known = np.isfinite(baseline_errors)  # Both are scored on the same values.
        return {
            "values": known.sum(),
            "model_absolute": abs(model_errors[known]).sum(),
            "model_squared": (model_errors[known] ** 2).sum(),
            "baseline_absolute": abs(baseline_errors[known]).sum(),
            "baseline_squared": (baseline_errors[known] ** 2).sum(),
        }

    def _last_value(self, window: PredictedWindow) -> float:
        """The baseline's prediction: NaN if the whole history is missing."""
        history = np.ravel(window.features[self._target]).astype(np.float64)
        known = history[np.isfinite(history)]
        return known[-1] if len(known) else np.nan

    def scores(self, sums: Sums) -> dict[str, Score]:
        def mean(name: str) -> float:
            return sums[name] / max(sums["values"], 1)

        return {
            "mae": Score(mean("model_absolute"), mean("baseline_absolute")),
            "rmse": Score(mean("model_squared") ** 0.5, mean("baseline_squared") ** 0.5),
        }

    def charts(self, sample: Sequence[PredictedWindow], total: int) -> list[Chart]:
        places = np.unique(np.linspace(0, len(sample) - 1, _FORECASTS_DRAWN).astype(int))
        return [self._chart(sample[place]) for place in places]

    def _chart(self, window: PredictedWindow) -> Chart:
        history = window.features[self._target][-_MOST_ROWS_DRAWN:]
        answer = window.features[self.options.answer][:_MOST_ROWS_DRAWN]
        forecast = np.ravel(window.prediction)[:_MOST_ROWS_DRAWN]
        rows_behind, rows_ahead = range(1 - len(history), 1), range(1, len(answer) + 1)
        return charts.lines(
            f"{self._target} after {', '.join(map(text, window.features[END]))}",
            {"truth": [*history, *answer], "forecast": forecast},
            x={"truth": [*rows_behind, *rows_ahead], "forecast": rows_ahead},
            axes=("rows ahead", ""),
        )
