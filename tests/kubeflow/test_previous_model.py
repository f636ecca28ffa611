"""`must_beat_previous` in a compiled file, with the models in KFP's own store."""

import json

import pytest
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


@pytest.mark.extended
def test_a_worse_model_is_not_pushed_over_a_better_one(tmp_path, s3):
    data = f"minio://{BUCKET}/meters.csv"
    assert compiled(tmp_path, data=data, object_store={"endpoint": s3.meta.endpoint_url}) == 0
    object_store.upload(str(tmp_path / "meters.csv"), data)
    cluster, reports = Cluster(tmp_path / "cluster", secrets=SECRETS, warm=True), []
    for steps in (300, 15):
        cluster.run(tmp_path / "compiled.yaml", steps=steps)
        reports.append(
            json.loads((cluster.path("run-report", "report") / "report.json").read_text())
        )
    better, worse = reports
    assert (better["blessed"], better["previous"], worse["blessed"]) == (True, None, False)
    assert worse["metrics"]["mae"]["previous"] == same_error(better["metrics"]["mae"]["value"])
    assert worse["test_examples"] > 0
    stored = object_store.names_under(f"minio://{BUCKET}/tfx-sequences/meters/serving")
    assert {name.split("/")[0] for name in stored} == {worse["previous"]["version"]}


def test_it_needs_a_place_where_models_stay(tmp_path, capfd):
    assert compiled(tmp_path, "vertex", data="gs://bucket/meters.csv") == 2
    assert "must_beat_previous needs a place" in capfd.readouterr().err
