"""A whole config on a cluster, twice: `must_beat_previous`, with the models in KFP's own store."""

import json

import pytest
import tensorflow as tf
import yaml

from tests.support.evaluation import meters, same_error
from tests.support.kubeflow_cluster import Cluster
from tests.support.s3 import BUCKET, SECRETS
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
def test_a_worse_model_is_not_pushed_over_a_better_one(tmp_path, s3):
    data = f"minio://{BUCKET}/meters.csv"
    assert compiled(tmp_path, data=data, object_store={"endpoint": s3.meta.endpoint_url}) == 0
    object_store.upload(str(tmp_path / "meters.csv"), data)
    cluster, reports = Cluster(tmp_path / "cluster", secrets=SECRETS), []
    for steps in (300, 15):
        cluster.run(tmp_path / "compiled.yaml", steps=steps)
        plan = json.loads((cluster.path("training-plan", "plan") / "plan.json").read_text())
        assert plan["model"]["steps"] == steps
        if not reports:
            check_the_pushed_model_and_the_ui(cluster, tmp_path)
        reports.append(
            json.loads((cluster.path("run-report", "report") / "report.json").read_text())
        )
    assert not {"table-example-gen", "sequence-windower", "transform"} & set(cluster.ran)
    better, worse = reports
    assert (better["blessed"], better["previous"], worse["blessed"]) == (True, None, False)
    assert worse["metrics"]["mae"]["previous"] == same_error(better["metrics"]["mae"]["value"])
    assert worse["test_examples"] > 0
    stored = object_store.names_under(f"minio://{BUCKET}/tfx-sequences/meters/serving")
    assert {name.split("/")[0] for name in stored} == {worse["previous"]["version"]}
    assert [found for found in cluster.artifacts.values() if "/pods/" in json.dumps(found)] == []


def test_it_needs_a_place_where_models_stay(tmp_path, capfd):
    assert compiled(tmp_path, "vertex", data="gs://bucket/meters.csv") == 2
    assert "must_beat_previous needs a place" in capfd.readouterr().err
