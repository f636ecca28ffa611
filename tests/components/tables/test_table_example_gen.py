"""A table as people save it gives the same examples as a clean one, or an error that says why."""

import ast
import csv
import datetime
import gzip
import io
import json
import re

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

import tfx_sequences as tfxs
from tests.support.lab import bag, rows_of
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.tables.readers.delimited import read_delimited
from tfx_sequences._src.tables.readers.lines import LineReader

CLEAN = """\
site,time,temp,count,ok,code
Zürich,2024-03-04T05:00:00Z,1234.5,1200,true,007
Köln,2024-03-25T17:30:00Z,-0.25,3,false,010
Köln,2024-12-01T00:00:00Z,,,true,123
"""
EXPECTED = [
    *rows_of(
        "site time temp count ok code",
        (["Zürich"], ["2024-03-04T05:00:00Z"], [1234.5], [1200], [1], ["007"]),
        (["Köln"], ["2024-03-25T17:30:00Z"], [-0.25], [3], [0], ["010"]),
    ),
    {"site": ["Köln"], "time": ["2024-12-01T00:00:00Z"], "ok": [1], "code": ["123"]},
]
HEADER, *LINES = CLEAN.splitlines(keepends=True)
SEMICOLONS = CLEAN.replace(",", ";")
TIMES = ["2024-03-04T05:00:00Z", "2024-03-25T17:30:00Z", "2024-12-01T00:00:00Z"]


def with_times(*spellings):
    text = CLEAN
    for clean, spelt in zip(TIMES, spellings, strict=True):
        text = text.replace(clean, spelt)
    return text


def as_parquet(columns):
    file = io.BytesIO()
    parquet.write_table(pa.table(columns), file)
    return file.getvalue()


def reversed_columns(text):
    return "".join(",".join(line.split(",")[::-1]) + "\n" for line in text.splitlines())


SAVED = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": {"a.tsv": CLEAN.replace(",", "\t")},
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "points for thousands": SEMICOLONS.replace(".", ",")
    .replace("1234", "1.234")
    .replace("1200", "1.200"),
    "commas for thousands": CLEAN.replace("1234.5", '"1,234.5"').replace("1200", '"1,200"'),
    "spaces for thousands": SEMICOLONS.replace(".", ",")
    .replace("1234", "1\xa0234")
    .replace("1200", "1 200"),
    "apostrophes for thousands": CLEAN.replace("1234", "1'234").replace("1200", "1'200"),
    "signs and powers": CLEAN.replace("1234.5", "+1.2345E+03").replace("-0.25", "\u2212.25"),
    "negatives in brackets": CLEAN.replace("-0.25", "(0.25)"),
    "trailing minus": CLEAN.replace("-0.25", "0.25-"),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "Excel's Unicode text": {
        "a.txt": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16")
    },
    "Windows-1252": CLEAN.encode("cp1252"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "title": "Weather report\nExported 2024-12-02, by the office\n\n" + CLEAN,
    "padded title": "Weather report,,,,,\nStation,7,,,,\n,,,,,\n" + CLEAN,
    "separator hint": "sep=;\n" + SEMICOLONS,
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,,,,\n  \n"),
    "spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "spaces before quotes": CLEAN.replace(",007", ', "007"'),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "trailing delimiters in the data": HEADER + "".join(LINES).replace("\n", ",\n"),
    "joined files": HEADER + LINES[0] + HEADER + LINES[1] + LINES[2],
    "gzip": {"a.csv.gz": gzip.compress(CLEAN.encode(), mtime=0)},
    "capitals in the extension": {"A.CSV.GZ": gzip.compress(CLEAN.encode(), mtime=0)},
    "columns in another order": {
        "a.csv": HEADER + LINES[0],
        "b/c.csv": reversed_columns(HEADER + LINES[1] + LINES[2]),
    },
    "files saved differently": {
        "a.csv": (HEADER + LINES[0]).replace(",", ";").replace(".", ",").encode("cp1252"),
        "b.csv": HEADER + LINES[1] + LINES[2],
        "empty.csv": "",
        "header.csv": HEADER,
    },
    **{
        f"missing as {word}": CLEAN.replace(",,,", f",{word},{word},")
        for word in ("NA", "n/a", "NULL", "None", "NaN", "#N/A", "-", "?")
    },
    **{
        f"booleans as {yes}": CLEAN.replace("true", yes).replace("false", no)
        for yes, no in (("TRUE", "FALSE"), ("Yes", "No"), ("y", "n"), ("T", "F"), ("1", "0"))
    },
    "times with a space": with_times("2024-03-04 05:00", "2024-03-25 17:30:00.000", "2024-12-01"),
    "times with offsets": with_times(
        "2024-03-04T06:00+01:00", "2024-03-25 12:30:00 -0500", "2024-12-01 00:00:00 UTC"
    ),
    "day first": with_times("04/03/2024 05:00", "25/03/2024 17:30", "01/12/2024 00:00"),
    "month first": with_times("3/4/24 5:00 AM", "3/25/24 5:30 PM", "12/1/24 12:00 AM"),
    "dotted dates": with_times("04.03.2024 05:00", "25.03.2024 17:30", "1.12.2024"),
    "slashed dates": with_times("2024/3/4 5:00", "2024/03/25 17:30", "2024/12/01"),
    "named months": with_times("4 Mar 2024 05:00", '"March 25, 2024 5:30 pm"', "01-DEC-24"),
    "compact times": with_times(
        "20240304T050000Z", "20240325T1730", '"Sun, 01 Dec 2024 00:00:00 GMT"'
    ),
    "JSON Lines": {
        "a.jsonl": "\n\n".join(json.dumps({k: v[0] for k, v in row.items()}) for row in EXPECTED)
    },
    "Parquet": {
        "a.parquet": as_parquet(
            {
                "site": pa.array(["Zürich", "Köln", "Köln"]).dictionary_encode(),
                "time": [datetime.datetime.fromisoformat(time[:-1]) for time in TIMES],
                "temp": [1234.5, -0.25, None],
                "count": pa.array([1200, 3, None], pa.int32()),
                "ok": [True, False, True],
                "code": ["007", "010", "123"],
            }
        )
    },
}


