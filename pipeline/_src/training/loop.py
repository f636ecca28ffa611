"""The training loop, which runs inside TensorFlow's graph, and the checkpoints that resume it."""

import dataclasses
import hashlib
import io
import json
import logging
import math
import os
import time
import uuid
import zipfile
from collections.abc import Callable, Sequence
from concurrent import futures
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tqdm import tqdm

from tfx_sequences._src.errors import Error
from tfx_sequences._src.io import filesystem, object_store
from tfx_sequences._version import __version__
from tfx_sequences.pipeline._src.config.sections import AUTO, ModelOptions
from tfx_sequences.pipeline._src.tasks.base import Head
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
        except (OSError, Error) as error:  # Another run is writing to it, or the store refuses.
            _logger.info("Trainer: %s was not removed (%s).", self._uri, error)


_MOST_STEPS_PER_CALL = 500  # Python sees Ctrl-C only between calls.
_BATCHES_ON_DEVICE = 2
_FIRST_CHECKPOINT = 25  # For `auto`. From there on, each is half as many steps again.


class EvalWindows:
    """Holds batches of eval windows, by which networks are stopped, chosen and calibrated."""

    def __init__(self, head: Head, batches: Sequence[Any]) -> None:
        self._head, self._inputs = head, [batch[0] for batch in batches]
        self._labels = tf.concat([batch[1] for batch in batches], axis=0)

    def outputs_of(self, network: keras.Model) -> Callable[[], tf.Tensor]:
        """Returns a function for the network's outputs, with whichever weights it then has."""

        def spec(part: tf.Tensor) -> tf.TensorSpec:
            return tf.TensorSpec([None, *part.shape[1:]], part.dtype)

        signature = [tf.nest.map_structure(spec, self._inputs[0])]
        call = tf.function(lambda x: network(x, training=False), signature, autograph=False)
        return lambda: tf.concat(list(map(call, self._inputs)), axis=0)

    def loss(self, outputs: tf.Tensor) -> float:
        """Returns the mean loss, which is NaN if no label counts."""
        return float(tf.reduce_mean(self._head.eval_losses(self._labels, outputs)))

    def loss_of(self, network: keras.Model) -> Callable[[], float]:
        outputs = self.outputs_of(network)
        return lambda: self.loss(outputs())

    def calibration(self, outputs: tf.Tensor) -> tuple[float, ...]:
        return tuple(self._head.calibration(self._labels, outputs))


class TensorBoardWriter:
    """Writes the losses for TensorBoard, in the folders `train` and `eval`."""

    def __init__(self, folder: str) -> None:
        self._writers = {
            name: tf.summary.create_file_writer(os.path.join(folder, name))
            for name in ("train", "eval")
        }

    def write(self, step: int, **losses: float) -> None:
        # `tf.summary.scalar` does the same, but needs TensorBoard to be installed.
        scalar = tf.compat.v1.SummaryMetadata(plugin_data={"plugin_name": "scalars"})
        for name, loss in losses.items():
            with self._writers[name].as_default():
                tf.summary.write("loss", tf.constant(loss), step, scalar)
            self._writers[name].flush()


