"""Times, numbers and lines, in the ways that people write them."""

import datetime
import decimal
import gzip
import io
import tracemalloc

import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import tfx_sequences as tfxs
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.tables.readers.delimited import read_delimited
from tfx_sequences._src.time.times import format_times, parse_times

BERLIN = {"timezone": "Europe/Berlin"}
INFER = {**BERLIN, "ambiguous_times": "infer"}
DECLARED = {"column_types": {"t": "time"}}


def numbered(header, *lines):
    return f"i,{header}\n" + "".join(f"{i},{line}\n" for i, line in enumerate(lines))


def read(lab, text, name="t", **options):
    rows = sorted(lab.tables(text, **options).rows("rows"), key=lambda row: row["i"])
    return [row.get(name, [None])[0] for row in rows]


def utc(*times):
    """Completes each of `times` with the rest of a year's first moment."""
    return [time and time + "0000-01-01T00:00:00Z"[len(time) :] for time in times]


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (
            ["2015-01", "Feb 2015", "2015M03", "4/2015"],
            DECLARED,
            ["2015", "2015-02", "2015-03", "2015-04"],
        ),
        (
            ["2020Q1", "Q2 2020", "2020-Q4", "2021"],
            DECLARED,
            ["2020", "2020-04", "2020-10", "2021"],
        ),
        (
            ["20210102", "202102", "2021010108"],
            DECLARED,
            ["2021-01-02", "2021-02", "2021-01-01T08"],
        ),
        (["2024-02-29T24:00", "2024-02-29 23:00"], {}, ["2024-03", "2024-02-29T23"]),
        (["2016-12-31T23:59:60Z"], {}, ["2017"]),
        (["31.12.2016 23:59:60", "30.12.2016 24:00"], {}, ["2017", "2016-12-31"]),
        (["25/03/2004 18.00.00"], {}, ["2004-03-25T18"]),
        (["25-03-24", "01-04-24 8:00"], {}, ["2024-03-25", "2024-04-01T08"]),
        (["03-25-99", "04-01-99"], {}, ["1999-03-25", "1999-04"]),
        (
            ["2024-03-25 08:00-08:15", "2024-03-25 08:45-09:00"],
            {},
            ["2024-03-25T08", "2024-03-25T08:45"],
        ),
        (
            ["2024-03-25 08:00-09:00", "2024-03-25 09:00-10:00"],
            {},
            ["2024-03-25T08", "2024-03-25T09"],
        ),
        (
            ["25.03.2024 23:45-00:00", "25.03.2024 13:00-13:15"],
            {},
            ["2024-03-25T23:45", "2024-03-25T13"],
        ),
        (["2024-03-25 08:00 - 09:00"], {}, ["2024-03-25T08"]),
        (
            ["2024-11-03 00:00-04:00", "2024-11-03 01:00-05:00"],
            {},
            ["2024-11-03T04", "2024-11-03T06"],
        ),
        (
            ["2024-03-25 07:00-08:00", "2024-03-25 08:00-08:00"],
            {},
            ["2024-03-25T15", "2024-03-25T16"],
        ),
        (["24|085 7.5"], {"time_formats": {"t": "%y|%j %H.%M"}}, ["2024-03-25T07:05"]),
        (["03/04/05"], {"time_formats": {"t": "%y/%m/%d"}, **BERLIN}, ["2003-04-04T22"]),
        (
            ["1.7.2021 12 +0100"],
            {"time_formats": {"t": "%d.%m.%Y %H %z"}, **BERLIN},
            ["2021-07-01T11"],
        ),
        (["2021-03-28 01:00", "2021-03-28 03:00"], BERLIN, ["2021-03-28", "2021-03-28T01"]),
        (["2021-07-01T12:00Z", "1 Jul 2021 12:00 GMT"], BERLIN, ["2021-07-01T12"] * 2),
        (["2019-W02", "2020-W53-7"], {}, ["2019-01-07", "2021-01-03"]),
        (["2019W2", "W02 2019"], DECLARED, ["2019-01-07"] * 2),
        (["2019/01"], {"time_formats": {"t": "%Y/%V"}}, ["2018-12-31"]),
        (["2021-W00"], {"time_formats": {"t": "%Y-W%W"}}, ["2020-12-28"]),
        (
            ["2023-10-24 00:00:00 CEST", "2023-10-24 01:00"],
            BERLIN,
            ["2023-10-23T22", "2023-10-23T23"],
        ),
        (
            ["29.10.2023 02:00 CEST", "29.10.2023 02:00 CET"],
            BERLIN,
            ["2023-10-29", "2023-10-29T01"],
        ),
        (["Sun Nov  5 01:00:00 EST 2023"], {"timezone": "America/New_York"}, ["2023-11-05T06"]),
        (["23|297 0 CEST"], {"time_formats": {"t": "%y|%j %H %Z"}, **BERLIN}, ["2023-10-23T22"]),
        (
            ["2023-07-01 12:00:00 CET"],
            {"time_formats": {"t": "%Y-%m-%d %H:%M:%S CET"}, **BERLIN},
            ["2023-07-01T10"],
        ),
        (["1-June-10", "Tues 3 Sept. 2024"], {}, ["2010-06", "2024-09-03"]),
        (["2018-11-04"], {"timezone": "America/Sao_Paulo"}, ["2018-11-04T03"]),
        (["2021-10-31 02:30"], {**BERLIN, "ambiguous_times": "earlier"}, ["2021-10-31T00:30"]),
        (["2021-10-31 02:30"], {**BERLIN, "ambiguous_times": "later"}, ["2021-10-31T01:30"]),
    ],
)
def test_times_are_read(lab, tiny_blocks, cells, options, expected):
    assert read(lab, numbered("t", *cells), **options) == utc(*expected)


