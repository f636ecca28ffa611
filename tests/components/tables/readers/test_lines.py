"""Rows and cells are counted as Python's CSV parser counts them."""

import csv
import io
import itertools

from hypothesis import example, given, settings
from hypothesis import strategies as st

from tfx_sequences._src.tables.readers.lines import (
    ends_inside_quotes,
    misquoted_rows,
    row_shapes,
    row_texts,
    split_rows,
)


@given(st.text('",\né ', min_size=1, max_size=40))
@settings(max_examples=settings.default.max_examples * 20)
def test_rows_are_those_that_python_finds(text):
    lines = io.StringIO(text).readlines()
    reader = csv.reader(lines)
    cells, bounds = [], [0]
    for row in reader:
        cells.append(len(row) or 1)
        bounds.append(reader.line_num)

    shapes = row_shapes(text.encode(), ",")
    assert shapes.cells.tolist() == cells
    assert [*shapes.lines_above, shapes.line_count] == bounds
    texts = row_texts(text.encode(), shapes).to_pylist()
    assert texts == ["".join(lines[bounds[i] : bounds[i + 1]]) for i in range(len(cells))]


def is_strictly_valid(row):
    try:
        return bool(list(csv.reader(io.StringIO(row), strict=True)))
    except csv.Error:
        return False


@given(st.text('",\né', min_size=1, max_size=20))
@example('2,"open,b\n3,c,d\n4,5",""big""\n')
@settings(max_examples=settings.default.max_examples * 20)
def test_a_row_of_several_lines_is_misquoted_if_pythons_strict_parser_refuses_it(text):
    shapes = row_shapes(text.encode(), ",")
    rows = enumerate(row_texts(text.encode(), shapes).to_pylist())
    expected = [at for at, row in rows if "\n" in row[:-1] and not is_strictly_valid(row)]
    assert misquoted_rows(text.encode(), shapes, ",").tolist() == expected


@given(st.text('",\nx', max_size=20))
@settings(max_examples=settings.default.max_examples * 20)
def test_text_ends_inside_quotes_if_python_joins_the_next_line_to_it(text):
    *_, last_row = csv.reader(io.StringIO(text + "\nnext"))
    assert ends_inside_quotes(text.encode(), ",") == (last_row != ["next"])


@given(st.text('",\né ', max_size=30), st.sampled_from(", "))
@settings(max_examples=settings.default.max_examples * 20)
def test_a_files_first_rows_have_the_values_that_python_finds(text, delimiter):
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=delimiter != " ")
    expected = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    heights, rows = zip(*split_rows(text, delimiter), strict=True)
    found = zip(itertools.accumulate(heights), rows, strict=True)
    assert [row for row in found if any(row[1])] == [row for row in expected if any(row[1])]
