"""Compiled files, run task by task."""

import json
import shutil

import pytest
import tensorflow as tf
import yaml
from tfx import v1 as tfx
from tfx.orchestration.kubeflow.v2 import kubeflow_v2_dag_runner as stock

import tfx_sequences as tfxs
from tests.support import ROOT
from tests.support.events import at
from tests.support.kubeflow_cluster import Cluster, Rejected, TaskFailed
from tests.support.lab import bag, parse, read_records
from tests.support.s3 import BUCKET, SECRETS
from tests.support.tables import write
from tfx_sequences.kubeflow import KubeflowDagRunner, KubeflowDagRunnerConfig
from tfx_sequences.pipeline import load_example
from tfx_sequences.pipeline._src.cli import main
from tfx_sequences.pipeline._src.config.config import example_path, section

SUPPORT = ROOT / "tests" / "support"


@pytest.fixture
def volume(tmp_path):
    (tmp_path / "volume").mkdir()
    return tmp_path / "volume"


@pytest.fixture
def store(s3):
    """The `object_store` setting for the S3 server."""
    return {"endpoint": s3.meta.endpoint_url}


@pytest.mark.extended
def test_rain_needs_no_volume_makes_the_local_windows_and_is_then_cached(tmp_path, store, lab):
    config = example_path("rain").read_text() + f"kubeflow: {{object_store: {json.dumps(store)}}}\n"
    (tmp_path / "rain.yaml").write_text(config)
    arguments = ["--backend=kfp", "--image=ours", f"--output={tmp_path}/compiled.yaml"]
    assert main(["compile", str(tmp_path / "rain.yaml"), *arguments]) == 0
    cluster = Cluster(tmp_path / "cluster", secrets=SECRETS)
    cluster.run(tmp_path / "compiled.yaml", until="oversampler")
    assert len(cluster.ran) == 6
    cluster.run(tmp_path / "compiled.yaml", until="oversampler")
    assert cluster.ran == ["table-example-gen-fingerprint"]

    rain = load_example("rain")
    rows = lab.run(tfxs.TableExampleGen, **section(rain.data))
    local = lab.window(rows, **section(rain.windows), packed=True)
    for split in local.splits:
        files = read_records(cluster.path("sequence-windower", "examples") / f"Split-{split}")
        assert sorted(record for records in files for record in records) == sorted(
            local.records(split)
        )

    assert cluster.artifacts["sequence-windower", "ui_metrics"]["metadata"]["rows_out_eval"] == 4175
    resampled = cluster.artifacts["oversampler", "ui_metrics"]["metadata"]
    assert resampled["rows_out_train"] == 14_577 + 2_915


@pytest.mark.extended
def test_a_join_and_labels_in_time_make_the_local_windows(tmp_path, volume, lab):
    readings = "k,t,v\n" + "".join(f"m{n % 3},{at(n)},{n}\n" for n in range(90))
    failures = f"k,t\nm0,{at(20)}\nm1,{at(70)}\n"
    join = {"on": "k", "order_by": "t", "count_feature": "failed"}
    windows = {"sequence_key": "k", "order_by": "t", "length": 3, "short": "prefixes"}
    windows.update(label="failed", label_reduce="any", horizon="6h", split_last={"eval": 9})
    windows.update(time_deltas=True, static_features="k", categorical="k")
    config = {"name": "p", "data": {"input_base": "a.csv"}, "windows": windows}
    config.update(join=[{"data": {"input_base": "b.csv"}, **join}], task={"type": "binary"})
    config["kubeflow"] = {"storage": f"{tmp_path}/mount", "claim": "data"}
    (tmp_path / "p.yaml").write_text(yaml.safe_dump(config))
    arguments = ["--backend=kfp", "--image=ours", f"--output={tmp_path}/compiled.yaml"]
    assert main(["compile", str(tmp_path / "p.yaml"), *arguments]) == 0
    write(volume, {"p/input/a.csv": readings, "p/join_1/b.csv": failures})
    cluster = Cluster(tmp_path / "cluster", {"data": volume})
    cluster.run(tmp_path / "compiled.yaml", until="sequence-windower")

    rows = lab.join(lab.tables(readings), lab.tables(failures), **join)
    local = lab.window(rows, **windows, packed=True)
    made = cluster.path("sequence-windower", "examples")
    for split in local.splits:
        records = [record for file in read_records(made / f"Split-{split}") for record in file]
        assert sorted(records) == sorted(local.records(split))
    assert tfxs.Recipe.load(made).vocabulary("k") == ["m0", "m1", "m2"]


