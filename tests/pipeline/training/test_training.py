"""The built-in `run_fn` and its parts, on small files."""

import dataclasses
import json
import logging
import re
import time
from concurrent import futures

import keras
import numpy as np
import pytest
import tensorflow as tf
from tfx.components.trainer.fn_args_utils import FnArgs

import tfx_sequences as tfxs
from tests.support.killing import Killed
from tfx_sequences._src.io import filesystem
from tfx_sequences._src.recipe.stored import Feature, StoredRecipe
from tfx_sequences.pipeline import load_config
from tfx_sequences.pipeline._src.config.model import ModelOptions
from tfx_sequences.pipeline._src.dag.graph import _roles
from tfx_sequences.pipeline._src.tasks.forecast import ForecastHead
from tfx_sequences.pipeline._src.training import loop, training
from tfx_sequences.pipeline._src.training.checkpoints import Checkpoint, CheckpointFolder, work_name
from tfx_sequences.pipeline._src.training.plan import Plan
from tfx_sequences.pipeline._src.training.roles import Roles
from tfx_sequences.pipeline._src.training.training_data import (
    DataSummary,
    TrainingData,
    as_configured,
)

SPEC = {
    "x": tf.io.FixedLenFeature([2], tf.float32),
    "future_v": tf.io.FixedLenFeature([1], tf.float32),
    "w": tf.io.FixedLenFeature([1], tf.float32),
}
ROWS = [{"x": [i / 8, i % 3], "future_v": [i % 5], "w": [1 + i % 2]} for i in range(30)]
PLAN = Plan(
    roles=Roles(answer="future_v", weight="w", hidden=("future_v", "w"), ignore=(), keys=()),
    task={"type": "forecast", "target": "v"},
    model=ModelOptions(hidden_units=(), steps=25, batch_size=4, checkpoint_steps=10),
    gpus=0,
    checkpoints=None,
)


def write(folder, rows, shards=2, names=tuple(SPEC)):
    """Returns the files' patterns. Each record has its features in the order of `names`."""

    def encoded(name, values):
        example = tf.train.Example()
        example.features.feature[name].float_list.value.extend(values)
        return example.SerializeToString()

    features = {
        name: Feature(role=role, type="float", width=SPEC[name].shape[0])
        for name, role in zip(SPEC, ("static", "answer", "weight"), strict=True)
    }
    StoredRecipe(features=features).write(str(folder))
    folder = folder / "Split-train"
    folder.mkdir()
    for shard in range(shards):
        with tf.io.TFRecordWriter(str(folder / f"{shard}.gz"), "GZIP") as file:
            for row in rows[shard::shards]:
                file.write(b"".join(encoded(name, row[name]) for name in names))
    return [f"{folder}/*"]


@pytest.fixture
def log(caplog):
    caplog.set_level(logging.INFO, "tfx_sequences")
    return caplog


