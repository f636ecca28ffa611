"""The `max_gap` that `init` writes crosses regular closures and holidays, but no hole."""

import numpy as np
import pandas as pd
import pytest
from pandas.tseries.holiday import USFederalHolidayCalendar

from tests.support.init import frame, save, wave, windows_of

DAYS = pd.date_range("2019-01-01", "2022-12-31")
WEEKDAYS = DAYS[DAYS.dayofweek < 5]
TRADING = WEEKDAYS.difference(USFederalHolidayCalendar().holidays(DAYS[0], DAYS[-1]))
HOURS = pd.date_range("2023-01-01", "2023-12-31", freq="60min")
OPEN = HOURS[(HOURS.hour >= 9) & (HOURS.hour < 17)]
OFFICE = OPEN[(OPEN.dayofweek < 5) & ~OPEN.normalize().isin(["2023-01-16", "2023-12-25"])]

CALENDARS = {
    "business days": (TRADING, "2bd"),
    "an exchange shut for four days": (TRADING.drop(pd.date_range("2019-09-10", periods=4)), "5bd"),
    "a week off each year": (WEEKDAYS[(WEEKDAYS.month != 10) | (WEEKDAYS.day > 7)], "6bd"),
    "no Saturdays": (DAYS[DAYS.dayofweek != 5], "2d"),
    "no Sundays, nor Easter Monday": (DAYS[DAYS.dayofweek != 6].drop("2019-04-22"), "3d"),
    "Sunday to Thursday": (DAYS[~DAYS.dayofweek.isin([4, 5])], "3d"),
    "three days a week": (DAYS[DAYS.dayofweek.isin([0, 2, 4])], "3d"),
    "only Christmas": (DAYS[(DAYS.month != 12) | (DAYS.day != 25)], "2d"),
    "opening hours": (OPEN, "1d"),
    "office hours": (OFFICE, "4d"),
    "office hours with offsets": (OFFICE.tz_localize("America/New_York"), "4d"),
    "daylight": (HOURS[abs(HOURS.hour - 12) < 4 + HOURS.month / 4], "1d"),
    "a break each day": (HOURS[HOURS.hour != 17], "120m"),
}


@pytest.mark.parametrize(("times", "max_gap"), CALENDARS.values(), ids=CALENDARS)
def test_closures_are_crossed_and_six_months_are_not(init, times, max_gap):
    hole = (times.year == times.year[len(times) // 2]) & (times.month > 2) & (times.month < 9)
    table = frame(times[~hole])
    found = init(save(table))
    assert (found.step, found.config.regrid) == (max_gap, None)
    assert found.config.windows.length >= 24
    runs = (table.when.diff() > pd.Timedelta("30d")).cumsum()
    np.testing.assert_allclose(found.histories(30), windows_of(table.value, runs, 30), rtol=1e-6)


@pytest.mark.parametrize("times", [DAYS[:400], HOURS[:520]], ids=["days", "hours"])
def test_a_few_rows_that_are_missing_at_random_are_gaps(init, times):
    kept = times[np.random.default_rng(0).random(len(times)) > 0.02]
    assert init(save(frame(kept))).step in ("1d", "1h")


@pytest.mark.parametrize("listed", [DAYS, WEEKDAYS], ids=["weekends too", "holidays"])
def test_closed_days_may_have_blank_rows(init, listed):
    table = frame(TRADING)
    found = init(save(table.set_index("when").reindex(listed).rename_axis("when").reset_index()))
    assert (found.step, found.config.windows.length) == ("2bd", 24)
    expected = windows_of(table.value, np.zeros(len(table)), 30)
    np.testing.assert_allclose(found.histories(30), expected, rtol=1e-6)


def test_months_without_august(init):
    months = pd.date_range("2000", "2020", freq="MS")
    table = frame(months[months.month != 8])
    expected = windows_of(table.value, np.zeros(len(table)), 30)
    np.testing.assert_allclose(init(save(table)).histories(30), expected, rtol=1e-6)


def test_two_weeks_that_are_missing_once_are_not_a_holiday(init):
    assert init(save(frame(TRADING.delete(slice(300, 310))))).step == "2bd"


def test_an_outage_of_many_series_is_not_a_closure(init):
    times = HOURS[:130].delete(slice(50, 60))
    table = pd.concat([frame(times, level, meter=f"m{level}") for level in range(5)])
    assert init(save(table)).step == "1h"


def test_events_in_opening_hours_are_summed_across_nights(init):
    random = np.random.default_rng(0)
    hours = OPEN[: 8 * 30].repeat(8)
    times = hours + pd.to_timedelta(random.random(len(hours)) * 3599, "s").round("ms")
    found = init(save(pd.DataFrame({"when": times, "amount": wave(len(times))})))
    assert (found.step, found.config.regrid.step) == ("1d", "30m")
    assert found.config.task.season == (16, 7 * 16)  # The shop is open for eight hours.


def test_the_eval_split_is_a_fifth_of_the_rows_and_not_of_the_hours(init):
    table = pd.concat([frame(OFFICE[:end], shop=f"s{end}") for end in (400, 800, 1600)])
    made = init(save(table)).windows.report(["rows"])["rows_out"]
    assert 0.12 < made["eval"] / len(table) < 0.25
