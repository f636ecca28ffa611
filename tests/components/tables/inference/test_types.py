"""Each column gets one type from all its cells, and no value is changed silently."""

import string

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfx_sequences as tfxs
from tests.support.lab import bag
from tests.support.tables import column, numbered, read_column
from tfx_sequences._src.columnar.columns import Column
from tfx_sequences._src.tables.cells import Cells
from tfx_sequences._src.tables.inference import forms
from tfx_sequences._src.tables.inference.numerals import Decimals, plain_numerals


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


def test_the_advice_on_large_amounts_can_be_followed(lab):
    text = numbered("t", "25000001", "25001001.25")
    with pytest.raises(tfxs.DataError, match=r"""column_types=\{'t': "float"\}"""):
        lab.tables(text)
    assert read_column(lab, text, column_types={"t": "float"}) == [25000000.0, 25001002.0]
    assert read_column(lab, text, column_types={"t": "text"}) == ["25000001", "25001001.25"]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["9007199254740993", "NA"], [9007199254740993, None]),
        (["9223372036854775807", "-9223372036854775808"], [2**63 - 1, -(2**63)]),
        (["9223372036854775808", "1"], ["9223372036854775808", "1"]),
        (["12345678901234567890123", "1"], ["12345678901234567890123", "1"]),
        (["1700000001.0", "1.700000002e9"], [1700000001, 1700000002]),
        (["1.0", "2.0"], [1.0, 2.0]),
        (["1.250", "2.500"], [1.25, 2.5]),
        (["inf", "-1e3"], [float("inf"), -1000.0]),
        (["F", "F"], ["F", "F"]),
        (['"two\r\nlines, ""quoted"""', '5" nail'], ['two\nlines, "quoted"', '5" nail']),
        (
            ["2024-01-01T00:00:00.120Z", "2024-01-01 00:00:10"],
            ["2024-01-01T00:00:00.12Z", "2024-01-01T00:00:10Z"],
        ),
    ],
)
def test_values_survive(lab, values, expected):
    found = column(lab, *values)
    assert (found, list(map(type, found))) == (expected, list(map(type, expected)))


@pytest.mark.parametrize(("late", "first"), [("2.5", 0.0), ("oops", "0"), ("007", "0")])
def test_a_type_that_changes_late_applies_to_the_whole_column(lab, tiny_blocks, late, first):
    found = column(lab, *range(60), late)
    assert (found[0], type(found[0]), len(found)) == (first, type(first), 61)


def test_the_report_says_which_cell_made_a_column_text(lab):
    note = lab.tables("a,b\n1,2\n2,3\n3,oops\n").report["figures"]["text_because"]["b"]
    assert "a.csv, line 4, column 'b': 'oops'" in note


@pytest.mark.parametrize(
    ("files", "name", "expected"),
    [
        ("t,v,\n1,2.5,\n2,ERR,swapped\n3,3.5,\n4,4.5,\n", "unnamed_3", [[], [], [], ["swapped"]]),
        ("id,state,\na,ok,\nb,bad,check\nc,ok,\n", "id", [["a"], ["b"], ["c"]]),
        ("t,,v\n1,a,3\n2,b,4\n", "unnamed_2", [["a"], ["b"]]),
        ("v,address\n21.375,192.168.100.101\n", "v", [[21.375]]),
        ("v,address\n21.375,192.168.100.101\n", "address", [["192.168.100.101"]]),
        ({"a.jsonl": '{"v": 21.375, "w": "1,2"}'}, "v", [[21.375]]),
        ({"a.jsonl": '{"v": [1, 2]}\n{"v": "NA"}'}, "v", [[], [1, 2]]),
    ],
)
def test_an_odd_column_does_not_change_its_neighbours(lab, files, name, expected):
    assert bag(lab.tables(files).values(name, "rows")) == bag(expected)


def test_a_forced_type_that_does_not_fit_names_the_cell(lab):
    with pytest.raises(tfxs.DataError, match=r"line 3, column 'v': '2\.5' is not an integer"):
        column(lab, "1", "2.5", column_types={"v": "int"})
    with pytest.raises(tfxs.DataError, match="no column 'w'"):
        column(lab, "1", column_types={"w": "int"})


NUMBERS = st.one_of(
    st.integers(-(10**18) + 1, 10**18 - 1).map(str),
    st.floats(width=32, allow_nan=False, allow_infinity=False).map(repr),
    st.builds(
        "{}{}.{}".format,
        st.sampled_from(["", "-"]),
        st.text(string.digits, max_size=9),
        st.text(string.digits, min_size=1, max_size=20),
    ),
    st.sampled_from(["-0", "-0.0", "5.", "1.250", "1E+3", "16777217", "0.000000000000000001"]),
)
NEAR_MISSES = st.text("0123456789.-+eE/", min_size=1, max_size=4) | st.just("9" * 19)


@given(st.lists(NUMBERS, min_size=1, max_size=5), st.lists(NEAR_MISSES, max_size=1))
@settings(max_examples=settings.default.max_examples * 4)
def test_plain_numbers_show_the_same_forms_and_keep_their_text(numbers, near_misses):
    texts = numbers + near_misses
    values = pa.array(["sliced off", *texts])[1:]
    if (numerals := plain_numerals(values)) is None:
        assert near_misses
        return
    cells = Cells("a.csv", ",", np.arange(len(texts)), {"v": Column.of(values)})
    assert forms.observe(cells, "v", numerals) == forms.observe(cells, "v")
    waiting = Decimals.of(numerals)
    assert waiting.texts().to_pylist() == texts
    if not near_misses:
        expected = np.array([float(text) for text in texts], np.float32)
        assert waiting.as_type("float", ".").to_numpy().tobytes() == expected.tobytes()


def test_numbers_that_turn_out_to_be_text_are_spelt_as_they_were(lab):
    texts = ["1.50", "-0.0", ".5", "1e-07", "0.12345678901234567890", "-12"]
    files = {"a.csv": "v\n" + "\n".join(texts), "b.csv": "v,w\nword,1\n"}
    assert lab.tables(files).values("v", "rows") == sorted([text] for text in [*texts, "word"])


def test_small_files_are_looked_at_together_and_still_named(lab, monkeypatch):
    looks, observe = [], forms.observe
    monkeypatch.setattr(forms, "observe", lambda *given: looks.append(1) or observe(*given))
    files = {f"{n:02}.csv": f"t,v\n2024-01-01,{n}\n2024-01-02,{n}.5\n" for n in range(30)}
    rows = lab.tables(files, file_name_feature="f").rows("rows")
    assert len(looks) == 2
    assert bag((row["f"], row["v"]) for row in rows) == bag(
        ([f"{n:02}.csv"], [n + half]) for n in range(30) for half in (0.0, 0.5)
    )
    with pytest.raises(tfxs.DataError, match=r"17\.csv, line 3, column 't': '2024-02-30'"):
        lab.tables({**files, "17.csv": "t,v\n2024-01-01,1\n2024-02-30,2\n"})


def test_one_files_text_does_not_hide_the_next_ones_numbers(lab):
    figures = lab.tables({"a.csv": "i,v\n1,oops\n", "b.csv": "i,v\n2,5\n"}).report["figures"]
    assert "a.csv, line 2, column 'v': 'oops'" in figures["text_because"]["v"]
