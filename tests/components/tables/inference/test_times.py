"""Times are read in the ways that people write them, and in their zones."""

import decimal

import pandas as pd
import pyarrow as pa
import pytest

import tfx_sequences as tfxs
from tests.support.tables import BERLIN, column, numbered, read_column, utc
from tfx_sequences._src.time.times import format_times, parse_times

INFER = {**BERLIN, "ambiguous_times": "infer"}
DECLARED = {"column_types": {"t": "time"}}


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
    assert read_column(lab, numbered("t", *cells), **options) == utc(*expected)


@pytest.mark.parametrize("cells", [["2015-01"], ["2020Q1"], [20210101], [2021], ["20-45-77"]])
def test_periods_and_codes_are_not_times_unless_declared(lab, cells):
    assert read_column(lab, numbered("t", *cells)) == cells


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


def test_stored_times_may_run_over_but_have_no_impossible_offsets():
    texts = pa.array([b"2016-12-31T24:00:00+01:00", b"2016-12-31 23:59:60"], pa.large_binary())
    assert format_times(parse_times(texts)).to_pylist() == utc("2016-12-31T23", "2017")
    for clocks in (["08:00-08:15"], ["08:00-09:00", "09:00-10:00"], ["08:00:00+23:00"]):
        with pytest.raises(tfxs.DataError, match="offset"):
            parse_times(pa.array([f"2024-03-25 {clock}" for clock in clocks], pa.large_binary()))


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
    found = read_column(lab, numbered("t", *cells), column_types={"t": f"epoch_{unit}"})
    numbers = [int(decimal.Decimal(cell)) for cell in cells]
    assert list(map(pd.Timestamp, found)) == list(pd.to_datetime(numbers, unit=unit, utc=True))


@pytest.mark.parametrize("declared", [{}, {"t": "epoch_ms"}, {"t": "epoch_us"}])
def test_epochs_in_two_units_are_an_error(lab, declared):
    files = {"a.csv": "i,t\n0,1700000000000\n", "b.csv": "i,t\n1,1700000001000000\n"}
    with pytest.raises(tfxs.DataError, match=r"b\.csv.* microseconds, but .*a\.csv.* milliseconds"):
        lab.tables(files, column_types=declared)
    assert read_column(lab, files, column_types={"t": "int"}) == [1700000000000, 1700000001000000]


def test_epochs_that_run_through_1970_are_in_one_unit(lab):
    text = numbered("t", 864_000_000, 315_532_800_000, 946_684_800_000)
    assert read_column(lab, text, column_types={"t": "epoch_ms"}) == utc(
        "1970-01-11", "1980", "2000"
    )


@pytest.mark.parametrize(
    "cell", ["1-junior-10", "12 Market 45", "1. marraskuu 2024", "3 Decks 12", "Monster 1 May 2020"]
)
def test_a_word_that_begins_like_a_month_or_a_weekday_is_text(lab, cell):
    assert read_column(lab, numbered("t", cell)) == [cell]


def across_the_change(step, keys):
    moments = pd.date_range("2021-10-30 21:00", "2021-10-31 05:00", freq=step, tz="UTC")
    rows = pd.MultiIndex.from_product([keys, moments], names=["key", "utc"]).to_frame(index=False)
    return rows.assign(t=rows.utc.dt.tz_convert("Europe/Berlin").dt.tz_localize(None))


@pytest.mark.parametrize(
    ("step", "ascending"), [("60min", True), ("60min", False), ("15min", False)]
)
@pytest.mark.parametrize(
    ("keys", "order"), [("a", ["utc"]), ("abc", ["key", "utc"]), ("abc", ["utc", "key"])]
)
def test_an_hour_that_comes_twice_is_inferred(lab, tiny_blocks, step, keys, order, ascending):
    rows = across_the_change(step, list(keys)).sort_values(order, ascending=ascending)
    text = rows.assign(i=range(len(rows)))[["i", "key", "t"]].to_csv(index=False)
    assert list(map(pd.Timestamp, read_column(lab, text, **INFER))) == list(rows.utc)


def test_a_repeated_hour_is_inferred_in_a_wide_table_and_on_beam(beam_lab, tiny_blocks):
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


def test_epoch_times_with_fractions_become_exact_times(lab):
    expected = ["2023-11-14T22:13:20.123456Z", "2023-11-14T22:13:21Z"]
    assert column(lab, "1700000000.123456", "1700000001", name="timestamp") == expected
    assert (
        column(lab, "1700000000123.456", "1700000001000", column_types={"v": "epoch_ms"})
        == expected
    )
