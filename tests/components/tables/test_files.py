"""Which files and columns TableExampleGen reads, in which formats and shapes."""

import datetime
import decimal
import gzip
import io
import os

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import dataset, parquet

import tfx_sequences as tfxs
from tests.support.lab import bag, rows_of
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.tables.discovery import find_tables
from tfx_sequences._src.tables.reader import read_cells

ONE, TWO = "v\n1\n", "v\n2\n"


def as_parquet(table, **options):
    file = io.BytesIO()
    is_frame = isinstance(table, pd.DataFrame)
    parquet.write_table(
        pa.Table.from_pandas(table) if is_frame else pa.table(table), file, **options
    )
    return file.getvalue()


def as_workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def values(result, name="v"):
    return [value for row in result.values(name, "rows") for value in row]


def read(lab, base, **options):
    return lab.run(tfxs.TableExampleGen, input_base=base, **options)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


PARQUET, WORKBOOK = as_parquet({"v": [1]}), as_workbook(data=[["v"], [1]])


@pytest.mark.parametrize(
    ("files", "options", "expected"),
    [
        ({"a": ONE, "b": TWO, "README.txt": "About", "LICENSE": "Free"}, {}, [1, 2]),
        ({"a": ONE, "README.md": "About"}, {}, [1]),
        ({"a": ONE, "README": "About", "a.pdf": "v\n3\n"}, {}, [1]),
        ({"a": ONE, "README": "About"}, {"file_format": "csv"}, [1]),
        ({"a.txt": ONE, "readme.txt": "About"}, {}, [1]),
        ({"notes.txt": ONE}, {}, [1]),
        ({"light": "PAR1,v\n5,1\n"}, {}, [1]),
        ({"text.xls": ONE}, {}, [1]),
        ({"part-0": PARQUET, "_SUCCESS": "", "_metadata": PARQUET, "s.json": "{}"}, {}, [1]),
        ({"part-0": PARQUET, "_SUCCESS": ""}, {"file_format": "parquet"}, [1]),
        ({"part-0.gz": gzip.compress(b'{"v": 1}', mtime=0), "_SUCCESS": ""}, {}, [1]),
        ({"a.csv": TWO, "b": ONE, "a.xlsx": WORKBOOK}, {}, [2]),
        ({"a.csv": TWO, "a.xlsx": WORKBOOK}, {"sheet": "data"}, [1]),
        ({"a.xlsx": WORKBOOK, "~$a.xlsx": "lock", "README.txt": "About"}, {}, [1]),
        ({"a.log": ONE, "b.csv": TWO, "c/d.log": TWO}, {"file_pattern": "*.log"}, [1]),
        ({"a.log": ONE, "c/d.log": TWO, ".e/f.log": TWO}, {"file_pattern": "**/*.log"}, [1, 2]),
        ({"a.bin": PARQUET, "b.csv": TWO, "_SUCCESS": "x"}, {"file_pattern": "*"}, [1, 2]),
        ({"_raw/a.csv": ONE, "b.csv": TWO}, {"file_pattern": "_raw/*"}, [1]),
        ({"a.csv": ONE, "metadata/b.csv": TWO}, {}, [1, 2]),
    ],
    ids=lambda value: "+".join(value) if isinstance(value, dict) else "",
)
def test_the_data_is_found_among_other_files(lab, files, options, expected):
    assert values(lab.tables(files, **options)) == expected


def test_a_pattern_lists_what_it_leaves_out(lab):
    files = {"a.log": ONE, "b/c.csv": TWO}
    figures = lab.tables(files, file_pattern="*.log").report["figures"]
    assert figures["passed_over"] == {"b/c.csv": "not in file_pattern"}
    with pytest.raises(tfxs.DataError, match=r"file_pattern='\*.csv' matches no file.*'b/c.csv'"):
        lab.tables(files, file_pattern="*.csv")


@pytest.mark.parametrize("name", ["data[1]", "a*b", "{x}$"])
def test_a_folders_name_is_no_pattern(lab, tmp_path, name):
    write(tmp_path / "data1", {"day-9/a.csv": "v\n9\n"})
    base = write(tmp_path / name, {"day-1/a.csv": ONE, "day-2/a.csv": TWO, "day-2/b.csv": ONE})
    assert values(read(lab, base)) == [1, 1, 2]
    config = {"splits": [{"name": "rows", "pattern": "day-{SPAN}/*"}]}
    assert values(read(lab, base, input_config=config, file_pattern="a.*")) == [2]


