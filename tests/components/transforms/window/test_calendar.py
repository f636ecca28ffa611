"""Calendar steps, zones, times that rounding has changed, and splits for each sequence."""

import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfx_sequences as tfxs
from tests.support.lab import bag
from tests.support.strategies import ZONES, coarse_sizes, one_of, seeds, sizes, staged
from tfx_sequences._src.engine import memory
from tfx_sequences._src.options.window import WindowOptions
from tfx_sequences._src.transforms.window.operation import Windowing


def at(times):
    return [{"t": t, "v": v} for v, t in enumerate(times)]


def iso(times):
    return [time.isoformat() for time in times]


def counts(result):
    return result.report["figures"]["gaps"], sum(result.report["rows_out"].values())


CALENDARS = [
    ("1mo", pd.offsets.MonthBegin()),
    ("1mo", pd.offsets.MonthEnd()),
    ("1q", pd.offsets.QuarterBegin(startingMonth=1)),
    ("1q", pd.offsets.QuarterEnd()),
    ("1y", pd.offsets.YearEnd()),
    ("1bd", pd.offsets.BusinessDay()),
    ("1d", pd.offsets.Day()),
    ("1w", pd.offsets.Week()),
]


@given(one_of(CALENDARS), one_of([None, *ZONES]), st.integers(0, 400), coarse_sizes, seeds)
def test_a_run_ends_exactly_where_a_period_of_pandas_is_left_out(calendar, zone, day, size, seed):
    step, period = calendar
    start = datetime.date(2016, 1, 1) + datetime.timedelta(day)
    times = pd.date_range(start, periods=40, freq=period).tz_localize(
        zone, ambiguous=np.ones(40, bool), nonexistent="shift_forward"
    )
    kept = np.flatnonzero(np.random.default_rng(seed).random(40) > 0.15).tolist()
    rows = [{"t": times[i].isoformat(), "v": i} for i in kept]
    options = WindowOptions(order_by="t", length=3, max_gap=step, timezone=zone, allow_empty=True)
    found, _ = staged(Windowing(options), rows, size, seed)
    expected = [[i, i + 1, i + 2] for i in kept if {i + 1, i + 2} <= set(kept)]
    assert sorted(window["v"] for window in found["train"]) == expected


def test_local_midnights_are_a_day_apart_only_on_their_own_calendar(lab):
    rows = at(iso(pd.date_range("2021-10-10", periods=40, tz="Europe/Berlin")))
    assert counts(lab.window(rows, length=7, max_gap="1d")) == (1, 28)
    assert counts(lab.window(rows, length=7, max_gap="1d", timezone="Europe/Berlin")) == (0, 34)


def test_the_30th_of_each_month_is_one_run(lab):
    rows = at(["2023-12-30", "2024-01-30", "2024-02-29", "2024-03-30", "2024-05-01"])
    result = lab.window(rows, length=4, max_gap="1mo")
    assert (counts(result), result.report["figures"]["irregular_steps"]) == ((1, 1), 1)


@pytest.mark.parametrize(
    ("boundary", "zone", "start"),
    [
        ("-1mo", None, "2021-03-31T00:00:00Z"),
        ("-3bd", None, "2021-04-27T00:00:00Z"),
        ("-60d", "Europe/Berlin", "2021-03-01T01:00:00Z"),
        ("2021-04-10", "Europe/Berlin", "2021-04-09T22:00:00Z"),
        ("2021-04-10T00:00Z", "Europe/Berlin", "2021-04-10T00:00:00Z"),
    ],
)
def test_boundaries_follow_the_calendar(lab, boundary, zone, start):
    rows = at(["2021-01-01", "2021-04-30"])
    result = lab.window(rows, length=1, split_at={"eval": boundary}, timezone=zone)
    assert result.report["figures"]["boundaries"] == {"eval": start}


