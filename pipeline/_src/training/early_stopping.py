"""The eval loss: measuring it, logging it for TensorBoard, and keeping the best weights."""

import dataclasses
import math
import os
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfx_sequences.pipeline._src.tasks.base import Head


@dataclasses.dataclass(frozen=True)
class Best:
    """The least eval loss so far, with its step and weights, and the worse readings since."""

    loss: float = math.inf
    step: int = 0
    readings_since: int = 0
    weights: Sequence[np.ndarray] = ()

    def after(self, loss: float, step: int, network: keras.Model) -> "Best":
        if loss < self.loss:
            return Best(loss, step, 0, network.get_weights())
        return dataclasses.replace(self, readings_since=self.readings_since + 1)


class EvalLoss:
    """Gives the mean loss over batches of inputs and answers. It is NaN if none can be judged."""

    def __init__(self, network: keras.Model, head: Head, batches: Sequence[Any]) -> None:
        def losses(inputs: Any, answers: tf.Tensor) -> tf.Tensor:
            return head.eval_losses(answers, network(inputs, training=False))

        def spec(part: tf.Tensor) -> tf.TensorSpec:
            return tf.TensorSpec([None, *part.shape[1:]], part.dtype)

        self._batches = batches
        signature = tf.nest.map_structure(spec, batches[0])
        self._losses = tf.function(losses, input_signature=signature, autograph=False)

    def __call__(self) -> float:
        return float(tf.reduce_mean(tf.concat([self._losses(*b) for b in self._batches], axis=0)))


class Board:
    """Writes TensorBoard's files, in the folders `train` and `eval`."""

    def __init__(self, folder: str) -> None:
        self._writers = {
            name: tf.summary.create_file_writer(os.path.join(folder, name))
            for name in ("train", "eval")
        }

    def write(self, step: int, **losses: float) -> None:
        # As `tf.summary.scalar` does, which needs TensorBoard to be installed.
        scalar = tf.compat.v1.SummaryMetadata(plugin_data={"plugin_name": "scalars"})
        for name, loss in losses.items():
            with self._writers[name].as_default():
                tf.summary.write("loss", tf.constant(loss), step, scalar)
            self._writers[name].flush()