def test_a_new_run_resumes_and_ends_as_if_never_interrupted(tmp_path, monkeypatch, log):
    exported = []
    monkeypatch.setattr(
        tfxs.Recipe, "export", lambda _, network, *__, **___: exported.append(network)
    )

    def run(name):
        log.clear()
        plan = PLAN.updated(checkpoints=str(tmp_path / "checkpoints"))
        arguments = FnArgs(
            train_files=write(tmp_path / name, ROWS),
            hyperparameters=json.loads(plan.to_json()),
        )
        training.run_fn(arguments)
        return re.findall(r"Trainer: (resuming at step \d+|step \d+ of 25)", log.text)

    def write_until_killed(path, content, write=filesystem.write):
        if path.endswith(".unfinished") and Checkpoint.from_bytes(content).step == 20:
            write(path, content[: len(content) // 2])
            raise Killed
        write(path, content)

    assert run("whole") == ["step 10 of 25", "step 20 of 25", "step 25 of 25"]
    with monkeypatch.context() as patch:
        patch.setattr(filesystem, "write", write_until_killed)
        with pytest.raises(Killed):
            run("killed")
    assert run("new") == ["resuming at step 10", "step 20 of 25", "step 25 of 25"]
    whole, resumed = (network.get_weights() for network in exported)
    np.testing.assert_equal(resumed, whole)
    assert whole[0].all()
    assert list((tmp_path / "checkpoints").iterdir()) == []


def test_the_datas_digest_follows_its_values_and_not_its_bytes(tmp_path):
    def summary(name, rows, **layout):
        files = write(tmp_path / name, rows, **layout)
        return TrainingData(tfxs.Recipe.load(tmp_path / name), files, seed=0).first_pass().finish()

    first, second, *rest = ROWS
    usual = summary("usual", ROWS)
    noisy = {**second, "x": np.nextafter(np.float32(second["x"]), np.float32(0))}
    assert usual.windows == 30
    assert summary("same", [*rest, noisy, first], shards=3, names=sorted(SPEC)) == usual
    changes = {
        "input": [first, {**second, "x": [0.12501, 1]}],
        "weight": [first, {**second, "w": [3]}],
        "swapped": [{**first, "future_v": [1]}, {**second, "future_v": [0]}],
    }
    for name, rows in changes.items():
        assert summary(name, [*rows, *rest]).digest != usual.digest, name


def test_the_first_steps_draw_from_every_sequence(lab):
    rows = [{"k": k, "t": t, "v": float(k)} for k in range(40) for t in range(1500)]
    windows = lab.window(rows, sequence_key="k", length=24, targets="v", horizon=1)
    assert windows.report["rows_out"] == {"train": 59_040}
    uri = windows.examples.uri
    data = TrainingData(tfxs.Recipe.load(uri), [f"{uri}/Split-train/*"], seed=0)
    head = ForecastHead(data.first_pass().answers(), ["future_v"], PLAN)
    batches = data.batches(head, 128, skip=0).take(60)
    assert len({key for inputs, _ in batches for key in inputs["history"].numpy().ravel()}) == 40


@pytest.mark.parametrize(
    ("more", "inputs"),
    [
        ({}, ["future_price", "v"]),
        ({"filter": {"fn": "a.b"}, "features": ["future_price", "v"]}, ["future_price", "v"]),
    ],
)
def test_a_feature_named_like_an_answer_is_an_input(lab, more, inputs):
    options = {"order_by": "t", "length": 2, "targets": ["v", "future_price"], "horizon": 1}
    options.update(features=more.get("features"), split_at={"eval": 5})
    config = {
        "name": "a",
        "data": {"input_base": "a"},
        "windows": options,
        "filter": more.get("filter"),
    }
    roles = _roles(load_config({**config, "task": {"type": "forecast", "target": "v"}}))
    windows = lab.window([{"t": t, "v": 1.0, "future_price": 2.0} for t in range(9)], **options)
    recipe = as_configured(tfxs.Recipe.load(windows.examples.uri), roles)
    assert (recipe.channels["history"], recipe.channels["answers"]) == (inputs, ["future_v"])


def test_the_works_name_follows_all_but_where_checkpoints_are_kept():
    usual = work_name(PLAN, "data", 4, {"code": "a"})
    assert work_name(PLAN.updated(checkpoints="s3://b/c"), "data", 4, {"code": "a"}) == usual
    longer = PLAN.updated(model=PLAN.model.model_copy(update={"steps": 26}))
    assert usual not in {
        work_name(longer, "data", 4, {"code": "a"}),
        work_name(PLAN, "other data", 4, {"code": "a"}),
        work_name(PLAN, "data", 8, {"code": "a"}),
        work_name(PLAN, "data", 4, {"code": "b"}),
    }


def test_a_long_training_skips_less_than_an_epoch():
    summary = DataSummary(windows=1000, digest="")
    assert [summary.windows_to_skip(used) for used in (2500, 10**9 + 7)] == [2500, 7]


def test_a_forecasts_answers_are_encoded_alike_in_any_order():
    batches = [tf.range(start, start + 1 + start % 3.0)[:, None] for start in np.arange(60.0)]
    answers = np.concatenate(batches)
    for order in (batches, batches[::-1]):
        encoded = ForecastHead(order, ["future_v"], PLAN).encode(answers)
        np.testing.assert_allclose(encoded, (answers - answers.mean()) / answers.std(), atol=1e-5)


def compiled(network_class=keras.Sequential):
    network = network_class([keras.Input([2]), keras.layers.Dense(1, kernel_initializer="ones")])
    network.compile(keras.optimizers.SGD(0.01), "mse", jit_compile=False)
    network.optimizer.build(network.trainable_variables)
    return network


def test_the_loop_takes_the_steps_that_keras_takes(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_MOST_STEPS_PER_CALL", 4)
    columns = tuple(np.float32([row[name] for row in ROWS]) for name in SPEC)
    batches = tf.data.Dataset.from_tensor_slices(columns).repeat().batch(4, drop_remainder=True)
    ours, witness = compiled(), compiled()
    loop.train(ours, batches.skip, PLAN.model, CheckpointFolder.at(str(tmp_path)))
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

        loop.train(network, batches.skip, options, CheckpointFolder.at(str(tmp_path)), eval_loss)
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
        inputs, answers = data
        return super().train_step((inputs * tf.reshape(pause(), []), answers))


@pytest.mark.parametrize("slow", ["input", "network"])
def test_the_wait_for_input_is_measured(tmp_path, log, slow):
    def batch(_):
        factor = tf.reshape(pause(), []) if slow == "input" else 1.0
        return tf.ones([30, 2]) * factor, tf.ones([30, 1])

    network = compiled(SlowNetwork if slow == "network" else keras.Sequential)
    batches = tf.data.Dataset.range(1).repeat().map(batch)
    loop.train(network, batches.skip, ModelOptions(steps=4), CheckpointFolder.at(str(tmp_path)))
    ((rate, share),) = re.findall(r"(\d+) examples/s, (\d+)% of the time waiting", log.text)
    assert (int(share) > 50) == (slow == "input")
    assert 0 < int(rate) <= 30 / 0.15 * 4 / 3  # The first batch may be fetched ahead.


def test_deterministic_ops_leave_the_wait_unmeasured(tmp_path, log):
    from tensorflow.python.framework import config

    batches = tf.data.Dataset.from_tensors((tf.ones([3, 2]), tf.ones([3, 1]))).repeat()
    network = compiled()
    config.enable_op_determinism()
    try:
        loop.train(network, batches.skip, ModelOptions(steps=2), CheckpointFolder.at(str(tmp_path)))
    finally:
        config.disable_op_determinism()
    assert log.messages[-1].endswith("examples/s.")


CHECKPOINT = Checkpoint(1, [np.full(1000, number) for number in range(12)])


@pytest.fixture(params=["folder", "minio"])
def uri(request, tmp_path):
    if request.param == "folder":
        return str(tmp_path / "work")
    request.getfixturevalue("s3")
    return "minio://mlpipeline/checkpoints/work"


def test_a_folder_holds_the_newest_checkpoint_until_it_is_removed(uri):
    folder, neighbour = CheckpointFolder.at(uri), CheckpointFolder.at(uri + "2")
    assert folder.read() is None
    for kept in (folder, neighbour):
        kept.write(CHECKPOINT)
    folder.write(dataclasses.replace(CHECKPOINT, step=2))
    found = CheckpointFolder.at(uri).read()
    np.testing.assert_equal((found.step, found.values), (2, CHECKPOINT.values))
    folder.remove()
    folder.remove()
    assert (folder.read(), neighbour.read().step) == (None, 1)
    neighbour.remove()


def test_trainings_that_share_a_folder_do_not_fail_each_other(uri, log):
    def training(_):
        folder = CheckpointFolder.at(uri)
        folder.write(CHECKPOINT)
        if found := folder.read():
            np.testing.assert_equal(found.values, CHECKPOINT.values)
        folder.remove()

    with futures.ThreadPoolExecutor(2) as threads:
        for _ in range(10):
            list(threads.map(training, range(2), timeout=300))
    assert "damaged" not in log.text


@pytest.mark.parametrize("length", [0, 1, 5000])
def test_a_damaged_checkpoint_is_passed_over(tmp_path, log, length):
    (tmp_path / "checkpoint.npz").write_bytes(CHECKPOINT.to_bytes()[:length])
    assert CheckpointFolder.at(str(tmp_path)).read() is None
    assert "is damaged" in log.text