def train(
    network: keras.Model,
    batches_after: Callable[[int], tf.data.Dataset],
    options: ModelOptions,
    folder: CheckpointFolder,
    eval_loss: Callable[[], float] | None = None,
    board: TensorBoardWriter | None = None,
) -> int:
    """Trains a compiled network up to `options.steps`, from the folder's checkpoint if any.

    With `options.patience` it may stop sooner, and ends with the weights of the least eval loss.

    Args:
        batches_after: gives the endless batches that follow a number of steps.

    Returns:
        The step whose weights the network has.
    """
    step, best = 0, BestWeights()
    if checkpoint := folder.read():
        checkpoint.restore(network)
        step, best = checkpoint.step, checkpoint.best
        _logger.info("Trainer: resuming at step %d.", step)

    def save(checkpoint: Checkpoint, summary: str) -> None:
        folder.write(checkpoint)
        _logger.info("Trainer: step %d of %d, %s.", checkpoint.step, options.steps, summary)

    loop = _GraphLoop(network, batches_after(step))
    # The next steps run while a checkpoint is being stored.
    with futures.ThreadPoolExecutor(max_workers=1) as background:
        saving = None
        while step < options.steps and best.worse_since != options.patience:
            count = min(options.checkpoint_steps, options.steps - step)
            if options.type == AUTO:  # On few windows, a network is at its best very early.
                count = min(count, max(_FIRST_CHECKPOINT, step // 2))
            started = time.perf_counter()
            loss, speed = loop.run(count)
            step += count
            left = (time.perf_counter() - started) * (options.steps - step) / count
            losses = {"train": loss, **({"eval": eval_loss()} if eval_loss else {})}
            if options.patience and eval_loss:
                best = best.after(losses["eval"], step, network)
            if board:
                board.write(step, **losses)
            summary = f"loss {loss:.4g}"
            if eval_loss:
                summary += f", eval loss {losses['eval']:.4g}"
            summary += f", {speed}"
            if left:
                summary += f", about {tqdm.format_interval(left)} left"
            if saving:
                saving.result()
            saving = background.submit(save, Checkpoint.of(network, step, best), summary)
        if saving:
            saving.result()
    if best.weights:
        network.set_weights(best.weights)
        _logger.info("Trainer: keeping step %d, whose eval loss was %.4g.", best.step, best.loss)
    return best.step or step


class _GraphLoop:
    """Repeats Keras's own `train_step` inside a graph.

    `Model.fit` can also run many steps in a call, but cannot tell how long they wait for input.
    """

    def __init__(self, network: keras.Model, batches: tf.data.Dataset) -> None:
        self._network = network
        self._strategy = network.distribute_strategy
        self._batch_size = tf.nest.flatten(batches.element_spec)[0].shape[0]
        prefetch = tf.distribute.InputOptions(
            experimental_fetch_to_device=True,
            experimental_per_replica_buffer_size=_BATCHES_ON_DEVICE,
        )
        self._batches = iter(self._strategy.experimental_distribute_dataset(batches, prefetch))
        self._has_clock = _graph_has_clock()
        self._call = tf.function(self._steps, autograph=False)
        self._call(self._batches, tf.constant(0))  # So that tracing is not timed as training.

    def run(self, steps: int) -> tuple[float, str]:
        """Takes some steps, and returns their mean loss and a description of their speed."""
        self._network.reset_metrics()
        start, waiting_seconds = time.perf_counter(), 0.0
        for done in range(0, steps, _MOST_STEPS_PER_CALL):
            count = min(_MOST_STEPS_PER_CALL, steps - done)
            waiting_seconds += float(self._call(self._batches, tf.constant(count)))
        seconds = time.perf_counter() - start
        speed = f"{steps * self._batch_size / seconds:,.0f} examples/s"
        if self._has_clock:
            speed += f", {waiting_seconds / seconds:.0%} of the time waiting for input"
        return float(self._network.get_metrics_result()["loss"]), speed

    def _steps(self, batches: Any, count: tf.Tensor) -> tf.Tensor:
        """Takes `count` steps, and returns the seconds that they waited for their batches."""

        def step(done: tf.Tensor, waited: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            asked = self._time_after([done])
            with tf.control_dependencies([asked]):
                batch = next(batches)
            given = self._time_after(self._strategy.experimental_local_results(batch))
            with tf.control_dependencies([given]):
                self._strategy.run(self._network.train_step, args=(batch,))
            with tf.device("CPU:0"):
                return done + 1, waited + (given - asked)

        # One iteration at a time, or a step's own time would count as the next one's wait.
        with tf.device("CPU:0"):
            start = (tf.constant(0), tf.constant(0, tf.float64))
        _, waited = tf.while_loop(lambda done, _: done < count, step, start, parallel_iterations=1)
        return waited

    def _time_after(self, tensors: Any) -> tf.Tensor:
        with tf.device("CPU:0"), tf.control_dependencies(tf.nest.flatten(tensors)):
            return tf.timestamp() if self._has_clock else tf.constant(0, tf.float64)


def _graph_has_clock() -> bool:
    """Tells whether `tf.timestamp` works, which it does not with deterministic ops."""
    try:
        tf.timestamp()
    except tf.errors.FailedPreconditionError:
        return False
    return True