def test_each_file_is_read_once_under_its_own_name(lab, tmp_path):
    base = write(tmp_path / "in" / "data", {"2024/a.csv": ONE, ".store/blob": TWO})
    write(tmp_path / "in", {"beside.csv": ONE})
    links = {"0": "2024", "2024/loop": "..", "up": "..", "1.csv": "2024/a.csv", "self": "self"}
    for name, target in {**links, "b.csv": ".store/blob"}.items():
        (base / name).symlink_to(target)
    assert values(read(lab, base, file_name_feature="f"), "f") == ["2024/a.csv", "b.csv"]
    assert values(read(lab, base, file_pattern="0/*.csv")) == [1]
    config = {"splits": [{"name": "rows", "pattern": "[02]*/*.csv"}]}
    assert values(read(lab, base, input_config=config)) == [1]
    (base / "c.csv").symlink_to("gone")
    with pytest.raises(tfxs.DataError, match=r"c\.csv: the link leads to no file"):
        read(lab, base)


@pytest.mark.parametrize("config", [None, {"splits": [{"name": "rows", "pattern": "*.csv"}]}])
def test_a_name_that_is_not_utf8_matters_only_for_a_table(lab, tmp_path, config):
    base = write(tmp_path / "data", {"a.csv": ONE, os.fsdecode(b"caf\xe9.pdf"): ""})
    assert values(read(lab, base, input_config=config)) == [1]
    write(base, {os.fsdecode(b"caf\xe9.csv"): TWO})
    with pytest.raises(tfxs.DataError, match=r"caf\\xe9\.csv: the name is not UTF-8"):
        read(lab, base, input_config=config)


@pytest.mark.parametrize("rewritten", ["v\n" + "2\n" * 9000, "v\n2\n", "v\n" + "2,2\n" * 9000])
def test_a_file_that_is_rewritten_meanwhile_is_refused(tmp_path, rewritten):
    (file,), _ = find_tables(str(write(tmp_path, {"a.csv": "v\n" + "1\n" * 9000})), "rows")
    os.utime(file.path, (0, 0))
    parts = read_cells(file, TableOptions(), 1000)
    next(parts), next(parts)
    write(tmp_path, {"a.csv": rewritten})
    with pytest.raises(tfxs.DataError, match=r"a\.csv: it changed while it was read"):
        list(parts)


@pytest.mark.parametrize("below", ["", "t", "t/data/k=1"])
@pytest.mark.parametrize(
    ("log", "kind"),
    [
        ("_delta_log/00000000000000000000.json", "Delta"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
    ],
)
def test_a_table_with_a_log_is_refused_by_name(tmp_path, log, kind, below):
    write(tmp_path, {f"t/{log}": "{}", "t/data/k=1/a.parquet": ""})
    with pytest.raises(tfxs.DataError, match=f"/t/ is an? {kind} table"):
        find_tables(str(tmp_path / below), "rows")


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
    assert bag(read(lab, base).rows("rows")) == bag(expected)


def test_a_folders_escapes_are_decoded(lab):
    files = {"a%20b=c%2Fd%3D%25+/a.csv": ONE, "a%20b=%E9/a.csv": ONE, "a%20b=%E8/a.csv": ONE}
    assert values(lab.tables(files), "a b") == [r"\xe8", r"\xe9", "c/d=%+"]


def test_partitions_are_columns_like_any_other(lab):
    files = {"day=2024-03-01/v=7/a.csv": "hour,v\n5,1\n"}
    assert lab.tables(files, columns=["v"]).rows("rows") == [{"v": [1]}]
    rows = lab.tables(files, time_columns={"t": ["day", "hour"]}).rows("rows")
    assert rows == [{"t": ["2024-03-01T05:00:00Z"], "v": [1]}]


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


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"a.b": 2, "a": {"b": 1}}', "line 1, column 'a.b': two keys"),
        ('{"a": 1, "a": 2}', "line 1, column 'a': two keys"),
        ('{"a": 1, " a": 2}', "line 1, column 'a': two keys"),
        ('{"a":' * 5000 + "1" + "}" * 5000, "line 1: the values are nested too deeply"),
        ('{"a":' + "[" * 5000 + "]" * 5000 + "}", "line 1: the values are nested too deeply"),
        (r'{"a": "\ud83d"}', "column 'a'.*half a character"),
    ],
    ids=range(6),
)
def test_json_that_cannot_be_kept_is_refused(lab, line, message):
    with pytest.raises(tfxs.DataError, match=rf"a\.jsonl.*{message}"):
        lab.tables({"a.jsonl": line})


