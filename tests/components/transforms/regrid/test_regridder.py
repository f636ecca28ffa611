"""Regridder, compared with pandas' `resample`."""

import itertools
import math
from fractions import Fraction

import apache_beam as beam
import numpy as np
import pandas as pd
import pytest
from apache_beam.testing.util import assert_that, equal_to
from hypothesis import given
from hypothesis import strategies as st

import tfx_sequences as tfxs
from tests.support.configs import FORECAST
from tests.support.lab import NAN, bag, rows_of
from tests.support.strategies import ZONES, coarse_sizes, one_of, seeds, sizes, staged
from tfx_sequences._src.engine import memory
from tfx_sequences._src.engine.beam.beam_flags import LOCAL_RUNNER
from tfx_sequences._src.options.regrid import RegridOptions
from tfx_sequences._src.transforms.regrid.operation import Regridding
from tfx_sequences.pipeline import load_config

AGGREGATES = ["mean", "sum", "min", "max", "first", "last", "count"]
# Each with pandas' rule, and roughly its hours.
STEPS = [
    ("7m", pd.offsets.Minute(7), 0.12),
    ("5h", pd.offsets.Hour(5), 5),
    ("1d", pd.offsets.Day(), 24),
    ("1bd", pd.offsets.BusinessDay(), 30),
    ("1w", pd.offsets.Week(weekday=0), 168),
    ("1mo", pd.offsets.MonthBegin(), 730),
    ("1q", pd.offsets.QuarterBegin(startingMonth=1), 2200),
    ("1y", pd.offsets.YearBegin(), 8760),
]


def regrid(lab, rows, **options):
    return lab.run(tfxs.Regridder, rows, **{"order_by": "t", **options})


def events(seed, hours):
    """Two sequences of uneven times, from shortly before several zones change their clocks."""
    random = np.random.default_rng(seed)
    seconds = random.choice(int(hours * 3600 * 30), 70, replace=False)
    return pd.DataFrame(
        {
            "id": random.choice(["a", "b"], 70),
            "t": pd.Timestamp("2019-03-22", tz="UTC") + pd.to_timedelta(seconds, "s"),
            "x": np.where(random.random(70) < 0.2, NAN, random.integers(-999, 999, 70) / 8),
            "n": random.integers(-(2**30), 2**30, 70),
        }
    )


def resampled(frame, rule, zone, aggregates, max_fill):
    for key, rows in frame.groupby("id"):
        rows = pd.concat([rows.assign(rows=1), frame.nlargest(1, "t")[["t"]]])  # And a blank row.
        rows = rows.set_index("t").sort_index().tz_convert(zone or "UTC")
        origin = "start_day"
        if isinstance(rule, pd.offsets.Minute | pd.offsets.Hour):
            half_past = zone == "Asia/Kolkata" and isinstance(rule, pd.offsets.Hour)
            origin = pd.Timestamp("1969-12-31 23:30" if half_past else "1970-01-01", tz="UTC")
            rows = rows.tz_convert("UTC")
        steps = rows.resample(rule, closed="left", label="left", origin=origin)
        found = pd.DataFrame({name: steps[name].agg(how) for name, how in aggregates.items()})
        found["rows"] = steps["rows"].count()
        real = found["rows"] > 0
        for name in (name for name, how in aggregates.items() if how == "sum"):
            found[name] = found[name].mask(real & (steps[name].count() == 0))
        found = found[real.cummax()]
        empty, is_after = found["rows"] == 0, ~real[::-1].cummax()[::-1][found.index]
        hole = empty.groupby((~empty).cumsum()).transform("sum").mask(is_after, is_after.cumsum())
        found = found[~empty | (hole <= max_fill)]
        for time, row in zip(found.index, found.to_dict("records"), strict=True):
            values = {name: value for name, value in row.items() if not math.isnan(value)}
            yield {"id": key, "t": f"{time.tz_convert('UTC'):%Y-%m-%dT%H:%M:%SZ}", **values}