@settings(max_examples=settings.default.max_examples // 2)
@given(
    st.lists(st.tuples(st.integers(0, 40), st.integers(1, 30)), min_size=1, max_size=5),
    sizes,
    seeds,
)
def test_each_sequence_is_split_as_if_it_were_alone(spans, size, seed):
    shape = {"order_by": "t", "sequence_key": "id", "length": 2, "targets": "v", "horizon": 2}
    shape.update(split_at={"test": "-3", "eval": "-8"}, allow_empty=True)
    sequences = [
        [{"id": key, "t": t, "v": t} for t in range(start, start + length)]
        for key, (start, length) in enumerate(spans)
    ]
    alone = [
        staged(Windowing(WindowOptions(**shape)), rows, memory.Sizes(), 0)[0] for rows in sequences
    ]
    together, report = staged(
        Windowing(WindowOptions(**shape, split_each_sequence=True)),
        [row for rows in sequences for row in rows],
        size,
        seed,
    )
    for split in ("train", "eval", "test"):
        assert bag(together[split]) == bag(w for found in alone for w in found[split])
        held = sum(bool(found[split]) for found in alone)
        assert report["figures"]["sequences_by_split"].get(split, 0) == held


def test_a_split_that_holds_few_sequences_is_reported(lab, caplog):
    rows = [{"id": key, "t": t, "v": 0} for key in range(5) for t in range(10 + 20 * (key == 0))]
    options = {"sequence_key": "id", "length": 2, "split_at": {"eval": "-3"}}
    lab.window(rows, **options, split_each_sequence=True)
    assert caplog.messages == []
    lab.window(rows, **options)
    assert "'eval' has windows of only 1 sequences, and another of 5" in caplog.text


@pytest.mark.parametrize(
    ("times", "options"),
    [
        ([100_000 + i / 100 for i in range(1000) if i % 10], {"max_gap": 0.01}),
        *(
            ([86_400 + i / 1000 for i in range(99)], {"ties": t})
            for t in ("error", "keep", "dedupe")
        ),
    ],
)
def test_times_that_float32_has_rounded_are_refused(lab, times, options):
    with pytest.raises(tfxs.DataError, match=r'column_types=\{.t.: "epoch_s"\}'):
        lab.window(at(times), length=3, **options)


def test_large_floats_that_are_exact_still_serve_as_times(lab):
    times = [9_000_000.0 + t for t in (0, 1, 2, 4, 5, 6)]
    assert counts(lab.window(at(times), length=3, max_gap=1)) == (1, 2)


def test_clocks_that_break_ties_are_in_order_or_refused(lab):
    def window(clocks):
        rows = [{"t": "2024-01-01", "clock": clock, "v": v} for v, clock in enumerate(clocks)]
        return lab.window(rows, order_by=["t", "clock"], length=4).values("v")

    assert window(["8:00", "9:00", "10:00", "11:00"]) == [[0, 1, 2, 3]]
    with pytest.raises(tfxs.DataError, match="time_columns"):
        window(["11:00 AM", "12:00 PM", "1:00 PM", "2:00 PM"])


@pytest.mark.parametrize("keys", [("1.1", "1.10"), ("16777216.5", "16777216.25")])
def test_keys_that_reading_has_merged_are_refused_and_the_advice_separates_them(lab, keys):
    text = "id,t,v\n" + "".join(f"{keys[t // 3]},{t},0\n" for t in range(6))
    options = {"order_by": "t", "sequence_key": "id"}
    with pytest.raises(tfxs.DataError, match=r'column_types=\{.id.: "text"\}'):
        lab.window(lab.tables(text), length=3, **options)
    with pytest.raises(tfxs.DataError, match=r'column_types=\{.id.: "text"\}'):
        lab.run(tfxs.Regridder, lab.tables(text), step=9, **options)
    parted = lab.window(lab.tables(text, column_types={"id": "text"}), length=3, **options)
    assert parted.values("id", "rows") == sorted([key] for key in keys)


def test_the_advice_on_a_tie_does_not_join_two_series(lab):
    with pytest.raises(tfxs.DataError, match=r"two rows at t=1\. If they belong to two series"):
        lab.window([{"t": 1, "shop": "a"}, {"t": 1, "shop": "b"}], length=1)
    with pytest.raises(tfxs.DataError, match=r'equal in every feature; ties="dedupe" keeps one'):
        lab.window([{"t": 1, "shop": "a"}] * 2, length=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"timezone": "Berlin"}, "should be an IANA name"),
        ({"timezone": "Europe/Berlin"}, "only on times that are text"),
        ({"max_gap": "1.5mo"}, "should be a positive number, or a duration"),
        ({"split_at": {"eval": 2}, "split_each_sequence": True}, "has an effect only with"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(lab, options, message):
    with pytest.raises(tfxs.OptionError, match=message):
        lab.window(at([1, 2]), length=1, **options)
