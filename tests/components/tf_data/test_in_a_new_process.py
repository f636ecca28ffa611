"""What only a new process can show of the tf.data transforms: peak memory, and several devices."""

import json
import subprocess
import sys

import pytest

from tests.support import ROOT
from tests.support.datasets import TRANSFORMS

pytestmark = pytest.mark.extended

PROGRAM = """
import json
import tensorflow as tf

cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)

from tests.support.datasets import RANGE, TRANSFORMS
from tests.support.memory import peak_bytes
from tfx_sequences import data

def peak_after(windows, **options):
    source = RANGE(windows).map(lambda n: (tf.fill([128, 8], 0.5), n % 10 // 9))
    for _ in data.rebalance(source, lambda _, y: y, **options).batch(256):
        pass
    return peak_bytes()

def is_distributed_whole(dataset):
    batches = dataset.map(lambda *element: element[0]).batch(4)
    dealt = strategy.experimental_distribute_dataset(batches)
    parts = [part for batch in dealt for part in strategy.experimental_local_results(batch)]
    found, expected = (sorted(tf.concat(list(x), 0).numpy().tolist()) for x in (parts, batches))
    return found == expected

idle = max(peak_after(10), peak_after(10, class_counts={0: 9, 1: 1}))
streamed = peak_after(45_000, class_counts={0: 40_500, 1: 4_500}, buffer_size=1000) - idle
in_memory = peak_after(45_000) - idle
strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
whole = {name: is_distributed_whole(make(RANGE(30))) for name, make in TRANSFORMS.items()}
print(json.dumps({"streamed": streamed, "in memory": in_memory, "whole": whole}))
"""
DATA_BYTES = 45_000 * 128 * 8 * 4


@pytest.fixture(scope="module")
def results():
    command = [sys.executable, "-c", PROGRAM]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_rebalancing_holds_little_of_a_stream_and_else_at_most_twice_the_data(results):
    assert results["streamed"] / DATA_BYTES < 0.5 < results["in memory"] / DATA_BYTES < 2


def test_two_devices_get_every_element(results):
    assert results["whole"] == dict.fromkeys(TRANSFORMS, True)
