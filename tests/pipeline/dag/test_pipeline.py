"""Configs, and whole pipelines made from them."""

import json

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_transform as tft
import yaml

import tfx_sequences as tfxs
from tests.support.configs import FORECAST, REGRID, saved
from tests.support.lab import parse, read_records
from tests.support.machines import newest, readings, run_here
from tfx_sequences._src.io import examples_folder
from tfx_sequences._src.serving.loaded_model import LoadedModel
from tfx_sequences.pipeline import load_config, load_example
from tfx_sequences.pipeline._src.cli import main
from tfx_sequences.pipeline._src.dag import sampling
from tfx_sequences.pipeline._src.training import training


def eval_windows(folder):
    """Raw eval windows as dicts, and the pushed model's predictions for them."""
    (model,), uri = folder.glob("serving/*"), newest(folder, "SequenceWindower/examples")
    (table,) = examples_folder.read_tables(examples_folder.find_split(str(uri), "eval"))
    return table.to_dicts(), LoadedModel(str(model)).predict(table)


def test_a_forecaster_serves_what_it_was_trained_to_give(tmp_path, monkeypatch, capfd):
    trained, export = {}, tfxs.Recipe.export

    def spy(recipe, network, path, outputs, also_read):
        trained.update(recipe=recipe, network=network, decode=outputs)
        export(recipe, network, path, outputs=outputs, also_read=also_read)

    monkeypatch.setattr(tfxs.Recipe, "export", spy)
    config, folder = saved(tmp_path, {**FORECAST, "regrid": REGRID}), tmp_path / "out"
    report = run_here(config, folder)
    windows, predictions = eval_windows(folder)
    truth = np.array([window["future_flow"] for window in windows])
    last = np.array([window["flow"][-1:] for window in windows])
    mae = report["metrics"]["mae"]
    assert (report["blessed"], report["eval_examples"], len(windows) % 16 != 0) == (
        True,
        len(windows),
        True,
    )
    assert mae["value"] == pytest.approx(np.abs(predictions["forecast"] - truth).mean(), rel=1e-5)
    assert mae["baseline"] == pytest.approx(np.abs(last - truth).mean())
    assert mae["value"] < 1 < mae["baseline"]

    # The training path: BatchNormalizer's artifact, through Transform, into the trained network.
    split = newest(folder, "BatchNormalizer/examples") / "Split-eval"
    normalized = [parse(record) for file in read_records(split) for record in file]
    ((inputs, _),) = trained["recipe"].dataset(split / "*", 10_000, shuffle=False)
    outputs = trained["network"](inputs)
    level = {
        name: np.float32([row[name] for row in normalized])
        for name in ("flow_center", "flow_scale")
    }
    served = {
        (w["pump"][0].decode(), w["window_end"][0].decode()): f
        for w, f in zip(windows, predictions["forecast"], strict=True)
    }
    expected = [served[row["pump"][0], row["window_end"][0]] for row in normalized]
    np.testing.assert_allclose(trained["decode"](outputs, level)["forecast"], expected, rtol=1e-5)

    recent = [line for line in readings(300).splitlines() if "01-13T" in line or "pump" in line]
    # The readings come late in their hour, and are put on the grid as in training.
    (tmp_path / "recent.csv").write_text("\n".join(recent).replace(":00,", ":20,"))
    capfd.readouterr()
    model = str(next(folder.glob("serving/*")))
    assert main(["predict", str(config), str(tmp_path / "recent.csv"), "--model", model]) == 0
    header, *lines = (line.split(",") for line in capfd.readouterr().out.splitlines())
    assert header == ["pump", "window_end", "forecast_1", "forecast_2", "forecast_3"]
    assert [line[:2] for line in lines] == [
        [pump, "2024-01-13T11:00:00Z"] for pump in ("007", "010", "123")
    ]
    wave = 100 + 10 * np.sin(np.arange(300, 303) * np.pi / 12)
    np.testing.assert_allclose(np.float32(lines[0][2:]), wave, atol=2)


