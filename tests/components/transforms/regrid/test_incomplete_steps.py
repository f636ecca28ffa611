"""Sums of steps that lack some of their readings, in training and in prediction."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given

import tfx_sequences as tfxs
from tests.support.lab import NAN, rows_of
from tests.support.predicting import Trained
from tests.support.strategies import fewer, seeds, sizes, staged
from tfx_sequences._src.columnar.python_values import to_table
from tfx_sequences._src.engine import memory
from tfx_sequences._src.options.regrid import RegridOptions
from tfx_sequences._src.recipe.stored import Step, read_recipe
from tfx_sequences._src.serving.histories import LABELLED
from tfx_sequences._src.serving.present import Present
from tfx_sequences._src.serving.regridding import regridded
from tfx_sequences._src.transforms.regrid.filling import SKIPS
from tfx_sequences._src.transforms.regrid.operation import Regridding

SUM = {"sequence_key": "k", "order_by": "t", "step": "1d", "aggregate": {"v": "sum"}}
BERLIN = "Europe/Berlin"


def times(start, end, every="60min", zone="UTC"):
    return pd.date_range(start, end, freq=every, tz=zone)


def without(found, start, end):
    return found[
        (found < pd.Timestamp(start, tz=found.tz)) | (found > pd.Timestamp(end, tz=found.tz))
    ]


def readings(found, key="a"):
    return [{"k": key, "t": time.isoformat(), "v": 10} for time in found]


def sums_in(rows, key="a"):
    ours = sorted((row for row in rows if row["k"][0] in (key, key.encode())), key=lambda r: r["t"])
    return [(row.get("v") or [None])[0] for row in ours]


def regrid(lab, rows, **options):
    return lab.run(tfxs.Regridder, rows, **{**SUM, **options})


def sums(lab, rows, **options):
    return sums_in(regrid(lab, rows, **options).rows())


def step_of(result):
    return read_recipe(result.examples.uri).steps[-1]


def served(step, rows, key="a", now=None):
    return sums_in(regridded(to_table(rows), step, present=Present(now)).to_dicts(), key)


@pytest.mark.parametrize("empty", [None, NAN])
def test_empty_rows_have_no_sum_but_a_step_without_events_has_0(lab, empty):
    rows = rows_of("k t v", ("a", 1, 2.0), ("a", 12, empty), ("a", 17, empty), ("a", 38, 0.0))
    assert sums(lab, rows, step=10, max_fill=1) == [2, None, 0, 0]


PARTIAL = without(
    times("2024-01-01 22:00", "2024-01-08 01:00"), "2024-01-03 12:00", "2024-01-04 23:00"
)


def test_a_sum_of_too_few_readings_is_missing(beam_lab, lab):
    rows = readings(
        without(
            without(PARTIAL, "2024-01-05 00:00", "2024-01-05 01:00"),
            "2024-01-06 05:00",
            "2024-01-06 07:00",
        )
    )
    result = regrid(beam_lab, rows, max_fill=1)
    assert sums_in(result.rows()) == [None, 240, None, None, 220, None, 240, None]
    figures = result.report["figures"]
    assert (figures["reading_step"], figures["incomplete_sums"]) == ("1h", {"v": 5})
    assert sums(lab, rows, max_fill=1, min_coverage=0.5) == [
        None,
        240,
        120,
        None,
        220,
        210,
        240,
        None,
    ]
    assert sums(lab, rows, max_fill=1, min_coverage=0) == [20, 240, 120, 0, 220, 210, 240, 20]


def test_empty_cells_count_as_lost_readings(lab):
    rows = readings(times("2024-01-01", "2024-01-02 23:00"))
    assert sums(lab, [{**row, "v": None} for row in rows[:3]] + rows[3:]) == [None, 240]


@pytest.mark.parametrize(
    ("found", "step", "rule"),
    [
        (times("2024-03-30", "2024-04-01 23:00", zone=BERLIN), "1d", "D"),
        (times("2024-10-26", "2024-10-28 23:00", zone=BERLIN), "1d", "D"),
        (times("2023-01-01", "2023-04-30", "D", BERLIN), "1mo", "MS"),
        (times("2022-01-01", "2023-12-01", "MS"), "1q", "QS"),
        (times("2022-01-01", "2023-12-01", "MS"), "1y", "YS"),
        (times("2023-01-01", "2023-04-30", "7D"), "1mo", "MS"),
        (times("2024-01-01", "2024-01-20 23:00", "300min"), "1d", "D"),
        (times("2024-01-01", "2024-04-30", "B", BERLIN), "1mo", "MS"),
        (times("2024-01-01 16:00", "2024-01-26 16:00", "B"), "1w", "W"),
        (
            times("2024-03-28", "2024-04-02 23:00", zone=BERLIN)
            .to_series()
            .between_time("9:00", "16:00")
            .index,
            "1d",
            "D",
        ),
    ],
)
def test_a_step_is_whole_with_all_its_readings_and_not_without_two(lab, found, step, rule):
    options = {"step": step, "timezone": str(found.tz), "min_coverage": 1}
    expected = pd.Series(10, found).resample(rule).sum().tolist()
    assert sums(lab, readings(found), **options) == expected
    second = expected[0] // 10
    fewer_readings = readings(found.delete([second, second + 1]))
    assert sums(lab, fewer_readings, **options) == [expected[0], None, *expected[2:]]


def test_a_closed_day_is_0_and_a_lost_one_is_missing(lab):
    hours = times("2024-01-01", "2024-01-26 23:00")
    hours = hours[(hours.dayofweek < 5) & (hours.hour >= 9) & (hours.hour < 17) & (hours.day != 9)]
    assert sums(lab, readings(hours), max_fill=2)[4:10] == [80, 0, 0, 80, None, 80]


@pytest.mark.parametrize("unit", [1, 0.1])
def test_times_may_be_numbers(lab, unit):
    rows = [{"k": "a", "t": t * unit, "v": 10} for t in range(8, 35)]
    result = regrid(lab, rows, step=10 * unit, min_coverage=1)
    assert sums_in(result.rows()) == [None, 100, 100, None]
    assert served(step_of(result), rows[:22]) == [None, 100, 100]
    assert served(step_of(result), rows[:21]) == [None, 100]


def test_sales_that_have_only_a_date_are_events(lab):
    days = times("2024-01-01", "2024-06-30", "D")
    counts = np.random.default_rng(0).poisson(1.5, len(days))
    counts[[0, -1]] = 1
    assert sums(lab, readings(days.repeat(counts)), max_fill=9) == (10 * counts).tolist()


def meters():
    """Each has a step of its own, and lacks half of its second day."""
    for key, every in zip("abcd", ["15min", "30min", "60min", "120min"], strict=True):
        found = times("2024-01-01", "2024-01-03 23:59", every)
        yield from readings(without(found, "2024-01-02 12:00", "2024-01-02 23:59"), key)


@fewer
@given(sizes, seeds)
def test_each_sequence_has_its_own_step_however_the_rows_are_sharded(size, seed):
    operation = Regridding(RegridOptions(**SUM))
    found, report = staged(operation, list(meters()), size, seed)
    for key, whole in zip("abcd", [960, 480, 240, 120], strict=True):
        assert sums_in(found["train"], key) == [whole, None, whole]
    assert report == staged(operation, list(meters()), memory.Sizes(), 0)[1]


def test_many_sequences_with_other_steps_are_each_found(lab):
    steps = dict(enumerate([1, 2, 5, 10] * 5))
    rows = [
        {"k": f"m{key}", "t": t, "v": step}
        for key, step in steps.items()
        for t in range(0, 150, step)
    ]
    found = regrid(lab, rows, step=100).rows()
    assert [sums_in(found, f"m{key}") for key in steps] == [[100, None]] * 20


def test_prediction_keeps_to_the_steps_of_training(lab):
    step = step_of(regrid(lab, list(meters())))
    hourly = times("2024-02-01", "2024-02-02 23:59")
    assert served(step, readings(hourly, "c"), "c") == [240, 240]
    assert served(step, readings(hourly, "b"), "b") == [None]
    uneven = readings(hourly[[0, 3, 10, 22, 47]], "c")
    assert served(step, uneven, "c") == [None, None]


def test_events_stay_events_in_prediction_and_their_newest_step_is_not_over(lab):
    hours = times("2024-01-01", "2024-01-03 23:00")
    step = step_of(regrid(lab, readings(hours[[0, 1, 3, 7, 15, 31, 63]]), max_fill=5))
    rows = readings(hours[[0, 1, 2, 3, 4, 5, 50]]) + readings(hours[[1, 30]], "b")
    assert (served(step, rows), served(step, rows, "b")) == ([60, 0], [10, 10])
    assert served(step, rows, now="2024-01-04") == [60, 0, 10]
    assert served(step, readings(hours[[0, 0, 48]])) == [20, 0, 10]  # Whole dates.


def test_values_known_ahead_outlast_a_step_that_is_not_over(lab):
    rows = readings(times("2024-01-01", "2024-01-03 23:00"))
    step = step_of(
        regrid(lab, [{**r, "price": 1} for r in rows], aggregate={"v": "sum", "price": "mean"})
    )
    table = to_table(
        [{**row, "price": 2, "v": 10 if n < 47 else None} for n, row in enumerate(rows)]
    )
    answered = to_table([{"answered": int(n < 47)} for n in range(72)])["answered"]
    found = regridded(table.with_columns({LABELLED: answered}), step)
    assert (found[LABELLED].numpy().tolist(), found["price"].numpy().tolist()) == (
        [1, 0, 0],
        [2] * 3,
    )


def test_a_predictor_forecasts_from_the_last_day_that_is_over(lab):
    frame = pd.DataFrame(readings(times("2024-01-01", "2024-01-09 23:00"))).assign(v=range(216))
    shape = {"sequence_key": "k", "order_by": "t", "length": 2, "targets": "v", "horizon": 1}
    model = Trained(lab, [(tfxs.Regridder, SUM), (tfxs.SequenceWindower, shape)], frame)
    yesterday = model.predict(frame[:-24])
    assert (yesterday.status[0], yesterday.window_end[0].day) == ("ok", 8)
    for hours_to_go in (1, 22):
        pd.testing.assert_frame_equal(model.predict(frame[:-hours_to_go]), yesterday)
    assert model.predict(frame).window_end[0].day == 9
    both = model.predict(pd.concat([frame, frame[:3].assign(k="new")])).set_index("k").status
    assert both["a"] == "ok" != both["new"]


@pytest.mark.parametrize(
    ("reach", "kept", "skips"),
    [(2, [0, 1, 2, 98, 99, 100, 101, 102], [98]), (0, [0, 100, 101, 102], [100])],
)
def test_prediction_fills_only_the_ends_of_a_long_stretch(reach, kept, skips):
    options = {"order_by": "t", "step": 1, "max_fill": 10**9}
    step = Step(component="Regridder", options=options, inputs={})
    found = regridded(to_table([{"t": t, "v": 1} for t in (0, 100, 102)]), step, reach)
    assert found["t"].numpy().tolist() == kept
    assert found["t"].numpy()[found[SKIPS].numpy() > 0].tolist() == skips
    far_apart = to_table([{"t": t, "v": 1} for t in (0, 10**9)])
    with pytest.raises(tfxs.DataError, match=r"fills at most 5,000,000.*leave out all_windows"):
        regridded(far_apart, step)
    assert regridded(far_apart, step, reach).rows == 2 + 2 * reach


def test_a_version_1_recipe_keeps_its_sums_and_its_hours():
    options = {**SUM, "step": "1h", "timezone": "Asia/Kolkata"}
    step = Step(component="Regridder", options=options, inputs={}, learnt={"version_1": True})
    rows = readings(times("2024-01-01 00:10", "2024-01-01 02:10", "30min"))
    rows[2]["v"] = rows[3]["v"] = None
    assert served(step, rows) == [20, 0, 10]
