"""The built-in `run_fn`: a linear model, with a small network beside it."""

import hashlib
import json
import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any

import keras  # Not tf.keras, which Transform may have pointed at Keras 2.
import tensorflow as tf
import tensorflow_transform as tft

from tfx_sequences._src.errors import DataError, prefixed
from tfx_sequences.pipeline._src.config import Model, Task
from tfx_sequences.pipeline._src.model import answers
from tfx_sequences.pipeline._src.model.devices import choose_strategy
from tfx_sequences.pipeline._src.model.exporting import export, model_inputs

_SHUFFLE_BUFFER = 20_000

_logger = logging.getLogger("tfx_sequences")


def run_fn(fn_args: Any) -> None:
    plan = fn_args.hyperparameters
    task, settings = Task.parse(plan["task"]), Model.parse(plan["model"])
    strategy = choose_strategy(plan["gpus"])
    transform = tft.TFTransformOutput(fn_args.transform_graph_path)
    spec = transform.transformed_feature_spec()
    with prefixed("Trainer"):
        inputs = _input_names(spec, plan)
        examples = _records(fn_args.train_files, settings.seed)
        truths = examples.batch(4096).map(lambda r: tf.io.parse_example(r, spec)[plan["answer"]])
        truths = truths.map(_rows)
        head = (answers.Forecaster if task.target else answers.Classifier)(task, truths, plan)

    def to_pair(records: tf.Tensor) -> tuple[tf.Tensor, ...]:
        batch = tf.io.parse_example(records, spec)
        weights = [tf.reshape(batch[plan["weight"]], [-1])] if plan["weight"] else []
        return model_inputs(batch, inputs), head.encode(_rows(batch[plan["answer"]])), *weights

    batch_size = settings.batch_size * strategy.num_replicas_in_sync
    batches = examples.shuffle(_SHUFFLE_BUFFER, settings.seed).repeat().batch(batch_size, True)
    batches = batches.map(to_pair, tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)
    _logger.info("Trainer: %d steps, with batches of %d.", settings.steps, batch_size)

    keras.utils.set_random_seed(settings.seed)
    with strategy.scope():
        network = _network(batches.element_spec[0].shape[1], head.units, settings)
        schedule = keras.optimizers.schedules.CosineDecay(settings.learning_rate, settings.steps)
        optimizer = keras.optimizers.Adam(schedule)
        if settings.mixed_precision:
            optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
        network.compile(optimizer, head.loss, jit_compile=False)
        network.optimizer.build(network.trainable_variables)
    checkpoints = _checkpoint_folder(fn_args)
    _fit(network, batches, settings, checkpoints)

    # Served in float32 on one device, however it was trained.
    served = _network(
        network.input_shape[1], head.units, settings.model_copy(update={"mixed_precision": False})
    )
    served.set_weights(network.get_weights())
    export(served, head, transform, inputs, plan, fn_args.serving_model_dir)
    tf.io.gfile.rmtree(checkpoints)


def _rows(values: tf.Tensor) -> tf.Tensor:
    return values if values.shape.rank == 2 else values[:, None]


def _input_names(spec: Mapping[str, Any], plan: Mapping[str, Any]) -> list[str]:
    passed = list(filter(None, [plan["answer"], plan["weight"]]))
    for name in passed:
        if name not in spec:
            raise DataError(f"preprocessing_fn should pass {name!r} through unchanged.")
    names = sorted(spec.keys() - passed)
    for name in names:
        if not isinstance(spec[name], tf.io.FixedLenFeature) or spec[name].dtype == tf.string:
            raise DataError(f"preprocessing_fn should give dense numbers, which {name!r} is not.")
    return names


def _records(patterns: Sequence[str], seed: int) -> tf.data.Dataset:
    paths = sorted(path for pattern in patterns for path in tf.io.gfile.glob(pattern))
    files = tf.data.Dataset.from_tensor_slices(paths).shuffle(len(paths), seed)
    return files.interleave(lambda path: tf.data.TFRecordDataset(path, "GZIP"), cycle_length=16)


def _network(width: int, units: int, settings: Model) -> keras.Model:
    policy = "mixed_float16" if settings.mixed_precision else "float32"
    hidden = inputs = keras.Input([width])
    for size in settings.hidden_units:
        hidden = keras.layers.Dense(size, "relu", dtype=policy)(hidden)
    if settings.hidden_units:
        hidden = keras.layers.Concatenate()([inputs, hidden])
    return keras.Model(inputs, keras.layers.Dense(units, kernel_initializer="zeros")(hidden))


def _checkpoint_folder(fn_args: Any) -> str:
    """The same for a second attempt at the same training, and for no other."""
    plan = fn_args.hyperparameters
    work = json.dumps([fn_args.train_files, fn_args.transform_graph_path, plan], sort_keys=True)
    name = hashlib.sha256(work.encode()).hexdigest()[:16]
    return os.path.join(plan["checkpoints"] or fn_args.model_run_dir, name)


def _fit(network: keras.Model, batches: tf.data.Dataset, settings: Model, folder: str) -> None:
    """Trains from the newest checkpoint in `folder`, if there is one."""
    done = tf.Variable(0, dtype=tf.int64)
    state = [variable.value for variable in (*network.variables, *network.optimizer.variables)]
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(state=state, done=done), folder, 2)
    if manager.restore_or_initialize():
        _logger.info("Trainer: resuming at step %d.", int(done))

    def save(step: int, logs: Mapping[str, Any]) -> None:
        done.assign_add(1)
        if int(done) % settings.checkpoint_steps == 0 or int(done) == settings.steps:
            manager.save()
            _logger.info(
                "Trainer: step %d of %d, loss %.4g.", int(done), settings.steps, logs["loss"]
            )

    if remaining := settings.steps - int(done):
        callback = keras.callbacks.LambdaCallback(on_train_batch_end=save)
        network.fit(batches, steps_per_epoch=remaining, callbacks=[callback], verbose=0)
