"""A whole config on a cluster: `must_beat_previous`, with the models in KFP's own store."""

import json

import pytest
import tensorflow as tf
import yaml

from tests.support.evaluation import CONFIG, meters
from tests.support.kubeflow_cluster import Cluster
from tests.support.s3 import BUCKET, SECRETS
from tests.support.training import train
from tfx_sequences._src.io import object_store
from tfx_sequences.pipeline._src.cli import main


def compiled(folder, backend="kfp", **kubeflow):
    (folder / "meters.yaml").write_text(yaml.safe_dump({**meters(folder), "kubeflow": kubeflow}))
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
    error = json.loads((report / "report.json").read_text())["metrics"]["mae"]["value"]
    assert cluster.artifacts["evaluator", "ui_metrics"]["metadata"]["mae"] == pytest.approx(error)


@pytest.mark.extended
def test_a_model_is_compared_with_the_one_in_the_store_and_then_pushed(tmp_path, s3, lab):
    data, serving = f"minio://{BUCKET}/meters.csv", f"minio://{BUCKET}/tfx-sequences/meters/serving"
    assert compiled(tmp_path, data=data, object_store={"endpoint": s3.meta.endpoint_url}) == 0
    object_store.upload(str(tmp_path / "meters.csv"), data)
    windows = lab.window(lab.tables((tmp_path / "meters.csv").read_text()), **CONFIG["windows"])
    worse = train(windows.examples.uri, tmp_path / "worse", CONFIG["task"], type="linear", steps=1)
    object_store.upload(worse, f"{serving}/1")

    cluster = Cluster(tmp_path / "cluster", secrets=SECRETS)
    cluster.run(tmp_path / "compiled.yaml", steps=250)
    check_the_pushed_model_and_the_ui(cluster, tmp_path)
    report = json.loads((cluster.path("run-report", "report") / "report.json").read_text())
    assert report["blessed"]
    assert report["previous"] == {"version": "1", "not_comparable": None}
    assert report["metrics"]["mae"]["previous"] > report["metrics"]["mae"]["value"]
    assert report["test_examples"] > 0
    assert len({name.split("/")[0] for name in object_store.names_under(serving)}) == 2
    assert [found for found in cluster.artifacts.values() if "/pods/" in json.dumps(found)] == []

    for needed in ("transform", "training-plan"):
        cluster.run(tmp_path / "compiled.yaml", until=needed, steps=15)
        assert set(cluster.ran) <= {"table-example-gen-fingerprint", "training-plan"}
    plan = json.loads((cluster.path("training-plan", "plan") / "plan.json").read_text())
    assert plan["model"]["steps"] == 15


def test_it_needs_a_place_where_models_stay(tmp_path, capfd):
    assert compiled(tmp_path, "vertex", data="gs://bucket/meters.csv") == 2
    assert "must_beat_previous needs a place" in capfd.readouterr().err
