"""Where the rows cannot settle it, `init` asks. Each answer gives the windows that pandas does."""

import errno
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.support.init import (
    DAYS,
    HOURS,
    advised,
    frame,
    save,
    wave,
    windows_of,
)


def assert_windows(found, table, key=None, feature="value", length=3):
    expected = windows_of(table[feature], table[key] if key else np.zeros(len(table)), length)
    np.testing.assert_allclose(found.histories(length, feature), expected, rtol=1e-6)


@pytest.mark.parametrize(
    "headers",
    [
        pd.period_range("2020-01", periods=40, freq="M"),
        range(1980, 2020),
        [f"d_{n}" for n in range(40)],
    ],
    ids=["months", "years", "numbered"],
)
def test_flags_in_a_table_with_a_row_for_each_series(init, refusal, headers):
    numbers = pd.DataFrame([wave(40, 100 + n) for n in range(4)], list("abcd"), headers)
    numbers.iloc[1, 7] = numbers.iloc[:, 20] = np.nan
    cells = numbers.astype(str).replace("nan", ":")
    cells.iloc[:, 30:] += " p"
    cells.iloc[2, 3] += " e"
    message = refusal(save(cells, index=True, index_label="geo"))
    assert "':' among numbers and 'e', 'p' beside numbers" in message
    found = init("t.csv", *advised(message, "such marks, pass"))
    assert found.key == ["geo"]
    assert_windows(found, numbers.T.melt(var_name="geo"), "geo")


def test_flags_in_a_table_with_a_column_for_each_series(init, refusal):
    numbers = pd.DataFrame({name: wave(90, 100).round() for name in ("north", "south")}, DAYS)
    numbers.iloc[5:60, 1] = np.nan
    message = refusal(save(numbers, index=True, index_label="day", na_rep=":"))
    found = init("t.csv", *advised(message, "missing values, pass"))
    assert_windows(found, numbers.melt(), "variable")


@pytest.mark.parametrize("spelling", ["${}", "{}%", "{} kWh", "€ {}"])
def test_numbers_with_a_unit(init, refusal, spelling):
    message = refusal(save(frame(value=[spelling.format(v) for v in wave(120)], wind=wave(120))))
    assert_windows(init("t.csv", *advised(message, "such marks, pass")), frame())
    assert init("t.csv", *advised(message, "is text, pass")).config.task.target == "wind"


@pytest.mark.parametrize("switches", [1, 50])
def test_states_of_which_some_are_numbers(init, refusal, switches):
    sensors = pd.concat([frame(level=n, entity_id=f"sensor.{n}") for n in range(2)])
    others = [frame(value=["on", "off"] * 60, entity_id=f"switch.{n}") for n in range(switches)]
    table = pd.concat([sensors, *others]).rename(columns={"value": "state", "when": "time"})
    message = refusal(save(table[["entity_id", "state", "time"]]))
    assert "'state' would be read as text, because of 'on', 'off'" in message
    found = init("t.csv", *advised(message, "missing values, pass"))
    assert f"'state' has no value in {switches} of {switches + 2} sequences" in found.shown
    assert_windows(found, sensors.rename(columns={"value": "state"}), "entity_id", "state")


def test_codes_and_ranks_are_text_and_are_named_as_unused(init):
    codes = [str(n) if n % 3 else f"C{n}" for n in range(120)]
    found = init(save(frame(invoice=codes, rank=["1st", "2nd", "2nd"] * 40, zero=0)), "--key=none")
    assert "The model does not see 'invoice', 'rank', 'zero'." in found.shown


def shops(total, count=3):
    """A column for each shop, and one for their sum."""
    table = pd.DataFrame({f"shop {n}": wave(90 + n, 10)[n:] for n in range(count)}, DAYS)
    return table.assign(**{total: table.sum(axis=1).round(2)}).rename_axis("day")


@pytest.mark.parametrize(
    ("total", "count", "shape"),
    [
        ("Total", 2, "long"),
        ("All shops", 2, "long"),
        ("Yhteensä", 3, "long"),
        ("Total", 3, "rows"),
        ("Total", 3, "columns"),
    ],
)
def test_a_total_among_the_series(init, refusal, total, count, shape):
    wide = shops(total, count)
    long = wide.melt(var_name="shop", ignore_index=False)
    tables = {"long": long, "rows": wide.T.rename_axis("shop"), "columns": wide}
    message = refusal(save(tables[shape], index=True))
    assert f"{total!r} seems to be a total" in message
    found = init("t.csv", *advised(message, "leave it out, pass"))
    assert_windows(found, long[long.shop != total], "shop")
    assert_windows(init("t.csv", *advised(message, "a series, pass")), long, "shop")


