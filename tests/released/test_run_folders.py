"""A project whose models the release trained and pushed goes on working."""

import contextlib
import csv
import sqlite3
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from tfx import v1 as tfx

from tests.released.support import STORED, assert_holds, read_json
from tfx_sequences.pipeline import create_pipeline

PRINTED = STORED / "printed"
MADE_IN = "/tmp/demo"


def rows_in(text):
    return list(csv.DictReader(text.splitlines()))


def assert_released_answers(printed, name):
    rows, released = rows_in(printed), rows_in((PRINTED / f"predict-{name}.csv").read_text())
    assert [column for column in rows[0] if column in released[0]] == list(released[0])
    for row, expected in zip(rows, released, strict=True):
        for column, cell in expected.items():
            if column.startswith("forecast") or "probability" in column:
                assert float(row[column]) == pytest.approx(float(cell), rel=1e-4, abs=1e-6)
            else:
                assert row[column] == cell


@pytest.mark.parametrize("name", ["forecast", "multiclass"])
def test_predict_gives_the_released_answers(name, project, command):
    assert_released_answers(command("predict", f"{name}.yaml", "recent.csv"), name)


def test_predict_applies_the_filter_and_gives_its_verdict(project, command):
    printed = command("predict", "binary.yaml", "recent.csv")
    assert_released_answers(printed, "binary")
    # light_load.py keeps a window whose last load is under 40. The model needs what it adds.
    last_loads = {row["pump"]: row["Load (%)"] for row in rows_in(Path("recent.csv").read_text())}
    verdicts = {row["pump"]: row["passes_filter"] for row in rows_in(printed)}
    assert verdicts == {pump: str(int(int(load) < 40)) for pump, load in last_loads.items()}
    assert set(verdicts.values()) == {"0", "1"}


@pytest.mark.extended
def test_predict_takes_a_released_model_by_its_folder(project, command):
    (model,) = project.glob("output/binary/serving/*")
    Path("output/binary/pushed.json").unlink()
    printed = command("predict", "binary.yaml", "recent.csv", "--model", model)
    assert_released_answers(printed, "binary")


def restore_metadata_and_artifacts(project, folder):
    """ML Metadata holds absolute paths, which are pointed at the copy."""
    with tarfile.open(STORED / "forecast-run.tar.xz") as archive:
        archive.extractall(folder)
    with contextlib.closing(sqlite3.connect(folder / "metadata.db")) as database, database:
        database.execute("UPDATE Artifact SET uri = replace(uri, ?, ?)", (MADE_IN, str(project)))


@pytest.mark.extended
def test_a_new_run_works_in_a_released_folder(project, command):
    folder = project / "output" / "forecast"
    restore_metadata_and_artifacts(project, folder)
    old_model, old_report = read_json(folder / "pushed.json"), read_json(folder / "report.json")
    kept = [*folder.glob("artifacts/**/*"), *folder.glob("serving/**/*")]
    old_files = {path: path.read_bytes() for path in kept if path.is_file()}

    program = Path(sys.executable).with_name("tfx-sequences")
    done = subprocess.run(
        [program, "run", "forecast.yaml"], capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stdout + done.stderr

    assert int(read_json(folder / "pushed.json")["model"]) > int(old_model["model"])
    assert [path for path, content in old_files.items() if path.read_bytes() != content] == []
    steps = read_json(folder / "report.json")["steps"]
    for name, step in old_report["steps"].items():
        for key in ("options", "rows_in", "rows_out", "dropped", "features_in"):
            assert_holds(steps[name][key], step[key], f"{name}.{key}")
    rows = rows_in(command("predict", "forecast.yaml", "recent.csv"))
    assert [row["pump"] for row in rows] == ["007", "010", "123", "555"]


def told(path):
    """The order of the hidden features, and their repeats, mean nothing."""
    settings = read_json(path)
    return {**settings, "hidden": set(settings["hidden"])}


@pytest.mark.extended
def test_a_users_own_functions_are_told_what_they_were(project):
    with pytest.raises(RuntimeError, match="nothing to train"):
        tfx.orchestration.LocalDagRunner().run(create_pipeline("own.yaml"))

    roles = told(PRINTED / "custom_config.json")
    del roles["code"]  # A part of the cache key.
    assert_holds(told("custom_config.json"), roles, "custom_config")
    plan = told(PRINTED / "hyperparameters.json")
    plan["checkpoints"] = plan["checkpoints"].replace(MADE_IN, str(project))
    assert_holds(told("hyperparameters.json"), plan, "hyperparameters")