@given(
    one_of(STEPS),
    one_of([None, *ZONES]),
    st.fixed_dictionaries({"x": one_of(AGGREGATES), "n": one_of(AGGREGATES)}),
    one_of([0, 1, 3, 99]),
    coarse_sizes,
    seeds,
)
def test_steps_equal_those_of_pandas(kind, zone, aggregates, max_fill, size, seed):
    step, rule, hours = kind
    if (step, zone) == ("5h", "Australia/Lord_Howe"):
        zone = "Asia/Kolkata"  # pandas cannot follow a clock that changes by half an hour.
    frame = events(seed, hours)
    rows = [{**row, "t": row["t"].isoformat()} for row in frame.to_dict("records")]
    options = RegridOptions(
        order_by="t",
        sequence_key="id",
        step=step,
        timezone=zone,
        aggregate=aggregates,
        max_fill=max_fill,
        count_feature="rows",
    )
    found, report = staged(Regridding(options), rows, size, seed)
    ours = sorted(found["train"], key=lambda row: (row["id"], row["t"]))
    expected = list(resampled(frame, rule, zone, aggregates, max_fill))
    assert [(row["id"], row["t"]) for row in ours] == [([r["id"]], [r["t"]]) for r in expected]
    for row, theirs in zip(ours, expected, strict=True):
        assert row.keys() == theirs.keys()
        for name in row.keys() - {"id", "t"}:
            assert row[name] == [pytest.approx(theirs[name], rel=1e-7)]
    assert report["figures"] == staged(Regridding(options), rows, memory.Sizes(), 0)[1]["figures"]


floats = st.floats(width=32, min_value=-(2.0**100), max_value=2.0**100)


@given(st.lists(floats | one_of([2.0**90, -(2.0**90)]), min_size=1, max_size=30), sizes, seeds)
def test_a_sum_is_exact_and_ties_are_settled_alike_in_any_order(values, size, seed):
    rows = [{"t": 1, "x": value, "y": value + 0.0} for value in values]
    options = RegridOptions(order_by="t", step=5, aggregate={"x": "sum", "y": "last"})
    (row,) = staged(Regridding(options), rows, size, seed)[0]["train"]
    assert row["x"] == [np.float32(float(sum(map(Fraction, values))))]
    assert [row] == staged(Regridding(options), rows, memory.Sizes(), 0)[0]["train"]


def test_by_default_numbers_are_averaged_and_text_keeps_its_last_value(lab):
    rows = rows_of("t v note", (-1, 4, "z"), (1, 1, "a"), (3, 2, "b"), (4, None, ""), (21, 7, None))
    result = regrid(lab, rows, step=5)
    assert bag(result.rows()) == bag(
        [
            {"t": [-5], "v": [4.0], "note": ["z"]},
            {"t": [0], "v": [1.5], "note": ["b"]},
            {"t": [20], "v": [7.0]},
        ]
    )
    assert result.report["figures"] == {
        "sequences": 1,
        "steps_with_rows": 3,
        "filled_steps": 0,
        "gaps": 1,
        "most_rows_in_a_step": 3,
        "reading_step": None,
        "incomplete_sums": {},
        "aggregates": {"note": "last", "v": "mean"},
        "features_removed": [],
        "missing": {"note": 2, "v": 1},
    }


