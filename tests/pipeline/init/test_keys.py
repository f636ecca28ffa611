"""`init` finds the columns, files and folders that tell the sequences apart."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.support.init import DAYS, HOURS, advised, assert_windows, frame, save, wave


def test_partition_folders_are_keys_unless_they_are_periods(init):
    for shop, times in (("a", HOURS[:60]), ("b", HOURS[60:])):
        for day, rows in frame(times).groupby(times.day):
            Path(f"d/shop={shop}/day={day}").mkdir(parents=True)
            rows.to_parquet(f"d/shop={shop}/day={day}/part-0.parquet", index=False)
    found = init("d")
    assert (found.key, len(found.histories(10))) == (["shop"], 2 * 51)
    assert found.config.windows.features == ("value",)


@pytest.mark.parametrize(
    ("paths", "minutes"), [(("a.csv", "b.csv"), 0), (("a/log.csv", "b/log.csv"), 5)]
)
def test_files_whose_times_overlap_are_sequences(init, paths, minutes):
    times = pd.date_range("2024-01-01", periods=50, freq="10min")
    save(frame(times), f"d/{paths[0]}")
    save(frame(times + pd.Timedelta(minutes=minutes), 200), f"d/{paths[1]}")
    found = init("d")
    windows = found.histories(4)
    assert (found.key, found.step, len(windows)) == (["file"], "10m", 2 * 47)
    assert np.ptp(windows, axis=1).max() < 3
    assert found.config.normalize.scale == "mean_abs"


@pytest.mark.parametrize(
    "parts",
    [
        {"2024-01": slice(60), "2024-02": slice(60, None)},
        {"old": slice(70), "new": slice(50, None)},
        {"part-0000": slice(0, None, 2), "part-0001": slice(1, None, 2)},
    ],
    ids=["periods", "overlapping exports", "shards"],
)
def test_files_of_one_series_are_not_a_key(init, parts):
    for name, rows in parts.items():
        save(frame()[rows], f"d/{name}.csv")
    found = init("d")
    assert (found.key, len(found.histories(10))) == ([], 111)


@pytest.mark.parametrize(
    ("names", "suffix"),
    [
        (("1.1", "1.10"), "csv"),
        (("N", "F"), "csv"),
        (("NA", "DE"), "csv"),
        (("12e3", "12000"), "jsonl"),
    ],
)
def test_keys_that_read_as_one_value_stay_two(init, names, suffix):
    table = pd.concat([frame(HOURS.astype(str), line=name) for name in names])
    table.to_json("t.jsonl", orient="records", lines=True) if suffix == "jsonl" else save(table)
    found = init(f"t.{suffix}")
    assert (found.key, len(found.histories(10))) == (["line"], 2 * 111)


def test_a_key_may_have_several_columns_and_no_measurement_is_one(init):
    random = np.random.default_rng(0)
    parts = [
        frame(
            a=a, b=b, sold=random.integers(0, 40, 120), weather=random.choice(["sun", "fog"], 120)
        )
        for a in (1, 2, 3)
        for b in (1, 2)
    ]
    assert sorted(init(save(pd.concat(parts))).key) == ["a", "b"]


def test_numbers_that_count_the_series_are_not_row_numbers(init):
    table = pd.concat([frame(id=n) for n in range(1, 21)]).sort_values(["when", "id"])
    assert init(save(table)).key == ["id"]


def test_series_that_take_turns_are_kept_apart_but_states_are_not(init):
    assert init(save(frame(probe=["p", "q"] * 60))).key == ["probe"]
    table = frame(weather_id=np.arange(120) // 7 % 3, weekday=HOURS.day_name())
    assert init(save(table)).key == []


def test_a_doubtful_key_is_asked_for_and_both_choices_work(init, refusal):
    message = refusal(save(frame(trial=["x"] * 60 + ["y"] * 60)))
    advice = [shlex.split(flags) for flags in re.findall(r"pass (--key \w+)", message)]
    assert [init("t.csv", *flags).key for flags in advice] == [["trial"], []]


def test_stacked_series_without_a_key_are_not_averaged_unasked(init, refusal):
    assert "--key" in refusal(save(pd.concat([frame(), frame(level=200)])))
    assert init("t.csv", "--key", "none").histories(1).min() > 100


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


def test_a_lone_series_named_all_is_not_a_total(init):
    assert_windows(init(save(frame(series="all")), "--key", "series"), frame())


def test_a_clock_beside_the_full_time_is_not_a_key(init):
    hours = pd.date_range("2024-01-01", periods=24 * 30, freq="60min")
    found = init(save(frame(hours, Uhrzeit=hours.strftime("%H:%M"))))
    assert (found.config.windows.sequence_key, found.step) == ((), "1h")
