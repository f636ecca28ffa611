"""The interface of a task: how a model is trained for it, evaluated and charted."""

import abc
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tfx_sequences._src.columnar.columns import Column, Table
from tfx_sequences._src.errors import DataError
from tfx_sequences._src.options.window import MASK
from tfx_sequences._src.recipe.recipe import Recipe
from tfx_sequences.pipeline._src.config.scoring import ScoringOptions
from tfx_sequences.pipeline._src.config.sections import ModelOptions
from tfx_sequences.pipeline._src.tasks.statistics import LabelStatistics

# What a task accumulates over windows, under keys of its own choice. Each value supports `+`.
Sums = Mapping[str, Any]
Chart = dict[str, Any]
LAST_LABEL = "repeating the last label"


def add_sums(one: Sums, other: Sums) -> Sums:
    """Adds two sums key by key. A key that only one has is kept as it is."""
    return {**one, **other, **{name: one[name] + other[name] for name in one.keys() & other.keys()}}


class PredictedWindows(NamedTuple):
    """Holds raw windows, and a model's outputs for them by name."""

    windows: Table
    outputs: Mapping[str, np.ndarray]

    def take(self, rows: Any) -> "PredictedWindows":
        if np.array_equal(rows, np.arange(self.windows.rows)):
            return self
        outputs = {name: values[rows] for name, values in self.outputs.items()}
        return PredictedWindows(self.windows.take(rows), outputs)

    def output(self, name: str, values_per_window: int) -> np.ndarray:
        """Returns an output as `[windows, values]`. A model's only output may have any name."""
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
    """One metric's value for the model and for the baseline, which `baseline_is` describes."""

    model: float
    baseline: float
    baseline_is: str


class Head(abc.ABC):
    """Connects a network's last layer to the labels in training, and to predictions in serving.

    Attributes:
        LEEWAY: the share by which an average of networks may have a higher eval loss than the
            best of them, and still be preferred, since it holds up better on new rows.
        units: the width of that layer.
        loss: compares that layer with the encoded labels.
    """

    LEEWAY: ClassVar[float]
    units: int
    loss: keras.losses.Loss

    @abc.abstractmethod
    def encode(self, labels: tf.Tensor) -> tf.Tensor:
        """Converts a batch of labels from `Recipe.dataset` to what the loss takes."""

    @abc.abstractmethod
    def decode(self, outputs: tf.Tensor, features: Mapping[str, Any]) -> dict[str, tf.Tensor]:
        """Computes the served outputs from the last layer and the normalised features."""

    @abc.abstractmethod
    def eval_losses(self, labels: tf.Tensor, outputs: tf.Tensor) -> tf.Tensor:
        """Returns the loss of each eval window whose label the network is able to predict."""

    def average(self, outputs: Sequence[tf.Tensor]) -> tf.Tensor:
        """Combines the last layers of several networks."""
        return tf.reduce_mean(outputs, axis=0)

    def calibration(self, labels: tf.Tensor, outputs: tf.Tensor) -> list[float]:
        """Fits whatever `calibrate` takes, given the network's outputs for eval windows."""
        return []

    def calibrate(self, calibration: Sequence[float]) -> None:  # noqa: B027
        """Makes `decode` correct the outputs. Only quantiles need that."""


class Task(abc.ABC):
    """Implements all that differs between tasks, for the Trainer, the Evaluator and the report.

    Attributes:
        LOWER_IS_BETTER: whether the first metric is an error.
        SEQUENCE_METRIC: the error by which sequences are ranked.
        COMPARES_SEQUENCES: whether the model should beat the baseline on each single sequence.
        DRAWS_WINDOWS: whether it implements `window_charts`.
    """

    LOWER_IS_BETTER: ClassVar[bool] = False
    SEQUENCE_METRIC: ClassVar[str]
    COMPARES_SEQUENCES: ClassVar[bool] = False
    DRAWS_WINDOWS: ClassVar[bool] = False

    def __init__(self, scoring: ScoringOptions) -> None:
        self.scoring, self.options = scoring, scoring.task

    @property
    def scored_features(self) -> list[str]:
        """The features that `sums` reads. Only the mask and the key may be absent."""
        histories = [*self.options.targets, *filter(None, [self.scoring.label_history])]
        return [*self.options.labels, *histories, *self.scoring.sequence_key, MASK]

    def last_labels(self, windows: Table) -> Column | None:
        """Returns the label of each history's last row, if the model is given that too."""
        if not (name := self.scoring.label_history):
            return None
        last = windows[name].last_values()
        if not self.scoring.label_is_any:
            return last
        return Column.of(np.int64(np.nan_to_num(last.numpy()) != 0), last.rows, last.lengths)

    @abc.abstractmethod
    def head(self, recipe: Recipe, labels: LabelStatistics, model: ModelOptions) -> Head:
        """Returns a head that suits the training split's labels."""

    def can_evaluate(self, windows: Table) -> np.ndarray:
        """Marks the windows that `sums` may be given. A test split is not checked beforehand."""
        return np.ones(windows.rows, bool)

    @abc.abstractmethod
    def sums(self, predictions: PredictedWindows) -> Sums:
        """Returns what these windows add to the sums, which workers add up in any order."""

    @abc.abstractmethod
    def scores(self, sums: Sums) -> dict[str, Score]:
        """Computes each of the task's metrics, and `SEQUENCE_METRIC`."""

    @abc.abstractmethod
    def breakdown(self, sums: Sums) -> dict[str, Any]:
        """Returns further keys for the run's report, among them `charts`."""

    def window_charts(self, predictions: PredictedWindows, worst: Sequence[int]) -> list[Chart]:
        """Draws single windows. `worst` holds the indices of windows of the worst sequence."""
        return []

    @abc.abstractmethod
    def with_luck(self, chance: float, horizons: float, rival: float) -> float:
        """Widens the margin that chance can give, for a split of few separate horizons.

        Args:
            rival: the first metric of the baseline or of the other model.
        """

    def margin(self, model: float, other: float) -> float:
        """Returns by how much one value of the first metric is better than another."""
        return other - model if self.LOWER_IS_BETTER else model - other