@given(one_of(["first", "last"]), coarse_sizes, seeds)
def test_one_of_several_rows_at_a_time_gives_all_columns(how, size, seed):
    rows = [{"t": n // 4, "id": n, "price": n / 2, "side": f"s{n}"} for n in range(40)]
    for row in rows[::3]:
        del row["price"]
    found, _ = staged(
        Regridding(RegridOptions(order_by="t", step=1, aggregate=how)), rows, size, seed
    )
    assert len(found["train"]) == 10
    for row in found["train"]:
        (n,) = row["id"]
        assert (row["price"], row["side"]) == ([n / 2], [f"s{n}"])


@given(one_of(["first", "last"]), one_of(["id", "code"]), coarse_sizes, seeds)
def test_later_features_of_order_by_break_ties(how, tie_breaker, size, seed):
    numbers = np.random.default_rng(seed).permutation(40).tolist()
    rows = [
        {"t": n // 4, "id": i, "code": f"c{99 - i}", "price": i / 2} for n, i in enumerate(numbers)
    ]
    options = RegridOptions(order_by=["t", tie_breaker], step=2, aggregate=how)
    found, _ = staged(Regridding(options), rows, size, seed)
    frame = pd.DataFrame(rows).sort_values(["t", tie_breaker])
    expected = frame.groupby(frame.t // 2)[["id", "price"]].agg(how).to_numpy().tolist()
    assert sorted([*row["id"], *row["price"]] for row in found["train"]) == sorted(expected)


def test_a_time_of_day_is_no_tie_breaker_for_hours(lab):
    text = "day,clock,v\n2024-01-01,09:10,1\n2024-01-01,10:20,2\n"
    with pytest.raises(tfxs.DataError, match=r"'clock' holds times of day.*time_columns"):
        regrid(lab, lab.tables(text), order_by=["day", "clock"], step="1h")
    joined = lab.tables(text, time_columns={"t": ["day", "clock"]})
    assert regrid(lab, joined, step="1h").values("v", "rows") == [[1], [2]]


def test_equal_rows_may_count_once(lab, tiny_blocks):
    rows = [{"t": t, "v": 1} for t in [*range(25), *range(5, 25)]] + [{"t": 3, "v": 5}]
    result = regrid(lab, rows, step=10, aggregate="sum", ties="dedupe")
    assert bag(result.rows()) == bag([{"t": [0], "v": [15]}, {"t": [10], "v": [10]}, {"t": [20]}])
    assert result.report["dropped"] == {"duplicate_rows": 20}


@pytest.mark.parametrize(
    ("zone", "start", "minutes"),
    [
        ("Asia/Kolkata", "2024-01-01", 60),
        ("Asia/Kathmandu", "2024-01-01", 30),
        ("Asia/Kolkata", "2024-01-01", 360),
        ("Europe/Berlin", "2024-03-30", 360),
        ("Europe/Berlin", "2024-10-26", 360),
        ("Europe/Berlin", "2024-10-26", 60),
        ("America/St_Johns", "2024-11-02", 240),
    ],
)
def test_steps_lie_on_the_zones_clock_and_windows_follow_them(lab, zone, start, minutes):
    times = pd.date_range(start, periods=4 * 72, freq="15min", tz=zone)
    rows = [{"t": time.isoformat(), "v": n} for n, time in enumerate(times)]
    starts = np.flatnonzero((times.hour * 60 + times.minute) % minutes == 0).tolist()
    steps = regrid(lab, rows, step=f"{minutes}m", timezone=zone, aggregate="min")
    found = sorted((pd.Timestamp(row["t"][0]), row["v"][0]) for row in steps.rows())
    assert found == [(times[n], n) for n in starts]
    windows = lab.window(steps, length=2, max_gap=f"{minutes}m", timezone=zone, align="clock")
    assert windows.values("v") == [list(pair) for pair in itertools.pairwise(starts)]


@pytest.mark.parametrize("start", ["2024-03-31", "2024-10-27"])
def test_a_step_may_begin_in_the_hour_that_the_clock_skips_or_repeats(lab, start):
    times = pd.date_range(start, periods=40, freq="10min", tz="Europe/London")
    rows = [{"t": time.isoformat(), "v": n} for n, time in enumerate(times)]
    steps = regrid(lab, rows, step="90m", timezone="Europe/London", aggregate="min").rows()
    assert [pd.Timestamp(row["t"][0]) for row in steps] == [times[row["v"][0]] for row in steps]


def test_float_times_on_the_grid_stay_in_their_step(lab):
    times = [i / 10 for i in range(50)]
    found = regrid(lab, [{"t": t, "v": 1} for t in times], step=0.1).values("t")
    assert found == [[np.float32(t)] for t in times]


@pytest.mark.parametrize(
    ("values", "total"),
    [
        ([2**62, 2**62 - 1], 2**63 - 1),
        ([-(2**63), 2**63 - 1, -5], -6),
        ([math.inf, 1.0, NAN], math.inf),
    ],
)
def test_sums_at_the_edge_of_their_type(lab, values, total):
    rows = [{"t": 0, "v": value} for value in values]
    assert regrid(lab, rows, step=1, aggregate="sum").values("v") == [[total]]


def test_a_long_fill_is_written_in_parts_and_then_windowed(lab, tiny_blocks):
    rows = [{"t": 0, "v": 1.0}, {"t": 99, "v": 2.0}]
    filled = regrid(lab, rows, step=1, max_fill=98)
    assert (len(filled.files()) > 5, filled.values("t")) == (True, [[t] for t in range(100)])
    windows = lab.window(filled, length=100, max_gap=1, missing="ffill")
    assert windows.values("v") == [[1.0] * 99 + [2.0]]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([{"t": 0, "v": 2**62}] * 2, {"aggregate": "sum"}, "sum of 'v' is beyond int64"),
        ([{"t": 0, "v": "a"}], {"aggregate": {"v": "mean"}}, "'v' is text, which has no mean"),
        ([{"t": 0, "v": [1, 2]}], {}, "'v' has several values"),
        ([{"t": 0, "v": 1}], {"aggregate": {"w": "sum"}}, "no feature 'w'"),
        ([{"t": 0, "v": 1}], {"aggregate": "median"}, "should be one of 'mean'"),
        ([{"t": 0, "v": 1}], {"aggregate": {"t": "min"}}, "'t' can be only one of"),
        ([{"t": 0, "v": 1}], {"count_feature": "v"}, "is a feature's name"),
        ([{"t": 0, "v": 1}], {"step": 0.5}, "pass a whole number"),
        ([{"t": 0, "v": 1}], {"step": "1h"}, "pass a number in its unit"),
        ([{"t": 0}, {"t": 10**15}], {"max_fill": 10**15}, "raise max_output_bytes"),
        ({"train": [{"t": 0}], "eval": [{"t": 1}]}, {}, "step at 0 in two splits"),
    ],
)
def test_what_has_no_right_result_is_refused(lab, rows, options, message):
    with pytest.raises(tfxs.Error, match=f"^Regridder: .*{message}"):
        regrid(lab, rows, **{"step": 5, **options})


def test_the_component_on_beam_and_the_beam_transform_agree(beam_lab, tiny_blocks):
    rows = [{"id": i % 3, "t": i * i % 97, "v": float(i)} for i in range(60)]
    options = {"order_by": "t", "sequence_key": "id", "step": 4, "aggregate": "sum", "max_fill": 2}
    stored = beam_lab.run(tfxs.Regridder, beam_lab.artifact(rows, shards=3), **options).rows()
    assert sum(row["v"][0] for row in stored) == sum(range(60))
    with beam.Pipeline(LOCAL_RUNNER) as pipeline:
        blocks = pipeline | beam.Create(rows) | tfxs.beam.ToBlocks() | tfxs.beam.Regrid(**options)
        assert_that(blocks | tfxs.beam.ToDicts() | beam.Values(), equal_to(stored))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"step": "1h"}, "regrid.sequence_key should hold 'pump'"),
        ({"step": "1d", "sequence_key": "pump", "timezone": "Asia/Tokyo"}, "the same timezone"),
    ],
)
def test_a_config_whose_sections_disagree_is_refused(options, message):
    windows = {**FORECAST["windows"], "timezone": "UTC"}
    with pytest.raises(tfxs.OptionError, match=message):
        load_config({**FORECAST, "windows": windows, "regrid": {"order_by": "when", **options}})


