"""For random data, options and sharding, the component, Beam and tf.data equal the reference."""

import tempfile
from unittest import mock

import apache_beam as beam
import pytest
from apache_beam.testing.util import assert_that
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import reference
from tests.support.lab import LOCAL, Lab, bag, parse
from tests.support.strategies import (
    coarse_sizes,
    expected_windows,
    fewer,
    one_of,
    readings,
    seeds,
    shuffled_blocks,
    sizes,
    staged,
    window_options,
)
from tfx_sequences import data
from tfx_sequences._src.engine import memory
from tfx_sequences._src.engine.beam.beam_flags import LOCAL_RUNNER
from tfx_sequences._src.options.window import WindowOptions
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
    assert sum(report["rows_out"].values()) + sum(report["dropped"].values()) == len(rows)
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


def check_the_component(rows, options, size, shards, beam_arguments):
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(memory, "SIZES", size):
        lab = Lab(folder, beam_arguments)
        result = lab.window(lab.artifact(rows[::-1], shards=shards), **options)
        found = {split: bag(result.rows(split)) for split in result.splits if result.rows(split)}
    assert found == expected_windows(rows, options)


@given(readings(), window_options(), coarse_sizes, st.integers(1, 3))
def test_windows_from_files_equal_the_reference(rows, options, size, shards):
    check_the_component(rows, options, size, shards, None)


@pytest.mark.extended
@fewer
@given(readings(), window_options(), coarse_sizes, st.integers(1, 3))
def test_windows_on_beam_equal_the_reference(rows, options, size, shards):
    check_the_component(rows, options, size, shards, LOCAL)


@pytest.mark.extended
@fewer
@given(readings(), window_options(), coarse_sizes, seeds)
def test_windows_from_the_public_transform_equal_the_reference(rows, options, size, seed):
    expected = expected_windows(rows, options)

    def check(records):
        splits = {split for split, _ in records}
        assert {s: bag(parse(r) for of, r in records if of == s) for s in splits} == expected

    with mock.patch.object(memory, "SIZES", size), beam.Pipeline(LOCAL_RUNNER) as pipeline:
        records = (
            pipeline
            | beam.Create(shuffled_blocks(rows, seed))
            | Window(**options)
            | beam.FlatMap(lambda block: [(block.split, r) for r in block.to_records()])
        )
        assert_that(records, check)


@pytest.mark.extended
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

    targets = {"targets": "v"} if shared["horizon"] else {}
    options = WindowOptions(sequence_key="id", order_by="t", allow_empty=True, **targets, **shared)
    stored = staged(Windowing(options), rows, memory.Sizes(group=100), 0)[0]["train"]
    assert sorted(found) == sorted([w[n] for n in ("v", "future_v") if n in w] for w in stored)
