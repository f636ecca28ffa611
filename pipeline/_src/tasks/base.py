"""The contract of a task: how a model learns it, and how that model is judged and shown."""

import abc
import collections
import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

import keras
import tensorflow as tf

from tfx_sequences.pipeline._src.plan import Plan
from tfx_sequences.pipeline._src.tasks.options import TaskOptions

# What is added up over the eval windows, under keys of the task's own choice.
Sums = collections.Counter[Any]
Chart = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class PredictedWindow:
    """A raw eval window, with the model's prediction for it."""

    features: Mapping[str, Any]
    prediction: Any


@dataclasses.dataclass(frozen=True)
class Score:
    """One metric, for the model and for the task's baseline."""

    model: float
    baseline: float


class Head(abc.ABC):
    """Joins a network's last layer to the answers in training, and to predictions in serving.

    Attributes:
        units: the width of that layer.
        loss: compares that layer with the encoded answers.
    """

    units: int
    loss: keras.losses.Loss

    @abc.abstractmethod
    def encode(self, answers: tf.Tensor) -> tf.Tensor:
        """`[batch, n]` answers as the loss takes them."""

    @abc.abstractmethod
    def decode(self, outputs: tf.Tensor, features: Mapping[str, Any]) -> dict[str, tf.Tensor]:
        """The served predictions by name, from the last layer and the normalised features."""


class Task(abc.ABC):
    """All that differs between tasks, for the Trainer, the Evaluator and the run's report.

    Attributes:
        PREDICTION: the served output that is scored.
        BASELINE: what the model must beat, in words for the report.
        LOWER_IS_BETTER: whether the first metric is an error.
    """

    PREDICTION: ClassVar[str]
    BASELINE: ClassVar[str]
    LOWER_IS_BETTER: ClassVar[bool] = False

    def __init__(self, options: TaskOptions) -> None:
        self.options = options

    @property
    def scored_features(self) -> list[str]:
        """The features that `sums` reads."""
        return [self.options.answer]

    @abc.abstractmethod
    def head(self, answers: Iterable[tf.Tensor], plan: Plan) -> Head:
        """A head that suits the training answers, which come in `[batch, n]` batches."""

    @abc.abstractmethod
    def sums(self, window: PredictedWindow) -> Mapping[Any, float]:
        """What one window adds to the sums. Workers add these up in any order."""

    @abc.abstractmethod
    def scores(self, sums: Sums) -> dict[str, Score]:
        """Each metric that the registry names for this task."""

    @abc.abstractmethod
    def charts(self, sample: Sequence[PredictedWindow], total: int) -> list[Chart]:
        """Pictures for the run's report, from a sample of the `total` eval windows."""

    def improvement(self, scores: Mapping[str, Score]) -> float:
        """By how much the model beats the baseline in the first metric."""
        first = scores[self.options.metrics[0]]
        difference = first.model - first.baseline
        return -difference if self.LOWER_IS_BETTER else difference
