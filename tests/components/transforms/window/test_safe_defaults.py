"""Rows whose windows would be wrong under the defaults. Each error's advice is followed."""

import re

import numpy as np
import pandas as pd
import pytest

import tfx_sequences as tfxs
from tests.support.lab import NAN, series
from tfx_sequences._src.recipe.training_statistics import check_exact

TRAIN = {"splits": [{"name": "train", "pattern": "*"}]}


def at(times):
    return [{"t": time.isoformat(), "v": n} for n, time in enumerate(times)]


def dates(start, periods, freq, **more):
    return pd.date_range(start, periods=periods, freq=freq, **more)


JITTER = pd.to_timedelta([1, *[0] * 7] * 5, "s")
WITH_A_HOLE = {
    "1h": dates("2024-01-01", 20, "60min").append(dates("2024-07-01", 20, "60min")),
    "90m": dates("2024-01-01", 20, "60min").append(dates("2024-07-01", 20, "60min")) + JITTER,
    "3bd": dates("2024-01-01", 20, "B").append(dates("2024-07-01", 20, "B")),
    "1mo": dates("2010-01-01", 20, "MS").append(dates("2020-01-01", 20, "MS")),
    "25h": dates("2023-10-20", 60, "D", tz="Europe/Berlin").delete(range(20, 40)),
}


@pytest.mark.parametrize("advice", WITH_A_HOLE)
def test_a_hole_in_regular_readings_is_an_error_whose_advice_works(lab, request, advice):
    rows = at(WITH_A_HOLE[advice])
    starts = [*range(13), *range(20, 33)]
    cut = lab.window(rows, length=8, max_gap=advice)
    assert cut.values("v") == [list(range(start, start + 8)) for start in starts]
    assert len(lab.window(rows, length=8, max_gap="none").rows()) == 33
    request.getfixturevalue("tiny_blocks")  # The steps of many ranges must add up to the advice.
    with pytest.raises(tfxs.DataError, match="would cross gaps") as error:
        lab.window(rows, length=8)
    assert re.findall(r'max_gap="(\w+)"', str(error.value)) == [advice, "none"]


@pytest.mark.parametrize(("step", "advice"), [(5, "5"), (0.1, "0.1")])
def test_times_that_are_numbers_have_holes_too(lab, step, advice):
    rows = [{"t": n * step, "v": n} for n in (1, 2, 3, 4, 50, 51)]
    with pytest.raises(tfxs.DataError, match=f"Pass max_gap={advice} to end"):
        lab.window(rows, length=2)
    assert len(lab.window(rows, length=2, max_gap=step).rows()) == 4


@pytest.mark.parametrize(
    "times",
    [
        pd.to_datetime(np.random.default_rng(0).integers(10**9, size=30), unit="s"),
        dates("2000-01-01", 30, "YS"),
        dates("2020-01-31", 30, pd.offsets.MonthEnd()),
        dates("2023-10-15", 30, "D", tz="Europe/Berlin"),
    ],
    ids=["events", "years", "months", "a change of the clocks"],
)
def test_irregular_events_and_whole_calendars_need_no_max_gap(lab, times):
    assert len(lab.window(at(times), length=2).rows()) == 29


@pytest.mark.parametrize("tiny", [False, True])
def test_blank_rows_at_the_ends_are_not_part_of_a_sequence(beam_lab, request, tiny):
    if tiny:
        request.getfixturevalue("tiny_blocks")
    blank = [None] * 15 + [NAN] * 15
    rows = series([*blank, 1.0, 2.0, *blank, 3.0, 4.0, *blank], id="a") + series(blank, id="b")
    result = beam_lab.window(rows, sequence_key="id", length=2, split_at={"eval": "-1"})
    assert result.values("window_end") == [[t] for t in range(32, 63)]
    assert result.values("window_end", "eval") == [[63], [64]]
    assert result.report["dropped"] == {
        "blank_rows_outside_sequences": 90,
        "rows_without_enough_history": 1,
    }


