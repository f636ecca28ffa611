"""Which cells are missing values, and how they are filled or dropped."""

import pandas as pd
import pytest

import tfx_sequences as tfxs
from tests.support.tables import numbered, read_column
from tfx_sequences._src.tables.missing import MISSING


@pytest.mark.parametrize("missing", [-999, -999.0, "-999"])
def test_a_missing_number_is_missing_in_any_spelling(lab, missing):
    text = numbered("t", "-999", "-999.0", "-9.99e2", "(999)", "\u2212999", "-999.5", "999")
    assert read_column(lab, text, missing_values=[missing]) == [*[None] * 5, -999.5, 999]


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
def test_in_text_words_such_as_na_are_text(lab, tiny_blocks, kind, cells):
    assert read_column(lab, as_table(kind, cells)) == cells


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
@pytest.mark.parametrize(
    ("cell", "value"), [("1.5", 1.5), ("true", 1), ("2024-01-01", "2024-01-01T00:00:00Z")]
)
def test_among_other_values_words_such_as_na_are_missing(lab, tiny_blocks, kind, cell, value):
    assert read_column(lab, as_table(kind, [*["None"] * 60, cell, "NA"])) == [
        *[None] * 60,
        value,
        None,
    ]


def test_words_such_as_na_alone_are_text_if_the_file_or_an_option_says_so(lab):
    assert read_column(lab, as_table("csv", ["NA"])) == [None]
    assert read_column(lab, as_table("csv", ["NA"]), column_types={"t": "text"}) == ["NA"]
    assert read_column(lab, as_table("parquet", ["NA"])) == ["NA"]


def test_filling_and_dropping_go_by_the_columns_type(lab):
    text = numbered("land,t,v", "NA,1,NA", "US,NA,1", ",3,2", "US,4,3")
    options = {"drop_if_missing": ["land", "t"], "fill_missing": {"v": 0}}
    assert read_column(lab, text, "land", **options) == ["NA", "US"]
    assert read_column(lab, text, "v", **options) == [0, 3]
    assert lab.tables(text, **options).report["dropped"] == {"rows_missing_a_value": 2}
    assert read_column(lab, text, "land", fill_missing={"land": "none"}) == [
        "NA",
        "US",
        "none",
        "US",
    ]


@pytest.mark.parametrize("declared", [{}, {"t": "float"}])
def test_marks_and_further_words_are_removed_from_numbers_but_not_from_text(lab, declared):
    cells = ["101.5 p", ":", ": p", "-$5", '"$1,200.50"', "($2)", "NA"]
    text = numbered("t,note", *(f"{cell},{cell}" for cell in cells), "7,word")
    options = {"also_missing": [":"], "number_marks": ["p", "$"], "column_types": declared}
    assert read_column(lab, text, **options) == [101.5, None, None, -5, 1200.5, -2, None, 7]
    assert read_column(lab, text, "note", **options) == [
        *(cell.strip('"') for cell in cells),
        "word",
    ]


def test_no_usual_spelling_of_a_missing_value_ends_in_a_digit():
    """`cleaned_values` does not search a column whose values all do."""
    assert not [spelt for spelt in MISSING if spelt[-1:].isdigit()]
