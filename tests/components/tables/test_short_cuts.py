"""The reader's short cuts give what the long way gives."""

import gzip
import io
import json
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfx_sequences as tfxs
from tests.support.lab import bag
from tfx_sequences._src.columnar import block
from tfx_sequences._src.columnar.columns import Column
from tfx_sequences._src.engine import memory
from tfx_sequences._src.io import filesystem
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.tables.cells import Cells
from tfx_sequences._src.tables.inference import forms
from tfx_sequences._src.tables.inference.numerals import Decimals, plain_numerals
from tfx_sequences._src.tables.missing import MISSING
from tfx_sequences._src.tables.readers import json_lines
from tfx_sequences._src.tables.readers.lines import LineReader

NUMBERS = st.one_of(
    st.integers(-(10**18) + 1, 10**18 - 1).map(str),
    st.floats(width=32, allow_nan=False, allow_infinity=False).map(repr),
    st.from_regex(r"-?[0-9]{0,9}\.[0-9]{1,20}", fullmatch=True),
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


def test_no_usual_spelling_of_a_missing_value_ends_in_a_digit():
    """`bare_values` does not search a column whose values all do."""
    assert not [spelt for spelt in MISSING if spelt[-1:].isdigit()]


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


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(("name", "text"), [("a.csv", 'v\n"a\nb"\n'), ("a.jsonl", '{"v": "a"}')])
def test_a_file_is_opened_once(lab, monkeypatch, pack, name, text):
    paths, opening = [], filesystem.reading
    monkeypatch.setattr(filesystem, "reading", lambda path: paths.append(path) or opening(path))
    assert len(lab.tables({name: pack(text.encode())}).rows("rows")) == 1
    assert sum(path.endswith(name) for path in paths) == 1


KEYS = st.sampled_from(["a", " a", "b", "é", "{:,}", ""])
TEXTS = st.text("a1 ,:{}\\/\n\té\xa0😀", max_size=4) | st.sampled_from(["true", "null", "NA"])
SINGLE_VALUES = st.one_of(st.none(), st.booleans(), st.integers(), st.floats(), TEXTS)
OTHER_LINES = ["", "{}", '{"a": [1]}', '{"a": "\\""}', '{"a": 01}', '{"a": "\\ud83d"}', '{"a": 1,}']


@given(
    st.lists(st.dictionaries(KEYS, SINGLE_VALUES, min_size=1, max_size=3), min_size=1, max_size=4),
    st.lists(st.sampled_from(OTHER_LINES), max_size=1),
    st.sampled_from([{}, {"separators": (",", ":"), "ensure_ascii": False}]),
    st.sampled_from([(), ("b",)]),
)
@settings(max_examples=settings.default.max_examples * 2)
def test_flat_json_gives_what_pythons_parser_gives(rows, others, style, only):
    def described(cells):
        lists = [(name, column.to_lists().to_pylist()) for name, column in cells.columns.items()]
        return cells.lines.tolist(), lists

    lines = "\n".join(others + [json.dumps(row, **style) for row in rows])
    options = TableOptions(columns=only)
    with mock.patch.object(json_lines, "_FEW_LINES", -1):
        flat = json_lines._flat_cells("a.jsonl", lines.encode(), 7, options)
    if flat is None:
        assert others or any({"a", " a"} <= row.keys() for row in rows)
    else:
        (parsed,) = json_lines._parsed_cells("a.jsonl", lines, 7, options)
        assert described(flat) == described(parsed)


def test_a_value_of_many_lines_is_not_read_line_by_line():
    text = mock.Mock(wraps=io.StringIO(row := '1,"' + 'a ""b""\n' * 50_000 + '"\n2,c\n'))
    assert b"".join(LineReader(text, ",", None, 10**6).pieces(40_000)) == row.encode()
    assert text.readline.call_count < 20


def test_ten_times_the_columns_are_not_cut_into_more_blocks(lab, monkeypatch):
    monkeypatch.setattr(memory, "SIZES", memory.Sizes(block=4000))
    monkeypatch.setattr(block, "_COLUMNS_OF_A_USUAL_BLOCK", 10)
    for columns in (5, 50):
        text = ",".join(f"c{i}" for i in range(columns)) + ("\n1" + ",2" * (columns - 1)) * 25
        assert [len(shard) for shard in lab.tables(text).files("rows")] == [25]


def test_wide_blocks_are_joined_to_as_many_rows_as_narrow_ones_up_to_a_limit(monkeypatch):
    monkeypatch.setattr(block, "_COLUMNS_OF_A_USUAL_BLOCK", 2)

    def rows_in_first_block(columns, records=None):
        row = block.Block.from_dicts([{f"c{i}": 0.5 for i in range(columns)}])
        row = block.Block("train", block.table_of(row), records)
        return len(next(block.coalesce([row] * 100, block_bytes=1280)))

    assert [rows_in_first_block(columns) for columns in (1, 2, 16, 160)] == [40, 20, 20, 2]
    assert rows_in_first_block(16, records=[bytes(1280)]) == 4
