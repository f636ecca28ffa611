"""The tf.data transforms under TensorFlow's own tools: checkpoints, saving, devices and graphs."""

import logging
import subprocess
import sys

import pytest
import tensorflow as tf

import tfx_sequences as tfxs
from tests.support.datasets import RANGE, listed
from tfx_sequences import data
from tfx_sequences._src.tf_data import batching

COUNTS = {0: 20, 1: 10}
TRANSFORMS = {
    "runs": lambda rows: data.window(rows, 2, key=lambda n: n // 9, time=lambda n: n, max_gap=1),
    "turns": lambda rows: data.window(rows, 2, horizon=1, key=lambda n: n % 3, interleaved=True),
    "normalize": lambda rows: data.normalize(
        data.window(rows, 3, horizon=1).batch(2), targets=True, with_statistics=True
    ).unbatch(),
    "oversample": lambda rows: data.oversample(rows, lambda n: n % 3, mix=2),
    "held": lambda rows: data.rebalance(rows, lambda n: n % 3 // 2, weights=True),
    "held anew": lambda rows: data.rebalance(
        rows, lambda n: n % 3 // 2, reshuffle_each_iteration=True
    ),
    "streamed": lambda rows: data.rebalance(rows, lambda n: n % 3 // 2, class_counts=COUNTS),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_transform_resumes_from_a_checkpoint_and_is_saved(name, tmp_path, monkeypatch):
    monkeypatch.setattr(batching, "_MOST_ELEMENTS", 3)
    dataset = TRANSFORMS[name](RANGE(30))
    iterator = iter(dataset)
    start = listed(next(iterator) for _ in range(7))
    path = tf.train.Checkpoint(iterator=iterator).save(str(tmp_path / "checkpoint"))
    rest, resumed = listed(iterator), iter(dataset)
    tf.train.Checkpoint(iterator=resumed).restore(path)
    assert listed(resumed) == rest != []

    dataset.save(str(tmp_path / "saved"))
    assert sorted(listed(tf.data.Dataset.load(str(tmp_path / "saved")))) == sorted(start + rest)


MIRRORED = """
import tensorflow as tf
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
from tests.components.tf_data.test_in_tensorflow import RANGE, TRANSFORMS

strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
for name, transform in TRANSFORMS.items():
    batches = transform(RANGE(30)).map(lambda *element: element[0]).batch(4)
    dealt = strategy.experimental_distribute_dataset(batches)
    parts = [part for batch in dealt for part in strategy.experimental_local_results(batch)]
    found, expected = (sorted(tf.concat(list(x), 0).numpy().tolist()) for x in (parts, batches))
    print(name, found == expected)
"""


def test_two_devices_get_every_element():
    done = subprocess.run(
        [sys.executable, "-c", MIRRORED], capture_output=True, timeout=300, text=True
    )
    assert done.stdout.splitlines() == [f"{name} True" for name in TRANSFORMS], done.stderr


@pytest.mark.parametrize("name", ["runs", "turns", "normalize", "oversample", "streamed"])
def test_a_transform_works_inside_a_graph(name):
    nested = RANGE(1).flat_map(lambda n: TRANSFORMS[name](RANGE(n + 30)))
    assert listed(nested) == listed(TRANSFORMS[name](RANGE(30)))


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
        for transform in TRANSFORMS.values():
            transform(RANGE(30))
    assert "AutoGraph" not in caplog.text + "".join(capfd.readouterr())


def test_a_function_may_branch_on_a_tensor():
    def repeats(n):
        if n > 1:
            return 2
        return 0

    assert listed(data.oversample(RANGE(3), repeats)) == [2, 2]