@pytest.mark.parametrize("cells", [["2015-01"], ["2020Q1"], [20210101], [2021], ["20-45-77"]])
def test_periods_and_codes_are_no_times_unless_declared(lab, cells):
    assert read(lab, numbered("t", *cells)) == cells


@pytest.mark.parametrize(
    ("cell", "options", "message"),
    [
        ("2024-03-25 08:00+99:99", {}, "is not a date"),
        ("2024-03-25T08:00:00+15:00", {}, "is not a date"),
        ("25.03.2024 08:00:00 -1300", {}, "is not a date"),
        ("2024-03-25 24:01", {}, "is not a date"),
        ("2015-13", DECLARED, "is not a date.*time_formats"),
        ("210301", DECLARED, "is not a date.*time_formats"),
        ("30.02.2024", {"time_formats": {"t": "%d.%m.%Y"}}, "is not a time of the form"),
        ("now", {"time_formats": {"t": "%d.%m.%Y"}}, "is not a time of the form"),
        ("2024 +2300", {"time_formats": {"t": "%Y %z"}}, "is not a time of the form"),
        ("2021-10-31 02:30", BERLIN, 'comes twice in Europe/Berlin.*ambiguous_times="infer"'),
        ("2021-03-28 02:30", INFER, "is skipped in Europe/Berlin"),
        ("2023-10-24 00:00:00 CEST", {}, "has an abbreviation.*timezone="),
        ("2023-07-01 12:00:00 CET", BERLIN, "has an abbreviation that.*time_formats"),
        ("2023-07-01 12:00:00 EDT", BERLIN, "has an abbreviation that"),
        ("2021-03-28 02:30", BERLIN, "is skipped in Europe/Berlin.*ambiguous_times"),
    ],
)
def test_a_wrong_time_is_an_error_with_its_place(lab, cell, options, message):
    with pytest.raises(tfxs.DataError, match=f"line 2, column 't': .* {message}"):
        lab.tables(numbered("t", cell), **options)


def test_rows_at_ambiguous_times_are_dropped_and_counted(lab):
    text = numbered("t", "2021-10-31 02:30", "2021-10-31 03:00", "2021-03-28 02:00", "")
    result = lab.tables(text, ambiguous_times="drop", **BERLIN)
    assert sorted(result.values("i", "rows")) == [[1], [3]]
    assert result.report["dropped"] == {"ambiguous_times": 2}


