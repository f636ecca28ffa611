"""Examples, reports, statistics, configs and models that the release wrote still open whole."""

import json
import shutil

import apache_beam as beam
import keras
import numpy as np
import pytest
import tensorflow as tf
from tfx import v1 as tfx

import tfx_sequences as tfxs
from tests.stored.support import (
    RUNNER,
    STORED,
    assert_holds,
    read_by_tensorflow,
    read_by_us,
    read_json,
    with_values,
)
from tests.support.lab import bag, parse, read_records
from tfx_sequences import layers
from tfx_sequences.pipeline import create_pipeline, load_config

ARTIFACTS, PRINTED = STORED / "artifacts", STORED / "printed"
SPLITS = ["train", "eval"]
SHOWN = read_json(PRINTED / "show.json")
CONFIGS = read_json(PRINTED / "configs.json")


@pytest.mark.parametrize(
    ("component", "split"),
    [("TableExampleGen", "rows"), ("SequenceWindower", "eval"), ("Oversampler", "train")],
)
def test_read_examples_gives_every_example(component, split):
    folder = ARTIFACTS / component / "examples"
    assert read_by_us(folder, split) == read_by_tensorflow(folder, split)


def test_beam_reads_every_example(tmp_path):
    folder = ARTIFACTS / "SequenceWindower" / "examples"

    def save(pairs):
        (tmp_path / "read.json").write_text(json.dumps(pairs, default=bytes.decode))

    with beam.Pipeline(RUNNER) as pipeline:
        pairs = pipeline | tfxs.beam.ReadExamples(folder) | tfxs.beam.ToDicts()
        pairs | beam.combiners.ToList() | beam.Map(save)
    for split in SPLITS:
        rows = [
            with_values(row) for name, row in read_json(tmp_path / "read.json") if name == split
        ]
        assert bag(rows) == read_by_tensorflow(folder, split)


def test_a_component_turns_stored_examples_into_the_released_output(tmp_path):
    windows = shutil.copytree(ARTIFACTS / "SequenceWindower" / "examples", tmp_path / "windows")
    released = ARTIFACTS / "BatchNormalizer"
    report = read_json(released / "report" / "report.json")
    importer = tfx.dsl.Importer(
        str(windows),
        tfx.types.standard_artifacts.Examples,
        properties={"split_names": json.dumps(SPLITS)},
    )
    normalizer = tfxs.BatchNormalizer(examples=importer.outputs["result"], **report["options"])
    store = tfx.orchestration.metadata.sqlite_metadata_connection_config(str(tmp_path / "mlmd.db"))
    pipeline = tfx.dsl.Pipeline("again", str(tmp_path), store, [importer, normalizer])
    tfx.orchestration.LocalDagRunner().run(pipeline)

    (examples,) = tmp_path.glob("BatchNormalizer/examples/*")
    for split in SPLITS:
        expected = read_by_tensorflow(released / "examples", split)
        assert read_by_tensorflow(examples, split) == expected
    (statistics,) = tmp_path.glob("BatchNormalizer/report/*/statistics.json")
    assert_holds(read_json(statistics), read_json(released / "report" / "statistics.json"))


@pytest.mark.parametrize("path", SHOWN)
def test_show_prints_what_it_did(path, command, monkeypatch):
    monkeypatch.chdir(STORED)
    lines = [line.split() for line in command("show", path).splitlines()]
    assert [line for line in SHOWN[path] if line.split() not in lines] == []


@pytest.mark.parametrize("name", CONFIGS)
def test_a_config_means_what_it_did(name, project):
    assert_holds(load_config(name), CONFIGS[name], name)


def test_a_config_makes_a_node_for_each_of_its_sections(project):
    ids = {component.id for component in create_pipeline("binary.yaml").components}
    assert {"TableExampleGen", "SequenceWindower", "FilterMapper", "BatchNormalizer"} <= ids
    assert {"Oversampler", "Trainer", "Evaluator", "Pusher"} <= ids


def test_a_keras_model_with_our_layers_predicts_as_it_did():
    released = read_json(PRINTED / "keras.json")
    model = keras.models.load_model(STORED / "layers.keras")
    assert (type(model.layers[1]), type(model.layers[-1])) == (layers.Normalize, layers.Denormalize)
    assert_holds(model.get_layer("normalize").get_config(), released["options"])
    np.testing.assert_allclose(model(np.float32(released["input"])), released["output"], rtol=1e-5)


def test_tensorflow_alone_gets_the_released_metric_from_a_pushed_model():
    run = STORED / "project" / "output" / "forecast"
    model = tf.saved_model.load(str(run / "serving" / read_json(run / "pushed.json")["model"]))
    (records,) = read_records(ARTIFACTS / "SequenceWindower" / "examples" / "Split-eval")
    forecast = model.signatures["serving_default"](tf.constant(records))["forecast"]
    error = np.abs(forecast - [parse(record)["future_flow"] for record in records]).mean()
    assert error == pytest.approx(read_json(run / "report.json")["metrics"]["mae"]["value"], 1e-3)
