"""A file that is divided among workers gives the rows, figures and errors that it gives whole."""

import gzip
import io
import json
import os
import tempfile
from pathlib import Path
from unittest import mock

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

import tfx_sequences as tfxs
from tests.support.lab import bag
from tfx_sequences._src.engine import memory
from tfx_sequences._src.engine.in_process import run_stages
from tfx_sequences._src.engine.stages import Each
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.tables.discovery import find_tables
from tfx_sequences._src.tables.portions import portions_of
from tfx_sequences._src.tables.readers import delimited
from tfx_sequences._src.transforms.read import TableReading


def groups_of(path, most, options):
    (file,), _ = find_tables(str(path), "rows")
    portions = portions_of(file, os.path.getsize(path), options, most)
    return [[portion] for portion in portions or [file]]


def read(groups, options, block=1 << 20):
    """Each row's line, all rows and the report; or else the error's message."""
    reading, lines = TableReading(options), []
    reading.sizes = memory.Sizes(block=block)

    def noting_lines(parts):
        lines.extend(line for _, cells in parts for line in cells.lines.tolist())
        yield parts

    first = [*reading.before_reading(groups), Each(reading.read), Each(noting_lines)]
    try:
        blocks, counters = run_stages(groups, [*first, *reading.stages()])
        report = reading.report(counters, ["rows"])
    except tfxs.DataError as error:
        return str(error)
    return lines, [row for block in blocks for row in block.to_dicts()], report


def whole_and_divided(name, content, most, block=1 << 20, **given):
    options = TableOptions.model_construct(**given)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, name)).write_bytes(content)
        whole = read(groups_of(path, len(content), options), options, block)
        return whole, read(groups_of(path, most, options), options, block)


def quoted(text):
    return '"' + text.replace('"', '""') + '"'


NOTES = st.text('a,"\n#é ', max_size=12).map(lambda text: f"x{text}x")
ENDS = st.sampled_from(["\n", "\r\n", "\r"])
ENCODINGS = st.sampled_from(["utf-8", "utf-8-sig", "cp1252"])
SIZES = st.integers(4, 40)


@given(st.lists(NOTES, min_size=1, max_size=8), st.integers(0, 2), ENDS, ENCODINGS, SIZES)
def test_a_divided_csv_gives_what_pandas_reads(notes, titles, end, encoding, most):
    rows = "".join(f'{i},{quoted(note)}\n#,"{i}\n' for i, note in enumerate(notes))
    text = "A title\n" * titles + "i,note\n" + rows
    content = text.replace("\n", end).encode(encoding)
    options = {"comment": "#", "skip_rows": titles}
    whole, divided = whole_and_divided("a.csv", content, most, **options)
    if "Pass encoding" in whole:
        assert encoding == "cp1252"
        whole, divided = whole_and_divided("a.csv", content, most, encoding=encoding, **options)
    assert divided == whole
    frame = pd.read_csv(io.StringIO(text), comment="#", skiprows=titles)
    assert divided[1] == [{"i": [i], "note": [note.encode()]} for i, note in frame.values]


GOOD_LINES = st.sampled_from(
    [
        "1,a",
        '2,"b\nc"',
        '3,5" nail',
        '4,""',
        '5,"""\n"""',
        "",
        " ",
        "i,v",
        '#"',
        '\ufeff"6","\n"',
        "7,é",
    ]
)
BAD_LINES = st.sampled_from(
    ["8", "8,a,b", '8,"open', '8,"a\nb"c', "8," + "a" * 60, "x,a", "8,\udcff"]
)


@given(st.lists(GOOD_LINES, max_size=12), st.data(), ENDS, SIZES, st.sampled_from([50, 999]))
@settings(max_examples=settings.default.max_examples * 2)
def test_a_divided_csv_gives_the_same_error(lines, data, end, most, block):
    if fault := data.draw(st.none() | BAD_LINES):
        lines.insert(data.draw(st.integers(0, len(lines))), fault)
    content = "\n".join(["i,v", "0,", "0,", *lines]).replace("\n", end)
    options = {"comment": "#", "max_record_bytes": 50, "column_types": {"i": "int"}}
    content = content.encode(errors="surrogateescape")
    with mock.patch.object(delimited, "_SAMPLE_LINES", 3):  # The fault is to lie beyond these.
        whole, divided = whole_and_divided("a.csv", content, most, block, **options)
    assert divided == whole


