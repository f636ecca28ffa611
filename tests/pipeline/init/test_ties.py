"""`init` combines rows that share a time only if they show how, or if the user says so."""

import numpy as np
import pandas as pd
import pytest

from tests.support.init import DAYS, HOURS, advised, assert_windows, frame, save, wave


def test_two_different_rows_at_one_time_are_averaged_with_a_note(init):
    table = pd.concat([frame(), frame(level=10)[5:6]])
    found = init(save(table))
    assert "the mean of 'value'" in found.shown
    expected = table.groupby("when").value.mean()
    np.testing.assert_allclose(found.histories(1).ravel(), expected, rtol=1e-6)


def test_irregular_times_are_regridded_as_pandas_does(init):
    seconds = np.random.default_rng(0).integers(30, 560, 400).cumsum()
    table = frame(HOURS[0] + pd.to_timedelta(seconds, "s"))
    found = init(save(table))
    assert found.config.regrid.step == "10m"
    expected = table.resample("10min", on="when").value.mean()
    np.testing.assert_allclose(found.histories(1).ravel(), expected, rtol=1e-6)


def test_bare_events_are_counted(init):
    seconds = np.random.default_rng(0).integers(1, 560, 400).cumsum()
    found = init(save(pd.DataFrame({"when": HOURS[0] + pd.to_timedelta(seconds, "s")})))
    assert found.histories(1, "count").sum() == 400


@pytest.mark.parametrize("flags", [[], ["--key", "none"]])
def test_most_rows_are_combined_only_when_asked(init, refusal, flags):
    table = pd.concat([frame(level=level) for level in (0, 10, 20)])
    table = table.assign(date=table.when.dt.date, hour=table.when.dt.hour).drop(columns="when")
    found = init("t.csv", *advised(refusal(save(table), *flags), "one series, pass"))
    np.testing.assert_allclose(found.histories(1).ravel(), wave(120, 10), rtol=1e-6)


def test_amounts_are_summed_and_levels_averaged(init):
    random = np.random.default_rng(0)
    times = HOURS[0] + pd.to_timedelta(random.integers(30, 560, 400).cumsum(), "s")
    counts = random.integers(1, 9, 400)
    table = frame(times, count=counts, total=counts.cumsum(), sales_price=wave(400))
    found = init(save(table))
    expected = table.resample("10min", on="when")["count"].sum()
    np.testing.assert_array_equal(found.histories(1, "count").ravel(), expected)
    assert "the mean of 'value', 'total', 'sales_price', and the sum of 'count'" in found.shown


@pytest.mark.parametrize("is_numbered", [False, True])
def test_overlapping_exports_of_amounts(init, refusal, is_numbered):
    random = np.random.default_rng(0)
    times = HOURS[0] + pd.to_timedelta(random.integers(30, 560, 1400).cumsum(), "s")
    sales = pd.DataFrame({"when": times, "amount": random.integers(1, 90, 1400)})
    exports = [sales[:1200], sales[200:].reset_index(drop=True)]
    for number, export in enumerate(exports):
        save(export, f"d/2024-0{number + 1}.csv", index=is_numbered)
    message = refusal("d")
    assert "1,000 of 2,400 rows repeat" in message
    for before, rows in (("overlap, pass", sales), ("a sale, pass", pd.concat(exports))):
        expected = rows.resample("10min", on="when").sum()
        assert_windows(init("d", *advised(message, before)), expected, feature="amount")


def test_overlapping_exports_of_readings_with_row_numbers(init):
    for name, rows in (("old", frame()[:70]), ("new", frame()[50:].reset_index(drop=True))):
        save(rows, f"d/{name}.csv", index=True)
    assert_windows(init("d"), frame())


@pytest.mark.parametrize("more", [{}, {"receipt": [f"r{n}" for n in range(600)]}])
def test_equal_sales_that_have_only_a_date(init, refusal, more):
    days = np.sort(np.r_[DAYS, np.random.default_rng(0).choice(DAYS, 510)])
    sales = pd.DataFrame({"date": days, **more, "betrag": 2.5})
    message = refusal(save(sales))
    assert "510 of 600 rows repeat" in message
    for before, how in (("overlap", "first"), ("a sale", "sum"), ("average", "mean")):
        found = init("t.csv", *advised(message, f"{before}, pass"))
        assert_windows(found, sales.groupby("date").agg({"betrag": how}), feature="betrag")


def test_a_day_without_sales_has_the_sum_0(init):
    sales = pd.DataFrame({"date": DAYS.delete(40).append(DAYS[:20]), "quantity": 1})
    found = init(save(sales), "--repeats", "sum")
    assert_windows(found, sales.resample("1d", on="date").sum(), feature="quantity")


def test_events_that_an_id_tells_apart_are_all_counted(init):
    seconds = np.random.default_rng(0).integers(0, 560, 400).cumsum() // 60 * 60
    times = HOURS[0] + pd.to_timedelta(seconds, "s")
    found = init(save(pd.DataFrame({"when": times, "ticket": [f"t{n}" for n in range(400)]})))
    assert found.histories(1, "count").sum() == 400


@pytest.mark.parametrize(
    ("zone", "start"), [("Europe/Berlin", "2023-10-26"), ("America/New_York", "2023-11-02")]
)
def test_local_hours_across_the_hour_that_comes_twice(init, refusal, zone, start):
    table = frame(pd.date_range(start, periods=120, freq="60min", tz=zone).tz_localize(None))
    message = refusal(save(table))
    found = init("t.csv", *advised(message, "their zone, as in"))
    assert (found.config.data.timezone, found.config.regrid) == (zone, None)
    assert_windows(found, table)
    found = init("t.csv", *advised(message, "are not, pass"))
    assert_windows(found, table.groupby("when").mean())
    assert "infer" in refusal("t.csv", "--option", f"timezone={zone}")


def test_overlapping_exports_with_a_correction_are_one_series(init, refusal):
    corrected = frame()
    corrected.loc[60, "value"] += 1
    save(frame()[:70], "d/old.csv")
    save(corrected[50:], "d/new.csv")
    found = init("d", *advised(refusal("d"), "average, pass"))
    assert_windows(found, pd.concat([frame(), corrected]).groupby("when").mean())