def test_customers_who_never_come_back_are_among_the_labels(lab, tiny_blocks):
    days = {"a": [0, 3], "b": [1, 8, 9, 20], "c": [2]}
    rows = [{"k": k, "t": t, "v": 5} for k, some in days.items() for t in some]
    grid = regrid(lab, rows, sequence_key="k", step=1, aggregate="sum", max_fill=12)
    newest = {k: max(row["t"] for row in grid.rows() if row["k"] == [k]) for k in days}
    assert newest == {"a": [15], "b": [20], "c": [14]}
    options = {"sequence_key": "k", "length": 1, "label_reduce": "any", "horizon": 7}
    windows = lab.window(grid, label="v", features="v", **options).rows()
    on_orders = {(w["k"][0], w["window_end"][0]): w["label"][0] for w in windows if w["v"][0]}
    came_back = {(k, t): int(any(t < u <= t + 7 for u in days[k])) for k in days for t in days[k]}
    assert on_orders == {order: again for order, again in came_back.items() if order[1] < 20}
    with pytest.raises(tfxs.DataError, match="end_is_event needs each sequence's own last row"):
        lab.window(grid, end_is_event=True, **options)


def test_filling_stops_at_the_end_of_a_split_and_does_not_follow_readings(lab, tiny_blocks):
    def steps(result, split):
        return sorted(row["t"][0] for row in result.rows(split) if row["k"] == ["a"])

    options = {"sequence_key": "k", "step": 1, "aggregate": "sum", "max_fill": 99}
    train = rows_of("k t v", ("a", 1, 1), ("b", 7, 1))
    result = regrid(
        lab, {"train": train, "eval": rows_of("k t v", ("a", 4, 1), ("c", 5, 1))}, **options
    )
    assert (steps(result, "train"), steps(result, "eval")) == ([1, 2, 3], [4, 5])
    meters = [{"k": k, "t": t, "v": 1} for k, last in (("a", 6), ("b", 9)) for t in range(last)]
    assert steps(regrid(lab, meters, **options), "train") == list(range(6))