JSON_LINES = st.sampled_from(
    ['{"a": 1}', '{"a": 2.5, "b": "é"}', '{"c": {"d": [1, 2]}}', "", "// note", '{"a": }', "[1]"]
)


@given(st.lists(JSON_LINES, min_size=1, max_size=10), st.integers(0, 3), ENDS, ENCODINGS, SIZES)
def test_divided_json_lines_give_the_same_rows_or_error(lines, skip, end, encoding, most):
    content = end.join(lines).encode(encoding)
    whole, divided = whole_and_divided("a.jsonl", content, most, comment="//", skip_rows=skip)
    assert divided == whole


@pytest.mark.parametrize("types", [{}, {"v": "int"}])
def test_a_divided_parquet_file_keeps_its_index_and_its_row_numbers(types):
    times = pd.date_range("2024-01-01", periods=20)
    frame = pd.DataFrame({"t": times, "v": [*range(19), 0.5]}, pd.RangeIndex(5, 45, 2, name="k"))
    file = io.BytesIO()
    options = {"row_group_size": 3, "use_deprecated_int96_timestamps": True}
    parquet.write_table(pa.Table.from_pandas(frame), file, **options)
    whole, divided = whole_and_divided("a.parquet", file.getvalue(), 1500, column_types=types)
    assert divided == whole
    if types:
        assert "row 20, column 'v'" in divided
    else:
        assert [(*row["k"], *row["v"]) for row in divided[1]] == list(frame["v"].items())


TEXT = "i,v\n" + "".join(f'{i},"a\nb"\n' for i in range(200))


@pytest.mark.parametrize(
    ("name", "content", "options", "expected"),
    [
        ("a.csv", TEXT.encode(), {}, 19),
        ("a.csv", TEXT.encode(), {"encoding": "cp1251"}, 19),
        ("a.csv", TEXT.encode(), {"encoding": "shift_jis"}, 1),
        ("a.csv", TEXT.encode("utf-16"), {}, 1),
        ("a.csv", gzip.compress(TEXT.encode(), mtime=0), {}, 1),
        ("a.jsonl", b'{"v": 123}\n' * 100, {}, 11),
        ("a.jsonl", b'{"v": 123}\n' * 100, {"unpivot": {"keep": []}}, 1),
    ],
)
def test_only_what_can_be_divided_safely_is(tmp_path, name, content, options, expected):
    (path := tmp_path / name).write_bytes(content)
    groups = groups_of(path, 100, TableOptions.parse(options))
    stages = TableReading(TableOptions.parse(options)).before_reading(groups)
    cut = [source for group in run_stages(groups, stages)[0] for source in group]
    assert sum(getattr(source, "extent", "all") is not None for source in cut) == expected


def test_the_first_of_several_faults_is_reported(tmp_path):
    (path := tmp_path / "a.csv").write_text(TEXT + "1,2,3\n" * 30)
    backwards = groups_of(path, 100, TableOptions())[::-1]
    assert "line 402, column 3" in read(backwards, TableOptions())


def test_a_file_that_changes_after_it_was_divided_is_refused(tmp_path):
    (path := tmp_path / "a.csv").write_text(TEXT)
    os.utime(path, (0, 0))
    groups = groups_of(path, 100, TableOptions())
    cut, _ = run_stages(groups, (reading := TableReading(TableOptions())).before_reading(groups))
    path.write_text(TEXT.replace("a", "c"))
    for late in (groups, cut, cut[1:]):
        assert "a.csv: it changed while it was read" in read(late, reading.options)


def test_on_beam_the_portions_count_as_one_file(beam_lab, monkeypatch):
    monkeypatch.setattr(memory, "SIZES", memory.Sizes(block=600))
    lines = "".join(json.dumps({"i": i, "v": "c"}) + "\n" for i in range(100))
    result = beam_lab.tables({"a.csv": TEXT, "b.jsonl": lines, "c.csv": "i,v\n1,d\n"})
    expected = [(range(200), "a\nb"), (range(100), "c"), ([1], "d")]
    assert bag(result.rows("rows")) == bag({"i": [i], "v": [v]} for r, v in expected for i in r)
    assert result.report["figures"]["files"] == 3