def test_the_trainer_normalises_all_windows_as_batch_normalizer_does_a_sample(
    tmp_path, monkeypatch
):
    recipes, export = [], tfxs.Recipe.export
    monkeypatch.setattr(sampling, "WINDOWS", 100)
    monkeypatch.setattr(
        tfxs.Recipe, "export", lambda *a, **k: (recipes.append(a[0]), export(*a, **k))
    )
    windows = {**FORECAST["windows"], "static_features": ["state"]}
    config = {**FORECAST, "windows": windows, "normalize": {"features": ["flow", "Load (%)"]}}
    config, folder = saved(tmp_path, config), tmp_path / "out"
    (tmp_path / "pumps.csv").write_text(readings().replace(",42,", ",,", 1))
    report = run_here(config, folder)
    made, normalizer = report["steps"]["SequenceWindower"], report["steps"]["BatchNormalizer"]
    assert (report["blessed"], report["eval_examples"]) == (True, made["rows_out"]["eval"])
    assert normalizer["figures"]["sample_of"] == sum(made["rows_out"].values())
    assert normalizer["rows_out"]["train"] < made["rows_out"]["train"] / 2

    def rows(recipe, step):
        ((inputs, answers),) = recipe.dataset(newest(folder, step) / "Split-train/*", 10_000)
        parts = [np.reshape(part, (len(answers), -1)) for part in (*inputs.values(), answers)]
        return np.nan_to_num(np.hstack(parts), nan=-99)

    graph = newest(folder, "Transform/transform_graph")
    stored = tfxs.Recipe.load(newest(folder, "BatchNormalizer/examples"), transform_graph=graph)
    roles = {name: feature.role for name, feature in recipes[0].features.items()}
    expected = rows(stored.with_roles(roles).expecting_nan(), "BatchNormalizer/examples")
    read = rows(recipes[0], "SequenceWindower/examples")
    assert len(read) == made["rows_out"]["train"]
    assert max(np.abs(read - row).max(axis=1).min() for row in expected) < 1e-5


ROLES = {
    "answer": "label",
    "more_answers": [],
    "weight": "w",
    "hidden": ["label", "label", "label", "w"],
    "ignore": [],
    "keys": ["pump"],
    "future_inputs": "all",
}


def own_preprocessing(inputs, custom_config):
    assert custom_config == {**ROLES, "code": custom_config["code"]}
    return {"flow": tft.scale_to_0_1(inputs["flow"]), "label": inputs["label"], "w": inputs["w"]}


def own_run(fn_args):
    with tf.io.gfile.GFile(f"{fn_args.model_run_dir}/own.json", "w") as file:
        json.dump(fn_args.hyperparameters, file)
    training.run_fn(fn_args)