@pytest.mark.parametrize(("newest", "months"), [("03-02", 1), ("03-31", 2), ("03-30T12:00", 2)])
def test_a_month_that_has_just_begun_gives_no_label(lab, tiny_blocks, newest, months):
    days = {"a": ["01-10", "02-15"], "b": ["01-20", "02-22", newest]}
    rows = [{"k": k, "t": f"2024-{day}", "v": 5} for k in days for day in days[k]]
    grid = regrid(lab, rows, sequence_key="k", step="1mo", aggregate="sum", max_fill=3)
    options = {"sequence_key": "k", "length": 1, "label": "v", "features": "v", "horizon": 1}
    windows = lab.window(grid, **options)
    assert (len(grid.rows()), len(windows.rows())) == (6, 2 * months)
    assert windows.report["dropped"].get("rows_in_unfinished_step", 0) == 4 - 2 * months
    with pytest.raises(tfxs.DataError, match="only the busy ones would give windows"):
        lab.window(grid, history=[], **options)


@pytest.mark.parametrize(("newest", "labels"), [("03-02", [10]), ("03-31", [5, 10])])
def test_a_partial_sum_is_no_label_without_filling_either(lab, tiny_blocks, newest, labels):
    rows = [{"t": f"2024-{day}", "v": 5} for day in ("01-20", "02-03", "02-22", newest)]
    grid = regrid(lab, rows, step="1mo", aggregate="sum")
    windows = lab.window(grid, length=1, label="v", features="v", horizon=1)
    assert sorted(window["label"][0] for window in windows.rows()) == labels
    assert windows.report["dropped"].get("rows_in_unfinished_step", 0) == 2 - len(labels)
    options = {"end_is_event": True, "label_reduce": "any", "horizon": 1}
    ending = lab.window(grid, length=1, features="v", **options).rows()
    assert {w["window_end"][0][:7]: w["label"][0] for w in ending} == {"2024-01": 0, "2024-02": 1}
