"""A table as people save it gives the same examples as a clean one, or an error that says why."""

import datetime
import gzip
import json
import os

import pyarrow as pa
import pytest

import tfx_sequences as tfxs
from tests.support.lab import bag, rows_of
from tests.support.tables import ONE, as_parquet, as_workbook, write
from tfx_sequences._src.columnar import block
from tfx_sequences._src.engine import memory
from tfx_sequences._src.io import filesystem
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.tables.discovery import find_tables
from tfx_sequences._src.tables.reader import read_cells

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


@pytest.mark.parametrize("rewritten", ["v\n" + "2\n" * 9000, "v\n2\n", "v\n" + "2,2\n" * 9000])
def test_a_file_that_is_rewritten_meanwhile_is_refused(tmp_path, rewritten):
    (file,), _ = find_tables(str(write(tmp_path, {"a.csv": "v\n" + "1\n" * 9000})), "rows")
    os.utime(file.path, (0, 0))
    parts = read_cells(file, TableOptions(), 1000)
    next(parts), next(parts)
    write(tmp_path, {"a.csv": rewritten})
    with pytest.raises(tfxs.DataError, match=r"a\.csv: it changed while it was read"):
        list(parts)


@pytest.mark.parametrize(
    "files",
    [
        {"a.csv": "s.v,bad\n1,03/04/2024\n"},
        {"a.jsonl": '{"s": {"v": 1, "w": [{"x": 1}]}, "bad": 1, "bad": 2}'},
        {"a.parquet": as_parquet({"s": [{"v": 1, "w": [{"x": 1}]}], "bad": [[1, None]]})},
        {"a.xlsx": as_workbook(data=[["s.v", "bad"], [1, "03/04/2024"]])},
    ],
    ids="".join,
)
def test_a_column_that_is_left_out_blocks_nothing(lab, files):
    with pytest.raises(tfxs.DataError):
        lab.tables(files)
    assert lab.tables(files, columns=["s.v"]).rows("rows") == [{"s.v": [1]}]
    with pytest.raises(tfxs.DataError, match=r"columns: there is no column 's.vv'.*'bad'"):
        lab.tables(files, columns=["s.v", "s.vv"])


def test_a_chosen_column_need_not_be_in_every_file(lab):
    result = lab.tables({"a.csv": ONE, "b.csv": "v,w,x\n2,3,4\n"}, columns=["v", "w"])
    assert bag(result.rows("rows")) == bag([{"v": [1]}, {"v": [2], "w": [3]}])


@pytest.mark.parametrize("form", SAVED)
def test_a_saved_form_gives_the_clean_result(lab, form):
    assert bag(lab.tables(SAVED[form]).rows("rows")) == bag(EXPECTED)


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
def test_an_option_settles_what_is_ambiguous(lab, text, options, expected):
    assert bag(lab.tables(text, **options).values("v", "rows")) == bag([expected])


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(("name", "text"), [("a.csv", 'v\n"a\nb"\n'), ("a.jsonl", '{"v": "a"}')])
def test_a_file_is_opened_once(lab, monkeypatch, pack, name, text):
    paths, opening = [], filesystem.reading
    monkeypatch.setattr(filesystem, "reading", lambda path: paths.append(path) or opening(path))
    assert len(lab.tables({name: pack(text.encode())}).rows("rows")) == 1
    assert sum(path.endswith(name) for path in paths) == 1


def test_ten_times_the_columns_are_not_cut_into_more_blocks(lab, monkeypatch):
    monkeypatch.setattr(memory, "SIZES", memory.Sizes(block=4000))
    monkeypatch.setattr(block, "_COLUMNS_OF_A_USUAL_BLOCK", 10)
    for columns in (5, 50):
        text = ",".join(f"c{i}" for i in range(columns)) + ("\n1" + ",2" * (columns - 1)) * 25
        assert [len(shard) for shard in lab.tables(text).files("rows")] == [25]


def test_wide_blocks_are_joined_to_as_many_rows_as_narrow_ones_up_to_a_limit(monkeypatch):
    monkeypatch.setattr(block, "_COLUMNS_OF_A_USUAL_BLOCK", 2)

    def rows_in_first_block(columns, records=None):
        row = block.Block.from_dicts([{f"c{i}": 0.5 for i in range(columns)}])
        row = block.Block("train", block.table_of(row), records)
        return len(next(block.coalesce([row] * 100, block_bytes=1280)))

    assert [rows_in_first_block(columns) for columns in (1, 2, 16, 160)] == [40, 20, 20, 2]
    assert rows_in_first_block(16, records=[bytes(1280)]) == 4


def test_whatever_is_skipped_is_listed(lab):
    strays = {".hidden.csv": "x", "README.txt": "notes", "~$a.csv": "", ".git/b.csv": "x\n1\n"}
    report = lab.tables({"a.csv": "Title\n" + SAVED["joined files"] + "\n \n", **strays}).report
    assert report["figures"]["passed_over"] == {
        **dict.fromkeys(strays, "hidden"),
        "README.txt": "not a table",
    }
    assert report["dropped"] == {"title_lines": 1, "repeated_headers": 1, "blank_rows": 2}
    assert report["figures"]["missing"] == {"count": 1, "temp": 1}
