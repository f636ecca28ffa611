"""Examples folders that have lost files, were written twice, or have awkward names."""

import argparse
import contextlib
import json
import os
from pathlib import Path
from unittest import mock

import apache_beam as beam
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from tfx import v1 as tfx
from tfx.components.util.examples_utils import CUSTOM_SPLIT_PATTERN_PROPERTY_NAME

import tfx_sequences as tfxs
from tests.support.killing import Killed
from tests.support.lab import LOCAL, parse, read_records, series, write_records
from tests.support.stock_pipelines import rows, run
from tfx_sequences._src.beam import io
from tfx_sequences._src.engine.scratch import Scratch
from tfx_sequences._src.io import examples_folder, filesystem
from tfx_sequences.pipeline._src.cli import show

READERS = {
    "component": lambda lab, given: lab.normalize(given, allow_empty=True),
    "beam": lambda _, given: (
        beam.Pipeline(options=PipelineOptions(LOCAL)) | tfxs.beam.ReadExamples(given.uri)
    ),
    "data": lambda _, given: tfxs.data.read_examples(given.uri, "train"),
    "show": lambda _, given: show.main(argparse.Namespace(path=given.uri, examples=1)),
}


def artifact_with(lab, **names):
    """Each named file has one row."""
    given = lab.artifact({split: [] for split in names}, shards=0)
    for split, files in names.items():
        Path(given.uri, f"Split-{split}").mkdir(parents=True)
        for name in files:
            write_records(f"{given.uri}/Split-{split}/{name}", series([1.0]))
    return given


def times(uri, split="train"):
    tables = examples_folder.read_tables(examples_folder.find_split(str(uri), split))
    return sorted(row["t"][0] for table in tables for row in table.to_dicts())


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(
    ("left", "message"),
    [
        (["data_tfrecord-00001-of-00002.gz"], "data_tfrecord-00000-of-00002.gz is missing"),
        (["transformed_examples-00000-of-00002.gz"], "examples-00001-of-00002.gz is missing"),
        (["a-0-of-1", "b-1-of-3", "b-3-of-3"], "b-2-of-3 is missing"),
        ([], "Split-train has no files"),
    ],
)
def test_every_reader_misses_a_shard(lab, reader, left, message):
    whole = [
        f"{n}-0000{i}-of-00002.gz"
        for n in ("data_tfrecord", "transformed_examples")
        for i in (0, 1)
    ]
    with pytest.raises(tfxs.DataError, match=f"{message}.*Restore .* run the pipeline again"):
        READERS[reader](lab, artifact_with(lab, train=left, eval=whole))


def test_a_split_whose_folder_is_gone_is_missed(lab):
    with pytest.raises(tfxs.DataError, match=r"no folder for its split 'train'\. Restore"):
        lab.normalize(lab.artifact([], shards=0))


def test_a_sound_split_is_read_beside_a_damaged_one(lab):
    examples = tfxs.data.read_examples(artifact_with(lab, train=["a"], eval=[]).uri, "train")
    assert [example["t"] for example in examples] == [1]


@pytest.mark.parametrize(
    "names",
    [
        {"train": ["a-00001-of-00002", "a-00002-of-00002"]},
        {"train": ["a-00000-of-00002-5f", "a-00001-of-00002-c3"]},
        {"train": ["a-00000-of-00003", "a-00001-of-00003"], "eval": ["a-00002-of-00003"]},
    ],
)
def test_other_ways_to_number_shards_are_read(lab, names):
    assert len(lab.normalize(artifact_with(lab, **names)).rows()) == 2


def test_shards_that_are_dealt_among_the_splits_are_listed_once(tmp_path):
    for number in range(20):
        write_records(f"{tmp_path}/Split-{number % 2}/a-{number}-of-20", [])
    with mock.patch.object(filesystem, "files_under", wraps=filesystem.files_under) as listing:
        assert len(examples_folder.find_split(str(tmp_path), "0")) == 10
    assert listing.call_count == 2


