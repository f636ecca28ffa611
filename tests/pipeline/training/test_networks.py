"""The built-in networks, trained by the built-in `run_fn` on real windows."""

import json
import logging
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from tfx.components.trainer.fn_args_utils import FnArgs

import tfx_sequences as tfxs
from tests.support.killing import Killed
from tests.support.lab import serialize
from tests.support.machines import run_here
from tfx_sequences._src.io import examples_folder
from tfx_sequences._src.recipe.stored import read_recipe
from tfx_sequences._src.serving.loaded_model import LoadedModel
from tfx_sequences.pipeline._src.dag.training_plan import check_joined_numbers
from tfx_sequences.pipeline._src.training import training
from tfx_sequences.pipeline._src.training.early_stopping import Board
from tfx_sequences.pipeline._src.training.plan import Plan
from tfx_sequences.pipeline._src.training.roles import Roles
from tfx_sequences.pipeline._src.training.training_data import as_configured

MODEL = {"steps": 400, "checkpoint_steps": 200, "batch_size": 32, "learning_rate": 0.02}
NETWORKS = pytest.mark.parametrize("network", ["dense", "linear", "conv"])


def sales():
    """They follow the day's offer, which is known ahead. Young shops' histories are padded."""
    random, rows = np.random.default_rng(0), []
    for shop in range(12):
        for day in range(150) if shop < 6 else range(shop * 20 - 120, shop * 20 - 113):
            offer = float(random.random() < 0.5)
            row = {"shop": shop, "day": day, "offer": offer, "size": float(shop % 2)}
            row.update(units=10 + 5 * offer + random.normal(0, 0.2), takings=9000 - 2000 * offer)
            rows.append({**row, "weather": random.normal() if day % 5 else None})
    return rows


def cut(lab):
    return lab.window(
        sales(),
        sequence_key="shop",
        order_by="day",
        length=8,
        horizon=2,
        features=["units", "takings", "offer", "weather"],
        targets=["units", "takings"],
        known_future="offer",
        static_features="size",
        short="pad",
        split_at={"eval": 110},
    ).examples.uri


def run(uri, folder, roles, task, **model):
    plan = Plan(roles=roles, task=task, model=MODEL | model, gpus=0, checkpoints=None)
    arguments = FnArgs(
        train_files=[f"{uri}/Split-train/*"],
        eval_files=[f"{split}/*" for split in Path(uri).glob("Split-eval")],
        serving_model_dir=f"{folder}/model",
        model_run_dir=f"{folder}/run",
        hyperparameters=json.loads(plan.to_json()),
    )
    training.run_fn(arguments)
    return LoadedModel(f"{folder}/model")


def train(uri, folder, **model):
    """Returns the eval windows' answers, and the exported model's outputs."""
    task = {"type": "forecast", "target": ["units", "takings"], "quantiles": [0.1, 0.9]}
    roles = Roles(answer="future_units", more_answers=("future_takings",), keys=("shop",))
    exported = run(uri, folder, roles, task, **model)
    (windows,) = examples_folder.read_tables(examples_folder.find_split(uri, "eval"))
    truth = np.stack([windows[name].numpy().reshape(-1, 2) for name in roles.answers], axis=-1)
    return truth, exported.predict(windows)


@NETWORKS
def test_known_values_are_used_past_gaps_and_padding_and_no_target_is_drowned(
    lab, tmp_path, caplog, network
):
    caplog.set_level(logging.INFO, "tfx_sequences")
    # A batch is for each device. Given many more epochs, `dense` learns these few windows' noise.
    devices = len(tf.config.list_logical_devices("CPU"))
    batch_size = 16 // devices if network == "dense" else MODEL["batch_size"]
    truth, outputs = train(
        cut(lab), tmp_path, type=network, mixed_precision=True, batch_size=batch_size
    )
    # Without the offers, the errors would be about half of the two steps, 5 and 2,000.
    np.testing.assert_array_less(np.abs(outputs["forecast"] - truth).mean(axis=(0, 1)), [0.7, 280])
    low, high = np.moveaxis(outputs["quantiles"], -1, 0)
    assert 0.6 < ((low <= truth) & (truth <= high))[..., 0].mean() < 0.99

    logged = [float(loss) for loss in re.findall(r"eval loss ([\d.]+)", caplog.text)]
    (file,) = (tmp_path / "run" / "eval").iterdir()
    events = [e for e in tf.compat.v1.train.summary_iterator(str(file)) if e.summary.value]
    assert [event.step for event in events] == [200, 400]
    written = [tf.make_ndarray(event.summary.value[0].tensor) for event in events]
    assert written == pytest.approx(logged, rel=1e-3)


