"""`data.window`: times, horizons, interleaved keys, and live streams."""

import queue
import threading

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import tfx_sequences as tfxs
from tests.support.datasets import COMPOUND_FORMS, FORMS, RANGE, listed
from tfx_sequences import data

slices = tf.data.Dataset.from_tensor_slices


def first(key, *_):
    return key


def second(_, time, *more):
    return time


def test_pairs_equal_those_of_keras():
    series = np.random.default_rng(0).normal(size=(40, 2))
    pairs = data.window(slices(series), 5, shift=3, dilation=2, horizon=4, lead=1)
    make = keras.utils.timeseries_dataset_from_array
    histories = make(series, None, 5, sequence_stride=3, sampling_rate=2, batch_size=None)
    futures = make(series[10:], None, 4, sequence_stride=3, batch_size=None)
    assert listed(pairs) == listed(tf.data.Dataset.zip(histories, futures))
    assert [spec.shape for spec in pairs.element_spec] == [[5, 2], [4, 2]]
    assert len(pairs) == 9


@pytest.mark.parametrize("form", COMPOUND_FORMS)
def test_interleaved_windows_hold_every_component(form):
    make, number = FORMS[form]
    source = data.from_records([make(n) for n in (1, 2, 3, 2, 1)])
    pairs = data.window(source, 1, horizon=1, key=number, interleaved=True, read_ahead=2)
    one, two, *_ = listed(source.ragged_batch(1))
    assert listed(pairs) == [(two, two), (one, one)]


def test_interleaved_windows_equal_those_of_pandas_and_come_as_they_end():
    random = np.random.default_rng(1)
    frame = pd.DataFrame({"a": random.integers(9, size=9000), "t": np.arange(9000)})
    frame["b"] = random.choice(["x", "y", "xy"], len(frame))
    windows = data.window(
        slices(dict(frame)), 4, key=lambda row: (row["a"], {"b": row["b"]}), interleaved=True
    )
    lagged = pd.concat([frame.groupby(["a", "b"]).t.shift(n) for n in (3, 2, 1, 0)], axis=1)
    np.testing.assert_array_equal(next(iter(windows.batch(9000)))["t"], lagged.dropna())


def test_the_number_of_keys_is_limited():
    windows = iter(data.window(RANGE(4), 1, key=first, interleaved=True, max_keys=3, read_ahead=3))
    assert listed(next(windows) for _ in range(3)) == [[0], [1], [2]]
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"over 3 keys.*raise max_keys"):
        next(windows)


@pytest.mark.parametrize("read_ahead", [None, 1])
def test_interleaved_keys_bring_one_warning(capfd, read_ahead):
    def warnings(keys):
        listed(data.window(slices(list(keys)), 2, key=first, read_ahead=read_ahead))
        return capfd.readouterr().err.count("interleaved=True")

    assert warnings("abababab") == 1
    # Long sequences come back, short ones do not, and a long one comes back as a short one.
    assert warnings("aabbaabb" + "cddeff" + "gghhg") == 0


@pytest.mark.parametrize(
    ("start", "step", "dtype"),
    [(0, 0.1, np.float32), (0, 0.1, np.float64), (1.7e9, 0.001, np.float64), (-5, 1, np.int8)],
)
def test_gaps_are_told_from_rounding(start, step, dtype):
    ticks = np.delete(np.arange(100), [20, 70])
    rows = slices((ticks, (start + ticks * step).astype(dtype)))
    windows = listed(data.window(rows, 2, time=second, max_gap=step))
    assert [tick for (tick, _), _ in windows] == [t for t in range(99) if t not in (19, 20, 69, 70)]


@pytest.mark.parametrize(
    ("interleaved", "times", "shown"), [(False, [1, 3, 2], "3.*2"), (True, [1.5, 1.5], "1.5.*1.5")]
)
def test_times_that_do_not_rise_are_an_error(interleaved, times, shown):
    rows = slices(([0] * len(times), times))
    windows = data.window(rows, 1, key=first, time=second, interleaved=interleaved, read_ahead=1)
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"should rise.*{shown}"):
        list(windows)


def test_a_time_that_is_nan_is_an_error():
    with pytest.raises(tf.errors.InvalidArgumentError, match="a time is NaN"):
        list(data.window(slices([1.0, 2, np.nan, 400, 401]), 3, time=first, max_gap=1))


def test_a_max_gap_in_another_unit_is_pointed_out(capfd):
    assert listed(data.window(RANGE(200), 2, time=lambda n: n * 10**9, max_gap=1)) == []
    assert "least step is [1000000000]" in capfd.readouterr().err


