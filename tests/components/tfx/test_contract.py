"""What every component promises. Beam runs only where it could make a difference."""

import gzip
import hashlib
import html
import logging
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import parquet
from tfx import types
from tfx.types import standard_artifacts

import tfx_sequences as tfxs
from tests.support import ROOT
from tests.support.lab import LOCAL, Lab, bag, serialize, series, write_records

HOSTILE = "<script>alert(1)</script>"
ROWS = series([1.0, 3.0], y=HOSTILE)


def unchanged(batch):
    return batch, True


# With these options, each gives one example for each row.
OPTIONS = {
    tfxs.SequenceWindower: {"order_by": "t", "length": 1, "sequence_key": "y"},
    tfxs.Regridder: {"order_by": "t", "step": 1, "sequence_key": "y"},
    tfxs.Joiner: {"on": "t", "other": [{"t": t, "w": 2} for t in range(9)]},
    tfxs.BatchNormalizer: {"features": ["v"]},
    tfxs.Oversampler: {"label": "y"},
    tfxs.FilterMapper: {"fn": f"{__name__}.unchanged"},
}
ALL = [*OPTIONS, tfxs.TableExampleGen]


@pytest.fixture(params=OPTIONS, ids=lambda kind: kind.__name__)
def run(request, lab):
    def run(data, **options):
        return lab.run(request.param, data, **OPTIONS[request.param], **options)

    run.kind, run.name = request.param, request.param.__name__
    return run


@pytest.fixture(params=ALL, ids=lambda kind: kind.__name__)
def run_any(request, lab):
    def run(rows, **options):
        if request.param is not tfxs.TableExampleGen:
            return lab.run(request.param, rows, **OPTIONS[request.param], **options)
        text = "t,v\n" + "".join(f"{r['t']},{r['v']}\n" for r in rows)
        return lab.tables(
            text, input_config={"splits": [{"name": "train", "pattern": "*"}]}, **options
        )

    run.name = request.param.__name__
    return run


def test_the_output_is_described_as_stock_components_expect(run_any):
    examples = run_any(ROWS, beam=LOCAL).examples
    assert examples.split_names == '["train"]'
    assert examples.get_string_custom_property("payload_format") == "FORMAT_TF_EXAMPLE"
    files = [str(p.relative_to(examples.uri)) for p in Path(examples.uri).rglob("*")]
    assert sorted(files) == [
        "Split-train",
        "Split-train/data_tfrecord-00000-of-00001.gz",
        "recipe.json",
    ]


def test_the_report_has_its_documented_keys(run_any, caplog):
    with caplog.at_level(logging.INFO, "tfx_sequences"):
        result = run_any(ROWS)
    report = result.report
    assert (report["format_version"], report["component"]) == (1, run_any.name)
    assert report["rows_in"] == report["rows_out"] == {"train": 2}
    assert report["options"]["allow_empty"] is False
    assert f"{run_any.name}: 2 in; out: train 2; dropped nothing." in caplog.messages
    documented = (ROOT / "docs/reference/reports.md").read_text()
    assert [key for key in [*report, *report["figures"]] if f"`{key}`" not in documented] == []


def adds_a_feature(batch):
    return {**batch, HOSTILE: batch["v"]}, True


@pytest.mark.parametrize(
    "run",
    [
        lambda lab: lab.tables(f"t,{HOSTILE}\n1,\n"),
        lambda lab: lab.window(ROWS, length=1, sequence_key="y"),
        lambda lab: lab.run(tfxs.Regridder, [{"t": 1, HOSTILE: 1}], order_by="t", step=1),
        lambda lab: lab.join(ROWS, [{"t": 1, HOSTILE: 1}], on="t"),
        lambda lab: lab.normalize([{HOSTILE: [1.0, 2.0]}], features=[HOSTILE]),
        lambda lab: lab.filter_map(ROWS, adds_a_feature),
        lambda lab: lab.oversample(ROWS, label="y"),
    ],
    ids=[
        "TableExampleGen",
        "SequenceWindower",
        "Regridder",
        "Joiner",
        "BatchNormalizer",
        "FilterMapper",
        "Oversampler",
    ],
)
def test_the_page_shows_users_text_as_text_and_fetches_nothing(run, lab):
    page = run(lab).html
    assert html.escape(HOSTILE) in page
    assert "<script" not in page
    assert "http" not in page


