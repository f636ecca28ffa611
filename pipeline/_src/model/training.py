"""The built-in `run_fn`."""

import logging
from typing import Any

import keras  # Not tf.keras, which Transform may have pointed at Keras 2.
import tensorflow as tf
import tensorflow_transform as tft

from tfx_sequences._src.errors import prefixed
from tfx_sequences.pipeline._src.model import exporting
from tfx_sequences.pipeline._src.model.checkpoints import checkpoint_folder, fit_with_checkpoints
from tfx_sequences.pipeline._src.model.devices import choose_strategy
from tfx_sequences.pipeline._src.model.networks import dense
from tfx_sequences.pipeline._src.model.options import ModelOptions
from tfx_sequences.pipeline._src.model.training_data import TrainingData
from tfx_sequences.pipeline._src.plan import Plan
from tfx_sequences.pipeline._src.tasks.base import Head
from tfx_sequences.pipeline._src.tasks.registry import load_task

_logger = logging.getLogger("tfx_sequences")


def run_fn(fn_args: Any) -> None:
    plan = Plan.from_dict(fn_args.hyperparameters)
    options = plan.model
    strategy = choose_strategy(plan.gpus)
    transform = tft.TFTransformOutput(fn_args.transform_graph_path)
    with prefixed("Trainer"):
        spec = transform.transformed_feature_spec()
        data = TrainingData(fn_args.train_files, spec, plan.roles, options.seed)
        head = load_task(plan.task).head(data.answers(), plan)

    batch_size = options.batch_size * strategy.num_replicas_in_sync
    batches = data.batches(head, batch_size)
    width = batches.element_spec[0].shape[1]
    _logger.info("Trainer: %d steps, with batches of %d.", options.steps, batch_size)

    keras.utils.set_random_seed(options.seed)
    with strategy.scope():
        network = dense.build(width, head.units, options)
        _compile(network, head, options)
    checkpoints = checkpoint_folder(fn_args, plan)
    fit_with_checkpoints(network, batches, options, checkpoints)

    # Served in float32 on one device, however it was trained.
    served = dense.build(width, head.units, options.model_copy(update={"mixed_precision": False}))
    served.set_weights(network.get_weights())
    exporting.export(served, head, transform, plan, fn_args.serving_model_dir)
    tf.io.gfile.rmtree(checkpoints)


def _compile(network: keras.Model, head: Head, options: ModelOptions) -> None:
    schedule = keras.optimizers.schedules.CosineDecay(options.learning_rate, options.steps)
    optimizer = keras.optimizers.Adam(schedule)
    if options.mixed_precision:
        optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
    network.compile(optimizer, head.loss, jit_compile=False)
    network.optimizer.build(network.trainable_variables)  # A checkpoint holds its variables too.
