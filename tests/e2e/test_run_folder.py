"""One folder over several runs: damage to its files, and a model that is not blessed.

The folder's name looks like a pattern, the pipeline has a user's own filter and `run_fn`, and the
filter silences TFX's log. The tests run in order, each on what the last has left.
"""

import os
import re
import shutil
import sys

import pandas as pd
import pytest

import tfx_sequences as tfxs
from tests.support.cli import in_this_process
from tests.support.configs import FORECAST, saved
from tests.support.forking import Forked
from tests.support.predicting import assert_same_rows

pytestmark = pytest.mark.extended

OWN_CODE = """
import logging
import helper
from tfx_sequences.pipeline._src.training import trainer

logging.getLogger("absl").disabled = True

def scale(windows):
    return {**windows, "Load (%)": windows["Load (%)"] * helper.FACTOR}, True

def run_fn(fn_args):
    trainer.run_fn(fn_args)
"""
CONFIG = {
    **FORECAST,
    "filter": {"fn": "own_code.scale"},
    "model": {**FORECAST["model"], "run_fn": "own_code.run_fn"},
    "task": {**FORECAST["task"], "must_beat_previous": True},
    "predict": {"long": True},
}
LINEAR = {**FORECAST, "model": {**FORECAST["model"], "type": "linear"}, "predict": {}}


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


class Project:
    """A user's folder, in which the first run has pushed a model."""

    def __init__(self, cwd):
        self.cwd, self.output = cwd, cwd / "output/pumps"
        saved(cwd, CONFIG)
        (cwd / "own_code.py").write_text(OWN_CODE)
        (cwd / "helper.py").write_text("FACTOR = 2")
        self.first = self.run()
        self.first_log = (self.output / "run.log").read_text()
        self.predictions = self.predict().stdout

    def run(self, *flags, status=0):
        return in_this_process("run", "pumps.yaml", *flags, cwd=self.cwd, status=status)

    def predict(self, status=0):
        return in_this_process("predict", "pumps.yaml", "pumps.csv", cwd=self.cwd, status=status)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    (root / "data[1]").mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(root / "cache"))
        yield Project(root / "data[1]")


def test_a_folder_whose_name_looks_like_a_pattern_is_reached_through_a_link(project):
    assert "through the link" in project.first.stderr
    assert len(os.listdir(project.output / "serving")) == 1
    assert "window_end" in project.predictions


def test_the_run_predicts_what_the_predict_command_does(project):
    model = tfxs.Predictor(project.output / "serving")
    expected = model.predict(project.cwd / "pumps.csv", long=True)
    assert_same_rows(pd.read_parquet(project.output / "predictions"), expected)
    assert re.search(r"Predictions: .*/predictions\n  3  ok\n", project.first.stdout)


def test_a_run_needs_nothing_from_tfxs_log(project):
    assert "[16/16]" in project.first.stdout
    assert "Model: " in project.first.stdout
    assert "Running launcher for" not in project.first_log.partition("FilterMapper")[2]


def test_the_registered_file_also_runs_by_itself_as_tfx_run_create_would_start_it(project):
    reports = project.output / "artifacts/RunReport/report"
    before, metadata = os.listdir(reports), (project.output / "metadata.db").read_bytes()
    command = [sys.executable, project.output / "runner.py"]
    assert Forked(command, project.cwd, dict(os.environ), project.cwd / "log").wait() == 0
    assert (project.output / "metadata.db").read_bytes() != metadata
    assert os.listdir(reports) == before


def test_a_cached_run_restores_damaged_files_and_the_model_keeps_its_filters_code(project):
    cut(next(project.output.glob("serving/*/variables/*.data*")))
    cut(next(project.output.glob("serving/*/saved_model.pb")))
    assert "cannot be loaded" in project.predict(status=2).stderr
    for pattern in ("pushed.json", "report.json", "tfx-cli/*/*.json"):
        cut(next(project.output.glob(pattern)))
    assert "cached" in project.run().stdout
    (project.cwd / "helper.py").write_text("FACTOR = 9")
    assert project.predict().stdout == project.predictions
    (project.cwd / "helper.py").write_text("FACTOR = 2")


def test_no_cache_replaces_a_damaged_artifact_and_pushes_a_model(project):
    cut(next(project.output.glob("artifacts/RunReport/report/*/report.json")))
    assert "--no-cache" in project.run(status=2).stderr
    saved(project.cwd, LINEAR)
    shown = project.run("--no-cache").stdout
    assert ("Model: " in shown, "cached" in shown) == (True, False)
    assert len(os.listdir(project.output / "serving")) == 2


def test_a_model_that_is_not_blessed_is_not_pushed(project):
    saved(project.cwd, {**LINEAR, "thresholds": {"mae": {"max": 0}}})
    assert (project.output / "predictions").exists()
    assert "not blessed" in project.run(status=1).stdout
    assert not os.path.lexists(project.output / "predictions")
    assert len(os.listdir(project.output / "serving")) == 2


def test_deleting_damaged_metadata_keeps_the_pushed_model_and_lets_a_run_push_another(project):
    predictions = project.predict().stdout
    cut(project.output / "metadata.db")
    assert "metadata.db is cut off or damaged. Delete it and" in project.run(status=2).stderr
    (project.output / "metadata.db").unlink()
    shutil.rmtree(project.output / "artifacts")
    assert project.predict().stdout == predictions
    saved(project.cwd, {**LINEAR, "model": {**LINEAR["model"], "seed": 1}})
    shown = project.run().stdout
    assert ("Model: " in shown, "cached" in shown) == (True, False)
    assert len(os.listdir(project.output / "serving")) == 3


def test_the_pushed_model_predicts_as_it_was_trained_when_the_config_no_longer_runs(project):
    predictions = project.predict().stdout
    saved(project.cwd, {**CONFIG, "windows": {**CONFIG["windows"], "length": 999}})
    assert project.predict().stdout == predictions
    *_, message = project.run(status=2).stderr.splitlines()
    assert message.startswith("error: SequenceWindower: split 'train' comes out empty: a window")
