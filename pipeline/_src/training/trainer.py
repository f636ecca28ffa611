"""The built-in `run_fn`, which uses `Recipe` as a user's own Trainer module does."""

import functools
import logging
import os
from typing import Any

import keras  # Not tf.keras, which Transform may have pointed at Keras 2.
import tensorflow as tf

from tfx_sequences import Recipe
from tfx_sequences._src.errors import DataError, Error, prefixed
from tfx_sequences._src.recipe.stored import INPUT_ROLES
from tfx_sequences.pipeline._src.config.sections import ModelOptions, ScoringOptions
from tfx_sequences.pipeline._src.tasks.base import Head
from tfx_sequences.pipeline._src.tasks.registry import create_task
from tfx_sequences.pipeline._src.training import loop
from tfx_sequences.pipeline._src.training.loop import CheckpointFolder, training_id
from tfx_sequences.pipeline._src.training.networks import InputEncoder, build_network
from tfx_sequences.pipeline._src.training.plan import TrainerOptions
from tfx_sequences.pipeline._src.training.training_data import describe, large_batch

_MOST_EVAL_BATCHES = 16

_logger = logging.getLogger("tfx_sequences")


def run_fn(fn_args: Any) -> None:
    """Trains the config's network on the recipe's dataset, and exports it."""
    options = TrainerOptions.from_arguments(fn_args.hyperparameters)
    model = options.model
    strategy = choose_strategy(options.gpus)
    tf.random.set_seed(None)  # One that was set earlier in this process would alter the shuffling.
    with prefixed("Trainer"):
        recipe = _with_all_inputs(Recipe.from_fn_args(fn_args), model).expecting_nan()
        summary = describe(recipe, fn_args.train_files, options)
        head = create_task(ScoringOptions(task=options.task)).head(recipe, summary.labels, model)
        eval_batches = []
        if fn_args.eval_files:
            shuffled = recipe.dataset(fn_args.eval_files, large_batch(recipe), allow_unseen=True)
            eval_batches = [batch[:2] for batch in shuffled.take(_MOST_EVAL_BATCHES)]
    encoder = InputEncoder(recipe, summary.inputs, is_transformed=bool(model.preprocessing_fn))

    batch_size = model.batch_size * strategy.num_replicas_in_sync
    _logger.info("Trainer: %d steps, with batches of %d.", model.steps, batch_size)

    @tf.autograph.experimental.do_not_convert
    def encoded(inputs: Any, labels: tf.Tensor, *weights: tf.Tensor) -> tuple[Any, ...]:
        return inputs, head.encode(labels), *weights

    def batches_after(steps: int) -> tf.data.Dataset:
        skip = summary.windows_to_skip(steps * batch_size)
        batches = recipe.dataset(
            fn_args.train_files, batch_size, seed=model.seed, endless=True, skip=skip
        )
        return batches.map(encoded).prefetch(2)

    sizes = [recipe.cardinality(name) for name in recipe.categorical]
    data = [summary.digest, recipe.channels, recipe.class_counts, *sizes]
    name = training_id(options, data, batch_size, fn_args.custom_config)
    checkpoints = CheckpointFolder(os.path.join(options.checkpoints or fn_args.model_run_dir, name))
    keras.utils.set_random_seed(model.seed)
    with strategy.scope():
        policy = "mixed_float16" if model.mixed_precision else "float32"
        network = build_network(encoder, head, model, policy)
        _compile(network, head, model)
    eval_loss = loop.eval_loss_of(network, head, eval_batches) if eval_batches else None
    board = loop.TensorBoardWriter(fn_args.model_run_dir) if fn_args.model_run_dir else None
    loop.train(network, batches_after, model, checkpoints, eval_loss, board)

    # The model is served in float32 on one device, however it was trained.
    served = build_network(encoder, head, model, "float32")
    served.set_weights(network.get_weights())
    recipe.export(served, fn_args.serving_model_dir, outputs=head.decode)
    checkpoints.remove()


def _with_all_inputs(recipe: Recipe, model: ModelOptions) -> Recipe:
    """Makes inputs of the centres and scales, and of keys that a user's Transform puts out."""
    more = ("statistic", "key", "time") if model.preprocessing_fn else ("statistic",)
    for name, feature in recipe.features.items():
        is_numeric = (feature.type != "text" or feature.vocabulary) and feature.is_dense
        if is_numeric or feature.role not in (*INPUT_ROLES, *more):
            continue
        if model.preprocessing_fn:
            raise DataError(f"preprocessing_fn should give dense numbers, which {name!r} is not.")
        raise DataError(
            f"feature {name!r} is missing in some windows, or varies in length, which the "
            "built-in model cannot take. Fill it in, or list it in model.ignore."
        )
    names = [name for name, feature in recipe.features.items() if feature.role in more]
    return recipe.with_roles(dict.fromkeys(names, "static"))


def _compile(network: keras.Model, head: Head, options: ModelOptions) -> None:
    schedule = keras.optimizers.schedules.CosineDecay(options.learning_rate, options.steps)
    optimizer = keras.optimizers.Adam(schedule, weight_decay=options.weight_decay or None)
    if options.mixed_precision:
        optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
    network.compile(optimizer, head.loss, jit_compile=False)
    network.optimizer.build(network.trainable_variables)  # A checkpoint holds its variables too.


def choose_strategy(gpus_asked: int) -> tf.distribute.Strategy:
    """Returns a strategy for all visible GPUs, or else for all logical CPU devices."""
    gpus = tf.config.list_logical_devices("GPU")
    if len(gpus) < gpus_asked:
        raise Error(
            f"Trainer: {gpus_asked} GPU(s) were asked for, but TensorFlow sees {len(gpus)}. "
            "Use the image's gpu target, and check the node's driver and device plugin."
        )
    devices = [device.name for device in gpus or tf.config.list_logical_devices("CPU")]
    _logger.info("Trainer: training on %s.", ", ".join(devices))
    if not gpus and len(devices) == 1:
        return tf.distribute.get_strategy()
    # Also for a single GPU, since the default strategy does not prefetch batches to the device.
    return _mirrored_on(tuple(devices))


@functools.cache
def _mirrored_on(devices: tuple[str, ...]) -> tf.distribute.Strategy:
    """Returns the same strategy throughout the process.

    Each new one numbers its exchanges between devices from the start, and TensorFlow aborts when a
    number comes again with another shape, as it does for a second, different model.
    """
    return tf.distribute.MirroredStrategy(list(devices))
