"""The tf.data transforms under TensorFlow's own tools: checkpoints, saving and graphs."""

import functools
import logging
import subprocess
import sys

import pytest
import tensorflow as tf

import tfx_sequences as tfxs
from tests.support.datasets import RANGE, TRANSFORMS, listed
from tfx_sequences import data
from tfx_sequences._src.tf_data import batching


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """Makes a checkpoint fall between two of many blocks."""
    monkeypatch.setattr(batching, "_MOST_ELEMENTS", 3)


@functools.cache
def transformed(name):
    return TRANSFORMS[name](RANGE(30))


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_transform_resumes_from_a_checkpoint_and_is_saved(name, tmp_path, caplog):
    dataset = transformed(name)
    assert "AutoGraph" not in caplog.text
    iterator = iter(dataset)
    start = listed(next(iterator) for _ in range(7))
    path = tf.train.Checkpoint(iterator=iterator).save(str(tmp_path / "checkpoint"))
    rest, resumed = listed(iterator), iter(dataset)
    tf.train.Checkpoint(iterator=resumed).restore(path)
    assert listed(resumed) == rest != []

    dataset.save(str(tmp_path / "saved"))
    assert sorted(listed(tf.data.Dataset.load(str(tmp_path / "saved")))) == sorted(start + rest)


@pytest.mark.parametrize("name", [n for n in TRANSFORMS if n not in ("in memory", "reshuffled")])
def test_a_transform_works_inside_a_graph(name):
    nested = RANGE(1).flat_map(lambda n: TRANSFORMS[name](RANGE(n + 30)))
    assert listed(nested) == listed(transformed(name))


@pytest.mark.parametrize(
    "call",
    [
        lambda: data.rebalance(RANGE(3), lambda n: n),
        lambda: data.read_examples("folder", "train"),
        lambda: data.write_examples({"train": []}, "folder"),
        lambda: data.py_filter_map(RANGE(3), lambda n: n, tf.TensorSpec([], tf.int64)),
    ],
)
def test_what_cannot_run_inside_a_graph_says_so(call):
    with pytest.raises(tfxs.OptionError, match="cannot happen inside a graph"):
        tf.function(call, autograph=False)()


def test_functions_without_source_bring_no_autograph_warning(caplog, capfd):
    odd, pair = eval("lambda n: n % 2"), eval("lambda n: (n, n > 1)")
    with caplog.at_level(logging.WARNING):
        assert listed(data.window(RANGE(3), 2, key=odd, interleaved=True)) == [[0, 2]]
        assert listed(data.oversample(RANGE(3), odd)) == [1]
        assert len(listed(data.rebalance(RANGE(3), odd))) == 4
        assert listed(data.filter_map(RANGE(3), pair)) == [2]
        assert listed(data.filter_values(RANGE(2).batch(2), eval("lambda n: n > 0"))) == [[1]]
    assert "AutoGraph" not in caplog.text + "".join(capfd.readouterr())


def test_a_function_may_branch_on_a_tensor():
    def repeats(n):
        if n > 1:
            return 2
        return 0

    assert listed(data.oversample(RANGE(3), repeats)) == [2, 2]
    assert listed(RANGE(1).flat_map(lambda n: data.oversample(RANGE(n + 3), repeats))) == [2, 2]


@pytest.mark.extended
def test_windows_are_the_same_under_tensorflows_new_type_promotion():
    """The setting cannot be undone, so it needs a process of its own."""
    code = """
import tensorflow as tf
from tfx_sequences import data
tf.experimental.numpy.experimental_enable_numpy_behavior(dtype_conversion_mode="safe")
rows = tf.data.Dataset.from_tensor_slices([0.0, 1.0, 2.0, 5.0, 6.0])
print([window.numpy().tolist() for window in data.window(rows, 2, time=lambda t: t, max_gap=1)])
"""
    shown = subprocess.check_output([sys.executable, "-c", code], text=True, timeout=300)
    assert shown == "[[0.0, 1.0], [1.0, 2.0], [5.0, 6.0]]\n"
