"""The worked example, run as a program, which is what `tfx run create` does with it."""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tfx_sequences as tfxs
from tests.support import ROOT
from tests.support.forking import Forked
from tests.support.lab import parse, read_records
from tests.support.machines import ask_elsewhere, newest
from tfx_sequences._src.recipe.stored import read_recipe

EXAMPLES = ROOT / "examples"


def pump(name, phase):
    """It heats up for six hours, and then fails."""
    hours = np.arange(24 * 20)
    until_fault = (phase - hours) % 40
    noise = np.random.default_rng(phase).normal(size=(2, len(hours)))
    return pd.DataFrame(
        {
            "pump": name,
            "time": (pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h")).map(
                pd.Timestamp.isoformat
            ),
            "temp": 20 * phase + noise[0] / 4 + np.maximum(7 - until_fault, 0),
            "load": noise[1],
            "fault": (until_fault == 0).astype(int),
        }
    )


@pytest.mark.extended
def test_a_stock_pipeline_trains_and_serves_a_keras_model(tmp_path):
    rows = pd.concat([pump("a", 3), pump("b", 17)])
    (tmp_path / "data").mkdir()
    rows.to_csv(tmp_path / "data" / "rows.csv", index=False)
    programs = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    command, log = [sys.executable, EXAMPLES / "own_trainer.py"], tmp_path / "log"
    status = Forked(command, tmp_path, {**os.environ, "PATH": programs}, log).wait()
    assert status == 0, log.read_text()[-3000:]

    (model,) = tmp_path.glob("output/serving/*")
    raw = newest(tmp_path / "output", "SequenceWindower/examples")
    records = [record for file in read_records(raw / "Split-eval") for record in file]
    windows = [parse(record) for record in records]
    prediction = np.ravel(ask_elsewhere(model, raw)["prediction"])
    fails = np.array([window["label"] == [1] for window in windows])
    assert sorted(read_recipe(str(model)).model_inputs) == ["load", "temp"]
    assert prediction[fails].mean() > prediction[~fails].mean()

    found = tfxs.Predictor(model).predict(rows, all_windows=True)
    by_place = found.set_index(["pump", "window_end"])["prediction"]
    places = [(window["pump"][0], window["window_end"][0]) for window in windows]
    np.testing.assert_allclose(by_place[places], prediction, rtol=1e-4)
