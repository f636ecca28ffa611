"""`init` finds the time, however it is written."""

import re

import numpy as np
import pandas as pd
import pytest

from tests.support.init import DAYS, HOURS, assert_windows, frame, save, wave


@pytest.mark.parametrize("start", [100_000, 1_700_000_000])
def test_fractional_seconds_keep_their_gaps(init, start):
    times = [f"{start + n // 100}.{n % 100:02}" for n in range(2001) if n % 20 != 19]
    found = init(save(pd.DataFrame({"time": times, "value": wave(len(times))})))
    assert re.search(r"gaps +100\n", found.shown)
    assert len(found.histories(19)) == 100


def test_small_fractional_times_stay_numbers(init):
    found = init(save(pd.DataFrame({"t": (np.arange(100) / 10).round(1), "value": wave(100)})))
    assert (found.step, len(found.histories(10))) == (0.1, 91)


MONTHS = pd.date_range("2015-01-01", periods=36, freq="MS").delete(20)
QUARTERS = pd.period_range("2010Q1", periods=36, freq="Q").delete(20)


@pytest.mark.parametrize(
    ("times", "step", "length", "windows"),
    [
        (MONTHS, "1mo", 6, 25),
        (MONTHS + pd.offsets.MonthEnd(), "1mo", 6, 25),
        (MONTHS.tz_localize("America/New_York"), "1mo", 6, 25),
        (MONTHS.strftime("%Y-%m"), "1mo", 6, 25),
        (MONTHS.strftime("%b %Y"), "1mo", 6, 25),
        (MONTHS.strftime("%Y%m"), "1mo", 6, 25),
        (QUARTERS.astype(str), "1q", 6, 25),
        ([f"{year}-01-01" for year in range(1980, 2020) if year != 2000], "1y", 6, 29),
        (pd.bdate_range("2024-01-01", periods=60).delete(32), "2bd", 10, 50),
        (pd.date_range("2021-10-10", periods=40, tz="Europe/Berlin"), "1d", 7, 34),
        (pd.date_range("2021-03-01", periods=40, tz="America/Halifax"), "1d", 7, 34),
        (DAYS.strftime("%Y%m%d"), "1d", 14, 77),
        (HOURS.strftime("%Y%m%d%H"), "1h", 10, 111),
        (1_700_000_000_000 + 60_000 * np.arange(50), "1m", 10, 41),
    ],
)
def test_calendar_steps_and_spellings(init, times, step, length, windows):
    found = init(save(frame(times)))
    assert (found.step, found.config.regrid) == (step, None)
    assert len(found.histories(length)) == windows


@pytest.mark.parametrize(
    "parts",
    [
        {"Date": HOURS.strftime("%Y-%m-%d"), "Time": HOURS.strftime("%H:%M:%S")},
        {"Date": HOURS.strftime("%Y%m%d"), "Clock": [f"{hour}:00" for hour in HOURS.hour]},
        {"date": HOURS.strftime("%Y-%m-%d"), "hr": HOURS.hour},
        {"date": HOURS.strftime("%Y-%m-%d"), "Hour Ending": HOURS.hour + 1},
        {"date": HOURS.strftime("%Y%m%d"), "time": HOURS.strftime("%H%M")},
        {"Date": HOURS.strftime("%Y-%m-%d"), "Time": HOURS.strftime("%H.00.00")},
        {"year": HOURS.year, "month": HOURS.month, "day": HOURS.day, "hour": HOURS.hour},
    ],
)
def test_a_time_spread_over_columns(init, parts):
    found = init(save(pd.DataFrame({"No": range(1, 121), **parts, "value": wave(120)})))
    assert (found.key, found.step, found.config.windows.features) == ([], "1h", ("value",))
    expected = np.lib.stride_tricks.sliding_window_view(wave(120), 10)
    np.testing.assert_allclose(found.histories(10), expected, rtol=1e-6)


def test_a_year_and_a_month(init):
    found = init(
        save(pd.DataFrame({"Year": MONTHS.year, "Month": MONTHS.month, "value": wave(35)}))
    )
    assert (found.step, len(found.histories(6))) == ("1mo", 25)


def test_a_wavering_clock_needs_no_regrid(init):
    late = pd.to_timedelta(np.random.default_rng(0).integers(0, 90, 120), "s")
    found = init(save(frame((HOURS + late).delete(60))))
    assert (found.config.regrid, len(found.histories(10))) == (None, 51 + 50)


def wells(years):
    parts = [
        pd.DataFrame({"well": name, "drilled": day, **years, "gas": wave(40, level)})
        for level, (name, day) in enumerate(zip("abc", DAYS, strict=False))
    ]
    return pd.concat(parts).sample(frac=1, random_state=0)


def test_a_date_that_stands_still_in_each_sequence_is_not_the_time(init, refusal):
    found = init(save(wells({"Reporting Year": range(1980, 2020)})), "--key", "well")
    assert (found.config.windows.order_by, found.config.regrid) == (("Reporting Year",), None)
    assert len(found.histories(10, "gas")) == 3 * 31
    assert "--time COLUMN" in refusal(save(wells({})), "--key", "well")


@pytest.mark.parametrize("stray", [None, "11:34", "Total"])
def test_a_few_rows_without_a_time_are_dropped_with_a_note(init, stray):
    found = init(save(frame([stray, *HOURS[1:].astype(str)], wind=[*wave(119), "NA"])))
    assert "empty in 1 of 120 rows, which drop_if_missing drops" in found.shown
    assert (len(found.histories(10)), found.config.windows.features) == (110, ("value", "wind"))


@pytest.mark.parametrize("name", ["ts", "stempel"])
def test_epochs_in_two_units(init, refusal, name):
    seconds = 1_700_000_000 + 60 * np.arange(240)
    for path, times in (("d/a.csv", seconds[:120] * 10**3), ("d/b.csv", seconds[120:] * 10**6)):
        save(frame(times).rename(columns={"when": name}), path)
    message = refusal("d")
    assert "'1700007200000000' is a time in microseconds" in message
    save(frame(seconds[120:] * 10**3).rename(columns={"when": name}), "d/b.csv")
    assert_windows(init("d"), pd.concat([frame(), frame()]))


@pytest.mark.parametrize(("unit", "factor"), [("epoch_us", 10**6), ("epoch_ns", 10**9)])
def test_fine_epochs_are_times(init, unit, factor):
    found = init(save(frame((1_700_000_000 + 60 * np.arange(120)) * factor)))
    assert (found.config.data.column_types, found.step) == ({"when": unit}, "1m")
    assert_windows(found, frame())


WEEKS = pd.date_range("2019-01-07", periods=160, freq="7D").isocalendar()


@pytest.mark.parametrize(
    "times",
    [
        {"week": WEEKS.index.strftime("%G-W%V")},
        {"year": WEEKS.year.array, "week": WEEKS.week.array},
        {"Year": WEEKS.year.array, "Month": WEEKS.index.month, "Week": WEEKS.week.array},
    ],
)
def test_iso_weeks(init, times):
    table = pd.DataFrame({**times, "value": wave(160)})
    found = init(save(table))
    assert (found.step, found.config.regrid) == ("7d", None)
    assert_windows(found, table)