@pytest.mark.parametrize("form", SAVED)
def test_a_saved_form_gives_the_clean_result(lab, form):
    assert bag(lab.tables(SAVED[form]).rows("rows")) == bag(EXPECTED)


def column(lab, *values, name="v", **options):
    text = f"i,{name}\n" + "".join(f"{i},{value}\n" for i, value in enumerate(values))
    rows = sorted(lab.tables(text, **options).rows("rows"), key=lambda row: row["i"])
    return [row.get(name, [None])[0] for row in rows]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["9007199254740993", "NA"], [9007199254740993, None]),
        (["9223372036854775807", "-9223372036854775808"], [2**63 - 1, -(2**63)]),
        (["9223372036854775808", "1"], ["9223372036854775808", "1"]),
        (["12345678901234567890123", "1"], ["12345678901234567890123", "1"]),
        (["1700000001.0", "1.700000002e9"], [1700000001, 1700000002]),
        (["1.0", "2.0"], [1.0, 2.0]),
        (["1.250", "2.500"], [1.25, 2.5]),
        (["inf", "-1e3"], [float("inf"), -1000.0]),
        (["F", "F"], ["F", "F"]),
        (['"two\r\nlines, ""quoted"""', '5" nail'], ['two\nlines, "quoted"', '5" nail']),
        (
            ["2024-01-01T00:00:00.120Z", "2024-01-01 00:00:10"],
            ["2024-01-01T00:00:00.12Z", "2024-01-01T00:00:10Z"],
        ),
    ],
)
def test_values_survive(lab, values, expected):
    found = column(lab, *values)
    assert (found, list(map(type, found))) == (expected, list(map(type, expected)))


def test_epoch_times_with_fractions_become_exact_times(lab):
    expected = ["2023-11-14T22:13:20.123456Z", "2023-11-14T22:13:21Z"]
    assert column(lab, "1700000000.123456", "1700000001", name="timestamp") == expected
    assert (
        column(lab, "1700000000123.456", "1700000001000", column_types={"v": "epoch_ms"})
        == expected
    )


