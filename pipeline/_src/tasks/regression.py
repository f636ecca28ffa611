"""The regression task, which predicts a numeric label."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.report import charts
from tfx_sequences.pipeline._src.tasks.base import LAST_LABEL, Chart, PredictedWindows, Score, Sums
from tfx_sequences.pipeline._src.tasks.numeric import Numeric, as_matrix, ratio

_MOST_BINS = 4096
_POINTS_DRAWN = 300


@dataclasses.dataclass(frozen=True)
class _LabelHistogram:
    """Counts sorted values. Past `_MOST_BINS`, neighbours are merged into their mean."""

    values: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, counts: np.ndarray) -> "_LabelHistogram":
        values, inverse = np.unique(values, return_inverse=True)
        counts = np.bincount(inverse, counts)
        if len(values) <= _MOST_BINS:
            return cls(values, counts)
        bins = ((np.cumsum(counts) - counts) * _MOST_BINS // counts.sum()).astype(int)
        totals, counts = np.bincount(bins, values * counts), np.bincount(bins, counts)
        return cls(totals[counts > 0] / counts[counts > 0], counts[counts > 0])

    def __add__(self, other: "_LabelHistogram") -> "_LabelHistogram":
        return self.of(np.append(self.values, other.values), np.append(self.counts, other.counts))

    def absolute_error(self) -> float:
        """Returns the total absolute error of always predicting the median."""
        if not len(self.values):
            return 0.0
        median = self.values[np.searchsorted(np.cumsum(self.counts), self.counts.sum() / 2)]
        return float(np.abs(self.values - median) @ self.counts)


class Regression(Numeric):
    OUTPUT = "prediction"
    SEQUENCE_METRIC = "mae"

    def sums(self, predictions: PredictedWindows) -> Sums:
        labels = as_matrix(predictions.windows, self.options.label)
        known = np.isfinite(labels)
        given = predictions.output(self.OUTPUT, labels.shape[1]) if labels.size else labels
        errors = given[known] - labels[known]
        repeating = {}
        if (last := self.last_labels(predictions.windows)) is not None and labels.size:
            changes = (labels - as_matrix(Table(last.rows, {"last": last}), "last"))[known]
            changes = np.where(np.isfinite(changes), changes, errors)  # Nobody wins without one.
            repeating = {"changes": np.array([np.abs(changes).sum(), np.square(changes).sum()])}
        return {
            **repeating,
            "count": known.sum(),
            "absolute": np.abs(errors).sum(),
            "squared": np.square(errors).sum(),
            "total": labels[known].sum(),
            "squares": np.square(labels[known]).sum(),
            "labels": _LabelHistogram.of(labels[known], np.ones(known.sum())),
            **self._quantile_sums(predictions, labels, known),
        }

    def scores(self, sums: Sums) -> dict[str, Score]:
        """Compares the model with the best constant, or with the last label if that is better."""
        count = sums["count"]
        variance = ratio(sums["squares"], count) - ratio(sums["total"], count) ** 2
        mae = ratio(sums["labels"].absolute_error(), count), "always the median"
        rmse = max(variance, 0) ** 0.5, "always the mean"
        if "changes" in sums and (changes := ratio(sums["changes"], count))[0] < mae[0]:
            mae, rmse = (changes[0], LAST_LABEL), (changes[1] ** 0.5, LAST_LABEL)
        return {
            "mae": Score(ratio(sums["absolute"], count), *mae),
            "rmse": Score(ratio(sums["squared"], count) ** 0.5, *rmse),
            **self._coverage(sums, count),
        }

    def breakdown(self, sums: Sums) -> dict[str, Any]:
        return {"charts": [], **self._by_quantile(sums, sums["count"])}

    def window_charts(self, predictions: PredictedWindows, worst: Sequence[int]) -> list[Chart]:
        labels = as_matrix(predictions.windows, self.options.label)
        drawn = slice(None, None, -(-labels.size // _POINTS_DRAWN) or 1)
        given = predictions.output(self.OUTPUT, labels.shape[1]).ravel()[drawn]
        name = charts.with_unit(self.options.label, self.options.unit)
        axes = (f"true {name}", f"predicted {name}")
        return [charts.points("Some windows' predictions", labels.ravel()[drawn], given, axes)]