@NETWORKS
def test_a_resumed_training_gives_the_same_model(lab, tmp_path, monkeypatch, caplog, network):
    def write_until_killed(_, step, **__):
        if step == 20:
            raise Killed

    caplog.set_level(logging.INFO, "tfx_sequences")
    uri, model = cut(lab), {"type": network, "steps": 30, "checkpoint_steps": 10}
    _, whole = train(uri, tmp_path / "whole", **model)
    with monkeypatch.context() as patch:
        patch.setattr(Board, "write", write_until_killed)
        with pytest.raises(Killed):
            train(uri, tmp_path / "resumed", **model)
    _, resumed = train(uri, tmp_path / "resumed", **model)
    assert "resuming at step 10" in caplog.text
    np.testing.assert_allclose(resumed["quantiles"], whole["quantiles"], rtol=1e-5)


@NETWORKS
def test_a_linear_relation_holds_far_beyond_training(lab, network):
    x = np.random.default_rng(0).random(400)
    rows = pd.DataFrame({"k": 1, "t": range(400), "x": x, "y": 100 + 10 * x})
    windows = lab.window(
        rows.to_dict("records"),
        sequence_key="k",
        length=4,
        horizon=1,
        targets="y",
        known_future="x",
    )
    roles, task = Roles(answer="future_y", keys=("k",)), {"type": "forecast", "target": "y"}
    model = run(windows.examples.uri, lab.root, roles, task, type=network)
    far = model.predict_records(
        [serialize({**windows.rows()[0], "known_x": value}) for value in (20.0, 100.0)]
    )
    np.testing.assert_allclose(far["forecast"][:, 0], [300, 1100], rtol=0.05)


def test_a_feature_that_was_flat_in_training_hardly_counts(lab):
    rows = [{"k": 1, "t": t, "y": float(t % 7), "x": 20 + t % 2 * 2e-6} for t in range(200)]
    windows = lab.window(rows, sequence_key="k", length=4, horizon=1, targets="y")
    roles, task = Roles(answer="future_y", keys=("k",)), {"type": "forecast", "target": "y"}
    model = run(windows.examples.uri, lab.root, roles, task, steps=50)
    records = [serialize({**windows.rows()[0], "x": [x] * 4}) for x in (20.0, 20.01, 5000.0)]
    usual, near, far = model.predict_records(records)["forecast"][:, 0]
    assert abs(near - usual) < 0.1
    assert abs(far - usual) < 7


def add_a_leak(features):
    return {**features, "hint": features["future_y"] * 2}, True


def test_what_a_filter_makes_of_the_answers_is_no_input_nor_are_its_statistics(lab):
    rows = [{"k": 1, "t": t, "y": float(t % 7)} for t in range(40)]
    windows = lab.window(rows, sequence_key="k", length=4, horizon=1, targets="y")
    uri = lab.normalize(lab.filter_map(windows, add_a_leak), features=["y", "hint"]).examples.uri
    roles = Roles(answer="future_y", keys=("k",))
    channels = as_configured(tfxs.Recipe.load(uri), roles).channels
    assert [name for name in channels["static"] if name.startswith(("y", "hint"))] == [
        *("y_center", "y_scale")
    ]

    task, model = {"type": "forecast", "target": "y"}, {"run_fn": "own.run_fn"}
    plan = Plan(roles=roles, task=task, model=model, gpus=0, checkpoints=None)
    with pytest.raises(tfxs.DataError, match=r"makes 'hint' from the answers.*model.ignore"):
        check_joined_numbers(plan, read_recipe(uri))
    ignoring = roles.model_copy(update={"ignore": ("hint",)})
    check_joined_numbers(plan.updated(roles=ignoring), read_recipe(uri))


def add_leaks(features):
    answer = features["future_Temp"]
    return {**features, "hint": answer * 2, "word": tf.where(answer > 3, "high", "low")}, True


def test_a_configured_model_takes_names_alike_but_for_case_and_no_leaks(tmp_path):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"t": range(300), "temp": random.normal(size=300).round(3)})
    rows["Temp"] = 3 + 2 * rows["temp"].shift(fill_value=0)
    rows.to_csv(tmp_path / "a.csv", index=False)
    windows = {"order_by": "t", "length": 2, "horizon": 1, "targets": ["Temp"]}
    config = {
        "name": "case",
        "data": {"input_base": str(tmp_path / "a.csv")},
        "windows": {**windows, "split_at": {"eval": 250}},
        "filter": {"fn": f"{__name__}.add_leaks"},
        "task": {"type": "forecast", "target": "Temp"},
        "model": MODEL,
    }
    assert run_here(config, tmp_path / "out")["blessed"]
    (model,) = tmp_path.glob("out/serving/*")
    assert read_recipe(str(model)).model_inputs == ("Temp", "temp")
    (found,) = tfxs.Predictor(model).predict(rows)["forecast"]
    assert found == pytest.approx(3 + 2 * rows["temp"].iloc[-1], abs=0.1)
