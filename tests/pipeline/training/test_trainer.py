"""The built-in `run_fn`: resuming after an interruption, and training on several devices."""

import logging
import os
import re
import signal
import sys

import numpy as np
import pytest

import tfx_sequences as tfxs
from tests.support import ROOT
from tests.support.forking import Forked
from tests.support.killing import Killed
from tests.support.training import assert_offers_were_learned, sales_windows, train
from tfx_sequences._src.columnar.decoding import decode
from tfx_sequences._src.io import filesystem
from tfx_sequences._src.serving.loaded_model import LoadedModel
from tfx_sequences.pipeline._src.training.loop import Checkpoint
from tfx_sequences.pipeline._src.training.trainer import choose_strategy


@pytest.mark.parametrize("network", ["dense", pytest.param("linear", marks=pytest.mark.extended)])
def test_a_new_run_resumes_and_ends_as_if_never_interrupted(
    lab, tmp_path, monkeypatch, caplog, network
):
    caplog.set_level(logging.INFO, "tfx_sequences")
    exported = []
    monkeypatch.setattr(tfxs.Recipe, "export", lambda _, model, *__, **___: exported.append(model))

    def run(folder, checkpoints=None):
        caplog.clear()
        rows = [{"t": t, "v": float(t * t % 7)} for t in range(30)]
        windows = lab.window(rows, length=2, horizon=1, targets="v")  # Each run has its own files.
        task = {"type": "forecast", "target": "v"}
        model = {"type": network, "steps": 25, "checkpoint_steps": 10, "batch_size": 4}
        train(windows.examples.uri, tmp_path / folder, task, checkpoints=checkpoints, **model)
        return re.findall(r"Trainer: (resuming at step \d+|step \d+ of 25)", caplog.text)

    def write_until_killed(path, content, write=filesystem.write):
        if path.endswith(".unfinished") and Checkpoint.from_bytes(content).step == 20:
            write(path, content[: len(content) // 2])
            raise Killed
        write(path, content)

    kept = str(tmp_path / "checkpoints")
    assert run("whole") == ["step 10 of 25", "step 20 of 25", "step 25 of 25"]
    with monkeypatch.context() as patch:
        patch.setattr(filesystem, "write", write_until_killed)
        with pytest.raises(Killed):
            run("killed", kept)
    assert run("resumed", kept) == ["resuming at step 10", "step 20 of 25", "step 25 of 25"]
    whole, resumed = (model.get_weights() for model in exported)
    np.testing.assert_equal(resumed, whole)
    assert all(weights.any() for weights in whole)
    assert sorted(os.listdir(tmp_path / "whole/run")) == ["eval", "train"]
    assert os.listdir(kept) == []


# TensorFlow fixes its devices when it starts, so this runs in a process of its own.
ON_TWO_DEVICES = """
import logging, os, signal, sys
import tensorflow as tf

(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
from tests.support.training import SALES_TASK, train

uri, folder, last_words, *runs = sys.argv[1:]

class Killer(logging.Handler):
    def emit(self, record):
        print(record.getMessage(), flush=True)
        if last_words in record.getMessage():
            os.kill(os.getpid(), signal.SIGKILL)

logging.getLogger("tfx_sequences").addHandler(Killer())
logging.getLogger("tfx_sequences").setLevel(logging.INFO)
logging.getLogger("tfx_sequences").propagate = False
for run in runs:
    network = run.split("-")[0]
    options = {"mixed_precision": True, "batch_size": 8 if network == "dense" else 32}
    train(uri, f"{folder}/{run}", SALES_TASK, type=network, **options)
"""


@pytest.mark.extended
def test_each_network_trains_on_two_devices_and_a_killed_one_resumes_exactly(lab, tmp_path):
    def attempt(windows, last_words, *runs):
        arguments = [windows.examples.uri, tmp_path, last_words, *runs]
        command = [sys.executable, "-c", ON_TWO_DEVICES, *arguments]
        environment = {**os.environ, "PYTHONPATH": str(ROOT)}
        status = Forked(command, ROOT, environment, tmp_path / "log").wait()
        return status, (tmp_path / "log").read_text()

    status, first = attempt(sales_windows(lab), "step 200 of 400", "conv-resumed")
    assert status == -signal.SIGKILL, first[-3000:]
    assert "training on /device:CPU:0, /device:CPU:1." in first
    assert "400 steps of conv, with batches of 64." in first

    windows, runs = sales_windows(lab), ["conv-resumed", "conv", "linear", "dense"]
    status, second = attempt(windows, "never said", *runs)
    assert status == 0, second[-3000:]
    assert second.count("resuming at step 200") == 1
    assert second.count("step 200 of") == 3
    records = windows.records("eval")
    outputs = [LoadedModel(f"{tmp_path}/{run}/model").predict(decode(records)) for run in runs]
    np.testing.assert_allclose(outputs[0]["quantiles"], outputs[1]["quantiles"], rtol=1e-5)
    for of_network in outputs:
        assert_offers_were_learned(windows, of_network)


OVERFLOW_ON_THE_SECOND_DEVICE = """
import keras, numpy as np, tensorflow as tf, types

(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
from tfx_sequences.pipeline._src.config.sections import ModelOptions
from tfx_sequences.pipeline._src.training import trainer

strategy = trainer.choose_strategy(0)
with strategy.scope():
    layer = keras.layers.Dense(1, kernel_initializer="zeros", dtype="mixed_float16")
    network = keras.Sequential([keras.Input([1]), layer])
    head = types.SimpleNamespace(loss="mae")
    trainer._compile(network, head, ModelOptions(mixed_precision=True))
step = tf.function(lambda batch: strategy.run(network.train_step, args=(batch,)))
for second in (1000.0, 0.5):
    batch = tf.data.Dataset.from_tensors(([[0.5], [second]], [[1.0], [1.0]]))
    step(next(iter(strategy.experimental_distribute_dataset(batch))))
    weight, scale = layer.kernel.numpy().item(), network.optimizer.dynamic_scale.numpy()
    print(f"weight {weight:.3f}, scale {scale:.0f}", flush=True)
"""


@pytest.mark.extended
def test_an_overflow_on_any_device_skips_the_step_and_halves_the_loss_scale(tmp_path):
    command, log = [sys.executable, "-c", OVERFLOW_ON_THE_SECOND_DEVICE], tmp_path / "log"
    assert Forked(command, ROOT, dict(os.environ), log).wait() == 0, log.read_text()[-3000:]
    assert "weight 0.000, scale 16384\nweight 0.003, scale 16384\n" in log.read_text()


def test_a_gpu_that_was_asked_for_must_be_visible():
    with pytest.raises(tfxs.Error, match=r"64 GPU\(s\) were asked for, but TensorFlow sees"):
        choose_strategy(64)
