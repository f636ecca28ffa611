"""Checkpoints, from which an interrupted training resumes."""

import dataclasses
import hashlib
import io
import json
import logging
import math
import os
import uuid
import zipfile
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfx_sequences._src.errors import Error
from tfx_sequences._src.io import filesystem, object_store
from tfx_sequences._version import __version__
from tfx_sequences.pipeline._src.training.plan import TrainerOptions

_logger = logging.getLogger("tfx_sequences")

_FILE_NAME = "checkpoint.npz"


def training_id(options: TrainerOptions, data: Any, batch_size: int, custom_config: Any) -> str:
    """Returns a name that runs share only if they train the same model on the same data.

    Args:
        data: any JSON that identifies the training windows.
        batch_size: over all devices.
        custom_config: the Trainer's, which holds a fingerprint of the `run_fn`.
    """
    settings = options.model_dump(mode="json", exclude={"checkpoints"})
    parts = [settings, data, batch_size, custom_config, __version__, keras.__version__]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


@dataclasses.dataclass(frozen=True)
class BestWeights:
    """The weights with the lowest eval loss so far, and how many checkpoints were worse since."""

    loss: float = math.inf
    step: int = 0
    worse_since: int = 0
    weights: Sequence[np.ndarray] = ()

    def after(self, loss: float, step: int, network: keras.Model) -> "BestWeights":
        if loss < self.loss:
            return BestWeights(loss, step, 0, network.get_weights())
        return dataclasses.replace(self, worse_since=self.worse_since + 1)


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """A copy of a network's variables, and its optimizer's, after a number of steps."""

    step: int
    values: list[np.ndarray]
    best: BestWeights = dataclasses.field(default_factory=BestWeights)

    @classmethod
    def of(cls, network: keras.Model, step: int, best: BestWeights) -> "Checkpoint":
        return cls(step, [variable.numpy() for variable in _variables(network)], best)

    def restore(self, network: keras.Model) -> None:
        for variable, value in zip(_variables(network), self.values, strict=True):
            variable.assign(value)

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        best = self.best
        counts = [self.step, best.step, best.worse_since, len(best.weights)]
        np.savez(file, counts, best.loss, *best.weights, *self.values)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Checkpoint":
        counts, loss, *arrays = np.load(io.BytesIO(content), allow_pickle=False).values()
        step, best_step, worse_since, weights = counts.tolist()
        best = BestWeights(float(loss), best_step, worse_since, arrays[:weights])
        return cls(step, arrays[weights:], best)


def _variables(network: keras.Model) -> list[keras.Variable]:
    return [*network.variables, *network.optimizer.variables]


class CheckpointFolder:
    """Holds one training's newest checkpoint, as one file that is replaced whole or not at all.

    Runs that do the same work at the same time share the folder, so at any moment another may
    replace the file, or finish and remove the folder.
    """

    def __init__(self, uri: str) -> None:
        self._uri = uri
        self._file = os.path.join(uri, _FILE_NAME)

    def read(self) -> Checkpoint | None:
        try:
            with filesystem.unchanged(self._file):
                content = filesystem.read_if_present(self._file)
        except Error:  # Another run has replaced or removed it meanwhile.
            content = filesystem.read_if_present(self._file)
        if content is None:
            return None
        try:
            return Checkpoint.from_bytes(content)
        except (zipfile.BadZipFile, EOFError, ValueError):
            _logger.warning("Trainer: %s is damaged, so training starts anew.", self._file)
            return None

    def write(self, checkpoint: Checkpoint) -> None:
        if object_store.is_remote(self._uri):  # An object appears only once it is uploaded whole.
            filesystem.write(self._file, checkpoint.to_bytes())
            return
        unfinished = os.path.join(self._uri, f"{uuid.uuid4().hex}.unfinished")
        try:
            filesystem.make_folder(self._uri)
            filesystem.write(unfinished, checkpoint.to_bytes())
            filesystem.rename(unfinished, self._file)
        except (FileNotFoundError, FileExistsError):  # Another run has removed the folder.
            _logger.warning(
                "Trainer: %s is gone, so step %d has no checkpoint.", self._uri, checkpoint.step
            )

    def remove(self) -> None:
        try:
            filesystem.remove(self._uri)
        except (OSError, tf.errors.OpError) as error:  # Another run is writing to it.
            _logger.info("Trainer: %s was not removed (%s).", self._uri, error)