@pytest.mark.parametrize(("late", "first"), [("2.5", 0.0), ("oops", "0"), ("007", "0")])
def test_a_type_that_changes_late_applies_to_the_whole_column(lab, tiny_blocks, late, first):
    found = column(lab, *range(60), late)
    assert (found[0], type(found[0]), len(found)) == (first, type(first), 61)


def test_the_report_says_which_cell_made_a_column_text(lab):
    note = lab.tables("a,b\n1,2\n2,3\n3,oops\n").report["figures"]["text_because"]["b"]
    assert "a.csv, line 4, column 'b': 'oops'" in note


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "a,d\n1,01/01/2024\n2,03/04/2024\n",
            r"a.csv, line 3, column 'd': '03/04/2024'.*day_first",
        ),
        ("a,d\n1,13/01/2024\n2,01/14/2024\n", r"line 3, column 'd'.*month first.*line 2"),
        ("a,d\n1,2024-02-28\n2,2024-02-30\n", r"line 3, column 'd': '2024-02-30' is not a date"),
        ("a;n\n1;1.234\n2;5\n", r"line 2, column 'n': '1.234'.*decimal="),
        ('a,n\n1,"1,234"\n', r"line 2, column 'n': '1,234'.*decimal="),
        ("a;n\n1;1.5\n2;2,5\n", r"line 3, column 'n'.*decimal comma"),
        ("a,n\n1,1700000000.25\n", r"line 2, column 'n'.*looks like a time.*epoch_s"),
        ("a,id\n1,123456789\n2,1.5\n", r"line 2, column 'id'.*rounded.*column_types"),
        ("a,n\n1,1e60\n", r"line 2, column 'n'.*within float32"),
        (
            'T\n\na,b\n1,"x\ny"\n \n2,z\n3,z,z\n4,z\n5,z\n',
            r"a.csv, line 8, column 3: the row has 3 cells",
        ),
        ("a,b,c\n1,2,3\n4,5,6\n7,8", r"line 4, column 3: the row has 2 cells instead of 3"),
        ('a,b\n1,x\n2,"open\n3,y\n4,z\n', r"a.csv, line 3: a quote is opened"),
        ('T\n\na,b,d\n1,"x\ny",2024-01-01\n \n\n2,z,2024-13-01\n', r"line 8, column 'd'"),
        ("1,2.5\n2,3.5\n", r"line 1 looks like data.*column_names"),
        ("t,v\n,kg\n1,2.5\n2,3.5\n3,1.5\n", r"lines 1 and 2 both look like a header"),
        ("Report, March\n\nsite,v\nA,1\nB,2\nC,3\n", r"lines 1 and 3 both look like a header"),
        ('v,w\n21.375,"1,2"\n', r"line 2, column 'v': '21.375'.*decimal="),
        ("d\n24/03/15\n24/03/16\n", r"line 2, column 'd'.*year first"),
        ("t,v\nSensor,101\n2024-01-01,2\n", r"lines 1 and 2 both look like a header"),
        ("t,v\n1,2\nt,w\n2,3\n", r"line 3 looks like a header"),
        ("t,a,b\n" + "1,2,3\n" * 200 + "Zeit,x,y\n4,5,6\n", r"line 202 looks like a header"),
        ("site,v\na,1\nv,site\n2,b\n", r"line 3 looks like a header"),
        ("from,to\na,b\nTo,From\nc,d\n", r"line 3 looks like a header"),
        ("t,a,b\n1,2,3\nSource: ours,,\n", r"line 3 looks like a header.*comment"),
        ("a,a\n1,2\n", r"a.csv: line 1 names two columns 'a'"),
        ("a,b\nü,1\n".encode() + b"\xff,2\n", r"a.csv: line 3 is not utf-8.*encoding"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], r"a.csv: the gzip stream is cut off"),
        (CLEAN.encode("utf-16-be"), r"a.csv: .*encoding"),
        (b"PK\x03\x04workbook", r"a.csv: this is a workbook"),
        ({"a.jsonl": '{"a": 1}\n{"a": }\n'}, r"a.jsonl, line 2, column 7"),
        ({"a.jsonl": '// note\n{"a": 1}\n'}, r'a.jsonl, line 1.*pass comment="//"'),
        ({"a.json": '[\n{"a": 1}\n]\n'}, r"a.json, line 1.*each line is one whole object"),
        ({"a.parquet": "a,b\n"}, r"a.parquet: the file is damaged"),
        ({"notes.pdf": "x"}, r"matches no CSV.*'notes.pdf'"),
        ("a,b\n", r"split 'rows' comes out empty"),
    ],
)
def test_what_is_ambiguous_or_broken_is_an_error_with_its_place(lab, text, message):
    with pytest.raises(tfxs.DataError, match=f"^TableExampleGen: .*{message}"):
        lab.tables(text)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("v\n03/04/2024\n", {"day_first": True}, ["2024-04-03T00:00:00Z"]),
        ("v\n03/04/2024\n", {"day_first": False}, ["2024-03-04T00:00:00Z"]),
        ("a;v\n1;1.250\n", {"decimal": ","}, [1250]),
        ("a;v\n1;1.250\n", {"decimal": "."}, [1.25]),
        ("v\n20240304\n", {"column_types": {"v": "time"}}, ["2024-03-04T00:00:00Z"]),
        ("v\n12\n", {"column_types": {"v": "text"}}, ["12"]),
        ("v\n012\n", {"column_types": {"v": "int"}}, [12]),
        ("v\n12\n", {"column_types": {"v": "float"}}, [12.0]),
        ("v\nY\n", {"column_types": {"v": "bool"}}, [1]),
        ("1,2\n", {"column_names": ["a", "v"]}, [2]),
        ("t,x\ns,kg\n1,2\n", {"column_names": ["a", "v"], "skip_rows": 2}, [2]),
        ("x,y\n1,v\n3,4\n", {"skip_rows": 1}, [4]),
        ("a v\n1 2\n", {"delimiter": " "}, [2]),
        ("v\nЖизнь\n".encode("cp1251"), {"encoding": "cp1251"}, ["Жизнь"]),
        ("v\nKöln\n".encode("utf-16-be"), {"encoding": "utf-16-be"}, ["Köln"]),
        ("a,v\n-999,NA\n", {"missing_values": ["-999"]}, ["NA"]),
        ({"a.log": '{"v": 1}'}, {"file_format": "jsonl"}, [1]),
        ({"north/a.csv": "x\n1\n"}, {"file_name_feature": "v"}, ["north/a.csv"]),
        ({"a.jsonl": '{"v": 9007199254740993, "w": {"x": 1}}'}, {}, [9007199254740993]),
    ],
)
def test_an_option_settles_it(lab, text, options, expected):
    assert bag(lab.tables(text, **options).values("v", "rows")) == bag([expected])


