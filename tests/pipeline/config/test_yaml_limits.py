"""YAML that repeats or nests without a sensible limit is refused."""

import pytest
import yaml

import tfx_sequences as tfxs
from tfx_sequences.pipeline._src.config.yaml_text import parse_yaml


def aliases(level):
    lines = [f"a{n}: &a{n} " + level.format(", ".join([f"*a{n - 1}"] * 9)) for n in range(1, 10)]
    return "\n".join(["a0: &a0 {x: 1}", *lines])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (aliases("[{}]"), "aliases repeat more than"),
        (aliases("{{<<: [{}]}}"), "aliases repeat more than"),
        ("a: &a [*a]", "inside the value that it repeats"),
        ("a: " + "[" * 5000 + "]" * 5000, "nested more than 64 deep"),
        ("- " * 5000 + "x", "nested more than 64 deep"),
        ("- &a0 x\n" + "".join(f"- &a{n + 1} [*a{n}]\n" for n in range(99)), "nested more than"),
        ("a: 1\na: 2", "a is set twice"),
    ],
    ids=["lists", "merges", "loop", "flow", "block", "chain", "twice"],
)
def test_yaml_without_a_sensible_size_is_refused(text, message):
    with pytest.raises(tfxs.OptionError, match=rf"^line \d+, column \d+: .*{message}"):
        parse_yaml(text)


def test_ordinary_aliases_and_merge_keys_work():
    text = "a: &a {k: 1, j: &j [x]}\nb: {c: &c {<<: *a, k: 2}}\nd: {<<: *c, e: *j}"
    assert parse_yaml(text) == yaml.safe_load(text)
