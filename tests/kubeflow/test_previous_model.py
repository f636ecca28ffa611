"""A whole config on a cluster: `must_beat_previous`, with the models in KFP's own store."""

import json

import pandas as pd
import pytest
import tensorflow as tf
import yaml

import tfx_sequences as tfxs
from tests.support.evaluation import CONFIG, meters, same_error
from tests.support.kubeflow_cluster import Cluster
from tests.support.predicting import assert_same_rows
from tests.support.s3 import BUCKET, SECRETS
from tfx_sequences._src.io import filesystem, object_store
from tfx_sequences.pipeline._src.cli import main
from tfx_sequences.pipeline._src.training_record import read_record

SERVING = f"minio://{BUCKET}/tfx-sequences/meters/serving"
ENDING = ["evaluator", "pusher", "run-report"]


def compiled(folder, backend="kfp", sections=None, **kubeflow):
    config = {**meters(folder), **(sections or {}), "kubeflow": kubeflow}
    (folder / "meters.yaml").write_text(yaml.safe_dump(config))
    arguments = [f"--backend={backend}", "--image=ours", f"--output={folder}/compiled.yaml"]
    return main(["compile", str(folder / "meters.yaml"), *arguments])


def check_the_pushed_model_and_the_ui(cluster, folder):
    stored = object_store.names_under(f"minio://{BUCKET}/tfx-sequences/meters")
    assert {name.split("/")[0] for name in stored} == {"serving"}
    destination = cluster.artifacts["pusher", "pushed_model"]["metadata"]["pushed_destination"]
    object_store.download(destination, str(folder / "model"))
    assert "tensors" in tf.saved_model.load(str(folder / "model")).signatures
    assert (cluster.path("pusher", "pushed_model") / "saved_model.pb").exists()

    report = cluster.path("run-report", "report")
    assert cluster.path("run-report", "ui_html").read_text() == (report / "report.html").read_text()
    error = report_of(cluster)["metrics"]["mae"]["value"]
    assert cluster.artifacts["evaluator", "ui_metrics"]["metadata"]["mae"] == pytest.approx(error)


def report_of(cluster):
    return json.loads((cluster.path("run-report", "report") / "report.json").read_text())


def versions():
    return {name.split("/")[0] for name in object_store.names_under(SERVING)}


@pytest.mark.extended
def test_a_model_is_pushed_only_if_it_beats_the_one_in_the_store(tmp_path, s3):
    data, file = f"minio://{BUCKET}/meters.csv", tmp_path / "compiled.yaml"
    settings = {"data": data, "object_store": {"endpoint": s3.meta.endpoint_url}}
    assert compiled(tmp_path, **settings) == 0
    object_store.upload(str(tmp_path / "meters.csv"), data)
    cluster = Cluster(tmp_path / "cluster", secrets=SECRETS)

    # The first run finds no model in the store.
    cluster.run(file, steps=250)
    check_the_pushed_model_and_the_ui(cluster, tmp_path)
    first, (version,), made = report_of(cluster), versions(), dict(cluster.artifacts)
    assert (first["blessed"], first["previous"], first["test_examples"] > 0) == (True, None, True)
    assert [found for found in made.values() if "/pods/" in json.dumps(found)] == []
    cluster.run(file, until="trainer", steps=250)
    assert cluster.ran == ["table-example-gen-fingerprint"]
    cluster.run(file, only=ENDING, steps=250)
    assert cluster.ran == []

    # A worse model is not pushed.
    cluster.run(file, until="trainer", steps=15)
    assert cluster.ran == ["table-example-gen-fingerprint", "training-plan", "trainer"]
    plan = json.loads((cluster.path("training-plan", "plan") / "plan.json").read_text())
    assert plan["model"]["steps"] == 15
    cluster.run(file, only=["previous-model", *ENDING], steps=15)
    worse = report_of(cluster)
    assert (worse["blessed"], versions()) == (False, {version})
    assert (worse["previous"]["version"], worse["previous"]["not_comparable"]) == (version, None)
    assert worse["metrics"]["mae"]["previous"] == same_error(first["metrics"]["mae"]["value"])

    # Had the worse model been in the store, the first would have been pushed beside it.
    filesystem.remove(SERVING)
    object_store.upload(str(cluster.path("trainer", "model") / "Format-Serving"), f"{SERVING}/1")
    cluster.artifacts.update(made)
    cluster.run(file, only=["previous-model", "evaluator", "pusher"], steps=250)
    assert cluster.artifacts["evaluator", "blessing"]["metadata"]["blessed"]
    assert any(cluster.path("previous-model", "previous").rglob("saved_model.pb"))
    assert len(versions()) == 2

    # By default there is neither a previous model nor a test split.
    windows = {**CONFIG["windows"], "split_at": {"eval": "2024-01-09"}}
    plain = {"windows": windows, "task": {**CONFIG["task"], "must_beat_previous": False}}
    assert compiled(tmp_path, sections=plain, **settings) == 0
    cluster.artifacts.update(made)
    cluster.run(file, only=["evaluator", "run-report"])
    report = report_of(cluster)
    assert (report["blessed"], report["previous"], "test_metrics" in report) == (True, None, False)
    assert report["metrics"]["mae"]["value"] == same_error(first["metrics"]["mae"]["value"])

    # With refit, the pushed model is another one, which knows what it has learnt from.
    plain["task"]["refit"], plain["predict"] = True, {}
    assert compiled(tmp_path, sections=plain, **settings) == 0
    cluster.run(file, only=["refitter", "pusher", "bulk-predictor"])
    record = read_record(f"{SERVING}/{max(versions(), key=int)}")
    assert (record.refit.eval_windows, len(record.refit.learnt_until)) == (138, 3)
    expected = tfxs.Predictor(SERVING).predict(tmp_path / "meters.csv")
    assert_same_rows(pd.read_parquet(cluster.path("bulk-predictor", "predictions")), expected)


def test_it_needs_a_place_where_models_stay(tmp_path, capfd):
    assert compiled(tmp_path, "vertex", data="gs://bucket/meters.csv") == 2
    assert "must_beat_previous needs a place" in capfd.readouterr().err