def test_parquet_times_without_a_zone_are_in_the_given_one(lab):
    noon, file = datetime.datetime.fromisoformat("2021-07-01T12:00"), io.BytesIO()
    zoned = pa.array([noon], pa.timestamp("us", "UTC"))
    parquet.write_table(pa.table({"local": [noon], "zoned": zoned, "day": [noon.date()]}), file)
    assert lab.tables({"a.parquet": file.getvalue()}, **BERLIN).rows("rows") == [
        {"local": utc("2021-07-01T10"), "zoned": utc("2021-07-01T12"), "day": utc("2021-06-30T22")}
    ]


def test_stored_times_may_run_over_but_have_no_impossible_offsets():
    texts = pa.array([b"2016-12-31T24:00:00+01:00", b"2016-12-31 23:59:60"], pa.large_binary())
    assert format_times(parse_times(texts)).to_pylist() == utc("2016-12-31T23", "2017")
    for clocks in (["08:00-08:15"], ["08:00-09:00", "09:00-10:00"], ["08:00:00+23:00"]):
        with pytest.raises(tfxs.DataError, match="offset"):
            parse_times(pa.array([f"2024-03-25 {clock}" for clock in clocks], pa.large_binary()))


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
    ("cells", "named"),
    [
        (["1.1", *["2.5"] * 40, "1.10"], "'1.10'"),
        (["1", "1.0"], "'1.0'"),
        (["N", "F", "Y"], "'F'"),
        (["12e3", "12000"], "'12e3'"),
        (["+1", "1"], "'+1'"),
        (["1 200", "1200"], "'1 200'"),
        (["01.5", "1.5"], "'01.5'"),
        (["86400.000", "86400.001"], "'86400.001'"),
        (["1", "-20", "0", "1700000001"], None),
        (["0.00", "0.05", "0.10", "100000.01"], None),
        (["0.0", "1e-05", "0.25", "0.30000000000000004", "10.0"], None),
        (["900", "1 200"], None),
        (["true", "false"], None),
    ],
)
def test_cells_that_may_have_become_one_value_are_noted(lab, tiny_blocks, cells, named):
    notes = lab.tables(numbered("k", *cells)).report["figures"]["merged_values"]
    assert {name: note.split(" (")[0] for name, note in notes.items()} == (
        {"k": named} if named else {}
    )


def test_a_declared_type_is_not_noted(lab):
    result = lab.tables(numbered("k", "1.1", "1.10"), column_types={"k": "float"})
    assert result.report["figures"]["merged_values"] == {}


@pytest.mark.parametrize("missing", [-999, -999.0, "-999"])
def test_a_missing_number_is_missing_in_any_spelling(lab, missing):
    text = numbered("t", "-999", "-999.0", "-9.99e2", "(999)", "\u2212999", "-999.5", "999")
    assert read(lab, text, missing_values=[missing]) == [*[None] * 5, -999.5, 999]


@pytest.mark.parametrize("others", [0, 3000])
def test_an_encoding_that_is_not_found_is_asked_for(lab, others):
    cells = [*["x"] * others, "Москва", *["x"] * others]
    text = numbered("t", *cells).encode("cp1251")
    with pytest.raises(tfxs.DataError, match='encoding="cp1251"'):
        lab.tables(text)
    assert read(lab, text, encoding="cp1251") == cells


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-32"])
@pytest.mark.parametrize("word", ["Åre", "Höhe (°C)", "São Paulo"])
def test_western_letters_need_no_encoding(lab, word, encoding):
    assert read(lab, numbered("t", *[word] * 200).encode(encoding)) == [word] * 200


def test_the_advice_on_large_amounts_can_be_followed(lab):
    text = numbered("t", "25000001", "25001001.25")
    with pytest.raises(tfxs.DataError, match=r"""column_types=\{'t': "float"\}"""):
        lab.tables(text)
    assert read(lab, text, column_types={"t": "float"}) == [25000000.0, 25001002.0]
    assert read(lab, text, column_types={"t": "text"}) == ["25000001", "25001001.25"]


