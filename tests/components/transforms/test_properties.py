"""Over random data and options, tf.data, Beam and the reference agree, however rows are dealt."""

import collections
import tempfile
from unittest import mock

import apache_beam as beam
import numpy as np
import tensorflow as tf
from apache_beam.testing.util import assert_that
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import reference
from tests.support.lab import LOCAL, NAN, Lab, bag, parse
from tests.support.strategies import (
    dealt,
    expected_windows,
    fewer,
    one_of,
    readings,
    seeds,
    sizes,
    staged,
    window_options,
)
from tfx_sequences import data, ops
from tfx_sequences._src.engine import memory
from tfx_sequences._src.engine.beam.beam_flags import LOCAL_RUNNER
from tfx_sequences._src.options.normalize import NormalizeOptions
from tfx_sequences._src.options.resample import ResampleOptions
from tfx_sequences._src.options.window import WindowOptions
from tfx_sequences._src.tf_data import batching
from tfx_sequences._src.transforms.normalize import Normalizing
from tfx_sequences._src.transforms.resample import resampling
from tfx_sequences._src.transforms.window.operation import Windowing
from tfx_sequences.beam import Window


@settings(max_examples=settings.default.max_examples * 2)
@given(readings(), window_options(), sizes, seeds)
def test_windows_equal_the_reference(rows, options, size, seed):
    found, report = staged(Windowing(WindowOptions.parse(options)), rows, size, seed)
    assert {split: bag(windows) for split, windows in found.items()} == expected_windows(
        rows, options
    )

    _, whole = staged(Windowing(WindowOptions.parse(options)), rows, memory.Sizes(), 0)
    assert (report["figures"], report["dropped"]) == (whole["figures"], whole["dropped"])
    sequences = [
        sorted((r for r in rows if r["id"] == k), key=lambda r: r["t"])
        for k in {r["id"] for r in rows}
    ]
    sequences = [kept for sequence in sequences if (kept := reference.trimmed(sequence, options))]
    blank = len(rows) - sum(map(len, sequences))
    assert report["dropped"].get("blank_rows_outside_sequences", 0) == blank
    runs = [
        run for sequence in sequences for run in reference.runs_of(sequence, options["max_gap"])
    ]
    assert report["figures"]["gaps"] == len(runs) - len(sequences)
    assert report["figures"]["longest_run"] == max(map(len, runs))


@given(readings(), window_options(), sizes, st.integers(1, 3))
def test_windows_on_beam_equal_the_reference(rows, options, size, shards):
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(memory, "SIZES", size):
        lab = Lab(folder, LOCAL)
        result = lab.window(lab.artifact(rows[::-1], shards=shards), **options)
        found = {split: bag(result.rows(split)) for split in result.splits if result.rows(split)}
    assert found == expected_windows(rows, options)


@fewer
@given(readings(), window_options(), sizes, seeds)
def test_windows_from_the_public_transform_equal_the_reference(rows, options, size, seed):
    expected = expected_windows(rows, options)

    def check(records):
        splits = {split for split, _ in records}
        assert {s: bag(parse(r) for of, r in records if of == s) for s in splits} == expected

    with mock.patch.object(memory, "SIZES", size), beam.Pipeline(LOCAL_RUNNER) as pipeline:
        records = (
            pipeline
            | beam.Create(dealt(rows, seed))
            | Window(**options)
            | beam.FlatMap(lambda block: [(block.split, r) for r in block.to_records()])
        )
        assert_that(records, check)