def test_a_pattern_may_pick_some_shards_but_must_find_those(lab):
    given = artifact_with(lab, train=[f"data_tfrecord-0000{i}-of-00004.gz" for i in (0, 1, 3)])

    def picked(pattern):
        patterns = json.dumps({"train": pattern})
        given.set_string_custom_property(CUSTOM_SPLIT_PATTERN_PROPERTY_NAME, patterns)
        return len(lab.normalize(given).rows())

    assert picked("Split-train/*-0000[01]-of-*") == 2
    for pattern in (
        "Split-train/*-0000[12]-of-*",
        r"Split-train/*\.gz",
        "Split-train/*",
        "Split-train",
    ):
        with pytest.raises(tfxs.DataError, match=r"00002-of-00004\.gz is missing"):
            picked(pattern)
    with pytest.raises(tfxs.DataError, match="has no files"):
        picked("other/*")


@pytest.mark.parametrize(
    ("places", "read"),
    [
        (["A/examples/10", "A/examples/9"], [0]),
        (["A/examples/1", "B/examples/2", "A/examples/3"], [1, 2]),
        (["A/examples/1", "A/more_examples/1"], [0, 1]),
        (["T/examples/1/0", "T/examples/1/1", "T/examples/2/0", "T/examples/2/1"], [2, 3]),
        (["Custom/rows/1", "Custom/rows/2"], [1]),
        (["data/2023", "data/2024"], [0, 1]),
        (["imported/examples/2023", "imported/examples/2024"], [0, 1]),
    ],
)
def test_of_one_nodes_artifacts_for_a_span_the_newer_is_read(lab, places, read):
    Path(lab.root, "Custom", ".system").mkdir(parents=True)
    given = [lab.artifact(series([1.0], start=number)) for number in range(len(places))]
    for artifact, place in zip(given, places, strict=True):
        os.renames(artifact.uri, uri := f"{lab.root}/{place}")
        artifact.uri, artifact.is_external = uri, place.startswith("imported")
    assert lab.normalize(given).values("t") == [[number] for number in read]


def test_an_artifact_that_names_its_node_is_believed(lab):
    given = [lab.artifact(series([1.0], start=number)) for number in range(3)]
    for artifact, node, number in zip(given, "AAB", (7, 5, 1), strict=True):
        artifact.producer_component, artifact.id = node, number
    assert lab.normalize(given).values("t") == [[0], [2]]


def test_a_resolver_gives_a_rerun_once_and_the_advice_brings_a_shard_back(tmp_path, caplog):
    def source(last):
        (tmp_path / "a.csv").write_text("t,v\n" + "".join(f"{t},1\n" for t in range(last)))
        return tfxs.TableExampleGen(input_base=tmp_path / "a.csv")

    def normalizer(node):
        return tfxs.BatchNormalizer(examples=node.outputs["examples"], features=["v"])

    run(tmp_path, [source(2)])
    reader = source(3)
    resolver = tfx.dsl.Resolver(
        tfx.dsl.experimental.LatestArtifactStrategy,
        config={"desired_num_of_artifacts": 2},
        examples=tfx.dsl.Channel(reader.outputs["examples"].type, producer_component_id=reader.id),
    ).with_id("both")
    resolver.add_upstream_node(reader)
    run(tmp_path, [reader, resolver, normalizer(resolver)])
    assert len(rows(tmp_path, "BatchNormalizer", "rows")) == 3
    assert "examples/1 is not read" in caplog.text

    (artifact,) = [p for p in tmp_path.glob("artifacts/Table*/examples/*") if p.name != "1"]
    next(artifact.glob("Split-rows/*")).unlink()

    def run_again():
        reader = tfxs.TableExampleGen(input_base=tmp_path / "a.csv")
        return run(tmp_path, [reader, normalizer(reader)])

    with pytest.raises(tfxs.DataError, match="whole folder away"):
        run_again()
    artifact.rename(tmp_path / "away")
    assert run_again() >= {"TableExampleGen", "BatchNormalizer"}
    assert len(rows(tmp_path, "BatchNormalizer", "rows")) == 3


@contextlib.contextmanager
def interrupted(renames):
    """Lets so many shards move into their splits, and stops at the next."""
    rename, allowed = filesystem.rename, iter(range(renames))

    def stopping(source, target):
        if "Split-" in target and next(allowed, None) is None:
            raise Killed
        rename(source, target)

    with mock.patch.object(filesystem, "rename", stopping), pytest.raises(Killed):
        yield


