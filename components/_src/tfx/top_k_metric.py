"""A TFMA metric for a categorical label, which ranks the classes as `Predictor`'s `top_k` does.

Keras's own metrics take a tie for a hit, and also the prediction that a label is unseen. A model
that has learnt nothing would then score highly.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import apache_beam as beam
import numpy as np
from tensorflow_model_analysis.metrics import metric_types, metric_util

from tfx_sequences._src.columnar.vocabulary import FIRST

_Totals = tuple[int, int]  # The hits, and all windows.


class TopKAccuracy(metric_types.Metric):
    """The share of windows whose label is among the `k` likeliest values of its vocabulary."""

    def __init__(self, k: int, name: str) -> None:
        super().__init__(_computations, k=k, name=name)


def _computations(
    k: int, name: str, eval_config: Any = None, model_names: Sequence[str] = ("",), **_: Any
) -> list[Any]:
    keys = [metric_types.MetricKey(name=name, model_name=model) for model in model_names]
    return [metric_types.MetricComputation([key], None, _Hits(k, key, eval_config)) for key in keys]


class _Hits(beam.CombineFn):
    def __init__(self, k: int, key: Any, eval_config: Any) -> None:
        self._k, self._key, self._config = k, key, eval_config

    def create_accumulator(self) -> _Totals:
        return 0, 0

    def add_input(self, totals: _Totals, window: Any) -> _Totals:
        ((label, scores, _),) = metric_util.to_label_prediction_example_weight(
            window, eval_config=self._config, model_name=self._key.model_name, flatten=False
        )
        own, scores = int(label.item()) - FIRST, scores[FIRST:]
        is_hit = own >= 0 and np.isfinite(scores[own])
        if is_hit:  # Of equal scores, the commoner value comes first.
            ahead = (scores[:own] >= scores[own]).sum() + (scores[own:] > scores[own]).sum()
            is_hit = ahead < self._k
        return totals[0] + int(is_hit), totals[1] + 1

    def merge_accumulators(self, parts: Iterable[_Totals]) -> _Totals:
        hits, windows = zip(*parts, strict=True)
        return sum(hits), sum(windows)

    def extract_output(self, totals: _Totals) -> dict[Any, float]:
        return {self._key: totals[0] / totals[1] if totals[1] else float("nan")}
