"""The built-in `run_fn`."""

import logging
import os
from typing import Any

import keras  # Not tf.keras, which Transform may have pointed at Keras 2.
import tensorflow as tf

from tfx_sequences import Recipe
from tfx_sequences._src.errors import prefixed
from tfx_sequences._src.recipe.precision import check_exact
from tfx_sequences._src.recipe.recipe import from_raw_windows
from tfx_sequences._src.recipe.stored import StoredRecipe
from tfx_sequences.pipeline._src.config.model import ModelOptions
from tfx_sequences.pipeline._src.counting import counting
from tfx_sequences.pipeline._src.tasks.base import Head
from tfx_sequences.pipeline._src.tasks.options import TaskSettings
from tfx_sequences.pipeline._src.tasks.registry import load_task
from tfx_sequences.pipeline._src.training import loop
from tfx_sequences.pipeline._src.training.checkpoints import CheckpointFolder, work_name
from tfx_sequences.pipeline._src.training.devices import choose_strategy
from tfx_sequences.pipeline._src.training.early_stopping import Board, EvalLoss
from tfx_sequences.pipeline._src.training.networks import BUILDERS
from tfx_sequences.pipeline._src.training.networks.problem import Problem
from tfx_sequences.pipeline._src.training.plan import Plan
from tfx_sequences.pipeline._src.training.roles import Use
from tfx_sequences.pipeline._src.training.training_data import TrainingData, as_configured

_logger = logging.getLogger("tfx_sequences")


def run_fn(fn_args: Any) -> None:
    plan = Plan.from_dict(fn_args.hyperparameters)
    options = plan.model
    strategy = choose_strategy(plan.gpus)
    tf.random.set_seed(None)  # One that was set earlier in this process would alter the shuffling.
    with prefixed("Trainer"):
        recipe = as_configured(_recipe(fn_args, plan), plan.roles)
        if plan.task.type == "regression":  # Its label is learnt as float32.
            check_exact(recipe.features_before_transform, plan.roles.answers)
        data = TrainingData(recipe, fn_args.train_files, options.seed)
        first_pass = data.first_pass()
        task = load_task(TaskSettings(task=plan.task))
        with counting("Trainer: first pass", first_pass.batch_count):
            head = task.head(first_pass.answers(), recipe.channels["answers"], plan)
            summary = first_pass.finish()
        eval_batches = data.eval_batches(fn_args.eval_files) if fn_args.eval_files else []
    problem, build = Problem(recipe, plan, head, summary.spreads), BUILDERS[options.type]

    batch_size = options.batch_size * strategy.num_replicas_in_sync
    _logger.info("Trainer: %d steps, with batches of %d.", options.steps, batch_size)

    def batches_after(steps: int) -> tf.data.Dataset:
        return data.batches(head, batch_size, summary.windows_to_skip(steps * batch_size))

    name = work_name(plan, summary.digest, batch_size, fn_args.custom_config)
    checkpoints = CheckpointFolder.at(os.path.join(plan.checkpoints or fn_args.model_run_dir, name))
    keras.utils.set_random_seed(options.seed)
    with strategy.scope():
        network = build(problem, "mixed_float16" if options.mixed_precision else "float32")
        _compile(network, head, options)
    eval_loss = EvalLoss(network, head, eval_batches) if eval_batches else None
    board = Board(fn_args.model_run_dir) if fn_args.model_run_dir else None
    loop.train(network, batches_after, options, checkpoints, eval_loss, board)

    # Served in float32 on one device, however it was trained.
    served = build(problem, "float32")
    served.set_weights(network.get_weights())
    # A user's own preprocessing_fn may read keys and times too.
    places = [name for name in recipe.features_before_transform if plan.roles.of(name) is Use.PLACE]
    also_read = places if options.preprocessing_fn else []
    recipe.export(served, fn_args.serving_model_dir, outputs=head.decode, also_read=also_read)
    checkpoints.remove()


def _recipe(fn_args: Any, plan: Plan) -> Recipe:
    if plan.recipe and not plan.model.run_fn:
        graph = fn_args.transform_graph_path
        return from_raw_windows(StoredRecipe.parse(plan.recipe), graph, fn_args.train_files)
    return Recipe.from_fn_args(fn_args)


def _compile(network: keras.Model, head: Head, options: ModelOptions) -> None:
    schedule = keras.optimizers.schedules.CosineDecay(options.learning_rate, options.steps)
    optimizer = keras.optimizers.Adam(schedule, weight_decay=options.weight_decay or None)
    if options.mixed_precision:
        optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
    network.compile(optimizer, head.loss, jit_compile=False)
    network.optimizer.build(network.trainable_variables)  # A checkpoint holds its variables too.