@pytest.mark.parametrize(
    ("files", "name", "expected"),
    [
        ("t,v,\n1,2.5,\n2,ERR,swapped\n3,3.5,\n4,4.5,\n", "unnamed_3", [[], [], [], ["swapped"]]),
        ("id,state,\na,ok,\nb,bad,check\nc,ok,\n", "id", [["a"], ["b"], ["c"]]),
        ("t,,v\n1,a,3\n2,b,4\n", "unnamed_2", [["a"], ["b"]]),
        ("v,address\n21.375,192.168.100.101\n", "v", [[21.375]]),
        ("v,address\n21.375,192.168.100.101\n", "address", [["192.168.100.101"]]),
        ({"a.jsonl": '{"v": 21.375, "w": "1,2"}'}, "v", [[21.375]]),
        ({"a.jsonl": '{"v": [1, 2]}\n{"v": "NA"}'}, "v", [[], [1, 2]]),
    ],
)
def test_an_odd_column_does_not_change_its_neighbours(lab, files, name, expected):
    assert bag(lab.tables(files).values(name, "rows")) == bag(expected)


def test_a_forced_type_that_does_not_fit_names_the_cell(lab):
    with pytest.raises(tfxs.DataError, match=r"line 3, column 'v': '2\.5' is not an integer"):
        column(lab, "1", "2.5", column_types={"v": "int"})
    with pytest.raises(tfxs.DataError, match="no column 'w'"):
        column(lab, "1", column_types={"w": "int"})