def stock_pipeline(tmp_path, volume, nodes=6):
    for span, rows in ((1, 5), (2, 30)):
        (volume / f"span-{span}").mkdir()
        (volume / f"span-{span}" / "a.csv").write_text(
            "v,y\n" + "".join(f"{i},{i % 2}\n" for i in range(rows))
        )
    module = str(shutil.copy(SUPPORT / "user_module.py", tmp_path))
    source = tfx.components.CsvExampleGen(
        input_base=tfx.dsl.experimental.RuntimeParameter("data", str, f"{tmp_path}/mount"),
        input_config=tfx.proto.Input(
            splits=[tfx.proto.Input.Split(name="all", pattern="span-{SPAN}/*")]
        ),
    )
    examples = source.outputs["examples"]
    statistics = tfx.components.StatisticsGen(examples=examples).with_id("my_statistics")
    schema = tfx.components.SchemaGen(statistics=statistics.outputs["statistics"])
    transform = tfx.components.Transform(
        examples=examples,
        schema=schema.outputs["schema"],
        module_file=module,
        disable_statistics=True,
    )
    trainer = tfx.components.Trainer(
        examples=transform.outputs["transformed_examples"],
        transform_graph=transform.outputs["transform_graph"],
        module_file=module,
    )
    destination = tfx.proto.PushDestination.Filesystem(base_directory=f"{tmp_path}/mount/serving")
    pusher = tfx.components.Pusher(
        trainer.outputs["model"], push_destination=tfx.proto.PushDestination(filesystem=destination)
    )
    components = [source, statistics, schema, transform, trainer, pusher][:nodes]
    return tfx.dsl.Pipeline("Stock_parts", "minio://mlpipeline/v2", components=components)


@pytest.mark.extended
def test_a_stock_pipeline_with_a_user_module_pushes_a_model(tmp_path, volume):
    config = KubeflowDagRunnerConfig(
        image="ours", nodes={"*": {"volumes": {"data": f"{tmp_path}/mount"}}}
    )
    KubeflowDagRunner(config, tmp_path).run(stock_pipeline(tmp_path, volume))
    (tmp_path / "user_module.py").unlink()
    cluster = Cluster(tmp_path / "cluster", {"data": volume})
    cluster.run(tmp_path / "pipeline.yaml")

    assert cluster.artifacts["csv-example-gen", "examples"]["metadata"]["custom:span"] == 2
    files = read_records(cluster.path("csv-example-gen", "examples") / "Split-train")
    train = bag(parse(record) for records in files for record in records)
    (model,) = volume.glob("serving/*")
    assert tf.saved_model.load(str(model)).seen.numpy()[0] == len(train) > 5


