"""Decides whether a model beats its baseline, and the last pushed model, by more than chance."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from tfx_sequences.pipeline._src.config.sections import CONFIDENCE
from tfx_sequences.pipeline._src.evaluation.blocks import MOST_BLOCKS, Blocks, BlockSums
from tfx_sequences.pipeline._src.evaluation.scorer import Comparison, EvaluationPlan, SliceTotals
from tfx_sequences.pipeline._src.tasks.base import Score, Sums, Task

LEAST_WIN = 1e-6  # Less is rounding.


class Margin(NamedTuple):
    """By how much a model is better in the task's first metric, and how much may be chance."""

    value: float
    chance: float

    @property
    def is_reliable(self) -> bool:
        return self.value - self.chance >= LEAST_WIN

    @property
    def is_reliably_worse(self) -> bool:
        return not self.value + self.chance >= -LEAST_WIN

    def describe_shortfall(self, task: Task) -> str:
        """Says why this margin over the baseline is not reliable."""
        first = task.options.metrics[0].replace("_", " ")
        if not self.value >= LEAST_WIN:
            return f"Its {first} is no better than the baseline's."
        doubt = f"chance alone could give {self.chance:.2g}"
        if math.isinf(self.chance):
            doubt = "the eval split is too small to tell that from chance"
        return (
            f"Its {first} is better than the baseline's by {self.value:.2g}, but {doubt}. A larger "
            "eval split gives more evidence, and a lower task.confidence asks for less."
        )


def _first_score(task: Task, sums: Sums) -> Score:
    return task.scores(sums)[task.options.metrics[0]]


def over_baseline(task: Task, sums: BlockSums, blocks: Blocks) -> Margin:
    def values(some: Sums) -> tuple[float, float]:
        score = _first_score(task, some)
        return score.model, score.baseline

    return _margin(task, values, [sums], blocks)


class AgainstPrevious(NamedTuple):
    """The last pushed model's metrics on some windows, and the new one's margin over it there."""

    windows: int = 0
    metrics: Mapping[str, float] = {}
    margin: Margin = Margin(0.0, 0.0)
    not_comparable: str = ""


def against_previous(
    task: Task, totals: SliceTotals, comparison: Comparison, plan: EvaluationPlan
) -> AgainstPrevious:
    """Compares the new model with the last pushed one, on windows that neither has learnt from.

    A refitted model has learnt from newer rows than the new one, whose own refit will make up for
    that. So the new one is then allowed the margin of chance, unless it is only the baseline.
    """
    refit, first, windows = comparison.refit, task.options.metrics[0], comparison.windows

    def values(ours: Sums, theirs: Sums) -> tuple[float, float]:
        return _first_score(task, ours).model, _first_score(task, theirs).model

    if comparison.failure:
        return AgainstPrevious(not_comparable=comparison.failure)
    if windows:
        metrics = {n: score.model for n, score in task.scores(comparison.previous.total).items()}
        margin = _margin(task, values, [comparison.new, comparison.previous], plan.blocks)
    elif not refit:
        return AgainstPrevious()
    elif (refit.labels, refit.eval_windows) == (task.options.labels, totals.windows):
        # The eval split is still the same, so the figures from before the refit hold.
        windows, metrics = totals.windows, {first: math.nan, **refit.eval_metrics}
        better_by = task.margin(_first_score(task, totals.sums.total).model, metrics[first])
        margin = Margin(better_by, over_baseline(task, totals.sums, plan.blocks).chance)
    else:
        return AgainstPrevious(not_comparable="it has learnt from the rows of all eval windows.")
    if math.isnan(metrics[first]):
        return AgainstPrevious(windows, metrics)
    is_lenient = refit and not plan.baseline_won
    return AgainstPrevious(windows, metrics, margin if is_lenient else Margin(margin.value, 0.0))


def _margin(
    task: Task,
    values: Callable[..., tuple[float, float]],
    sums: Sequence[BlockSums],
    blocks: Blocks,
) -> Margin:
    """Measures a margin, and by the jackknife how much it varies from block to block.

    The larger standard error counts, by time or by sequence. A few blocks may well agree by luck,
    so a short split also needs a least margin. With only one block, no margin is enough.

    Args:
        values: Computes the model's and its rival's first metric, given a total of each of `sums`.
    """
    model, rival = values(*(one.total for one in sums))
    margin, errors = task.margin(model, rival), []
    if task.options.confidence == 0.5:
        return Margin(margin, 0.0)
    for totals in zip(*(one.without_each() for one in sums), strict=True):
        margins = np.array([task.margin(*pair) for pair in map(values, *totals)])
        errors.append(np.sqrt((len(margins) - 1) * np.mean(np.square(margins - margin))))
    if not errors or np.isnan(errors).any():
        return Margin(margin, math.inf)
    t, usual_t = stats.t.ppf([task.options.confidence, CONFIDENCE], MOST_BLOCKS - 1)
    chance = task.with_luck(usual_t * max(errors), blocks.horizons or math.inf, rival)
    return Margin(margin, float(chance * t / usual_t))
