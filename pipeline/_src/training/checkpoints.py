"""What lets a training go on where an interrupted one left off."""

import abc
import dataclasses
import hashlib
import io
import json
import logging
import os
import uuid
import zipfile
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfx_sequences._src.errors import Error
from tfx_sequences._src.io import filesystem, object_store
from tfx_sequences._version import __version__
from tfx_sequences.pipeline._src.training.early_stopping import Best
from tfx_sequences.pipeline._src.training.plan import Plan

_logger = logging.getLogger("tfx_sequences")

_FILE_NAME = "checkpoint.npz"


def work_name(plan: Plan, data_digest: str, batch_size: int, custom_config: Any) -> str:
    """The same for any run that trains the same model on the same data, and for no other.

    Args:
        batch_size: over all devices.
        custom_config: the Trainer's, which holds a fingerprint of the `run_fn`.
    """
    settings = json.loads(plan.updated(checkpoints=None).to_json())
    work = [settings, data_digest, batch_size, custom_config, __version__, keras.__version__]
    return hashlib.sha256(json.dumps(work, sort_keys=True).encode()).hexdigest()[:16]


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """A copy of a network's variables, and its optimizer's, after a number of steps."""

    step: int
    values: list[np.ndarray]
    best: Best = dataclasses.field(default_factory=Best)

    @classmethod
    def of(cls, network: keras.Model, step: int, best: Best) -> "Checkpoint":
        return cls(step, [variable.numpy() for variable in _variables(network)], best)

    def restore(self, network: keras.Model) -> None:
        for variable, value in zip(_variables(network), self.values, strict=True):
            variable.assign(value)

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        best = self.best
        counts = [self.step, best.step, best.readings_since, len(best.weights)]
        np.savez(file, counts, best.loss, *best.weights, *self.values)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Checkpoint":
        counts, loss, *arrays = np.load(io.BytesIO(content), allow_pickle=False).values()
        step, best_step, readings_since, weights = counts.tolist()
        best = Best(float(loss), best_step, readings_since, arrays[:weights])
        return cls(step, arrays[weights:], best)


def _variables(network: keras.Model) -> list[keras.Variable]:
    return [*network.variables, *network.optimizer.variables]


class CheckpointFolder(abc.ABC):
    """Holds one training's newest checkpoint, as one file that is replaced whole or not at all.

    Runs that do the same work at the same time share the folder, so at any moment another may
    replace the file, or finish and remove the folder.
    """

    def __init__(self, uri: str) -> None:
        self._uri = uri
        self._file = os.path.join(uri, _FILE_NAME)

    @staticmethod
    def at(uri: str) -> "CheckpointFolder":
        return _InObjectStore(uri) if object_store.is_remote(uri) else _OnFileSystem(uri)

    def read(self) -> Checkpoint | None:
        content = self._read_bytes()
        if content is None:
            return None
        try:
            return Checkpoint.from_bytes(content)
        except (zipfile.BadZipFile, EOFError, ValueError):
            _logger.warning("Trainer: %s is damaged, so training starts anew.", self._file)
            return None

    @abc.abstractmethod
    def _read_bytes(self) -> bytes | None:
        """The file's content, if there is a file."""

    @abc.abstractmethod
    def write(self, checkpoint: Checkpoint) -> None:
        """Replaces the folder's checkpoint."""

    @abc.abstractmethod
    def remove(self) -> None:
        """Removes the folder, if it is still there."""


class _OnFileSystem(CheckpointFolder):
    def _read_bytes(self) -> bytes | None:
        return filesystem.read_if_present(self._file)

    def write(self, checkpoint: Checkpoint) -> None:
        unfinished = os.path.join(self._uri, f"{uuid.uuid4().hex}.unfinished")
        try:
            filesystem.make_folder(self._uri)
            filesystem.write(unfinished, checkpoint.to_bytes())
            filesystem.rename(unfinished, self._file)
        except (FileNotFoundError, FileExistsError):  # The second, if it went while it was made.
            _logger.warning(
                "Trainer: %s is gone, so step %d has no checkpoint.", self._uri, checkpoint.step
            )

    def remove(self) -> None:
        try:
            filesystem.remove(self._uri)
        except (OSError, tf.errors.OpError) as error:  # Another run is writing to it.
            _logger.info("Trainer: %s was not removed (%s).", self._uri, error)


class _InObjectStore(CheckpointFolder):
    """An object appears only once all of it is uploaded."""

    def _read_bytes(self) -> bytes | None:
        try:
            with filesystem.unchanged(self._file):
                return filesystem.read_if_present(self._file)
        except Error:  # Another run may have replaced or removed it meanwhile.
            return filesystem.read_if_present(self._file)

    def write(self, checkpoint: Checkpoint) -> None:
        filesystem.write(self._file, checkpoint.to_bytes())

    def remove(self) -> None:
        filesystem.remove(self._uri)