def test_empty_input_is_an_error_unless_it_is_allowed(run_any):
    with pytest.raises(tfxs.DataError, match=f"^{run_any.name}: split 'train' .* no rows"):
        run_any([])
    assert run_any([], allow_empty=True).files() == [[]]


def test_splits_are_kept_and_inputs_are_not_changed(run, lab):
    def digests():
        return {p: hashlib.sha256(p.read_bytes()).digest() for p in Path(given.uri).rglob("*.gz")}

    given = lab.artifact({"train": ROWS, "eval": series([1.0], start=9, y=HOSTILE)})
    before, result = digests(), run(given)
    assert {split: len(result.rows(split)) for split in result.splits} == {"train": 2, "eval": 1}
    assert digests() == before


def test_of_each_span_the_newest_version_is_read(run, lab):
    given = [
        lab.artifact(series([1.0] * count, start=10 * span, y="a"), span=span, version=version)
        for span, version, count in ((7, 1, 1), (7, 0, 2), (3, 5, 4))
    ]
    given[2].mlmd_artifact.custom_properties.clear()
    given[2].span, given[2].version = 3, 5
    result = run(given)
    examples = result.examples
    assert (len(result.rows()), examples.span, examples.version) == (5, 7, 1)
    assert [examples.get_int_custom_property(name) for name in ("span", "version")] == [7, 1]


def test_every_stored_form_gives_the_same_examples(run, lab):
    columns = lab.artifact([], shards=0, payload="FORMAT_PARQUET")
    Path(columns.uri, "Split-train").mkdir(parents=True)
    table = pa.table({"t": [1, 2], "v": [[1.0], [3.0]], "y": [HOSTILE] * 2})
    parquet.write_table(table, f"{columns.uri}/Split-train/data.parquet")
    expected = bag(run(ROWS).rows())
    for given in (lab.artifact(ROWS, suffix=""), lab.artifact(ROWS, prefix="", shards=3), columns):
        assert bag(run(given).rows()) == expected


def test_paths_go_through_tensorflows_file_systems(run, tmp_path):
    remote = Lab(f"ram://{tmp_path.name}", LOCAL if run.kind is tfxs.SequenceWindower else None)
    result = remote.run(run.kind, ROWS, **OPTIONS[run.kind])
    assert (len(result.rows()), result.report["rows_out"]) == (2, {"train": 2})


@pytest.mark.parametrize("tiny", [False, True])
def test_a_feature_with_two_types_is_an_error_however_it_is_sharded(run, lab, request, tiny):
    if tiny:
        request.getfixturevalue("tiny_blocks")
    given = lab.artifact(series([1.0] * 20 + [1], y="a"), shards=21)
    with pytest.raises(tfxs.DataError, match="'v' has two types"):
        run(given)
    assert len(run(given, schema='feature {name: "v" type: FLOAT shape {}}').rows()) == 21


def test_other_payloads_are_refused_by_name(run, lab):
    payload = "FORMAT_PROTO" if run.kind is tfxs.Oversampler else "FORMAT_TF_SEQUENCE_EXAMPLE"
    with pytest.raises(tfxs.DataError, match=r"holds (SequenceExample|FORMAT_PROTO)"):
        run(lab.artifact(ROWS, payload=payload))