PADDED = '  i   t      v  \n  0   a    1.5\n\n  1 \t "b  c"  12.5   \n 2   d  NA  '


@pytest.mark.parametrize("options", [{}, {"delimiter": "whitespace"}])
@pytest.mark.parametrize("title", ["", "Readings of the year 2024\n\n"])
def test_padded_columns_are_read(lab, tiny_blocks, title, options):
    assert read(lab, title + PADDED, **options) == ["a", "b  c", "d"]
    assert read(lab, title + PADDED, "v", **options) == [1.5, 12.5, None]


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("full name", ["Ann Lee", "Bo Wu"], ["Ann Lee", "Bo Wu"]),
        ("address", ["12 High St", "3 Low Rd"], ["12 High St", "3 Low Rd"]),
        (
            "local time",
            ["2024-01-01 08:00", "2024-01-01 09:00"],
            utc("2024-01-01T08", "2024-01-01T09"),
        ),
    ],
)
def test_blanks_in_a_single_column_divide_nothing(lab, name, cells, expected):
    assert sorted(lab.tables("\n".join([name, *cells])).values(name, "rows")) == [
        [e] for e in expected
    ]


def test_comments_are_skipped_and_counted_wherever_they_are(lab, tiny_blocks):
    text = "# preamble\n" * 150 + 'i,t\n0,a\n#1,b\n\n# an "open, quote,"\n2,"c\n# d"\n3,#e\n# end'
    assert read(lab, text, comment="#") == ["a", "c\n# d", "#e"]
    assert lab.tables(text, comment="#").report["dropped"] == {
        "comment_lines": 153,
        "blank_rows": 1,
    }
    with pytest.raises(tfxs.DataError, match="line 4, column 3"):
        lab.tables("i,t\n# note\n0,a\n1,b,c\n2,d\n", comment="#")


def test_a_comment_among_the_rows_leads_to_the_option(lab):
    with pytest.raises(tfxs.DataError, match=r'line 3.*pass comment="#"'):
        lab.tables("i,t\n0,a\n# recalibrated\n1,b\n")
    figures = lab.tables("i,t\n0,a\n# moved, again\n1,b\n").report["figures"]
    assert 'pass comment="#"' in figures["text_because"]["i"]


@pytest.mark.parametrize("title", ["", "People,,\n"])
def test_a_header_with_a_gap_is_no_title(lab, title):
    result = lab.tables(title + "name,,city\nAnn,,Oslo\nBo,x,Rome\nCy,y,Bern\n")
    assert sorted(result.values("city", "rows")) == [["Bern"], ["Oslo"], ["Rome"]]


@pytest.mark.parametrize("rows", [1, 200])
def test_an_endless_line_is_refused_without_being_held(tmp_path, rows):
    path = tmp_path / "a.csv.gz"
    path.write_bytes(gzip.compress(b"a,b\n" + b"1,2\n" * rows + b"x" * 60_000_000, 1))
    tracemalloc.start()
    try:
        with pytest.raises(tfxs.DataError, match=f"line {rows + 2}: .*max_record_bytes"):
            list(read_delimited(str(path), TableOptions(max_record_bytes=40_000_000), 1000))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 18_000_000


def test_a_line_of_megabytes_is_read_whole(lab):
    cells = ["é" * 2_500_000, "b"]
    assert read(lab, numbered("t", *cells)) == cells


@pytest.mark.parametrize(
    "files",
    [
        {"a.csv": "t,state,v\n1,,5\n,x,6\n3,y,7\n"},
        {"a.jsonl": '{"t": 1, "v": 5}\n{"state": "x", "v": 6}\n{"t": 3, "state": "y", "v": 7}\n'},
    ],
)
def test_empty_cells_are_filled_or_their_rows_dropped_and_counted(lab, tiny_blocks, files):
    result = lab.tables(files, fill_missing={"state": "none"}, drop_if_missing="t")
    assert sorted((row["t"], row["state"], row["v"]) for row in result.rows("rows")) == [
        ([1], ["none"], [5]),
        ([3], ["y"], [7]),
    ]
    assert result.report["dropped"] == {"rows_missing_a_value": 1}