@pytest.mark.parametrize("renames", range(4))
def test_write_examples_on_beam_ends_whole_when_its_last_step_is_retried(tmp_path, renames):
    uri = str(tmp_path)
    tfxs.data.write_examples({"train": series([1.0], start=99)}, uri)
    scratch = Scratch(examples_folder.new_scratch_folder(uri))
    splits = ["train", "train", "eval", "eval"]
    blocks = [tfxs.beam.Block.from_dicts([{"t": t}], split) for t, split in enumerate(splits)]
    shards = [shard for block in blocks for shard in io._write(block, scratch)]
    with interrupted(renames):
        io._commit(shards, scratch)
    for _ in range(2):  # A runner may also repeat a step that has succeeded.
        assert io._commit(shards[::-1], scratch) == {"train": 2, "eval": 2}
        assert (times(uri), times(uri, "eval")) == ([0, 1], [2, 3])
    assert sorted(os.listdir(uri)) == ["Split-eval", "Split-train"]


@pytest.mark.parametrize("writer", ["component", "data"])
def test_an_interrupted_writer_leaves_a_whole_split_and_can_run_again(
    lab, tiny_blocks, monkeypatch, writer
):
    monkeypatch.setattr("tfx_sequences._src.tf_data.examples._EXAMPLES_PER_FILE", 5)
    uri, given = lab.folder("output"), series([1.0] * 20)

    def write():
        if writer == "data":
            return tfxs.data.write_examples({"train": given}, uri)
        return lab.normalize(given, into=uri)

    with interrupted(1):
        write()
    assert times(uri) == list(range(1, 21))
    write()
    assert times(uri) == list(range(1, 21))


def test_a_shard_that_is_lost_before_it_moves_costs_no_old_data(tmp_path):
    tfxs.data.write_examples({"train": series([1.0])}, tmp_path)
    with pytest.raises(tfxs.DataError, match="was deleted before"):
        examples_folder.replace_splits(f"{tmp_path}/.scratch-1", {"train": ["no/a", "no/b"]})
    assert times(tmp_path) == [1]


def test_a_folder_whose_name_looks_like_a_pattern_is_read_and_written(beam_lab, tmp_path):
    beam_lab.root = root = tmp_path / "data[1]"
    windows = beam_lab.window(series([1.0, 2.0, 3.0]), length=2)
    assert windows.report["rows_out"] == {"train": 2}
    with beam.Pipeline(options=PipelineOptions(LOCAL)) as pipeline:
        blocks = pipeline | tfxs.beam.ReadExamples(windows.examples.uri)
        _ = blocks | tfxs.beam.WriteExamples(root / "a*")
    tfxs.data.write_examples({"train": tfxs.data.read_examples(root / "a*", "train")}, root / "b?")
    (root / "b?").rename(tmp_path / "plain")
    (records,) = read_records(tmp_path / "plain" / "Split-train")
    assert sorted(parse(record)["v"] for record in records) == [[1, 2], [2, 3]]


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("place", ["Split-train/caf\udce9", "Split-train/caf\udce9/a"])
def test_a_name_that_is_not_utf8_is_named(lab, reader, place):
    given = lab.artifact(series([1.0]))
    os.renames(f"{given.uri}/Split-train/part-0.gz", f"{given.uri}/{place}")
    with pytest.raises(tfxs.DataError, match=r"caf\\xe9(/a)?: the name is not UTF-8"):
        READERS[reader](lab, given)


def test_a_folder_whose_own_name_is_not_utf8_is_named(tmp_path):
    (tmp_path / "Split-caf\udce9").mkdir()
    with pytest.raises(tfxs.DataError, match=r"Split-caf\\xe9: the name is not UTF-8"):
        tfxs.data.read_examples(tmp_path, "train")
    with pytest.raises(tfxs.DataError, match=r"caf\\xe9: the name is not UTF-8"):
        tfxs.data.write_examples({"train": []}, tmp_path / "caf\udce9")
    with pytest.raises(tfxs.DataError, match=r"caf\\xe9: the name is not UTF-8"):
        tfxs.data.read_examples(tmp_path / "caf\udce9", "train")
