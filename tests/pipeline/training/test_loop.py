"""The training loop: its steps, early stopping, and its measure of the wait for input."""

import logging
import re
import time

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.support.killing import Killed
from tfx_sequences.pipeline._src.config.sections import ModelOptions
from tfx_sequences.pipeline._src.training import loop
from tfx_sequences.pipeline._src.training.loop import CheckpointFolder


@pytest.fixture
def log(caplog):
    caplog.set_level(logging.INFO, "tfx_sequences")
    return caplog


def compiled(network_class=keras.Sequential):
    network = network_class([keras.Input([2]), keras.layers.Dense(1, kernel_initializer="ones")])
    network.compile(keras.optimizers.SGD(0.01), "mse", jit_compile=False)
    network.optimizer.build(network.trainable_variables)
    return network


def test_the_loop_takes_the_steps_that_keras_takes(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_MOST_STEPS_PER_CALL", 4)
    rows = [([i / 8, i % 3], [i % 5], [1 + i % 2]) for i in range(30)]
    columns = tuple(map(np.float32, zip(*rows, strict=True)))  # Inputs, labels and weights.
    batches = tf.data.Dataset.from_tensor_slices(columns).repeat().batch(4, drop_remainder=True)
    ours, witness = compiled(), compiled()
    loop.train(
        ours,
        batches.skip,
        ModelOptions(steps=25, checkpoint_steps=10),
        CheckpointFolder(str(tmp_path)),
    )
    witness.fit(batches, steps_per_epoch=25, verbose=0, shuffle=False)
    assert int(ours.optimizer.iterations) == 25
    np.testing.assert_allclose(ours.get_weights()[0], witness.get_weights()[0], rtol=1e-6)


def test_patience_stops_early_with_the_best_weights_even_after_an_interruption(tmp_path):
    batches = tf.data.Dataset.from_tensors((tf.ones([3, 2]), tf.zeros([3, 1]))).repeat()
    options, weights = ModelOptions(steps=100, checkpoint_steps=2, patience=2), []

    def attempt(*losses):
        network, left = compiled(), list(losses)

        def eval_loss():
            if not left:
                raise Killed
            weights.append(network.get_weights())
            return left.pop(0)

        loop.train(network, batches.skip, options, CheckpointFolder(str(tmp_path)), eval_loss)
        return network

    with pytest.raises(Killed):
        attempt(3.0, 1.0, 2.0)
    network = attempt(1.5, 0.0)
    assert (int(network.optimizer.iterations), len(weights)) == (8, 4)
    np.testing.assert_equal(network.get_weights(), weights[1])


def pause():
    """An op that takes far longer than a step, or the reading of a batch."""
    return tf.numpy_function(lambda: time.sleep(0.15) or np.float32(1), [], tf.float32)


class SlowNetwork(keras.Sequential):
    def train_step(self, data):
        inputs, labels = data
        return super().train_step((inputs * tf.reshape(pause(), []), labels))


@pytest.mark.parametrize("slow", ["input", "network"])
def test_the_wait_for_input_is_measured(tmp_path, log, slow):
    def batch(_):
        factor = tf.reshape(pause(), []) if slow == "input" else 1.0
        return tf.ones([30, 2]) * factor, tf.ones([30, 1])

    network = compiled(SlowNetwork if slow == "network" else keras.Sequential)
    batches = tf.data.Dataset.range(1).repeat().map(batch)
    loop.train(network, batches.skip, ModelOptions(steps=4), CheckpointFolder(str(tmp_path)))
    ((rate, share),) = re.findall(r"(\d+) examples/s, (\d+)% of the time waiting", log.text)
    assert (int(share) > 50) == (slow == "input")
    assert 0 < int(rate) <= 30 / 0.15 * 4 / 3  # The first batch may be fetched ahead.


def test_deterministic_ops_leave_the_wait_unmeasured(tmp_path, log):
    from tensorflow.python.framework import config

    batches = tf.data.Dataset.from_tensors((tf.ones([3, 2]), tf.ones([3, 1]))).repeat()
    network = compiled()
    config.enable_op_determinism()
    try:
        loop.train(network, batches.skip, ModelOptions(steps=2), CheckpointFolder(str(tmp_path)))
    finally:
        config.disable_op_determinism()
    assert log.messages[-1].endswith("examples/s.")