@settings(max_examples=settings.default.max_examples // 2)
@given(readings(), window_options(), st.booleans(), one_of([None, 1, 3, 8]))
def test_windows_in_tf_data_equal_the_components(rows, options, interleaved, read_ahead):
    names = ("length", "shift", "dilation", "horizon", "lead", "max_gap")
    shared = {name: options[name] for name in names}
    rows = [{"id": row["id"], "t": row["t"], "v": v} for v, row in enumerate(rows)]
    if interleaved:
        rows.sort(key=lambda row: row["t"])
    windows = data.window(
        data.from_records(rows),
        key=lambda row: row["id"],
        time=lambda row: row["t"],
        interleaved=interleaved,
        read_ahead=read_ahead,
        **shared,
    )
    parts = [w if shared["horizon"] else [w] for w in windows.as_numpy_iterator()]
    found = [[part["v"].tolist() for part in window] for window in parts]

    answers = {"targets": "v"} if shared["horizon"] else {}
    options = WindowOptions(sequence_key="id", order_by="t", allow_empty=True, **answers, **shared)
    stored = staged(Windowing(options), rows, memory.Sizes(group=100), 0)[0]["train"]
    assert sorted(found) == sorted([w[n] for n in ("v", "future_v") if n in w] for w in stored)


@fewer
@given(st.lists(st.integers(0, 9), min_size=1, max_size=20), st.integers(1, 5), one_of([1, 3, 64]))
def test_mixed_copies_come_in_the_order_of_interleave(counts, mix, block):
    dataset = data.from_records(list(enumerate(counts)))
    expected = dataset.interleave(lambda i, n: tf.data.Dataset.from_tensors(i).repeat(n), mix, 1)
    with mock.patch.object(batching, "_MOST_ELEMENTS", block):
        found = data.oversample(dataset, lambda i, n: n, mix=mix)
    assert [i for i, _ in found.as_numpy_iterator()] == list(expected.as_numpy_iterator())


class_sizes = st.lists(st.integers(1, 8) | st.integers(30, 60), min_size=1, max_size=4)
balances = st.fixed_dictionaries(
    {
        "ratio": one_of([1.0, 0.5, 0.35, 0.1]),
        "undersample": st.booleans(),
        "seed": st.integers(0, 3),
    }
)


def labelled(counts):
    labels = [label for label, count in enumerate(counts) for _ in range(count)]
    return [{"i": i, "y": label} for i, label in enumerate(labels)]


@given(class_sizes, balances, sizes, seeds)
def test_class_counts_are_exact_and_copies_even(counts, balance, size, seed):
    rows, options = labelled(counts), ResampleOptions(label="y", **balance)
    found = staged(resampling(options), rows, size, seed)[0]["train"]
    expected = reference.class_counts(
        dict(enumerate(counts)), balance["ratio"], balance["undersample"]
    )
    assert collections.Counter(row["y"][0] for row in found) == expected
    copies = collections.Counter(row["i"][0] for row in found)
    for label in expected:
        of_class = [copies[row["i"]] for row in rows if row["y"] == label]
        assert max(of_class) - min(of_class) <= 1
    assert bag(found) == bag(staged(resampling(options), rows, memory.Sizes(), 0)[0]["train"])


@given(
    st.lists(st.tuples(st.integers(0, 3), one_of([0, 0.3, 0.5, 1, 2.5, 90])), min_size=1),
    sizes,
    seeds,
)
def test_fractional_repeats_do_not_depend_on_sharding(pairs, size, seed):
    rows = [{"i": i, "n": float(n)} for i, n in pairs]
    options = ResampleOptions(repeats="n", allow_empty=True)
    found = staged(resampling(options), rows, size, seed)[0]["train"]
    assert sum(int(n) for _, n in pairs) <= len(found) <= sum(np.ceil(n) for _, n in pairs)
    assert bag(found) == bag(staged(resampling(options), rows, memory.Sizes(), 0)[0]["train"])


@fewer
@given(class_sizes, balances, sizes)
def test_rebalance_and_oversampler_choose_the_same_examples(counts, balance, size):
    rows = labelled(counts)
    streamed = data.rebalance(data.from_records(rows[::-1]), lambda row: row["y"], **balance)
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(memory, "SIZES", size):
        lab = Lab(folder, LOCAL)
        stored = lab.oversample(lab.artifact(rows, shards=2), label="y", **balance).values("i")
    assert sorted([row["i"]] for row in streamed.as_numpy_iterator()) == stored


values = st.integers(-40, 40).map(lambda n: n / 8) | one_of([NAN, np.inf, 1e6, 0.1]).map(
    np.float32
).map(float)
formulas = st.fixed_dictionaries(
    {
        "center": one_of(["mean", "median", "min", "max", "first", "last", None]),
        "scale": one_of(["std", "range", "iqr", "mad", "mean_abs", "max_abs", None]),
    }
)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=3e-7, atol=1e-9)


@given(st.lists(st.lists(values, min_size=1, max_size=7), min_size=1, max_size=6), formulas, seeds)
def test_normalised_windows_equal_the_reference(windows, formula, seed):
    rows = [{"i": i, "v": window, "future_v": [2.0]} for i, window in enumerate(windows)]
    operation = Normalizing(NormalizeOptions(features=["v"], **formula))
    found = staged(operation, rows, memory.Sizes(), seed)[0]["train"]
    assert len(found) == len(windows)
    for row in found:
        window = windows[row["i"][0]]
        center, scale = reference.statistics(window, **formula)
        assert_close(row["v"], (np.array(window) - center) / scale)
        assert_close(row["future_v"], (2 - center) / scale)
        assert_close(row["v_center"] + row["v_scale"], [center, scale])
        assert_close(ops.normalize([window], **formula).values[0], row["v"])


@given(
    st.lists(
        st.tuples(one_of("ab"), st.lists(values, min_size=1, max_size=4)), min_size=1, max_size=9
    ),
    one_of(["mean", "min", "max", None]),
    one_of(["std", "range", "mean_abs", "max_abs", None]),
    seeds,
)
def test_batch_statistics_equal_the_reference_in_any_order(pairs, center, scale, seed):
    rows = [{"k": key, "v": window} for key, window in pairs]
    options = NormalizeOptions(
        features=["v"], center=center, scale=scale, scope="batch", batch_key="k"
    )
    found = staged(Normalizing(options), rows, memory.Sizes(), seed)[0]["train"]
    for row in found:
        pooled = [v for key, window in pairs if [key] == row["k"] for v in window]
        assert_close(row["v_center"] + row["v_scale"], reference.statistics(pooled, center, scale))
    again = staged(Normalizing(options), rows, memory.Sizes(), seed + 1)[0]["train"]
    assert sorted(repr(sorted(r.items())) for r in found) == sorted(
        repr(sorted(r.items())) for r in again
    )
