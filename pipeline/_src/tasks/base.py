"""The contract of a task: how a model learns it, and how that model is judged and shown."""

import abc
import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.errors import DataError
from tfx_sequences._src.options.window import MASK
from tfx_sequences.pipeline._src.tasks.options import TaskSettings
from tfx_sequences.pipeline._src.training.plan import Plan

# What is added up over windows, under keys of the task's own choice. The values have a `+`.
Sums = Mapping[str, Any]
Chart = dict[str, Any]


def added(one: Sums, other: Sums) -> Sums:
    return {**one, **other, **{name: one[name] + other[name] for name in one.keys() & other.keys()}}


class Predicted(NamedTuple):
    """Raw windows, and a model's outputs for them by name."""

    windows: Table
    outputs: Mapping[str, np.ndarray]

    def take(self, rows: Any) -> "Predicted":
        outputs = {name: values[rows] for name, values in self.outputs.items()}
        return Predicted(self.windows.take(rows), outputs)

    def output(self, name: str, values_per_window: int) -> np.ndarray:
        """`[windows, values]`. A model's only output may have any name."""
        if name not in self.outputs and len(self.outputs) > 1:
            raise DataError(f"the model's serving_default should have the output {name!r}.")
        found = self.outputs.get(name, next(iter(self.outputs.values())))
        found = found.reshape(self.windows.rows, -1)
        if found.shape[1] != values_per_window:
            raise DataError(
                f"the model gives {found.shape[1]:,} values as {name!r}, not {values_per_window:,}."
            )
        return found


@dataclasses.dataclass(frozen=True)
class Score:
    """One metric, for the model and for the task's baseline, which `baseline_is` puts in words."""

    model: float
    baseline: float
    baseline_is: str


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

    @abc.abstractmethod
    def eval_losses(self, answers: tf.Tensor, outputs: tf.Tensor) -> tf.Tensor:
        """The loss of each eval window whose answer the network could have given."""


class Task(abc.ABC):
    """All that differs between tasks, for the Trainer, the Evaluator and the run's report.

    Attributes:
        LOWER_IS_BETTER: whether the first metric is an error.
        SEQUENCE_METRIC: the error by which sequences are ranked.
        EACH_SHOULD_WIN: whether the baseline is a fair rival within a single sequence.
        DRAWS_WINDOWS: whether it has `examples`.
    """

    LOWER_IS_BETTER: ClassVar[bool] = False
    SEQUENCE_METRIC: ClassVar[str]
    EACH_SHOULD_WIN: ClassVar[bool] = False
    DRAWS_WINDOWS: ClassVar[bool] = False

    def __init__(self, settings: TaskSettings) -> None:
        self.settings, self.options = settings, settings.task

    @property
    def scored_features(self) -> list[str]:
        """The features that `sums` reads. Only the mask may be absent."""
        return [*self.options.answers, *self.options.targets, MASK]

    @abc.abstractmethod
    def count_answers(self, windows: Table) -> Mapping[str, int]:
        """How many windows have each kind of answer, in kinds of the task's own choice."""

    @abc.abstractmethod
    def check_answers(self, split: str, counts: Mapping[str, int], is_learnt: bool) -> None:
        """Refuses a split that cannot be judged, or if it `is_learnt` by our model, learnt."""

    @abc.abstractmethod
    def head(self, answers: Iterable[tf.Tensor], channels: Sequence[str], plan: Plan) -> Head:
        """A head that suits the training answers.

        Args:
            answers: in `[batch, n]` batches.
            channels: the feature behind each value of one step.
        """

    def can_judge(self, windows: Table) -> np.ndarray:
        """Which windows `sums` may be given. A test split is not checked beforehand."""
        return np.ones(windows.rows, bool)

    @abc.abstractmethod
    def sums(self, predicted: Predicted) -> Sums:
        """What some windows add to the sums. Workers add these up in any order."""

    @abc.abstractmethod
    def scores(self, sums: Sums) -> dict[str, Score]:
        """Each of the options' metrics, and `SEQUENCE_METRIC`."""

    @abc.abstractmethod
    def breakdown(self, sums: Sums) -> dict[str, Any]:
        """More keys of the run's report, with its `charts` among them."""

    def examples(self, predicted: Predicted, worst: Sequence[int]) -> list[Chart]:
        """Pictures of single windows. `worst` are the places of those of the worst sequence."""
        return []

    def margin(self, model: float, other: float) -> float:
        """By how much one value of the first metric is better than another."""
        return other - model if self.LOWER_IS_BETTER else model - other