def test_rows_that_are_all_blank_are_named_as_the_cause(beam_lab):
    with pytest.raises(tfxs.DataError, match="3 rows without any value are left out"):
        beam_lab.window(series([NAN] * 3), length=1)


@pytest.mark.parametrize("option", ["features", "static_features"])
def test_a_label_from_the_history_is_no_input(lab, option):
    rows = series([1, 2, 3], cancel=1)
    with pytest.raises(tfxs.OptionError, match="the label 'cancel' is an input too"):
        lab.window(rows, length=2, label="cancel", **{option: ["cancel"]})
    assert "cancel" not in lab.window(rows, length=2, label="cancel").rows()[0]
    assert lab.window(rows, length=2, label="cancel", horizon=1, **{option: ["cancel"]}).rows()


@pytest.mark.parametrize(("level", "rise"), [(12_000_000, 0.25), (47.5, 1e-6), (3e6, -0.1)])
def test_a_target_whose_changes_float32_loses_is_refused(lab, level, rise):
    def windows(start):
        lines = [f"big,{t},{start + rise * t:.7f}\nsmall,{t},{t}.5\n" for t in range(40)]
        table = lab.tables("id,t,v\n" + "".join(lines), input_config=TRAIN)
        return lab.window(table, sequence_key="id", length=2, targets="v", horizon=1)

    with pytest.raises(tfxs.DataError, match=r"id='big', 'v' is near.*subtract its first value"):
        windows(level)
    steps = [w["future_v"][0] - w["v"][1] for w in windows(0).rows() if w["id"] == ["big"]]
    np.testing.assert_allclose(steps, [rise] * 38, rtol=1e-4)


@pytest.mark.parametrize(
    "values", [[20.0, 20.000002] * 9 + [25.0], 1.2e7 + np.arange(20.0) ** 3, [5e7] * 20]
)
def test_noise_in_the_last_bit_and_large_changes_are_no_fault(lab, values):
    assert lab.window(series(list(map(float, values))), length=2, targets="v", horizon=1).rows()


@pytest.mark.parametrize(
    ("values", "blurred"),
    [
        (1297443660 + 60 * np.arange(20), True),
        (1297443660 + 3600 * np.arange(20), True),
        (np.random.default_rng(0).integers(10**9, size=20), False),
        (60 * np.arange(20), False),
    ],
)
def test_the_recipe_knows_which_integers_float32_would_blur(lab, values, blurred):
    features = tfxs.Recipe.load(lab.window(series(values.tolist()), length=3).examples.uri).features
    if blurred:
        with pytest.raises(tfxs.DataError, match="1297443660 would arrive as 1297443712"):
            check_exact(features, ["v"])
    assert (features["v"].blurred is not None) == blurred


def test_the_recipe_has_the_range_and_the_missing_values_of_the_training_split(lab):
    rows = series([3.0, NAN, NAN, -1.0, 5.0, 90.0, NAN, NAN, NAN, 2.0])
    windows = lab.window(rows, length=3, split_at={"eval": 6})
    for result in (windows, lab.oversample(windows, repeats="window_end")):
        feature = tfxs.Recipe.load(result.examples.uri).features["v"]
        assert (feature.low, feature.high, feature.most_missing) == (-1, 5, 2)


def test_numbers_that_a_stray_cell_has_made_text_are_a_question(lab):
    def windows(**reading):
        text = "t,v,word\n" + "".join(f"{t},{'ERR' if t == 3 else t / 2},w{t}\n" for t in range(9))
        return lab.window(lab.tables(text, input_config=TRAIN, **reading), length=9).rows()[0]["v"]

    with pytest.raises(tfxs.DataError, match=r"""'v' is mostly numbers.*also_missing=\["ERR"\]"""):
        windows()
    np.testing.assert_array_equal(windows(also_missing=["ERR"])[2:5], [1, NAN, 2])
    assert windows(column_types={"v": "text"})[2:5] == ["1.0", "ERR", "2.0"]
