"""Faults in stored examples, arithmetic and configs give an error, and never a wrong result."""

import json

from tests.support import series
from tfx_sequences._src.operations.normalizing import Normalizing


def test_notes_of_merged_values_reach_the_operation_and_the_output(lab, monkeypatch):
    given = [lab.artifact(series([1.0]), span=span) for span in range(3)]
    given[0].set_string_custom_property("merged_values", '{"a": "1.10"}')
    given[1].set_string_custom_property("merged_values", '{"b": "N"}')
    seen = []
    monkeypatch.setattr(Normalizing, "check_splits", lambda o, _: seen.append(o.merged_values))
    stored = lab.normalize(given).examples.get_string_custom_property("merged_values")
    assert seen[0] == json.loads(stored) == {"a": "1.10", "b": "N"}
    assert not lab.normalize(given[2]).examples.has_custom_property("merged_values")
