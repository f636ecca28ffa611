"""Models that 0.2.0 exported or pushed give the same numbers, and its run folder can be run in."""

import pytest
import tensorflow as tf

import tfx_sequences as tfxs
from tests.stored.support import (
    STORED_0_2,
    assert_holds,
    assert_same_predictions,
    read_json,
    rows_in,
    run_again,
)
from tests.support.lab import parse, read_records

PRINTED = STORED_0_2 / "printed"
EXPORTED = ["meters", "sales", "wells", "valves"]
WAYS = {"newest": {}, "all": {"all_windows": True}, "long": {"long": True}}


def check_predictor(model, rows, name):
    predictor = tfxs.Predictor(model)
    for way, options in WAYS.items():
        if (name, way) != ("valves", "long"):  # Only forecasts have a long form.
            printed = predictor.predict(rows, **options).to_csv(index=False)
            assert_same_predictions(printed, (PRINTED / f"predictor-{name}-{way}.csv").read_text())


@pytest.mark.parametrize("name", EXPORTED)
def test_predictor_gives_an_exported_models_numbers(name):
    rows = STORED_0_2 / "project" / f"{name}-recent.csv"
    check_predictor(STORED_0_2 / "models" / name, rows, name)


@pytest.mark.parametrize("name", EXPORTED)
def test_predict_prints_an_exported_models_numbers(name, command):
    rows = STORED_0_2 / "project" / f"{name}-recent.csv"
    printed = command("predict", rows, "--model", STORED_0_2 / "models" / name, "--all")
    assert_same_predictions(printed, (PRINTED / f"predict-{name}.csv").read_text())


@pytest.mark.parametrize("name", EXPORTED)
def test_an_exported_models_recipe_loads(name):
    recipe = tfxs.Recipe.load(STORED_0_2 / "models" / name)
    released = read_json(PRINTED / f"recipe-{name}.json")
    assert_holds(recipe, {key: released[key] for key in ("channels", "length", "classes")})


def test_the_pushed_model_gives_its_numbers(project_0_2, command):
    check_predictor("output/load/serving", "meters-recent.csv", "load")
    printed = command("predict", "load.yaml", "meters-recent.csv", "--all")
    assert_same_predictions(printed, (PRINTED / "predict-load.csv").read_text())


def test_tensorflow_alone_gets_the_reported_metric_from_the_pushed_model(project_0_2):
    run = project_0_2 / "output" / "load"
    model = tf.saved_model.load(str(run / "serving" / read_json(run / "pushed.json")["model"]))
    (folder,) = run.glob("artifacts/FilterMapper/examples/*/Split-eval")
    (records,) = read_records(folder)
    forecast = model.signatures["serving_default"](tf.constant(records))["forecast"].numpy()
    error = abs(forecast - [parse(record)["future_load"] for record in records]).mean()
    assert error == pytest.approx(read_json(run / "report.json")["metrics"]["mae"]["value"], 1e-3)


def test_show_reads_the_runs_report_and_examples(project_0_2, command):
    assert "out: train 209, eval 53" in command("show", "output/load")
    assert "eval: 78 examples" in command("show", "output/load/artifacts/SequenceWindower/examples")


@pytest.mark.extended
def test_a_new_run_works_in_the_released_folder(project_0_2, command):
    folder = project_0_2 / "output" / "load"
    old_report, (old_model,) = read_json(folder / "report.json"), folder.glob("serving/*")
    run_again("load.yaml", folder)

    steps = read_json(folder / "report.json")["steps"]
    for name, step in old_report["steps"].items():
        for key in ("rows_in", "rows_out", "features_in"):
            assert_holds(steps[name][key], step[key], f"{name}.{key}")
    rows = rows_in(command("predict", "load.yaml", "meters-recent.csv"))
    assert [row["meter"] for row in rows][:1] == ["a"]
    printed = command("predict", "load.yaml", "meters-recent.csv", "--all", "--model", old_model)
    assert_same_predictions(printed, (PRINTED / "predict-load.csv").read_text())
