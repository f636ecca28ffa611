"""What each component and reader does with packed windows, and what stock ones do."""

import itertools
from pathlib import Path

import apache_beam as beam
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf.message import DecodeError
from tfx import v1 as tfx

import tfx_sequences as tfxs
from tests.support import packed, stock_pipelines
from tests.support.killing import killed_after
from tests.support.lab import LOCAL, bag, parse, write_records
from tests.support.machines import newest
from tfx_sequences._src.io import examples_folder
from tfx_sequences._src.packed.block import examples_at, witnesses_of

WINDOWS = {"sequence_key": "k", "length": 6, "features": "v", "label": "y", "horizon": 2}


def rows(count=60, keys="ab"):
    random = np.random.default_rng(0)
    return [
        {"k": key, "t": t, "v": float(np.float32(random.normal())), "y": int(t % 10 == 0)}
        for key in keys
        for t in range(count)
    ]


@pytest.fixture
def pair(lab):
    given = lab.artifact(rows())
    return [lab.window(given, **WINDOWS, packed=is_packed) for is_packed in (True, False)]


def stored_values(result, split="train", series="rows/v"):
    stretches = [record for file in result.files(split) for record in file[1:]]
    return [value for record in stretches for value in parse(record)[series] if value == value]


def size(result):
    return sum(path.stat().st_size for path in Path(result.examples.uri).glob("Split-*/*"))


def test_a_row_is_stored_once_for_its_history_and_its_target(lab):
    given = rows(900, "a")
    result = lab.window(given, length=200, horizon=50, features="v", targets="v", packed=True)
    assert result.report["rows_out"] == {"train": 651}
    assert stored_values(result) == [row["v"] for row in given]


def test_a_long_sequence_repeats_few_rows_and_stays_small_through_later_steps(lab):
    options = {**WINDOWS, "length": 300, "packed": True}
    windows = lab.window(rows(20_000, "a"), **options)
    assert 19_990 < len(stored_values(windows)) < 26_000
    normalized = lab.normalize(windows)
    balanced = lab.oversample(normalized, label="label", counts={1: 10**7})
    assert balanced.report["rows_out"]["train"] > 10**7
    assert size(balanced) < 1.2 * size(normalized) < 1.3 * size(windows)


def test_a_split_holds_no_row_that_its_windows_do_not_cover(lab):
    given = rows(keys="a")
    options = {"length": 3, "horizon": 2, "features": "v", "targets": "v", "shift": 10}
    result = lab.window(given, **options, split_at={"eval": 40}, packed=True)
    for split, starts in (("train", [0, 10, 20, 30]), ("eval", [40, 50])):
        covered = [row["v"] for start in starts for row in given[start : start + 5]]
        assert stored_values(result, split) == covered


def later_half(features):
    return {**features, "top": tf.reduce_max(features["v"], 1)}, features["window_end"] >= 30


@pytest.mark.parametrize(
    "step",
    [
        lambda lab, windows: lab.filter_map(windows, later_half),
        lambda lab, windows: lab.oversample(windows, label="label", method="smote"),
        lambda lab, windows: lab.oversample(windows, label="label", method="jitter"),
        lambda lab, windows: lab.window(
            windows, order_by="window_end", sequence_key="k", length=2, features="v"
        ),
    ],
)
def test_steps_that_must_change_whole_windows_write_plain_ones(lab, pair, step):
    found, expected = (step(lab, lab.normalize(windows)) for windows in pair)
    assert bag(found.rows()) == bag(expected.rows())
    assert found.report == expected.report
    assert found.examples.get_string_custom_property("file_format") == "tfrecords_gzip"


def test_repeats_may_be_fractions_and_very_many(lab, tiny_blocks):
    given = [{**row, "n": 500.0 if row["t"] == 20 else row["t"] % 4 / 2} for row in rows(30)]
    found, expected = (
        lab.oversample(
            lab.window(given, **WINDOWS, static_features="n", packed=is_packed),
            repeats="n",
            weight_feature="w",
        )
        for is_packed in (True, False)
    )
    assert packed.is_packed(found)
    assert bag(packed.windows(found)) == bag(expected.rows())
    assert found.report == expected.report


def test_the_same_windows_given_twice_count_twice(lab, pair):
    copy = lab.window(lab.artifact(rows(), span=1), **WINDOWS, packed=True)
    twice = lab.oversample([pair[0].examples, copy.examples], label="label")
    mixed = lab.oversample([pair[1].examples, copy.examples], label="label")
    assert (packed.is_packed(twice), packed.is_packed(mixed)) == (True, False)
    assert bag(packed.windows(twice)) == bag(mixed.rows())


def test_a_weight_cannot_replace_what_is_normalised_later(lab, pair):
    with pytest.raises(tfxs.DataError, match="weight_feature='v_scale' is cut from packed rows or"):
        lab.oversample(lab.normalize(pair[0]), label="label", weight_feature="v_scale")