def flip(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


SEQUENCE_EXAMPLE = serialize(ROWS[0]) + b"\x12\x05\n\x03\n\x01x"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-3], "cut off inside record 2"),
        (lambda data: gzip.compress(data)[:-4], "gzip stream is cut off"),
        (lambda data: b"", "cut off: it has no bytes"),
        (lambda data: flip(data, 20), "record 1 has a bad checksum"),
        (lambda data: flip(data, 5), "length of record 1 has a bad checksum"),
        (b"plain text", "not a tf.Example"),
        (SEQUENCE_EXAMPLE, "it is a SequenceExample"),
    ],
)
def test_a_damaged_file_fails_with_its_name_and_leaves_no_output(run, lab, damage, message):
    given = lab.artifact(ROWS, suffix="")
    good, bad = (Path(given.uri, "Split-train", name) for name in ("part-0", "bad.gz"))
    if callable(damage):
        bad.write_bytes(damage(good.read_bytes()))
    else:
        write_records(bad, [ROWS[0], damage])
    with pytest.raises(tfxs.DataError, match=f"^{run.name}: {bad}: .*{message}"):
        run(given, into=(output := lab.folder("output")))
    assert list(Path(output).glob("*")) == []


def test_on_beam_an_error_arrives_unwrapped_and_leaves_no_output(lab):
    given, output = lab.artifact([ROWS[0], b"plain text"]), lab.folder("output")
    with pytest.raises(tfxs.DataError, match=r"^BatchNormalizer: .*not a tf.Example") as caught:
        lab.normalize(given, into=output, beam=LOCAL)
    assert "while running" not in str(caught.value)
    assert list(Path(output).iterdir()) == []


def test_on_beam_an_input_without_rows_gives_an_empty_split(beam_lab):
    options = {**OPTIONS[tfxs.SequenceWindower], "allow_empty": True}
    assert beam_lab.window([], **options).files() == [[]]


def test_a_record_above_the_limit_is_refused(run):
    with pytest.raises(tfxs.DataError, match="raise max_record_bytes"):
        run(ROWS, max_record_bytes=10)


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        (tfxs.SequenceWindower, {"lenght": 3}, "no option 'lenght'. Did you mean 'length'"),
        (tfxs.SequenceWindower, {"length": 0}, "length=0: should be greater"),
        (tfxs.SequenceWindower, {"length": True}, "length=True: should be a number"),
        (
            tfxs.SequenceWindower,
            {"align": "middle"},
            "align='middle': should be 'start', 'end' or 'clock'",
        ),
        (tfxs.SequenceWindower, {"max_gap": "soon"}, "max_gap='soon': should be a positive"),
        (
            tfxs.SequenceWindower,
            {"horizon": 2},
            "horizon=2 has an effect only with targets or label",
        ),
        (tfxs.SequenceWindower, {"targets": ["v"]}, "only with a horizon"),
        (tfxs.SequenceWindower, {"split_at": {"../x": 1}}, "should name splits with letters"),
        (tfxs.SequenceWindower, {"split_at": {"a": 1}, "split_by_sequence": {"a": 1}}, "not both"),
        (tfxs.SequenceWindower, {"features": ["y"]}, "'y' is taken twice"),
        (tfxs.BatchNormalizer, {"center": "median", "scope": "batch"}, "not available"),
        (tfxs.BatchNormalizer, {"batch_key": "k"}, 'only with scope="batch"'),
        (tfxs.Oversampler, {"ratio": 1.5}, "ratio=1.5"),
        (tfxs.Oversampler, {"repeats": "n"}, "either label or repeats"),
        (tfxs.Oversampler, {"ratio": 0.5, "counts": {0: 1}}, "ratio=0.5 has an effect only"),
        (tfxs.Oversampler, {"examples": "path"}, "examples should be a channel of Examples"),
        (tfxs.FilterMapper, {"fn": "no.such.function"}, "cannot import 'no.such.function'"),
        (tfxs.FilterMapper, {"fn": None, "module_file": "no.py"}, "no.py: there is no such file"),
        (tfxs.TableExampleGen, {"delimiter": "ab"}, "delimiter='ab'"),
        (tfxs.TableExampleGen, {"input_config": {"split": []}}, "should be a Input proto"),
    ],
)
def test_a_wrong_option_is_refused_by_the_constructor(kind, options, message):
    given = (
        {"examples": types.Channel(type=standard_artifacts.Examples)}
        if kind in OPTIONS
        else {"input_base": "x"}
    )
    with pytest.raises(tfxs.Error, match=f"^{kind.__name__}: .*{message}"):
        kind(**{**given, **OPTIONS.get(kind, {}), **options})