@pytest.mark.extended
def test_stock_tfx_output_is_rejected_and_fails_even_when_it_is_let_through(tmp_path, volume):
    pipeline = stock_pipeline(tmp_path, volume, nodes=2)
    pipeline.pipeline_info.pipeline_name = "stock"
    config = stock.KubeflowV2DagRunnerConfig(default_image="ours", use_pipeline_spec_2_1=True)
    stock.KubeflowV2DagRunner(config, str(tmp_path), "stock.yaml").run(pipeline)
    file = tmp_path / "stock.yaml"
    with pytest.raises(Rejected, match="data has no value"):
        Cluster(tmp_path / "first").run(file)
    with pytest.raises(Rejected, match="invalid task name my_statistics"):
        Cluster(tmp_path / "second").run(file, data=str(volume))
    file.write_text(
        yaml.safe_dump(yaml.safe_load(file.read_text().replace("my_statistics", "statistics")))
    )
    with pytest.raises(TaskFailed, match=r"(?s)^CsvExampleGen.*No module named 'system'"):
        Cluster(tmp_path / "third").run(file, data=str(volume))


@pytest.mark.extended
def test_data_in_the_store_is_read_again_only_when_it_changes(tmp_path, s3, store):
    def run(rows=None):
        if rows:
            s3.put_object(Bucket=BUCKET, Key="in/a.csv", Body=rows)
        cluster.run(tmp_path / "pipeline.yaml")
        (records,) = read_records(cluster.path("table-example-gen", "examples") / "Split-rows")
        return "table-example-gen" in cluster.ran, [parse(record) for record in records]

    reader = tfxs.TableExampleGen(input_base=f"minio://{BUCKET}/in")
    config = KubeflowDagRunnerConfig(image="ours", object_store=store)
    pipeline = tfx.dsl.Pipeline("p", "", components=[reader], enable_cache=True)
    KubeflowDagRunner(config, tmp_path).run(pipeline)
    cluster = Cluster(tmp_path / "cluster", secrets=SECRETS)
    assert run(b"v\n1\n") == (True, [{"v": [1]}])
    assert run() == (False, [{"v": [1]}])
    assert run(b"v\n2\n") == (True, [{"v": [2]}])

    run(b"v\n1025881.905\n1025881.906\n")  # float32 merges these, which a property records.
    merged = cluster.artifacts["table-example-gen", "examples"]["metadata"]["merged_values"]
    assert f"(minio://{BUCKET}/in/a.csv, line" in merged


@pytest.fixture
def own(monkeypatch):
    monkeypatch.syspath_prepend(SUPPORT)
    import own_components

    return own_components


@pytest.mark.extended
def test_parameters_and_properties_arrive_as_they_would_locally(tmp_path, own):
    note = "{{$.inputs.parameters['names']}} $(PATH) $$ {{$}}"
    first = own.write(flag=True, names=["a", "b"], large=2**60 + 1, note=note).with_id("first.one")
    count = first.outputs["count"]
    second = own.read(notes=first.outputs["notes"], count=count.future()[0].value, value=count)
    config = KubeflowDagRunnerConfig(image="ours", modules=[own.__file__])
    KubeflowDagRunner(config, tmp_path).run(tfx.dsl.Pipeline("own", "", components=[first, second]))
    assert first.exec_properties["names"] == ["a", "b"]

    cluster = Cluster(tmp_path / "cluster", unforked=["read"])
    cluster.run(tmp_path / "pipeline.yaml")
    seen = json.loads((cluster.path("read", "copy") / "seen.json").read_text())
    assert seen == [3, {"given": repr([True, ["a", "b"], 2**60 + 1, note])}, "2", 2]


@pytest.mark.extended
def test_a_crash_is_retried_inside_the_pod_and_leaves_nothing_behind(tmp_path, own):
    node = own.crash_once(marker=str(tmp_path / "marker"))
    config = KubeflowDagRunnerConfig(
        image="ours", modules=[own.__file__], nodes={"*": {"retries": 1}}
    )
    KubeflowDagRunner(config, tmp_path).run(tfx.dsl.Pipeline("own", "", components=[node]))
    cluster = Cluster(tmp_path / "cluster")
    cluster.run(tmp_path / "pipeline.yaml")
    assert "Attempt 1 of 2 was ended by signal 9." in cluster.logs["crash-once"]
    assert [path.name for path in cluster.path("crash-once", "notes").iterdir()] == ["whole"]