def test_a_lone_series_named_all_is_no_total(init):
    assert_windows(init(save(frame(series="all")), "--key", "series"), frame())


@pytest.mark.parametrize("is_numbered", [False, True])
def test_overlapping_exports_of_amounts(init, refusal, is_numbered):
    random = np.random.default_rng(0)
    times = HOURS[0] + pd.to_timedelta(random.integers(30, 560, 3000).cumsum(), "s")
    sales = pd.DataFrame({"when": times, "amount": random.integers(1, 90, 3000)})
    exports = [sales[:2000], sales[1000:].reset_index(drop=True)]
    for number, export in enumerate(exports):
        save(export, f"d/2024-0{number + 1}.csv", index=is_numbered)
    message = refusal("d")
    assert "1,000 of 4,000 rows repeat" in message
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


@pytest.mark.parametrize(
    ("odd", "before"), [(2, None), ("ERR", "missing values, pass"), (-999, "every column, pass")]
)
def test_none_is_a_class_whatever_else_is_missing(init, refusal, odd, before):
    faults = (["None"] * 8 + ["Leak", "Jam"]) * 12
    save(frame(value=[1, odd, odd, "NA", *wave(116)], fault=faults))
    flags = advised(refusal("t.csv", "--target", "value"), before) if before else []
    found = init("t.csv", *flags)
    blocks, _ = found.run(found.config.windows)
    labels = {window["label"][0] for block in blocks for window in block.to_dicts()}
    assert (found.config.task.type, labels) == ("multiclass", {b"None", b"Leak", b"Jam"})
    assert np.isnan(found.histories(1)).sum() == (3 if before else 1)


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


def test_lines_below_the_header_are_no_rows(init, refusal):
    table = pd.DataFrame({"Price": DAYS.astype(str), "Close": wave(90), "Open": wave(90, 1)})
    header, *lines = table.to_csv(index=False).splitlines(keepends=True)
    Path("t.csv").write_text("".join([header, "Ticker,ACME,ACME\n", "Date,,\n", *lines]))
    advice = re.search(r"Pass (column_names=.*\]) with (skip_rows=\d)", refusal("t.csv")).groups()
    found = init("t.csv", *(f"--option={option}" for option in advice))
    assert_windows(found, table, feature="Close")


def test_a_meter_whose_changes_are_lost_in_rounding(refusal):
    meter = [f"{12_000_000 + 0.25 * n:.2f}" for n in range(120)]
    assert "float32" in refusal(save(frame(value=meter)))


def test_integers_that_float32_would_blur(init, refusal):
    found = init(save(frame(received=1_700_000_001 + 3600 * np.arange(120) + np.arange(120) % 7)))
    assert "does not see 'received'" in found.shown
    table = frame(value=25_000_001 + 100 * np.arange(120))
    assert_windows(init("t.csv", *advised(refusal(save(table)), "is fine, pass")), table)


def test_overlapping_exports_with_a_correction_are_one_series(init, refusal):
    corrected = frame()
    corrected.loc[60, "value"] += 1
    save(frame()[:70], "d/old.csv")
    save(corrected[50:], "d/new.csv")
    found = init("d", *advised(refusal("d"), "average, pass"))
    assert_windows(found, pd.concat([frame(), corrected]).groupby("when").mean())


def test_a_full_disk_leaves_no_config_behind(init, cli, monkeypatch):
    def fill_up(path, *_, **__):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    save(frame())
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_text", fill_up)
        assert "t.yaml cannot be written (No space left" in cli("init", "t.csv", status=2)
    assert "Wrote t.yaml" in cli("init", "t.csv")


def test_a_clock_beside_the_full_time_is_no_key(init):
    hours = pd.date_range("2024-01-01", periods=24 * 30, freq="60min")
    found = init(save(frame(hours, Uhrzeit=hours.strftime("%H:%M"))))
    assert (found.config.windows.sequence_key, found.step) == ((), "1h")
