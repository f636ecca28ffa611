"""Partition folders, `time_columns` and `unpivot` add and rearrange columns."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import dataset

import tfx_sequences as tfxs
from tests.support.lab import bag, rows_of
from tests.support.tables import ONE, as_parquet, as_workbook, numbered, read_folder, utc, values


@pytest.mark.parametrize(
    ("header", "lines", "formats", "expected"),
    [
        (
            "year,month,day,hour",
            ["2024,2,29,8", "2024,2,29,24", "2024,2,,1"],
            {},
            ["2024-02-29T08", "2024-03", None],
        ),
        ("YY,MM,DD,hh,mm,ss", ["96,1,2,3,4,5"], {}, ["1996-01-02T03:04:05"]),
        ("year,month", ["2024.0,3.0", "2024,April"], {}, ["2024-03", "2024-04"]),
        ("year,quarter", ["2024,2", "2024,Q3"], {}, ["2024-04", "2024-07"]),
        (
            "Date,t",
            ["25/03/2004,8:00", "01/04/2004,18.00.00"],
            {},
            ["2004-03-25T08", "2004-04-01T18"],
        ),
        ("Date,Slot", ["2024-03-25,08:00-09:00"], {}, ["2024-03-25T08"]),
        (
            "Date,Hour",
            ["20240325,24", "2024-03-25 00:00:00,0830"],
            {},
            ["2024-03-26", "2024-03-25T08:30"],
        ),
        (
            "Date,Clock",
            ["03/04/24,15"],
            {"Date": "%d/%m/%y", "Clock": "%H%M"},
            ["2024-04-03T00:15"],
        ),
        ("year,week", ["2019,1", "2020,53", "2021,NA"], {}, ["2018-12-31", "2020-12-28", None]),
        ("year,week", ["2021,0", "2021,2"], {"t": "%Y %W"}, ["2020-12-28", "2021-01-11"]),
        ("year,week", ["2021,2"], {"t": "%Y %U"}, ["2021-01-10"]),
        ("year,doy", ["2024,60"], {"t": "%Y %j"}, ["2024-02-29"]),
    ],
)
def test_a_time_replaces_its_parts(lab, header, lines, formats, expected):
    options = {"time_columns": {"t": header.split(",")}, "time_formats": formats}
    rows = lab.tables(numbered(header, *lines), **options).rows("rows")
    assert {name for row in rows for name in row} == {"i", "t"}
    assert [row.get("t", [None])[0] for row in sorted(rows, key=lambda r: r["i"])] == utc(*expected)


@pytest.mark.parametrize(
    ("header", "line", "parts", "message"),
    [
        ("year,day,month", "2024,3,4", "year day month", "in that order"),
        ("year,doy", "2024,3", "year doy", "time_formats"),
        ("year,week", "2024,0", "year week", "not a week of ISO 8601.*%Y %W"),
        ("year,week", "2019,53", "year week", "not a week of ISO 8601"),
        ("Date,Clock", "2024-01-01,8:00", "Date Clok", "Did you mean 'Clock'"),
        ("Date,Clock,t", "2024-01-01,8:00,1", "Date Clock", "already is a column 't'"),
        ("Date,Clock", "2024-01-01,25:00", "Date Clock", "line 2, column 't'"),
        ("Date,Clock", "2024-01-01,08:00-05:00", "Date Clock", "ends before it starts"),
    ],
)
def test_parts_that_make_no_time_are_refused(lab, header, line, parts, message):
    with pytest.raises(tfxs.DataError, match=message):
        lab.tables(numbered(header, line), time_columns={"t": parts.split()})


@pytest.mark.parametrize(
    "keys",
    [["c d", "Köln", "NA", None], ["01", "1"], ["1.1", "1.10"], ["N", "F"], [1, -2]],
)
def test_partition_folders_give_back_what_arrow_wrote(lab, tmp_path, keys):
    table = pa.table({"shop": keys, "year": [2024] * len(keys), "v": range(len(keys))})
    base = tmp_path / "data"
    dataset.write_dataset(
        table, base, format="parquet", partitioning=["shop", "year"], partitioning_flavor="hive"
    )
    expected = [{k: [v] for k, v in row.items() if v is not None} for row in table.to_pylist()]
    assert bag(read_folder(lab, base).rows("rows")) == bag(expected)


def test_a_folders_escapes_are_decoded(lab):
    files = {"a%20b=c%2Fd%3D%25+/a.csv": ONE, "a%20b=%E9/a.csv": ONE, "a%20b=%E8/a.csv": ONE}
    assert values(lab.tables(files), "a b") == [r"\xe8", r"\xe9", "c/d=%+"]


def test_partitions_are_columns_like_any_other(lab):
    files = {"day=2024-03-01/v=7/a.csv": "hour,v\n5,1\n"}
    assert lab.tables(files, columns=["v"]).rows("rows") == [{"v": [1]}]
    rows = lab.tables(files, time_columns={"t": ["day", "hour"]}).rows("rows")
    assert rows == [{"t": ["2024-03-01T05:00:00Z"], "v": [1]}]


WIDE = pd.DataFrame({"t": range(30), "1.1": np.arange(30) / 2, "1.10": [None, 7.0] * 15})


@pytest.mark.parametrize(
    "files",
    [
        {"k=a/a.csv": WIDE.to_csv(index=False)},
        {"k=a/a.parquet": as_parquet(WIDE)},
        {"k=a/a.xlsx": as_workbook(data=[list(WIDE), *WIDE.fillna("").to_numpy().tolist()])},
    ],
    ids="".join,
)
def test_unpivot_gives_what_pandas_melts(lab, tiny_blocks, files):
    melted = WIDE.melt("t", var_name="series").assign(k="a").to_dict("records")
    expected = [{k: [v] for k, v in row.items() if pd.notna(v)} for row in melted]
    assert bag(lab.tables(files, unpivot={"keep": ["t"]}).rows("rows")) == bag(expected)


def test_a_row_for_each_series_keeps_the_order_of_its_columns(lab):
    steps = range(2000)
    lines = [["id", *(f"d_{i}" for i in steps)], ["a", *steps], ["b", *(-i for i in steps)]]
    text = "".join(",".join(map(str, line)) + "\n" for line in lines)
    unpivot = {"keep": "id", "names_to": "day", "values_to": "v", "position_to": "t"}
    expected = [([k], [f"d_{i}"], [i], [s * i]) for k, s in (("a", 1), ("b", -1)) for i in steps]
    found = lab.tables(text, unpivot=unpivot).rows("rows")
    assert bag(found) == bag(rows_of("id day t v", *expected))


def test_unpivoted_json_has_rows_for_the_values_that_are_there(lab):
    files = {"a.jsonl": '{"t": 1, "a": 5}\n{"t": 2, "b": 6}\n'}
    expected = rows_of("t series value", ([1], ["a"], [5]), ([2], ["b"], [6]))
    assert bag(lab.tables(files, unpivot={"keep": "t"}).rows("rows")) == bag(expected)


def test_an_index_in_csv_is_not_a_series(lab):
    assert set(values(lab.tables(WIDE.to_csv(), unpivot={"keep": "t"}), "series")) == {
        "1.1",
        "1.10",
    }


def test_dates_in_the_header_become_times(lab):
    unpivot = {"keep": "id", "names_to": "v"}
    result = lab.tables("id,1/22/20,1/23/20\na,1,2\n", unpivot=unpivot, skip_rows=0)
    assert values(result) == ["2020-01-22T00:00:00Z", "2020-01-23T00:00:00Z"]


@pytest.mark.parametrize(
    ("unpivot", "message"),
    [
        ({"keep": "tt"}, "unpivot.keep: there is no column 'tt'"),
        ({"keep": ["t", "a"]}, "keeps every column"),
        ({"keep": "t", "names_to": "k"}, "a second column 'k'"),
        ({"keep": "t", "names_to": "t"}, "'t' would name two columns"),
    ],
)
def test_a_wrong_unpivot_is_refused(lab, unpivot, message):
    with pytest.raises(tfxs.Error, match=message):
        lab.tables({"k=1/a.csv": "t,a\n1,2\n"}, unpivot=unpivot)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "A title\n\nv,w\n10,1\n\n# a note\n20,\n30,3\n"),
        ("a.jsonl", '{"v": 10, "w": 1}\n\n{"v": 20}\n{"v": 30, "w": 3}\n'),
        ("a.parquet", as_parquet({"v": [10, 20, 30], "w": [1, None, 3]}, row_group_size=1)),
    ],
)
def test_row_numbers_count_each_files_rows_however_it_is_saved(lab, tiny_blocks, name, content):
    options = {"row_number_feature": "n", "comment": "#", "drop_if_missing": "w"}
    rows = lab.tables({name: content, "b.csv": "v,w\n40,4\n"}, **options).rows("rows")
    assert sorted((row["v"], row["n"]) for row in rows) == [([10], [0]), ([30], [2]), ([40], [0])]


def test_row_numbers_go_on_through_a_large_file_and_stay_with_unpivoted_rows(lab, tiny_blocks):
    text = "a,b\n" + "".join(f"{n},{n}\n" for n in range(300))
    rows = lab.tables(text, row_number_feature="n", unpivot={}).rows("rows")
    assert (len(rows), all(row["n"] == row["value"] for row in rows)) == (600, True)
    with pytest.raises(tfxs.DataError, match="row_number_feature='a' is a column's name"):
        lab.tables(text, row_number_feature="a")
