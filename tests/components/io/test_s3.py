"""Everything that reads or writes, against a real S3 server on loopback."""

import json

import apache_beam as beam
import keras
import numpy as np
import pandas as pd
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from tfx import v1 as tfx
from tfx.types import standard_artifacts

import tfx_sequences as tfxs
from tests.support import killing
from tests.support.lab import LOCAL, Lab, bag, series
from tests.support.stock_pipelines import run
from tfx_sequences._src.io import clients, examples_folder, filesystem, object_store

pytestmark = pytest.mark.extended

SCHEMA = "".join(
    f'feature {{name: "{name}" type: {kind} shape {{}}}}\n'
    for name, kind in {"t": "INT", "v": "FLOAT", "y": "INT"}.items()
)
MODULE = "def filter_map_fn(batch):\n    return batch, batch['t'] > 2\n"


def put(path, content):
    filesystem.make_folder(path.rpartition("/")[0])
    filesystem.write(path, content)


def table(times):
    return pd.DataFrame({"t": times, "v": [t * t % 7 + 0.5 for t in times]}).assign(
        y=lambda frame: (frame.t % 5 == 0).astype(int)
    )


def splits(uri):
    return {
        split: bag(row for table in examples_folder.read_tables(files) for row in table.to_dicts())
        for split, files in examples_folder.find_splits(uri).items()
    }


def all_six(root):
    spans = {"splits": [{"name": "all", "pattern": "span-{SPAN}/*"}]}
    read = tfxs.TableExampleGen(input_base=f"{root}/in", input_config=spans)
    schema = tfx.dsl.Importer(f"{root}/schema", standard_artifacts.Schema).with_id("schema")
    kept = tfxs.FilterMapper(
        examples=read.outputs["examples"],
        schema=schema.outputs["result"],
        module_file=f"{root}/module.py",
    )
    even = tfxs.Regridder(examples=kept.outputs["examples"], order_by="t", step=1)
    windows = tfxs.SequenceWindower(
        examples=even.outputs["examples"],
        order_by="t",
        length=4,
        label="y",
        split_at={"eval": "-10"},
    )
    options = {"examples": windows.outputs["examples"], "features": ["v"], "scope": "batch"}
    fitted = tfxs.BatchNormalizer(**options).with_id("fitted")
    scaled = tfxs.BatchNormalizer(**options, statistics=fitted.outputs["report"])
    balanced = tfxs.Oversampler(examples=scaled.outputs["examples"], label="label")
    return [read, schema, kept, even, windows, fitted, scaled, balanced]


def test_a_pipeline_in_a_bucket_gives_what_it_gives_on_a_disk_and_is_cached(real_s3, tmp_path):
    made = {}
    for name, root in {"disk": f"{tmp_path}/files", "s3": real_s3}.items():
        put(f"{root}/in/span-1/a.csv", "other\n1\n")
        put(f"{root}/in/span-2/a.csv", table(range(20)).to_csv(index=False))
        put(f"{root}/in/span-2/b.parquet", table(range(20, 50)).to_parquet(index=False))
        put(f"{root}/schema/schema.pbtxt", SCHEMA)
        put(f"{root}/module.py", MODULE)
        run(tmp_path / name, all_six(root), f"{root}/artifacts")
        (examples,) = filesystem.expand(f"{root}/artifacts/Oversampler/examples/*")
        (report,) = filesystem.expand(f"{root}/artifacts/Oversampler/report/*/report.json")
        made[name] = (
            splits(examples),
            [entry.name for entry in filesystem.entries(examples)],
            json.loads(filesystem.read(report))["rows_out"],
            [step.component for step in tfxs.Recipe.load(examples).steps],
        )
    assert made["s3"] == made["disk"]
    assert (made["s3"][2]["eval"], len(made["s3"][3])) == (11, 6)

    def again():
        return run(tmp_path / "s3", all_six(real_s3)[:1], f"{real_s3}/artifacts")

    assert "TableExampleGen" not in again()
    put(f"{real_s3}/in/span-2/a.csv", table(range(19, -1, -1)).to_csv(index=False))
    assert "TableExampleGen" in again()