def test_json_lines_may_have_comments(lab):
    result = lab.tables({"a.jsonl": '// one\n{"v": 1}\n// two\n'}, comment="//")
    assert (values(result), result.report["dropped"]) == ([1], {"comment_lines": 2})


def test_parquet_columns_of_one_name_are_refused(lab):
    with pytest.raises(tfxs.DataError, match=r"two columns are named 'a\.b'"):
        lab.tables({"a.parquet": as_parquet({"a.b": [2], "a": [{"b": 1}]})})


@pytest.mark.parametrize("int96", [True, False])
def test_a_parquet_time_beyond_the_range_keeps_its_value(lab, int96):
    texts = ["0001-01-01T00:00:00", "2024-01-01T00:00:00.000001", "9999-12-31T23:59:59.999999"]
    times = pa.array(map(datetime.datetime.fromisoformat, texts), pa.timestamp("us"))
    files = {"a.parquet": as_parquet({"v": times}, use_deprecated_int96_timestamps=int96)}
    with pytest.raises(tfxs.DataError, match="row 1, column 'v': '0001-01-01T00:00:00Z'"):
        lab.tables(files)
    assert values(lab.tables(files, column_types={"v": "text"})) == [f"{t}Z" for t in texts]


@pytest.mark.parametrize(
    ("arrays", "expected"),
    [
        ([([1000], pa.duration("ms")), ([10**9], pa.duration("ns"))], [10**9] * 2),
        ([([10**4], pa.time32("ms")), ([10**10], pa.time64("ns"))], ["00:00:10"] * 2),
        ([([1], pa.date32()), ([86400], pa.timestamp("s"))], ["1970-01-02T00:00:00Z"] * 2),
        ([([123456792.0], pa.float32())], [123456792.0]),
        ([([0.1, 123456792.0, 1e30], pa.float32())], np.float32([0.1, 123456792, 1e30]).tolist()),
        ([([2.0**60 + 256], pa.float64())], [2**60 + 256]),
        ([([decimal.Decimal("1.250")], pa.decimal128(9, 3))], [1.25]),
        ([([2**64 - 1], pa.uint64())], [str(2**64 - 1)]),
    ],
)
def test_parquet_values_do_not_depend_on_how_they_are_stored(lab, arrays, expected):
    files = {f"{i}.parquet": as_parquet({"v": pa.array(*a)}) for i, a in enumerate(arrays)}
    found = values(lab.tables(files))
    assert (found, type(found[0])) == (expected, type(expected[0]))


@pytest.mark.parametrize(
    ("index", "restored"),
    [
        (pd.RangeIndex(3), {}),
        (pd.Index([7, 2, 5]), {}),
        (pd.Index([7, 2, 5], name="k"), {"k": [2, 5, 7]}),
        (pd.Index([1, 2, 3], name="v"), {}),
        (pd.RangeIndex(10, 40, 10, name="k"), {"k": [10, 20, 30]}),
        (
            pd.date_range("2024-01-01", periods=3),
            {"index": [f"2024-01-0{day}T00:00:00Z" for day in (1, 2, 3)]},
        ),
        (
            pd.period_range("2024-01", periods=3, freq="M", name="month"),
            {"month": [f"2024-0{month}-01T00:00:00Z" for month in (1, 2, 3)]},
        ),
        (
            pd.MultiIndex.from_arrays([[1, 1, 2], ["a", "b", "c"]], names=[None, "k"]),
            {"level_0": [1, 1, 2], "k": ["a", "b", "c"]},
        ),
    ],
)
def test_an_index_of_pandas_is_restored_unless_it_numbers_rows(lab, tiny_blocks, index, restored):
    result = lab.tables({"a.parquet": as_parquet(pd.DataFrame({"v": [1, 2, 3]}, index))})
    found = {name: values(result, name) for name in result.rows("rows")[0]}
    assert found == {"v": [1, 2, 3], **restored}