def test_a_classifier_with_text_classes_weights_and_the_users_own_functions(tmp_path):
    windows = {**FORECAST["windows"], "targets": [], "horizon": 1, "label": "state", "short": "pad"}
    functions = {
        "preprocessing_fn": f"{__name__}.own_preprocessing",
        "run_fn": f"{__name__}.own_run",
    }
    config = {
        **FORECAST,
        "windows": {**windows, "split_at": {"eval": "-56h"}, "max_windows": 300},
        "normalize": {"features": ["flow"]},
        "resample": {"label": "label", "weight_feature": "w"},
        "task": {"type": "multiclass"},
        "model": {**FORECAST["model"], **functions, "mixed_precision": True, "steps": 600},
    }
    report = run_here(saved(tmp_path, config), tmp_path / "out")
    windows, predictions = eval_windows(tmp_path / "out")
    right = predictions["class"][:, 0] == [window["label"][0] for window in windows]
    assert report["metrics"]["accuracy"]["value"] == pytest.approx(right.mean())
    assert (report["eval_examples"], right.mean() > 0.85) == (171, True)
    assert predictions["classes"][0].tolist() == [b"high", b"low", b"usual"]
    # The weights have restored the prior already.
    np.testing.assert_array_equal(
        predictions["corrected_probabilities"], predictions["probabilities"]
    )
    told = json.loads((newest(tmp_path / "out", "Trainer/model_run") / "own.json").read_text())
    assert told == {
        **ROLES,
        "task": load_config(config).task.model_dump(mode="json"),
        "model": load_config(config).model.model_dump(mode="json"),
        "gpus": 0,
        "checkpoints": str(tmp_path / "out" / "checkpoints"),
        "normalize": report["steps"]["BatchNormalizer"]["options"],
        "raw_features": report["steps"]["BatchNormalizer"]["features_in"],
        "classes": report["steps"]["Oversampler"]["figures"]["classes"]["train"],
        "recipe": json.loads(
            (newest(tmp_path / "out", "Oversampler/examples") / "recipe.json").read_text()
        ),
    }


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"window": {}}, "no option 'window'. Did you mean 'windows'"),
        ({"model": {"setps": 1}}, "model: there is no option 'setps'. Did you mean 'steps'"),
        ({"normalize": {"feature": ["a"]}}, "normalize: there is no option 'feature'"),
        ({"kubeflow": {"nodes": {"Trainer": {"cpus": 1}}}}, "kubeflow.nodes.Trainer: .*'cpu'"),
        ({"kubeflow": {"nodes": {"*": {"secrets": {"s": {"mnt": "/a"}}}}}}, "Did you mean 'mount'"),
        ({"model": {"steps": 0}}, "model.steps=0: should be greater"),
        ({"thresholds": {"recall": {"min": 1}}}, "no metric 'recall'.*'mae'"),
        ({"task": {"type": "forecast"}}, "task: a forecast needs a target"),
        ({"task": {"type": "binary"}}, "needs windows.label"),
        ({"windows": {"order_by": "t", "length": 1}}, "a train and an eval split"),
        ({"resample": {"label": "y", "splits": ["eval"]}}, "false metrics"),
        (
            {"data": {"input_base": "a", "input_config": {"splits": ["train"]}}},
            "input_config.splits",
        ),
        ({"windows": {**FORECAST["windows"], "features": ["x"]}}, "should hold 'flow'"),
        ({"task": {"type": "forecast", "target": "x"}}, "should be one of windows.targets"),
        (
            {"task": {"type": "binary", "label": "flow"}, "filter": {"fn": "a.b"}},
            "should not hold the label, 'flow'",
        ),
        ({"task": {**FORECAST["task"], "target": ["flow", "x"]}}, "'x' should be one of"),
        ({"task": {**FORECAST["task"], "season": 13}}, "season=13 needs a windows.length"),
        ({"task": {**FORECAST["task"], "quantiles": [0.9, 0.1]}}, "should rise"),
        ({"task": {**FORECAST["task"], "bounds": {"min": 1, "max": 0}}}, "should lie below"),
        ({"task": {"type": "regression"}}, "a regression needs windows.label"),
        ({"thresholds": {"coverage": {"min": 0.5}}}, "no metric 'coverage'"),
        ({"model": {"type": "linear", "hidden_units": [8]}}, "only with type: dense or conv"),
        ({"format_version": 2}, "from a newer tfx-sequences"),
    ],
)
def test_a_mistake_in_a_config_is_named(change, message):
    with pytest.raises(tfxs.OptionError, match=message):
        load_config({**FORECAST, **change})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name: a\nname: b", "line 2, column 1: name is set twice"),
        ("a: [", "line 1"),
        ("- a", "should hold keys"),
    ],
)
def test_broken_yaml_is_named_with_its_line(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(tfxs.OptionError, match=f"c.yaml: .*{message}"):
        load_config(tmp_path / "c.yaml")


def test_yaml_keeps_names_and_dates_as_users_mean_them(tmp_path):
    text = yaml.safe_dump(FORECAST).replace("- Load (%)", "- on")
    (tmp_path / "c.yaml").write_text(text)
    assert load_config(tmp_path / "c.yaml").windows.features == ("flow", "on")
    assert load_example("rain").windows.split_at == {"eval": "2013-09-01"}
