"""Errors carry their cause as data."""

import pickle

import pytest

import tfx_sequences as tfxs
from tfx_sequences._src.errors import prefixed


def cause(error):
    return type(error), str(error), error.column, error.value, error.remedies


def test_the_cause_survives_a_prefix_and_pickling():
    with pytest.raises(tfxs.DataError) as raised, prefixed("a.csv"):
        raise tfxs.DataError("it is unclear.", column="v", value="1,2", remedies={"decimal": [","]})
    expected = (tfxs.DataError, "a.csv: it is unclear.", "v", "1,2", {"decimal": [","]})
    assert cause(raised.value) == cause(pickle.loads(pickle.dumps(raised.value))) == expected


@pytest.mark.parametrize(
    ("text", "column", "value", "remedies"),
    [
        ("a;n\n1;1.234\n", "n", "1.234", {"decimal": [".", ","]}),
        ("a,d\n1,03/04/2024\n", "d", "03/04/2024", {"day_first": [True, False]}),
        ("a,n\n1,123456789\n2,1.5\n", "n", "123456789", {"column_types": ["float", "text"]}),
        ("a,n\n1,1e60\n", "n", "1e60", {"column_types": ["text"]}),
        ("1,2.5\n2,3.5\n", None, None, {"column_names": [], "skip_rows": [0]}),
    ],
)
def test_the_table_reader_names_the_cell_and_the_option(lab, text, column, value, remedies):
    with pytest.raises(tfxs.DataError) as raised:
        lab.tables(text)
    copy = pickle.loads(pickle.dumps(raised.value))
    assert cause(copy) == (tfxs.DataError, str(raised.value), column, value, remedies)
