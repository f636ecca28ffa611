"""For random logs, options, orders and shards, windows over events equal those of pandas."""

import tempfile
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.events import at, event_options, expected_windows, logs, window_list
from tests.support.lab import LOCAL, Lab, bag
from tests.support.strategies import coarse_sizes, fewer, one_of, seeds, sizes, staged
from tfx_sequences import data
from tfx_sequences._src.engine import memory
from tfx_sequences._src.options.window import WindowOptions
from tfx_sequences._src.transforms.window.operation import Windowing


@settings(max_examples=settings.default.max_examples * 2)
@given(logs(), event_options(), sizes, seeds)
def test_windows_equal_those_of_pandas_and_every_row_is_counted(rows, options, size, seed):
    found, report = staged(Windowing(WindowOptions.parse(options)), rows, size, seed)
    assert {split: bag(some) for split, some in found.items()} == expected_windows(rows, options)
    assert sum(report["rows_out"].values()) + sum(report["dropped"].values()) == len(rows)
    _, whole = staged(Windowing(WindowOptions.parse(options)), rows, memory.Sizes(), 0)
    assert (report["figures"], report["dropped"]) == (whole["figures"], whole["dropped"])


@pytest.mark.extended
@fewer
@given(logs(), event_options(), coarse_sizes, st.integers(1, 3))
def test_windows_on_beam_equal_those_of_pandas(rows, options, size, shards):
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(memory, "SIZES", size):
        lab = Lab(folder, LOCAL)
        result = lab.window(lab.artifact(rows[::-1], shards=shards), **options)
        found = {split: bag(result.rows(split)) for split in result.splits if result.rows(split)}
    assert found == expected_windows(rows, options)


@settings(max_examples=settings.default.max_examples // 2)
@given(logs(holes=False), event_options(), sizes, seeds)
def test_with_history_each_window_is_written_once_when_it_is_first_known(rows, options, size, seed):
    for name in ("split_last", "end_is_event", "missing_targets"):
        options.pop(name, None)
    short = options["short"].replace("pad", "drop")
    options.update(label="y", shift=1, max_windows=None, short=short)
    rows = [{**row, "y": min(row["y"], 1)} for row in rows]
    # Enough zeros that the label is a flag on every day, and no log in which all rows are events.
    rows += [{**rows[0], "k": f"z{n}", "t": at(0), "n": 999 + n, "y": 0} for n in range(15)]
    times = sorted({row["t"] for row in rows})
    cuts = sorted(np.random.default_rng(seed).choice(times, 3))
    days = np.searchsorted(cuts, [row["t"] for row in rows])

    spans, seen = [], set()
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(memory, "SIZES", size):
        lab = Lab(folder)
        for day in np.unique(days).tolist():
            spans.append(lab.artifact([rows[i] for i in np.flatnonzero(days == day)], span=day))
            result = lab.window(spans[-1], history=spans, **options)
            so_far = [rows[i] for i in np.flatnonzero(days <= day)]
            new = [w for w in window_list(so_far, options) if w["history"].n.iloc[-1] not in seen]
            seen |= {window["history"].n.iloc[-1] for window in new}
            for split in result.splits:
                expected = [window["example"] for window in new if window["split"] == split]
                assert bag(result.rows(split)) == bag(expected)


@pytest.mark.extended
@settings(max_examples=settings.default.max_examples // 2)
@given(logs(ties=False), event_options(), st.booleans(), one_of([None, 1, 3, 8]))
def test_windows_in_tf_data_equal_those_of_pandas(rows, options, interleaved, read_ahead):
    short = options["short"].replace("pad", "drop")
    names = ("length", "shift", "dilation", "min_length", "time_deltas", "lookback", "max_gap")
    shared = {"short": short, **{name: options[name] for name in names if name in options}}
    plain = {**shared, "horizon": 0, "label_reduce": "last", "max_windows": None}
    expected = window_list([{**row, "y": 0} for row in rows], plain)

    for name in ("lookback", "max_gap"):
        hours = shared[name] not in (None, "none") and int(shared[name][0])
        shared[name] = hours * 3600 or None
    rows = [{**row, "s": np.datetime64(row["t"][:-1]).astype(int), "y": 0} for row in rows]
    if interleaved:
        rows.sort(key=lambda row: row["s"])
    windows = data.window(
        data.from_records(rows),
        key=lambda row: row["k"],
        time=lambda row: row["s"],
        interleaved=interleaved,
        read_ahead=read_ahead,
        **shared,
    )
    kept = ("x", "item", "time_delta", "window_mask")
    found = [{n: w[n].tolist() for n in kept if n in w} for w in windows.as_numpy_iterator()]
    assert bag(found) == bag({n: v for n, v in w["example"].items() if n in kept} for w in expected)
