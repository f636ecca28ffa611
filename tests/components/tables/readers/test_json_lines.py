"""JSON Lines gives the same cells on the fast path and on the slow one."""

import json
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfx_sequences as tfxs
from tests.support.tables import read_column, values
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.tables.readers import json_lines


@pytest.mark.parametrize("rows", [1, 40])
def test_nan_without_quotes_is_not_text_in_json(lab, rows):
    text = "".join(f'{{"i": {i}, "t": "NaN"}}\n{{"i": -1, "t": NaN}}\n' for i in range(rows))
    found = read_column(lab, {"a.jsonl": text + '{"i": 99, "t": "a"}'})
    assert found == [*[None] * rows, *["NaN"] * rows, "a"]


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
