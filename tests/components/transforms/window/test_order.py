"""Where windows lie on the clock, and the order that they are written in."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tfx_sequences as tfxs
from tests.support.lab import bag, parse, series
from tfx_sequences._src.engine import memory

FLEET = [row for key in range(20) for row in series(range(50), id=key)]


def places(records):
    return [(window["id"][0], window["window_end"][0]) for window in map(parse, records)]


def test_a_shard_is_mixed_in_an_order_that_the_files_do_not_change(lab):
    (one,), (other,) = (
        lab.window(lab.artifact(rows, shards=shards), sequence_key="id", length=2).files()
        for rows, shards in ((FLEET, 1), (FLEET[::-1], 3))
    )
    assert one == other
    keys, ends = np.array(places(one)).T
    assert len(set(keys[:100])) >= 18
    assert abs(np.corrcoef(ends[:-1], ends[1:])[0, 1]) < 0.1


def test_overlapping_windows_are_mixed_and_still_compress(lab):
    values = np.random.default_rng(0).normal(size=(20, 400)).tolist()
    rows = [row for key in range(20) for row in series(values[key], id=key)]
    usual, dealt = (
        lab.window(rows, sequence_key="id", length=160, shuffle=s) for s in (False, True)
    )
    assert sorted(usual.records()) == sorted(dealt.records())
    keys, _ = np.array(places(usual.records())).T
    assert len(set(keys[:500])) >= 18
    assert np.mean(keys[1:] == keys[:-1]) < 0.15
    sizes = [next(Path(r.examples.uri).glob("Split-*/*")).stat().st_size for r in (usual, dealt)]
    assert sizes[0] < 0.75 * sizes[1]  # How much less differs from machine to machine.


def test_shuffle_deals_every_sequence_over_shards_of_bounded_size(lab, monkeypatch):
    options = {"sequence_key": "id", "length": 2}
    (whole,) = lab.window(FLEET, **options).files()
    monkeypatch.setattr(memory, "SIZES", memory.Sizes(group=4000, shard=20_000))
    by_range = [places(shard) for shard in lab.window(FLEET, **options).files()]
    shards = [places(shard) for shard in lab.window(FLEET, shuffle=True, **options).files()]
    assert max(len(dict(shard)) for shard in by_range) < 10
    assert min(len(dict(shard)) for shard in shards) >= 18
    assert max(map(len, shards)) < len(whole) / 4
    order = places(whole)
    shards.sort(key=lambda shard: order.index(shard[0]))
    assert [place for shard in shards for place in shard] == order


@pytest.mark.parametrize(
    ("frequency", "max_gap", "shift", "step", "zone"),
    [
        ("60min", "1h", 6, "6h", None),
        ("D", "1d", 3, "3d", "Europe/Berlin"),
        ("W-MON", "1w", 2, "2w", None),
        ("B", "1bd", 4, "4bd", None),
        ("MS", "1mo", 3, "1q", "America/New_York"),
    ],
)
def test_windows_on_the_clock_end_where_regridders_steps_begin(
    lab, frequency, max_gap, shift, step, zone
):
    times = pd.date_range("2024-03-14", periods=40, freq=frequency, tz=zone or "UTC")
    rows = [{"t": time.isoformat(), "v": 1} for time in times]
    shared = {"order_by": "t", "timezone": zone}
    steps = {
        pd.Timestamp(t) for (t,) in lab.run(tfxs.Regridder, rows, step=step, **shared).values("t")
    }
    shape = {"length": 2, "targets": "v", "horizon": 1, "shift": shift, "max_gap": max_gap}
    ends = lab.window(rows, align="clock", **shape, **shared).values("window_end")
    assert bag(ends) == bag([time.isoformat()] for time in times[1:-1] if time in steps)


def test_float_times_lie_on_the_clock_as_they_were_rounded(lab):
    rows = [{"t": t / 10, "v": t} for t in range(30)]
    result = lab.window(rows, length=1, shift=7, max_gap=0.1, align="clock")
    assert result.values("v") == [[0], [7], [14], [21], [28]]


@pytest.mark.parametrize(
    ("max_gap", "message"),
    [(None, "needs max_gap"), (1.5, "needs a whole number"), (10, "as Regridder gives")],
)
def test_rows_without_a_clock_to_lie_on_are_refused(lab, max_gap, message):
    with pytest.raises(tfxs.Error, match=message):
        lab.window(series([1, 2, 3]), length=1, align="clock", max_gap=max_gap)
