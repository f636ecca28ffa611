"""Calls the built-in `run_fn` as the pipeline would, but without TFX."""

import types
from pathlib import Path

import numpy as np

from tfx_sequences._src.recipe.stored import read_recipe
from tfx_sequences.pipeline._src.training import trainer
from tfx_sequences.pipeline._src.training.plan import TrainerOptions, hyperparameters

MODEL = {"steps": 400, "checkpoint_steps": 200, "batch_size": 32, "learning_rate": 0.02}
SALES_TASK = {"type": "forecast", "target": ["units", "takings"], "quantiles": [0.1, 0.9]}


def fn_args(uri, folder, task, checkpoints=None, **model):
    options = TrainerOptions(task=task, model=MODEL | model, checkpoints=checkpoints)
    return types.SimpleNamespace(
        train_files=[f"{uri}/Split-train/*"],
        eval_files=[f"{split}/*" for split in Path(uri).glob("Split-eval")],
        serving_model_dir=f"{folder}/model",
        model_run_dir=f"{folder}/run",
        transform_graph_path=None,
        custom_config=None,
        hyperparameters=hyperparameters(options, read_recipe(uri)),
    )


def train(uri, folder, task, **model):
    """Trains on an Examples folder, and returns the folder of the exported model."""
    trainer.run_fn(fn_args(uri, folder, task, **model))
    return f"{folder}/model"


def sales_windows(lab):
    """Windows sales that follow an offer, which is known ahead. Young shops are padded."""
    random, rows = np.random.default_rng(0), []
    for shop in range(12):
        for day in range(150) if shop < 6 else range(shop * 20 - 120, shop * 20 - 113):
            offer = float(random.random() < 0.5)
            row = {"shop": shop, "day": day, "offer": offer, "size": float(shop % 2)}
            row.update(units=10 + 5 * offer + random.normal(0, 0.2), takings=9000 - 2000 * offer)
            rows.append({**row, "weather": random.normal() if day % 5 else None})
    return lab.window(
        rows,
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
    )


def assert_offers_were_learned(windows, outputs):
    """Without the offers, the errors would be about half of their effects, 5 and 2,000."""
    rows = windows.rows("eval")
    truth = np.transpose([[row["future_units"], row["future_takings"]] for row in rows], [0, 2, 1])
    np.testing.assert_array_less(np.abs(outputs["forecast"] - truth).mean(axis=(0, 1)), [0.7, 280])
    low, high = np.moveaxis(outputs["quantiles"], -1, 0)
    assert 0.6 < ((low <= truth) & (truth <= high))[..., 0].mean() < 0.99
