"""Whole pipelines that are made from configs."""

import io
import json
import types

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
import tensorflow_transform as tft
from tfx.components.trainer.fn_args_utils import FnArgs

import tfx_sequences as tfxs
from tests.support.configs import FORECAST, REGRID, saved
from tests.support.machines import newest, readings, run_here
from tfx_sequences._src.io import examples_folder
from tfx_sequences._src.recipe.stored import read_recipe
from tfx_sequences._src.serving.loaded_model import LoadedModel
from tfx_sequences.pipeline import load_config
from tfx_sequences.pipeline._src.cli import main
from tfx_sequences.pipeline._src.dag import window_sample
from tfx_sequences.pipeline._src.training import trainer

pytestmark = pytest.mark.extended


def eval_windows(folder, step):
    """Returns a step's eval windows as dicts, and the pushed model's predictions for them."""
    (model,), uri = folder.glob("serving/*"), newest(folder, f"{step}/examples")
    (table,) = examples_folder.read_tables(examples_folder.find_split(str(uri), "eval"))
    return table.to_dicts(), LoadedModel(str(model)).predict(table)


def add_leaks(features):
    """Adds two features that are made of the target, and one named like another but for case."""
    future = features["future_flow"]
    added = {"hint": future * 2, "word": tf.where(future > 200, "high", "low")}
    return {**features, **added, "Flow": features["flow"] / 2}, True


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A forecaster's run in which BatchNormalizer sees only a sample, with what it exported."""
    folder, export = tmp_path_factory.mktemp("pumps"), tfxs.Recipe.export
    config = {
        **FORECAST,
        "regrid": {**REGRID, "aggregate": "last"},
        "windows": {**FORECAST["windows"], "static_features": ["state"]},
        "filter": {"fn": f"{__name__}.add_leaks"},
        "normalize": {"features": ["flow", "Load (%)"]},
    }
    run = types.SimpleNamespace(config=saved(folder, config), folder=folder / "out")
    (folder / "pumps.csv").write_text(readings().replace(",42,", ",,", 1))

    def spy(recipe, network, path, outputs):
        run.recipe, run.network, run.decode = recipe, network, outputs
        export(recipe, network, path, outputs=outputs)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(window_sample, "WINDOWS", 100)
        patch.setattr(tfxs.Recipe, "export", spy)
        run.report = run_here(run.config, run.folder)
    return run


def test_the_reports_errors_are_those_of_the_pushed_model(run):
    windows, predictions = eval_windows(run.folder, "FilterMapper")
    truth = np.array([window["future_flow"] for window in windows])
    last = np.array([window["flow"][-1:] for window in windows])
    mae = run.report["metrics"]["mae"]
    assert run.report["eval_examples"] == len(windows)
    assert len(windows) % 16  # The last batch is not full.
    assert mae["value"] == pytest.approx(np.abs(predictions["forecast"] - truth).mean(), rel=1e-5)
    assert mae["baseline"] == pytest.approx(np.abs(last - truth).mean())
    assert mae["value"] < 1 < mae["baseline"]


def test_a_forecaster_serves_what_it_was_trained_to_give(run):
    windows, predictions = eval_windows(run.folder, "FilterMapper")
    files = newest(run.folder, "FilterMapper/examples") / "Split-eval/*"
    ((inputs, _),) = run.recipe.dataset(files, 10_000, shuffle=False)
    history = np.float32([window["flow"] for window in windows])
    level = {"flow_center": history.mean(axis=1), "flow_scale": history.std(axis=1)}
    trained = run.decode(run.network(inputs), level)["forecast"]
    np.testing.assert_allclose(trained, predictions["forecast"], rtol=1e-5)


def test_predict_puts_late_readings_on_the_grid_as_in_training(run, tmp_path, capfd):
    recent = [line for line in readings(300).splitlines() if "01-13T" in line or "pump" in line]
    (tmp_path / "recent.csv").write_text("\n".join(recent).replace(":00,", ":20,"))
    model = str(next(run.folder.glob("serving/*")))
    assert main(["predict", str(run.config), str(tmp_path / "recent.csv"), "--model", model]) == 0
    found = pd.read_csv(io.StringIO(capfd.readouterr().out), dtype={"pump": str})
    assert found["pump"].tolist() == ["007", "010", "123"]
    assert set(found["window_end"]) == {"2024-01-13T11:00:00Z"}
    wave = 100 + 10 * np.sin(np.arange(300, 303) * np.pi / 12)
    np.testing.assert_allclose(
        found[["forecast_1", "forecast_2", "forecast_3"]].iloc[0], wave, atol=2
    )


