"""The regression task: which number is a window's label?"""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_sequences._src.report import charts
from tfx_sequences.pipeline._src.tasks.base import Chart, Head, Predicted, Score, Sums
from tfx_sequences.pipeline._src.tasks.numeric import Numeric, NumericHead, numbers_of, ratio
from tfx_sequences.pipeline._src.training.plan import Plan

_OUTPUT = "prediction"
_MOST_BINS = 4096
_POINTS_DRAWN = 300


class RegressionHead(NumericHead):
    OUTPUT = _OUTPUT

    def _in_real_units(self, values: tf.Tensor, features: Mapping[str, Any]) -> tf.Tensor:
        return values  # A label is never normalised.


@dataclasses.dataclass(frozen=True)
class _Labels:
    """Sorted values with their counts. Past `_MOST_BINS`, neighbours are merged into their mean."""

    values: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, counts: np.ndarray) -> "_Labels":
        values, place = np.unique(values, return_inverse=True)
        counts = np.bincount(place, counts)
        if len(values) <= _MOST_BINS:
            return cls(values, counts)
        bins = ((np.cumsum(counts) - counts) * _MOST_BINS // counts.sum()).astype(int)
        totals, counts = np.bincount(bins, values * counts), np.bincount(bins, counts)
        return cls(totals[counts > 0] / counts[counts > 0], counts[counts > 0])

    def __add__(self, other: "_Labels") -> "_Labels":
        return self.of(np.append(self.values, other.values), np.append(self.counts, other.counts))

    def absolute_error(self) -> float:
        """That of their median, in all."""
        if not len(self.values):
            return 0.0
        median = self.values[np.searchsorted(np.cumsum(self.counts), self.counts.sum() / 2)]
        return float(np.abs(self.values - median) @ self.counts)


class Regression(Numeric):
    SEQUENCE_METRIC = "mae"

    def head(self, answers: Iterable[tf.Tensor], channels: Sequence[str], plan: Plan) -> Head:
        return RegressionHead(answers, channels, plan)

    def sums(self, predicted: Predicted) -> Sums:
        answers = numbers_of(predicted.windows, self.options.label)
        known = np.isfinite(answers)
        given = predicted.output(_OUTPUT, answers.shape[1]) if answers.size else answers
        errors = given[known] - answers[known]
        return {
            "count": known.sum(),
            "absolute": np.abs(errors).sum(),
            "squared": np.square(errors).sum(),
            "total": answers[known].sum(),
            "squares": np.square(answers[known]).sum(),
            "labels": _Labels.of(answers[known], np.ones(known.sum())),
            **self._quantile_sums(predicted, answers, known),
        }

    def scores(self, sums: Sums) -> dict[str, Score]:
        """The baseline is the best constant, chosen with hindsight."""
        count = sums["count"]
        variance = ratio(sums["squares"], count) - ratio(sums["total"], count) ** 2
        constant = ratio(sums["labels"].absolute_error(), count)
        return {
            "mae": Score(ratio(sums["absolute"], count), constant, "always the median"),
            "rmse": Score(
                ratio(sums["squared"], count) ** 0.5, max(variance, 0) ** 0.5, "always the mean"
            ),
            **self._coverage(sums, count),
        }

    def breakdown(self, sums: Sums) -> dict[str, Any]:
        return {"charts": [], **self._by_quantile(sums, sums["count"])}

    def examples(self, predicted: Predicted, worst: Sequence[int]) -> list[Chart]:
        answers = numbers_of(predicted.windows, self.options.label)
        drawn = slice(None, None, -(-answers.size // _POINTS_DRAWN) or 1)
        given = predicted.output(_OUTPUT, answers.shape[1]).ravel()[drawn]
        name = charts.with_unit(self.options.label, self.options.unit)
        axes = (f"true {name}", f"predicted {name}")
        return [charts.points("Some windows' predictions", answers.ravel()[drawn], given, axes)]