def test_a_schema_is_checked_and_applied(lab, pair):
    def schema(name, kind, width):
        return f'feature {{ name: "{name}" type: {kind} shape {{ dim {{ size: {width} }} }} }}'

    assert packed.is_packed(lab.normalize(pair[0], schema=schema("v", "FLOAT", 6)))
    with pytest.raises(tfxs.DataError, match="'v' has 6 values, but the schema says 5"):
        lab.normalize(pair[0], schema=schema("v", "FLOAT", 5))
    cast = [lab.normalize(windows, schema=schema("label", "FLOAT", 1)) for windows in pair]
    assert bag(cast[0].rows()) == bag(cast[1].rows())
    with pytest.raises(tfxs.DataError, match="Give the schema to SequenceWindower"):
        lab.oversample(pair[0], label="label", schema=schema("label", "FLOAT", 1))


def test_read_examples_gives_what_it_gives_for_plain_windows(lab, pair):
    found, expected = (
        tfxs.data.read_examples(lab.normalize(w).examples.uri, "train") for w in pair
    )
    assert (found.element_spec, len(found)) == (expected.element_spec, len(expected))
    found, expected = (
        bag(
            {name: v.tolist() for name, v in example.items()}
            for example in some.as_numpy_iterator()
        )
        for some in (found, expected)
    )
    assert found == expected


def test_show_counts_and_prints_windows(pair, cli):
    shown = cli("show", pair[0].examples.uri, "--examples", "2")
    assert "train: 106 packed examples in 1 file" in shown
    assert ("example 2" in shown, "example 3" in shown, "rows/" in shown) == (True, False, False)


def test_the_beam_transforms_keep_windows_packed(lab, pair, tmp_path):
    with beam.Pipeline(argv=LOCAL) as pipeline:
        normalized = (
            pipeline
            | beam.Create(rows())
            | tfxs.beam.ToBlocks()
            | tfxs.beam.Window(order_by="t", **WINDOWS, packed=True)
            | tfxs.beam.Normalize(features="v")
        )
        _ = normalized | tfxs.beam.WriteExamples(tmp_path / "packed")
    with beam.Pipeline(argv=LOCAL) as pipeline:
        read = pipeline | tfxs.beam.ReadExamples(tmp_path / "packed")
        _ = (
            read
            | tfxs.beam.Oversample(label="label")
            | tfxs.beam.WriteExamples(tmp_path / "copies")
        )
    assert examples_folder.are_packed(examples_folder.find_split(str(tmp_path / "packed"), "train"))
    (table,) = examples_folder.read_tables(
        examples_folder.find_split(f"{tmp_path}/copies", "train")
    )
    expected = lab.oversample(lab.normalize(pair[1]), label="label")
    assert bag(table.to_dicts()) == bag(expected.rows())


def test_unpack_permutes_anew_and_refuses_other_records(lab, pair):
    shuffled = tfxs.data.unpack(packed.records(pair[0]), seed=1)
    first, second = (next(iter(shuffled))["window_end"].numpy().ravel().tolist() for _ in "12")
    assert first != second
    assert sorted(first) == sorted(second) == sorted(2 * list(range(5, 58)))
    for records in (packed.records(pair[1]), packed.records(pair[0]).batch(2)):
        with pytest.raises(tfxs.DataError, match=r"^unpack: the first element is not the header"):
            tfxs.data.unpack(records)
    mixed = packed.records(pair[0]).concatenate(packed.records(lab.normalize(pair[0])))
    with pytest.raises(tf.errors.InvalidArgumentError, match="the files differ in layout"):
        list(tfxs.data.unpack(mixed))
    with pytest.raises(tf.errors.InvalidArgumentError, match="is not packed"):
        list(tfxs.data.unpack(packed.records(pair[0]).concatenate(packed.records(pair[1]))))


def test_an_empty_split_gives_no_window(lab):
    options = {**WINDOWS, "split_at": {"eval": 99}, "allow_empty": True}
    windows = lab.window(rows(), **options, packed=True)
    assert list(tfxs.data.read_examples(windows.examples.uri, "eval")) == []
    with pytest.raises(tfxs.DataError, match="there are no records"):
        tfxs.data.unpack(packed.records(windows, "eval"))


@pytest.mark.parametrize("name", ["rows/v", "windows/label", "copies", "row_count", "last"])
def test_a_record_whose_parts_do_not_fit_is_refused(lab, pair, name):
    ((header, record),) = pair[0].files()
    stored = parse(record)
    stored[name] = [10**6, *stored[name][1:]] if name == "last" else stored[name][1:]
    (path,) = Path(pair[0].examples.uri).glob("Split-train/*")
    write_records(path, [header, stored])
    with pytest.raises(tfxs.DataError, match=f"{path.name}: .*packed windows"):
        tfxs.data.read_examples(pair[0].examples.uri, "train")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"format_version": 1', b'"format_version": 2', "is from a newer tfx-sequences"),
        (b'"length": 6', b'"length": six', "the header of its packed windows is damaged"),
    ],
)
def test_a_newer_or_damaged_header_is_refused_with_its_file(lab, pair, old, new, message):
    ((header, *stretches),) = pair[0].files()
    (path,) = Path(pair[0].examples.uri).glob("Split-train/*")
    write_records(path, [header.replace(old, new), *stretches])
    for read in (
        lambda: lab.normalize(pair[0]),
        lambda: tfxs.Recipe.load(pair[0].examples.uri).dataset(f"{path.parent}/*", 8),
    ):
        with pytest.raises(tfxs.DataError, match=f"{path.name}: .*{message}"):
            read()


