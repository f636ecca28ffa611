"""The encoding, delimiter, header, comments and rows of delimited text."""

import ast
import csv
import gzip
import io
import re
import tracemalloc
from unittest import mock

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfx_sequences as tfxs
from tests.support.tables import column, numbered, read_column, utc
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.tables.readers.delimited import read_delimited
from tfx_sequences._src.tables.readers.lines import LineReader


@pytest.mark.parametrize("others", [0, 3000])
def test_an_encoding_that_is_not_found_is_asked_for(lab, others):
    cells = [*["x"] * others, "Москва", *["x"] * others]
    text = numbered("t", *cells).encode("cp1251")
    with pytest.raises(tfxs.DataError, match='encoding="cp1251"'):
        lab.tables(text)
    assert read_column(lab, text, encoding="cp1251") == cells


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-32"])
@pytest.mark.parametrize("word", ["Åre", "Höhe (°C)", "São Paulo"])
def test_western_letters_need_no_encoding(lab, word, encoding):
    assert read_column(lab, numbered("t", *[word] * 200).encode(encoding)) == [word] * 200


PADDED = '  i   t      v  \n  0   a    1.5\n\n  1 \t "b  c"  12.5   \n 2   d  NA  '


@pytest.mark.parametrize("options", [{}, {"delimiter": "whitespace"}])
@pytest.mark.parametrize("title", ["", "Readings of the year 2024\n\n"])
def test_padded_columns_are_read(lab, tiny_blocks, title, options):
    assert read_column(lab, title + PADDED, **options) == ["a", "b  c", "d"]
    assert read_column(lab, title + PADDED, "v", **options) == [1.5, 12.5, None]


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
    assert read_column(lab, text, comment="#") == ["a", "c\n# d", "#e"]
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
def test_a_header_with_a_gap_is_not_a_title(lab, title):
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
    assert read_column(lab, numbered("t", *cells)) == cells


def test_row_names_as_r_writes_them_are_a_column_without_a_name(lab):
    rows = lab.tables('"day","v"\n"1","2024-01-05",1\n"2","2024-01-06",7\n').rows("rows")
    assert sorted((row["unnamed_1"], row["day"], row["v"]) for row in rows) == [
        ([1], ["2024-01-05T00:00:00Z"], [1]),
        ([2], ["2024-01-06T00:00:00Z"], [7]),
    ]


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
def test_a_row_with_odd_cells_is_not_a_header(lab, row):
    assert len(lab.tables(f"site,v,w\na,1,2\n{row}\nc,3,4\n").rows("rows")) == 3


def test_a_header_of_later_years_is_not_a_row(lab):
    with pytest.raises(tfxs.DataError, match="line 3 looks like a header"):
        lab.tables("land,2020,2021\na,1,2\nland,2022,2023\na,3,4\n", skip_rows=0)


def test_a_value_of_many_lines_is_not_read_line_by_line():
    text = mock.Mock(wraps=io.StringIO(row := '1,"' + 'a ""b""\n' * 50_000 + '"\n2,c\n'))
    assert b"".join(LineReader(text, ",", None, 10**6).pieces(40_000)) == row.encode()
    assert text.readline.call_count < 20