def test_an_index_that_is_named_in_an_option_stays(lab):
    files = {"a.parquet": as_parquet(pd.DataFrame({"v": [1, 2]}, [7, 2]))}
    name = "__index_level_0__"
    assert values(lab.tables(files, column_types={name: "int"}), name) == [2, 7]


def test_a_sheet_is_read_as_people_keep_it(lab):
    rows = [
        [],
        [None, "Readings,\nMarch"],
        [],
        [None, "day", "at", "v", "n", "ok", "code"],
        [None, datetime.date(2024, 3, 4), datetime.datetime(2024, 3, 4, 5), 1.125, 7, True, "007"],
        [],
        [None, datetime.date(2024, 3, 5), datetime.date(2024, 3, 5), "#N/A", 2**40, False, 'a\t"'],
    ]
    first = (["2024-03-04T00:00:00Z"], ["2024-03-04T05:00:00Z"], [7], [1], ["007"], [1.125])
    second = (["2024-03-05T00:00:00Z"], ["2024-03-05T00:00:00Z"], [2**40], [0], ['a\t"'])
    expected = bag(rows_of("day at n ok code v", first) + rows_of("day at n ok code", second))
    files = {"a.xlsx": as_workbook(data=rows)}
    assert bag(lab.tables(files).rows("rows")) == expected
    assert bag(lab.tables(files, skip_rows=3).rows("rows")) == expected
    with pytest.raises(tfxs.DataError, match=r"a\.xlsx, sheet 'data', \w+ 7, column 'code'"):
        lab.tables(files, column_types={"code": "int"})


def test_a_sheets_date_and_clock_make_a_time(lab):
    day = datetime.date(2024, 3, 4)
    rows = [["day", "clock"], [day, datetime.time(8, 30)], [day, datetime.timedelta(hours=9)]]
    result = lab.tables({"a.xlsx": as_workbook(data=rows)}, time_columns={"v": ["day", "clock"]})
    assert values(result) == ["2024-03-04T08:30:00Z", "2024-03-04T09:00:00Z"]


def test_one_of_several_sheets_must_be_named(lab):
    files = {"a.xlsx": as_workbook(**{"2023": [["v"], [1]], "2024": [["v"], [2]]})}
    assert values(lab.tables(files, sheet=2024)) == [2]
    with pytest.raises(tfxs.DataError, match=r"have cells: '2023', '2024'\. Pass .* sheet"):
        lab.tables(files)
    with pytest.raises(tfxs.DataError, match="there is no sheet '2025'"):
        lab.tables(files, sheet="2025")
    with pytest.raises(tfxs.DataError, match=r"a\.xlsx: it is damaged"):
        lab.tables({"a.xlsx": WORKBOOK[:100]})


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


def test_an_index_in_csv_is_no_series(lab):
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


def with_times(times, number_format):
    """Serial numbers in a column that is shown as times."""
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["v", "i"])
    for number, time in enumerate(times):
        book.active.append([time, number])
        book.active.cell(number + 2, 1).number_format = number_format
    book.save(file)
    return {"a.xlsx": file.getvalue()}


def test_times_that_were_filled_down_are_whole_seconds(lab):
    serials = np.cumsum([45292.0, *[1 / 24] * 9000])[-72:].tolist()
    found = lab.tables(with_times(serials, "yyyy-mm-dd hh:mm")).values("v", "rows")
    expected = pd.date_range("2024-01-01", periods=9001, freq="60min", tz="UTC")[-72:]
    assert [pd.Timestamp(time) for (time,) in found] == list(expected)
    clocks = with_times([1 / 24 - 1e-8, 2 / 24 + 1e-8], "hh:mm")
    assert lab.tables(clocks).values("v", "rows") == [["01:00:00"], ["02:00:00"]]


def test_a_sheets_real_fractions_of_a_second_stay(lab):
    serials = [45292 + tenths / 864_000 for tenths in (1, 2)]
    found = lab.tables(with_times(serials, "yyyy-mm-dd hh:mm:ss.0")).values("v", "rows")
    assert found == [["2024-01-01T00:00:00.1Z"], ["2024-01-01T00:00:00.2Z"]]