def test_a_killed_writer_leaves_all_windows_or_nothing_that_can_be_read(lab, tmp_path):
    given = lab.artifact(rows())
    options = {**WINDOWS, "split_at": {"eval": 40}, "packed": True}
    whole, outcomes = lab.window(given, **options).report["rows_out"], set()

    def count(uri, split):
        try:
            return len(tfxs.data.read_examples(uri, split))
        except tfxs.DataError:
            return None

    for changes in itertools.count():
        with killed_after(changes) as struck:
            lab.window(given, **options, into=(uri := f"{tmp_path}/killed-{changes}"))
        outcomes.add((count(uri, "train"), count(uri, "eval")))
        if not struck.is_set():
            break
    assert outcomes == {(None, None), (whole["train"], whole["eval"])}


def imported(uri):
    properties = {"split_names": '["train"]'}
    return tfx.dsl.Importer(uri, tfx.types.standard_artifacts.Examples, properties=properties)


@pytest.mark.parametrize(
    "reader",
    [
        lambda windows: tfx.components.StatisticsGen(examples=windows),
        lambda windows: tfx.components.Evaluator(examples=windows),
        lambda windows: tfx.components.BulkInferrer(examples=windows),
        lambda windows: tfx.components.ExampleDiff(windows, windows, tfx.proto.ExampleDiffConfig()),
    ],
)
def test_a_pipeline_in_which_a_stock_component_reads_them_is_refused_at_once(reader):
    def build(last, **options):
        source = imported("rows")
        windower = tfxs.SequenceWindower(
            examples=source.outputs["result"], order_by="t", **WINDOWS, packed=True
        )
        normalizer = tfxs.BatchNormalizer(examples=windower.outputs["examples"], features="v")
        step = last(examples=normalizer.outputs["examples"], **options)
        nodes = [source, windower, normalizer, step, reader(step.outputs["examples"])]
        return tfx.dsl.Pipeline("theirs", "root", components=nodes)

    with pytest.raises(tfxs.OptionError, match=r"packed windows of Oversampler.*packed=False"):
        build(tfxs.Oversampler, label="label")
    assert len(build(tfxs.Oversampler, label="label", method="smote").components) == 5


def test_a_stock_trainer_reads_them_through_its_recipe(tmp_path):
    table = tfxs.TableExampleGen(input_base=str(tmp_path / "rows.csv"))
    (tmp_path / "rows.csv").write_text(
        "k,t,v,y\n" + "".join(f"a,{t},{t % 7},{t % 2}\n" for t in range(40))
    )
    windows = tfxs.SequenceWindower(
        examples=table.outputs["examples"],
        order_by="t",
        **WINDOWS,
        split_at={"eval": 30},
        packed=True,
    )
    trainer = tfx.components.Trainer(
        examples=windows.outputs["examples"], run_fn="examples.trainer.run_fn"
    )
    stock_pipelines.run(tmp_path, [table, windows, trainer])
    model = newest(tmp_path, "Trainer/model") / "Format-Serving"
    assert len(tfxs.Predictor(model).predict(tmp_path / "rows.csv")) == 1


def test_a_stock_executor_refuses_the_artifact_and_says_why(pair, tmp_path):
    statistics = tfx.types.standard_artifacts.ExampleStatistics()
    statistics.uri = str(tmp_path / "statistics")
    executor = tfx.components.StatisticsGen.EXECUTOR_SPEC.executor_class
    with pytest.raises(ValueError, match="pass packed=False to SequenceWindower"):
        executor(executor.Context(stock_pipelines.BEAM)).Do(
            {"examples": [pair[0].examples]}, {"statistics": [statistics]}, {}
        )


def test_no_parser_takes_the_files_for_plain_examples_even_without_their_metadata(pair, tmp_path):
    source = imported(pair[0].examples.uri)
    with pytest.raises(Exception, match="Unable to parse example"):
        stock_pipelines.run(
            tmp_path, [source, tfx.components.StatisticsGen(source.outputs["result"])]
        )
    with pytest.raises(tf.errors.InvalidArgumentError, match="Windows in this file are packed"):
        tf.io.parse_example(pair[0].records(), {"v": tf.io.VarLenFeature(tf.float32)})
    with pytest.raises(DecodeError):
        tf.train.Example.FromString(pair[0].records()[0])


def test_the_witnesses_of_many_features_are_few(lab):
    values = np.random.default_rng(0).normal(size=(1000, 100)).tolist()
    given = [{"t": t, **{f"v{n}": v for n, v in enumerate(row)}} for t, row in enumerate(values)]
    uri = lab.window(given, length=100, packed=True).examples.uri
    (block,) = examples_folder.read_all(examples_folder.find_split(uri, "train"))
    found = examples_at(block, witnesses_of(block, {}))
    assert found.rows < 40
    assert found["v7"].numpy().max() == np.float32(values)[:, 7].max()
