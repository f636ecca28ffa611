"""The record of values that the reader merged travels from component to component."""

import json

import pytest

import tfx_sequences as tfxs
from tests.support.lab import series
from tfx_sequences._src.transforms.normalize import Normalizing


def test_notes_of_merged_values_reach_the_operation_and_the_output(lab, monkeypatch):
    given = [lab.artifact(series([1.0]), span=span) for span in range(3)]
    given[0].set_string_custom_property("merged_values", '{"a": "1.10"}')
    given[1].set_string_custom_property("merged_values", '{"b": "N"}')
    seen = []
    monkeypatch.setattr(
        Normalizing, "check_splits", lambda o, _: seen.append(o.upstream.merged_values)
    )
    stored = lab.normalize(given).examples.get_string_custom_property("merged_values")
    assert seen[0] == json.loads(stored) == {"a": "1.10", "b": "N"}
    assert not lab.normalize(given[2]).examples.has_custom_property("merged_values")


def test_a_key_that_the_reader_merged_is_refused_two_components_later(lab):
    scaled = lab.normalize(lab.tables("k,t,v\n1.1,1,5\n1.10,2,6\n"))
    with pytest.raises(tfxs.DataError, match=r"1\.10.*column_types"):
        lab.window(scaled, sequence_key="k", length=1)