def test_examples_pass_through_tf_data_and_beam(real_s3, monkeypatch):
    monkeypatch.setattr("tfx_sequences._src.tf_data.examples._EXAMPLES_PER_FILE", 1)
    tfxs.data.write_examples({"train": series([1.0] * 20), "eval": []}, f"{real_s3}/a b")
    with beam.Pipeline(options=PipelineOptions(LOCAL)) as pipeline:
        blocks = pipeline | tfxs.beam.ReadExamples(f"{real_s3}/a b/")
        _ = blocks | tfxs.beam.WriteExamples(f"{real_s3}/b/")
    rows = tfxs.data.read_examples(f"{real_s3}/b", "train")
    assert sorted(int(row["t"][0]) for row in rows) == list(range(1, 21))
    assert splits(f"{real_s3}/a b")["eval"] == []
    assert not [name for name in object_store.names_under(real_s3) if "/Split-" not in name]


def test_a_model_is_fed_from_a_bucket_saved_there_and_asked(real_s3, tmp_path):
    rows = table(range(30))
    put(f"{real_s3}/rows.csv", rows.to_csv(index=False))
    lab = Lab(real_s3)
    read = lab.run(tfxs.TableExampleGen, input_base=f"{real_s3}/rows.csv")
    windows = lab.window(read, features=["v"], length=4, label="y", split_at={"eval": "-5"})
    recipe = tfxs.Recipe.load(windows.examples.uri)
    ((_, labels),) = recipe.dataset([f"{windows.examples.uri}/Split-eval/*"], 100, shuffle=False)
    assert (len(labels), int(np.sum(labels))) == (6, 1)

    inputs = recipe.keras_inputs()
    mean = keras.layers.GlobalAveragePooling1D()(inputs["history"])
    recipe.export(keras.Model(inputs, mean), f"{real_s3}/serving/2")
    put(f"{real_s3}/serving/1/older", "")
    predictions = tfxs.Predictor(f"{real_s3}/serving").predict(f"{real_s3}/rows.csv")
    assert list(predictions["prediction"]) == [rows.v[-4:].mean()]


@pytest.mark.parametrize("writer", [killing.by_component, killing.by_beam])
def test_a_kill_at_any_step_leaves_no_mixture_and_a_rerun_succeeds(real_s3, tmp_path, writer):
    killing.check_every_kill(real_s3, tmp_path, writer, over_old=True)


def test_a_file_of_several_parts_goes_up_and_is_read_from_any_place(real_s3, tmp_path):
    (tmp_path / "large").write_bytes(content := np.random.default_rng(0).bytes(25 << 20))
    (tmp_path / "empty").touch()
    object_store.upload(str(tmp_path), real_s3.replace("s3:", "minio:"))
    assert filesystem.sizes([f"{real_s3}/empty", f"{real_s3}/large"]) == [0, len(content)]
    with filesystem.reading(f"{real_s3}/large") as file:
        file.seek(20 << 20)
        assert file.read(3 << 20) == content[20 << 20 : 23 << 20]
    assert filesystem.read(f"{real_s3}/empty") == b""


def test_wrong_keys_and_a_wrong_bucket_are_named(real_s3, monkeypatch):
    with pytest.raises(tfxs.Error, match=r"s3://absent/a cannot be reached: .*bucket"):
        tfxs.data.read_examples("s3://absent/a", "train")
    monkeypatch.setenv(clients.MINIO_SECRET_KEY, "wrong")
    uri = real_s3.replace("s3:", "minio:")
    with pytest.raises(tfxs.Error, match=f"{uri} cannot be reached: .*signature"):
        tfxs.data.read_examples(uri, "train")
