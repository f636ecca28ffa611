"""A project whose models the release trained and pushed goes on working."""

from pathlib import Path

import pytest
from tfx import v1 as tfx

from tests.stored.support import (
    MADE_IN,
    STORED,
    assert_holds,
    assert_same_predictions,
    move_metadata,
    read_json,
    rows_in,
    run_again,
    unpack,
)
from tfx_sequences.pipeline import create_pipeline

PRINTED = STORED / "printed"


def assert_released_predictions(printed, name):
    assert_same_predictions(printed, (PRINTED / f"predict-{name}.csv").read_text())


@pytest.mark.parametrize("name", ["forecast", "multiclass"])
def test_predict_gives_the_released_predictions(name, project, command):
    assert_released_predictions(command("predict", f"{name}.yaml", "recent.csv"), name)


def test_predict_applies_the_filter_and_says_what_it_keeps(project, command):
    printed = command("predict", "binary.yaml", "recent.csv")
    assert_released_predictions(printed, "binary")
    # light_load.py keeps a window whose last load is under 40. The model needs what it adds.
    last_loads = {row["pump"]: row["Load (%)"] for row in rows_in(Path("recent.csv").read_text())}
    kept = {row["pump"]: row["passes_filter"] for row in rows_in(printed)}
    assert kept == {pump: str(int(int(load) < 40)) for pump, load in last_loads.items()}
    assert set(kept.values()) == {"0", "1"}


def test_predict_takes_a_released_model_by_its_folder(project, command):
    (model,) = project.glob("output/binary/serving/*")
    Path("output/binary/pushed.json").unlink()
    printed = command("predict", "binary.yaml", "recent.csv", "--model", model)
    assert_released_predictions(printed, "binary")


@pytest.mark.extended
def test_a_new_run_works_in_a_released_folder(project, command):
    folder = project / "output" / "forecast"
    unpack(STORED / "forecast-run.tar.xz", folder)
    move_metadata(folder, MADE_IN, project)
    old_report = read_json(folder / "report.json")
    run_again("forecast.yaml", folder)
    steps = read_json(folder / "report.json")["steps"]
    for name, step in old_report["steps"].items():
        for key in ("options", "rows_in", "rows_out", "dropped", "features_in"):
            assert_holds(steps[name][key], step[key], f"{name}.{key}")
    rows = rows_in(command("predict", "forecast.yaml", "recent.csv"))
    assert [row["pump"] for row in rows] == ["007", "010", "123", "555"]


@pytest.mark.extended
def test_a_users_own_run_fn_gets_the_documented_hyperparameters(project):
    with pytest.raises(RuntimeError, match="nothing to train"):
        tfx.orchestration.LocalDagRunner().run(create_pipeline("own.yaml"))

    released, now = read_json(PRINTED / "hyperparameters.json"), read_json("hyperparameters.json")
    for key in released.keys() & {"task", "model", "normalize", "statistics", "classes"}:
        assert_holds(now[key], released[key], key)
