"""Training that goes on where an interrupted attempt left off."""

import hashlib
import json
import logging
import os
from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from tfx_sequences.pipeline._src.model.options import ModelOptions
from tfx_sequences.pipeline._src.plan import Plan

_logger = logging.getLogger("tfx_sequences")


def checkpoint_folder(fn_args: Any, plan: Plan) -> str:
    """The same for a second attempt at the same training, and for no other."""
    work = [fn_args.train_files, fn_args.transform_graph_path, fn_args.hyperparameters]
    name = hashlib.sha256(json.dumps(work, sort_keys=True).encode()).hexdigest()[:16]
    return os.path.join(plan.checkpoints or fn_args.model_run_dir, name)


def fit_with_checkpoints(
    network: keras.Model, batches: tf.data.Dataset, options: ModelOptions, folder: str
) -> None:
    """Trains from the newest checkpoint in `folder`, if there is one."""
    done = tf.Variable(0, dtype=tf.int64)
    state = [variable.value for variable in (*network.variables, *network.optimizer.variables)]
    checkpoint = tf.train.Checkpoint(state=state, done=done)
    manager = tf.train.CheckpointManager(checkpoint, folder, max_to_keep=2)
    if manager.restore_or_initialize():
        _logger.info("Trainer: resuming at step %d.", int(done))

    def save(step: int, logs: Mapping[str, Any]) -> None:
        done.assign_add(1)
        if int(done) % options.checkpoint_steps == 0 or int(done) == options.steps:
            manager.save()
            _logger.info(
                "Trainer: step %d of %d, loss %.4g.", int(done), options.steps, logs["loss"]
            )

    if remaining := options.steps - int(done):
        callback = keras.callbacks.LambdaCallback(on_train_batch_end=save)
        network.fit(batches, steps_per_epoch=remaining, callbacks=[callback], verbose=0)