def test_a_key_that_cannot_be_vectorised_logs_nothing(caplog):
    rows = slices(["a,1", "a,2", "b,1"])
    assert len(listed(data.window(rows, 2, key=lambda s: tf.strings.split(s, ",")[0]))) == 1
    assert caplog.text == ""


def test_rows_without_a_usable_shape_are_named():
    unknown = tf.data.Dataset.from_generator(lambda: range(3), output_types=tf.int64)
    with pytest.raises(tfxs.DataError, match=r"unknown rank.*tf.ensure_shape"):
        data.window(unknown, 2)
    assert len(data.rebalance(unknown, lambda n: n % 2, class_counts={0: 2, 1: 1})) == 4
    with pytest.raises(tfxs.DataError, match="unbatch them"):
        data.window(RANGE(9).batch(4), 2, key=first)


def test_features_of_examples_serve_as_key_and_time(tmp_path):
    data.write_examples({"train": [{"k": "a", "t": t} for t in (1, 2, 4, 5)]}, tmp_path)
    rows = data.read_examples(tmp_path, "train")
    options = {"key": lambda row: row["k"], "time": lambda row: row["t"], "max_gap": 1}
    windows = listed(data.window(rows, 2, interleaved=True, **options))
    assert [window["t"] for window in windows] == [[[1], [2]], [[4], [5]]]


def test_a_live_stream_gets_each_window_as_its_last_row_arrives():
    arriving, received = queue.Queue(), queue.Queue()
    rows = tf.data.Dataset.from_generator(
        lambda: iter(lambda: arriving.get(timeout=60), None),
        output_signature=tf.TensorSpec([], tf.int64),
    )
    windows = data.window(rows, 2, key=lambda n: n % 2, interleaved=True, read_ahead=1)
    reader = threading.Thread(target=lambda: [received.put(w.numpy().tolist()) for w in windows])
    reader.start()
    try:
        for n in range(5):
            arriving.put(n)
            if n >= 2:
                assert received.get(timeout=30) == [n - 2, n]
    finally:
        arriving.put(None)
        reader.join(60)


def test_the_cardinality_is_known_where_it_follows():
    too_short = data.window(RANGE(2), 3, time=first)
    assert len(too_short) == len(listed(too_short)) == 0
    assert data.window(RANGE(3).repeat(), 2).cardinality() == tf.data.INFINITE_CARDINALITY
    for options in ({"key": first}, {"time": first, "max_gap": 1}):
        assert data.window(RANGE(9), 2, **options).cardinality() == tf.data.UNKNOWN_CARDINALITY


def test_sparse_elements_give_sparse_windows():
    dense = np.arange(15).reshape(5, 3) % 4
    rows = slices({"s": tf.sparse.from_dense(dense), "n": np.arange(5)})
    pairs = data.window(rows, 2, horizon=1, key=lambda row: tf.size(row["s"].values) > 0)
    assert pairs.element_spec[0]["s"] == tf.SparseTensorSpec([2, 3], tf.int64)
    found = [[tf.sparse.to_dense(part["s"]).numpy().tolist() for part in pair] for pair in pairs]
    assert found == [[dense[n : n + 2].tolist(), dense[n + 2 : n + 3].tolist()] for n in range(3)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_gap": 1}, "max_gap=1 has an effect only with time"),
        ({"lead": 1}, "only with a horizon"),
        ({"interleaved": True}, "only with key"),
        ({"time": first, "max_gap": "1h"}, "cannot run inside a graph.*SequenceWindower"),
        ({"time": first, "max_gap": pd.Timedelta("1h")}, "cannot run inside a graph"),
        ({"time": tf.as_string}, "returns text.*inside a graph"),
        ({"time": lambda n: [n, n]}, r"one number, not int64 of shape \(2,\)"),
        ({"key": "device"}, "key should be a function"),
        ({"horizn": 1}, "Did you mean 'horizon'"),
    ],
)
def test_a_mistake_is_an_error_that_names_the_cause(options, message):
    with pytest.raises(tfxs.Error, match=f"^window: .*{message}"):
        data.window(RANGE(3), 2, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "v"}, "no option 'label' for a stream. Use SequenceWindower"),
        ({"split_last": {"eval": 1}}, "no option 'split_last' for a stream"),
        ({"horizon": "30d"}, "its horizon counts rows. Use SequenceWindower"),
        ({"lookback": "1h", "time": abs}, "a duration needs a calendar"),
        ({"time_deltas": True}, "time_deltas=True has an effect only with time"),
        ({"short": "prefixes"}, "to add 'window_mask', the elements must be dicts"),
    ],
)
def test_what_a_stream_cannot_do_is_an_error_that_says_so(options, message):
    with pytest.raises(tfxs.Error, match=message):
        data.window(tf.data.Dataset.range(5), 2, **options)