def test_whatever_is_passed_over_is_listed(lab):
    strays = {".hidden.csv": "x", "README.txt": "notes", "~$a.csv": "", ".git/b.csv": "x\n1\n"}
    report = lab.tables({"a.csv": "Title\n" + SAVED["joined files"] + "\n \n", **strays}).report
    assert report["figures"]["passed_over"] == {
        **dict.fromkeys(strays, "hidden"),
        "README.txt": "not a table",
    }
    assert report["dropped"] == {"title_lines": 1, "repeated_headers": 1, "blank_rows": 2}
    assert report["figures"]["missing"] == {"count": 1, "temp": 1}


def test_a_row_longer_than_a_block_is_read_up_to_the_limit(lab, tiny_blocks):
    values = ["a"] * 150 + ["x" * 3000, "b"]
    assert column(lab, *values) == values
    with pytest.raises(tfxs.DataError, match=r"line 152: .* raise max_record_bytes"):
        column(lab, *values, max_record_bytes=1000)


def read_rows(path, block_bytes, **options):
    parts = read_delimited(str(path), TableOptions.model_construct(**options), block_bytes)
    return sum(len(cells.lines) for cells in parts)


@pytest.mark.parametrize("cell", ["€" * 40, '"' + "abcdefghijk\n" * 10 + '"'], ids=["wide", "tall"])
@pytest.mark.parametrize("block_bytes", [1, 30, 90, 1000])
def test_the_limit_on_a_row_is_in_bytes_wherever_a_block_ends(tmp_path, cell, block_bytes):
    row = f"1,{cell}\n"
    (path := tmp_path / "a.csv").write_text(f"i,v\n1,a\n{row}1,b\n", "utf-8")
    assert read_rows(path, block_bytes, max_record_bytes=len(row.encode())) == 3
    with pytest.raises(tfxs.DataError, match="line 3: the row has over"):
        read_rows(path, block_bytes, max_record_bytes=len(row.encode()) - 1)


@pytest.mark.parametrize("line", ["plain", "one; two", "a|b|c"])
@pytest.mark.parametrize("lines", [3, 150])
def test_the_lines_of_a_quoted_value_do_not_decide_the_delimiter(lab, line, lines):
    note = "\n".join([line] * lines)
    assert column(lab, f'"{note}"', "short", f'"{note}"') == [note, "short", note]


def test_an_open_quote_after_a_byte_order_mark_swallows_no_rows(lab):
    with pytest.raises(tfxs.DataError, match="line 3: a quote is opened"):
        lab.tables('name\na\n\ufeff"b\nc\nd\n')


@given(st.text('a,;"\n é', max_size=60), st.sampled_from(",; "), st.integers(1, 20))
@settings(max_examples=settings.default.max_examples * 10)
def test_text_is_cut_only_between_rows(text, delimiter, size):
    def rows(text):
        return list(csv.reader(io.StringIO(text), delimiter=delimiter))

    def cut(size):
        reader = LineReader(io.StringIO(text), delimiter, None, 100)
        return [piece.decode() for piece in reader.pieces(size)]

    pieces = cut(size)
    assert "".join(pieces) == text
    assert [row for piece in pieces for row in rows(piece)] == rows(text)
    assert len(cut(1)) == len(rows(text))


def test_the_limit_of_pythons_csv_module_is_neither_changed_nor_obeyed(lab, monkeypatch):
    before = (set_limit := csv.field_size_limit)(5)
    monkeypatch.setattr(csv, "field_size_limit", lambda *_: pytest.fail("the limit was used"))
    try:
        value = "x,\n" * 100_000 + "x"
        assert column(lab, f'"{value}"', "short") == [value, "short"]
        with pytest.raises(tfxs.DataError, match="line 3: a quote is opened"):
            column(lab, "short", f'"{value}"x')
        assert set_limit() == 5
    finally:
        set_limit(before)