def test_a_misspelt_column_drops_no_rows(lab):
    with pytest.raises(tfxs.DataError, match="drop_if_missing: there is no column 'tme'"):
        lab.tables("time,v\n1,2\n", drop_if_missing="tme")


def test_row_names_as_r_writes_them_are_a_column_without_a_name(lab):
    rows = lab.tables('"day","v"\n"1","2024-01-05",1\n"2","2024-01-06",7\n').rows("rows")
    assert sorted((row["unnamed_1"], row["day"], row["v"]) for row in rows) == [
        ([1], ["2024-01-05T00:00:00Z"], [1]),
        ([2], ["2024-01-06T00:00:00Z"], [7]),
    ]


@pytest.mark.parametrize(
    ("unit", "cells"),
    [
        ("s", ["1700000000", "1.7000036e9"]),
        ("ms", ["1700000000123", "1.7e+12"]),
        ("us", ["1700000000123456", "0"]),
        ("ns", ["1700000000123456789", "1700000000000000000"]),
    ],
)
def test_epochs_of_each_unit_are_the_times_that_pandas_reads(lab, unit, cells):
    found = read(lab, numbered("t", *cells), column_types={"t": f"epoch_{unit}"})
    numbers = [int(decimal.Decimal(cell)) for cell in cells]
    assert list(map(pd.Timestamp, found)) == list(pd.to_datetime(numbers, unit=unit, utc=True))


@pytest.mark.parametrize("declared", [{}, {"t": "epoch_ms"}, {"t": "epoch_us"}])
def test_epochs_in_two_units_are_an_error(lab, declared):
    files = {"a.csv": "i,t\n0,1700000000000\n", "b.csv": "i,t\n1,1700000001000000\n"}
    with pytest.raises(tfxs.DataError, match=r"b\.csv.* microseconds, but .*a\.csv.* milliseconds"):
        lab.tables(files, column_types=declared)
    assert read(lab, files, column_types={"t": "int"}) == [1700000000000, 1700000001000000]


def test_epochs_that_run_through_1970_are_in_one_unit(lab):
    text = numbered("t", 864_000_000, 315_532_800_000, 946_684_800_000)
    assert read(lab, text, column_types={"t": "epoch_ms"}) == utc("1970-01-11", "1980", "2000")


@pytest.mark.parametrize(
    "cell", ["1-junior-10", "12 Market 45", "1. marraskuu 2024", "3 Decks 12", "Monster 1 May 2020"]
)
def test_a_word_that_begins_like_a_month_or_a_weekday_is_none(lab, cell):
    assert read(lab, numbered("t", cell)) == [cell]


def as_table(kind, cells):
    frame = pd.DataFrame({"i": range(len(cells)), "t": cells})
    if kind == "parquet":
        return {"a.parquet": frame.to_parquet()}
    if kind == "jsonl":
        return {"a.jsonl": frame.to_json(orient="records", lines=True)}
    return frame.to_csv(index=False)


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize(
    "cells", [[*["None"] * 60, "Leak", None, "none", "Jam"], ["1", "NA", None, *["2"] * 60, "US"]]
)
def test_in_text_the_words_for_no_value_are_text(lab, tiny_blocks, kind, cells):
    assert read(lab, as_table(kind, cells)) == cells


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
@pytest.mark.parametrize(
    ("cell", "value"), [("1.5", 1.5), ("true", 1), ("2024-01-01", "2024-01-01T00:00:00Z")]
)
def test_among_other_values_they_are_missing(lab, tiny_blocks, kind, cell, value):
    assert read(lab, as_table(kind, [*["None"] * 60, cell, "NA"])) == [*[None] * 60, value, None]