def test_the_trainer_normalises_all_windows_as_batch_normalizer_does_a_sample(run):
    folder, report, recipe = run.folder, run.report, run.recipe
    made, normalizer = report["steps"]["SequenceWindower"], report["steps"]["BatchNormalizer"]
    assert (report["blessed"], report["eval_examples"]) == (True, made["rows_out"]["eval"])
    assert normalizer["figures"]["sample_of"] == sum(made["rows_out"].values())
    assert normalizer["rows_out"]["train"] < made["rows_out"]["train"] / 2

    def rows(recipe, step):
        ((inputs, labels),) = recipe.dataset(newest(folder, step) / "Split-train/*", 10_000)
        parts = [np.reshape(part, (len(labels), -1)) for part in (*inputs.values(), labels)]
        return np.nan_to_num(np.hstack(parts), nan=-99)

    stored = tfxs.Recipe.from_fn_args(
        FnArgs(  # The plan has the vocabulary of the text input.
            train_files=[str(newest(folder, "BatchNormalizer/examples") / "Split-train/*")],
            hyperparameters=json.loads(
                (newest(folder, "TrainingPlan/plan") / "plan.json").read_text()
            ),
        )
    )
    roles = {name: feature.role for name, feature in recipe.features.items()}
    expected = rows(stored.with_roles(roles).expecting_nan(), "BatchNormalizer/examples")
    read = rows(recipe, "FilterMapper/examples")
    assert len(read) == made["rows_out"]["train"]
    assert max(np.abs(read - row).max(axis=1).min() for row in expected) < 1e-5


def test_the_served_model_takes_names_alike_but_for_case_and_no_leaks(run):
    (model,) = run.folder.glob("serving/*")
    assert read_recipe(str(model)).model_inputs == ("Flow", "Load (%)", "flow", "state")


def own_preprocessing(inputs, custom_config):
    assert [custom_config["roles"][name] for name in ("pump", "label")] == ["key", "answer"]
    return {"flow": tft.scale_to_0_1(inputs["flow"]), "label": inputs["label"], "w": inputs["w"]}


def own_run(fn_args):
    with tf.io.gfile.GFile(f"{fn_args.model_run_dir}/own.json", "w") as file:
        json.dump(fn_args.hyperparameters, file)
    trainer.run_fn(fn_args)


def test_a_classifier_with_text_classes_weights_and_the_users_own_functions(tmp_path):
    windows = {**FORECAST["windows"], "targets": [], "horizon": 1, "label": "state", "short": "pad"}
    functions = {
        "preprocessing_fn": f"{__name__}.own_preprocessing",
        "run_fn": f"{__name__}.own_run",
    }
    config = {
        **FORECAST,
        "windows": {**windows, "split_at": {"eval": "-56h"}, "max_windows": 300},
        "normalize": {"features": ["flow"], "scope": "batch", "batch_key": "pump"},
        "resample": {"label": "label", "weight_feature": "w"},
        "task": {"type": "multiclass"},
        "model": {**FORECAST["model"], **functions, "mixed_precision": True, "steps": 600},
    }
    report = run_here(saved(tmp_path, config), tmp_path / "out")
    windows, predictions = eval_windows(tmp_path / "out", "SequenceWindower")
    right = predictions["class"][:, 0] == [window["label"][0] for window in windows]
    assert report["metrics"]["accuracy"]["value"] == pytest.approx(right.mean())
    assert (report["eval_examples"], right.mean() > 0.85) == (171, True)
    assert predictions["classes"][0].tolist() == [b"high", b"low", b"usual"]
    # The weights have restored the prior already.
    np.testing.assert_array_equal(
        predictions["corrected_probabilities"], predictions["probabilities"]
    )
    told = json.loads((newest(tmp_path / "out", "Trainer/model_run") / "own.json").read_text())
    fitted = newest(tmp_path / "out", "BatchNormalizer/report") / "statistics.json"
    assert told == {
        "statistics": json.loads(fitted.read_text()),
        "task": load_config(config).task.model_dump(mode="json"),
        "model": load_config(config).model.model_dump(mode="json"),
        "gpus": 0,
        "checkpoints": str(tmp_path / "out" / "checkpoints"),
        "normalize": report["steps"]["BatchNormalizer"]["options"],
        "classes": report["steps"]["Oversampler"]["figures"]["classes"]["train"],
        "recipe": json.loads(
            (newest(tmp_path / "out", "Oversampler/examples") / "recipe.json").read_text()
        ),
    }
