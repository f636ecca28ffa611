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
from tests.support import serialize
from tests.test_training import Killed
from tfx_sequences._src.records import examples_folder
from tfx_sequences._src.serving.loaded_model import LoadedModel
from tfx_sequences.pipeline._src.model import training
from tfx_sequences.pipeline._src.model.training_data import as_configured
from tfx_sequences.pipeline._src.model.watching import Board
from tfx_sequences.pipeline._src.plan import Plan
from tfx_sequences.pipeline._src.roles import Roles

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
    truth, outputs = train(cut(lab), tmp_path, type=network, mixed_precision=True)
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


def add_a_leak(features):
    return {**features, "hint": features["future_y"] * 2}, True


def test_what_a_filter_makes_of_the_answers_is_no_input(lab):
    rows = [{"k": 1, "t": t, "y": float(t % 7)} for t in range(40)]
    windows = lab.window(rows, sequence_key="k", length=4, horizon=1, targets="y")
    recipe = tfxs.Recipe.load(lab.filter_map(windows, add_a_leak).examples.uri)
    recipe = as_configured(recipe, Roles(answer="future_y", keys=("k",)))
    assert (recipe.features["hint"].role, recipe.channels["history"]) == ("ignored", ["y"])