def test_such_words_alone_are_text_if_the_file_or_an_option_says_so(lab):
    assert read(lab, as_table("csv", ["NA"])) == [None]
    assert read(lab, as_table("csv", ["NA"]), column_types={"t": "text"}) == ["NA"]
    assert read(lab, as_table("parquet", ["NA"])) == ["NA"]


@pytest.mark.parametrize("rows", [1, 40])
def test_nan_without_quotes_is_no_text_in_json(lab, rows):
    text = "".join(f'{{"i": {i}, "t": "NaN"}}\n{{"i": -1, "t": NaN}}\n' for i in range(rows))
    found = read(lab, {"a.jsonl": text + '{"i": 99, "t": "a"}'})
    assert found == [*[None] * rows, *["NaN"] * rows, "a"]


def test_filling_and_dropping_go_by_the_columns_type(lab):
    text = numbered("land,t,v", "NA,1,NA", "US,NA,1", ",3,2", "US,4,3")
    options = {"drop_if_missing": ["land", "t"], "fill_missing": {"v": 0}}
    assert read(lab, text, "land", **options) == ["NA", "US"]
    assert read(lab, text, "v", **options) == [0, 3]
    assert lab.tables(text, **options).report["dropped"] == {"rows_missing_a_value": 2}
    assert read(lab, text, "land", fill_missing={"land": "none"}) == ["NA", "US", "none", "US"]


@pytest.mark.parametrize("declared", [{}, {"t": "float"}])
def test_marks_and_further_words_are_removed_from_numbers_but_not_from_text(lab, declared):
    cells = ["101.5 p", ":", ": p", "-$5", '"$1,200.50"', "($2)", "NA"]
    text = numbered("t,note", *(f"{cell},{cell}" for cell in cells), "7,word")
    options = {"also_missing": [":"], "number_marks": ["p", "$"], "column_types": declared}
    assert read(lab, text, **options) == [101.5, None, None, -5, 1200.5, -2, None, 7]
    assert read(lab, text, "note", **options) == [*(cell.strip('"') for cell in cells), "word"]


def across_the_change(step, keys):
    moments = pd.date_range("2021-10-30 21:00", "2021-10-31 05:00", freq=step, tz="UTC")
    rows = pd.MultiIndex.from_product([keys, moments], names=["key", "utc"]).to_frame(index=False)
    return rows.assign(t=rows.utc.dt.tz_convert("Europe/Berlin").dt.tz_localize(None))


@pytest.mark.parametrize("step", ["60min", "15min"])
@pytest.mark.parametrize(
    ("keys", "order"), [("a", ["utc"]), ("abc", ["key", "utc"]), ("abc", ["utc", "key"])]
)
@pytest.mark.parametrize("ascending", [True, False])
def test_an_hour_that_comes_twice_is_inferred(lab, tiny_blocks, step, keys, order, ascending):
    rows = across_the_change(step, list(keys)).sort_values(order, ascending=ascending)
    text = rows.assign(i=range(len(rows)))[["i", "key", "t"]].to_csv(index=False)
    assert list(map(pd.Timestamp, read(lab, text, **INFER))) == list(rows.utc)


def test_it_is_inferred_in_a_wide_table_and_on_beam(beam_lab, tiny_blocks):
    rows = across_the_change("60min", ["a"]).assign(x=range(9), y=range(9))
    text = rows[["t", "x", "y"]].to_csv(index=False)
    found = beam_lab.tables(text, unpivot={"keep": ["t"]}, **INFER).rows("rows")
    assert len(found) == 18
    assert all(pd.Timestamp(row["t"][0]) == rows.utc[row["value"][0]] for row in found)


@pytest.mark.parametrize(
    "rows",
    [["a,01", "a,02", "a,03"], ["a,01", "b,01", "a,02", "b,02", "a,03", "b,03"], ["a,02"] * 3],
)
def test_an_hour_that_the_order_does_not_settle_is_an_error(lab, rows):
    text = numbered("key,t", *(row.replace(",", ",2021-10-31 ") + ":00" for row in rows))
    with pytest.raises(tfxs.DataError, match=r'does not show which.*ambiguous_times="drop"'):
        lab.tables(text, **INFER)
