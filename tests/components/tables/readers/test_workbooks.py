"""Sheets are read as people keep them."""

import datetime
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

import tfx_sequences as tfxs
from tests.support.lab import bag, rows_of
from tests.support.tables import WORKBOOK, as_workbook, values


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


def sheet_of_times(times, number_format):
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
    found = lab.tables(sheet_of_times(serials, "yyyy-mm-dd hh:mm")).values("v", "rows")
    expected = pd.date_range("2024-01-01", periods=9001, freq="60min", tz="UTC")[-72:]
    assert [pd.Timestamp(time) for (time,) in found] == list(expected)
    clocks = sheet_of_times([1 / 24 - 1e-8, 2 / 24 + 1e-8], "hh:mm")
    assert lab.tables(clocks).values("v", "rows") == [["01:00:00"], ["02:00:00"]]


def test_a_sheets_real_fractions_of_a_second_stay(lab):
    serials = [45292 + tenths / 864_000 for tenths in (1, 2)]
    found = lab.tables(sheet_of_times(serials, "yyyy-mm-dd hh:mm:ss.0")).values("v", "rows")
    assert found == [["2024-01-01T00:00:00.1Z"], ["2024-01-01T00:00:00.2Z"]]