def test_a_read_that_fails_half_way_returns_every_time(tmp_path):
    """Given a Python file, Arrow deadlocks within a few hundred tries."""
    path = tmp_path / "a.csv"
    path.write_text("i,v\n" + "1,a\n" * 150 + "\n1,a,b\n" + "1,a\n" * 5000)
    for _ in range(300):
        with pytest.raises(tfxs.DataError, match="line 153, column 3"):
            read_rows(path, 200)


def test_input_config_gives_splits_and_the_newest_span(lab):
    files = {f"day-{n}/{s}/a.csv": f"v\n{n}\n" for n in (1, 2) for s in ("train", "eval")}
    splits = [{"name": s, "pattern": f"day-{{SPAN}}/{s}/*"} for s in ("train", "eval")]
    result = lab.tables(files, input_config={"splits": splits}, file_name_feature="file")
    assert (result.splits, result.examples.span) == (["train", "eval"], 2)
    assert result.rows("eval") == [{"v": [2], "file": ["a.csv"]}]

    first = {"static_range": {"start_span_number": 1, "end_span_number": 1}}
    assert lab.tables(files, input_config={"splits": splits}, range_config=first).values("v") == [
        [1]
    ]


@pytest.mark.parametrize("given", [{}, {"skip_rows": 0}])
@pytest.mark.parametrize(
    ("tickers", "name"), [(["ACME"], "Close"), (["ACME", "INIT"], "Close ACME")]
)
def test_the_advice_on_a_header_of_several_lines_can_be_followed(lab, tickers, name, given):
    columns = pd.MultiIndex.from_product([["Close", "High"], tickers], names=["Price", "Ticker"])
    text = pd.DataFrame(1.5, pd.date_range("2024", periods=2, name="Date"), columns).to_csv()
    with pytest.raises(tfxs.DataError, match="lines 1 and 3 both look like a header") as error:
        lab.tables(text, **given)
    names, skip = re.search(r"column_names=(.*) with skip_rows=(\d)", str(error.value)).groups()
    options = {"column_names": ast.literal_eval(names), "skip_rows": int(skip)}
    rows = lab.tables(text, **options).rows("rows")
    assert sorted((row["Date"][0], row[name][0]) for row in rows) == [
        ("2024-01-01T00:00:00Z", 1.5),
        ("2024-01-02T00:00:00Z", 1.5),
    ]
    with pytest.raises(tfxs.DataError, match=r"line 3 looks like a header.*skip_rows=3"):
        lab.tables(text, **{**options, "skip_rows": 2})


def test_the_advice_on_a_header_further_down_can_be_followed(lab):
    first, second = "t,v\n1,2\n", "time,value\n3,4\n"
    with pytest.raises(tfxs.DataError, match=r"a file of their own.*comment.*'t': 'text'"):
        lab.tables(first + second)
    assert lab.tables({"a.csv": first, "b.csv": second}).values("v", "rows") == [[], [2]]
    assert lab.tables(first + second, comment="time").values("v", "rows") == [[2], [4]]
    as_text = lab.tables(first + second, column_types={"t": "text", "v": "text"})
    assert as_text.values("v", "rows") == [["2"], ["4"], ["value"]]


@pytest.mark.parametrize("row", ["b,ERR,ERR", "b,NA,", "b,ERR,5", "site,1,2", "a,off,ERR"])
def test_a_row_with_odd_cells_is_no_header(lab, row):
    assert len(lab.tables(f"site,v,w\na,1,2\n{row}\nc,3,4\n").rows("rows")) == 3


def test_a_header_of_later_years_is_no_row(lab):
    with pytest.raises(tfxs.DataError, match="line 3 looks like a header"):
        lab.tables("land,2020,2021\na,1,2\nland,2022,2023\na,3,4\n", skip_rows=0)
