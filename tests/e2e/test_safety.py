"""Faults in arithmetic, configs and paths give an error, and never a wrong result."""

import io
import itertools
import json
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
import yaml

import tfx_sequences as tfxs
from tests.support.configs import FORECAST, saved
from tests.support.lab import series
from tests.support.machines import command
from tfx_sequences._src.transforms.normalize import Normalizing
from tfx_sequences._src.user_code.user_functions import function_in_source
from tfx_sequences.pipeline._src.cli.terminal import say
from tfx_sequences.pipeline._src.config.yaml_text import parse_yaml
from tfx_sequences.pipeline._src.output_folder import plain_path

LEAST, MOST = -(2**63), 2**63 - 1


def test_notes_of_merged_values_reach_the_operation_and_the_output(lab, monkeypatch):
    given = [lab.artifact(series([1.0]), span=span) for span in range(3)]
    given[0].set_string_custom_property("merged_values", '{"a": "1.10"}')
    given[1].set_string_custom_property("merged_values", '{"b": "N"}')
    seen = []
    monkeypatch.setattr(Normalizing, "check_splits", lambda o, _: seen.append(o.merged_values))
    stored = lab.normalize(given).examples.get_string_custom_property("merged_values")
    assert seen[0] == json.loads(stored) == {"a": "1.10", "b": "N"}
    assert not lab.normalize(given[2]).examples.has_custom_property("merged_values")


def test_a_key_that_the_reader_merged_is_refused_two_components_later(lab):
    scaled = lab.normalize(lab.tables("k,t,v\n1.1,1,5\n1.10,2,6\n"))
    with pytest.raises(tfxs.DataError, match=r"1\.10.*column_types"):
        lab.window(scaled, sequence_key="k", length=1)


def label_sum(lab, values):
    result = lab.window(series(values), length=len(values), label="v", label_reduce="sum")
    return result.values("label")


@pytest.mark.parametrize("values", [[2**62] * 2, [2**62] * 4, [LEAST, -1], [3e38] * 2], ids=str)
def test_a_label_sum_that_does_not_fit_is_an_error(lab, values):
    with pytest.raises(tfxs.DataError, match=r"the label sums to .* beyond (int64|float32)"):
        label_sum(lab, values)


@pytest.mark.parametrize("values", [[2**62, 2**62 - 1], [MOST, MOST, LEAST], [LEAST, 0]], ids=str)
def test_a_label_sum_that_fits_is_exact(lab, values):
    assert label_sum(lab, values) == [[sum(values)]]


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("op", ["subtract", "add"])
def test_centred_integers_are_exact_or_an_error(op, traced):
    def centred(values):
        return tfxs.ops.normalize(values, center="first", scale=None, op=op).values

    function = tf.function(centred) if traced else centred
    for pair in itertools.product([LEAST, LEAST + 1, -(2**62), -1, 0, 1, 2**62, MOST], repeat=2):
        expected = [v - pair[0] if op == "subtract" else v + pair[0] for v in pair]
        values = tf.constant([pair], tf.int64)
        if all(LEAST <= v <= MOST for v in expected):
            assert function(values).numpy().tolist() == [expected]
            continue
        error = tf.errors.InvalidArgumentError if traced else tfxs.DataError
        with pytest.raises(error, match="beyond int64"):
            function(values)


def test_a_difference_that_wraps_is_named_but_padding_does_not_wrap(lab):
    options = {"center": "first", "scale": None}
    with pytest.raises(tfxs.DataError, match=f"feature 'future_v': {MOST} is beyond int64"):
        lab.normalize([{"v": [-5], "future_v": [MOST]}], **options)
    ragged = [{"v": [LEAST] * n, "future_v": [LEAST + 1] * n} for n in (1, 2)]
    assert lab.normalize(ragged, **options).values("future_v") == [[1], [1, 1]]


def test_the_largest_uint64_is_not_normalised_as_minus_one():
    with pytest.raises(tfxs.DataError, match=f"{2**64 - 1} is beyond int64"):
        tfxs.ops.normalize(np.array([[0, 2**64 - 1]], np.uint64))


RESULT = None


def as_batch(batch):
    return {"x": RESULT}, True


def as_example(example):
    return {"x": RESULT}


@pytest.mark.parametrize("fn", [as_batch, as_example])
@pytest.mark.parametrize(
    "result",
    [np.array([2**64 - 1], np.uint64), [np.uint64(2**63)], [2**64 - 1], [2**70], [1e300]],
    ids=repr,
)
def test_a_filters_number_that_cannot_be_stored_is_an_error(lab, monkeypatch, fn, result):
    monkeypatch.setitem(globals(), "RESULT", result)
    with pytest.raises(tfxs.DataError, match=r"'x' .*beyond (int64|float32)"):
        lab.filter_map(series([1.0]), fn, per_example=fn is as_example)
    monkeypatch.setitem(globals(), "RESULT", np.array([MOST], np.uint64))
    assert lab.filter_map(series([1.0]), fn, per_example=fn is as_example).rows() == [{"x": [MOST]}]


def test_tf_data_does_not_wrap_the_largest_uint64():
    with pytest.raises(tfxs.DataError, match="does not fit"):
        tfxs.data.from_records([{"x": 2**64 - 1}])
    spec = {"x": tf.TensorSpec([1], tf.int64)}
    large = {"x": np.array([2**64 - 1], np.uint64)}
    with pytest.raises(tf.errors.OpError, match="beyond int64"):
        list(tfxs.data.py_filter_map(tf.data.Dataset.range(1), lambda _: large, spec))


def test_threads_that_load_one_module_file_all_get_its_function():
    source = "import time\ntime.sleep(0.2)\ndef f(): pass"
    with ThreadPoolExecutor(4) as pool:
        functions = set(pool.map(function_in_source, [source] * 4, "ffff", timeout=60))
    assert [function.__name__ for function in functions] == ["f"]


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


def test_a_latin_1_name_is_shown_on_any_terminal(monkeypatch):
    monkeypatch.setattr("sys.stdout", terminal := io.TextIOWrapper(io.BytesIO(), "ascii"))
    say(os.fsdecode(b"caf\xe9.csv") + " \N{EURO SIGN}")
    assert terminal.buffer.getvalue() == b"caf\\xe9.csv \\u20ac\n"


@pytest.mark.parametrize("name", ["data[1]", "a*", "caf\udce9"], ids=ascii)
def test_tfx_gets_a_path_without_patterns_or_there_is_a_message(tmp_path, monkeypatch, name):
    assert plain_path(tmp_path) == tmp_path
    folder = tmp_path / name / "output"
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (folder_for_tfx := plain_path(folder)).joinpath("file").touch()
    assert plain_path(folder) == folder_for_tfx
    assert tf.io.gfile.glob(f"{folder_for_tfx}/*") == [f"{folder_for_tfx}/file"]
    assert os.listdir(folder) == ["file"]
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / name))
    with pytest.raises(tfxs.OptionError, match=r"TFX cannot work in .* Pass an --output-dir"):
        plain_path(folder)


@pytest.mark.extended
def test_a_whole_run_works_in_a_folder_whose_name_looks_like_a_pattern(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (folder := tmp_path / "data[1]").mkdir()
    config = saved(folder, FORECAST)
    assert "through the link" in command("run", config, cwd=folder).stderr
    assert len(os.listdir(folder / "output" / "pumps" / "serving")) == 1
    table = folder / FORECAST["data"]["input_base"]
    assert "window_end" in command("predict", config, table, cwd=folder).stdout
