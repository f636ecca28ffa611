"""`init` on each kind of table. The windows are those of the config that it writes."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.support.init import DAYS, HOURS, advised, frame, save, wave
from tfx_sequences.pipeline import load_config


def test_it_prints_what_it_found(init):
    pump = frame(HOURS.delete(50))
    table = pd.concat([pump.assign(pump="a"), pump.assign(pump="b"), pump[:3].assign(pump="a")])
    found = init(save(table))
    for line in ("rows +241", "key +'pump'", "sequences +2", "ties +3", "gaps +2"):
        assert re.search(rf"^  {line}$", found.shown, re.MULTILINE)
    assert (found.config.windows.ties, found.config.regrid) == ("dedupe", None)


def test_partition_folders_are_keys_unless_they_are_periods(init):
    for shop, times in (("a", HOURS[:60]), ("b", HOURS[60:])):
        for day, rows in frame(times).groupby(times.day):
            Path(f"d/shop={shop}/day={day}").mkdir(parents=True)
            rows.to_parquet(f"d/shop={shop}/day={day}/part-0.parquet", index=False)
    found = init("d")
    assert (found.key, len(found.histories(10))) == (["shop"], 2 * 51)
    assert found.config.windows.features == ("value",)


@pytest.mark.parametrize("minutes", [0, 5])
@pytest.mark.parametrize("paths", [("a.csv", "b.csv"), ("a/log.csv", "b/log.csv")])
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
def test_files_of_one_series_are_no_key(init, parts):
    for name, rows in parts.items():
        save(frame()[rows], f"d/{name}.csv")
    found = init("d")
    assert (found.key, len(found.histories(10))) == ([], 111)
    assert found.config.normalize.scale is None


@pytest.mark.parametrize("names", [("1.1", "1.10"), ("N", "F"), ("NA", "DE"), ("12e3", "12000")])
@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_keys_that_read_as_one_value_stay_two(init, names, suffix):
    table = pd.concat([frame(HOURS.astype(str), line=name) for name in names])
    table.to_json("t.jsonl", orient="records", lines=True) if suffix == "jsonl" else save(table)
    found = init(f"t.{suffix}")
    assert (found.key, len(found.histories(10))) == (["line"], 2 * 111)


def test_a_key_may_have_several_columns_and_no_reading_is_one(init):
    random = np.random.default_rng(0)
    parts = [
        frame(
            a=a, b=b, sold=random.integers(0, 40, 120), weather=random.choice(["sun", "fog"], 120)
        )
        for a in (1, 2, 3)
        for b in (1, 2)
    ]
    assert sorted(init(save(pd.concat(parts))).key) == ["a", "b"]


def test_numbers_that_count_the_series_are_no_row_numbers(init):
    table = pd.concat([frame(id=n) for n in range(1, 21)]).sort_values(["when", "id"])
    assert init(save(table)).key == ["id"]


def test_series_that_take_turns_are_kept_apart_but_states_are_not(init):
    assert init(save(frame(probe=["p", "q"] * 60))).key == ["probe"]
    table = frame(weather_id=np.arange(120) // 7 % 3, weekday=HOURS.day_name())
    assert init(save(table)).key == []


def test_a_doubtful_key_is_asked_for_and_both_answers_work(init, refusal):
    message = refusal(save(frame(trial=["x"] * 60 + ["y"] * 60)))
    advice = [shlex.split(flags) for flags in re.findall(r"pass (--key \w+)", message)]
    assert [init("t.csv", *flags).key for flags in advice] == [["trial"], []]


def test_stacked_series_without_a_key_are_not_averaged_unasked(init, refusal):
    assert "--key" in refusal(save(pd.concat([frame(), frame(level=200)])))
    assert init("t.csv", "--key", "none").histories(1).min() > 100


@pytest.mark.parametrize("start", [100_000, 1_700_000_000])
def test_fractional_seconds_keep_their_gaps(init, start):
    times = [f"{start + n // 100}.{n % 100:02}" for n in range(1001) if n % 10 != 9]
    found = init(save(pd.DataFrame({"time": times, "value": wave(len(times))})))
    assert re.search(r"gaps +100\n", found.shown)
    assert len(found.histories(9)) == 100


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


def test_two_different_rows_at_one_time_are_averaged_with_a_word(init):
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


def test_a_wavering_clock_needs_no_regrid(init):
    late = pd.to_timedelta(np.random.default_rng(0).integers(0, 90, 120), "s")
    found = init(save(frame((HOURS + late).delete(60))))
    assert (found.config.regrid, len(found.histories(10))) == (None, 51 + 50)


@pytest.mark.parametrize(
    "names", [("MT_001", "MT_002"), ("north", "south"), ("Paris", "Rome", "Oslo"), ("a", "b", "c")]
)
def test_a_column_for_each_series(init, names):
    columns = {name: wave(120, 10 * place) for place, name in enumerate(names)}
    found = init(save(pd.DataFrame({"date": HOURS, **columns})))
    windows = found.histories(10)
    assert (found.key, len(windows)) == (["series"], 111 * len(names))
    assert np.ptp(windows, axis=1).max() < 3
    assert init("t.csv", "--target", names[1]).config.windows.features == names


def test_measurements_of_one_device_are_no_wide_table(init):
    found = init(save(pd.DataFrame({"date": HOURS, "temp": wave(120), "humidity": wave(120, 5)})))
    assert (found.key, found.config.windows.features) == ([], ("temp", "humidity"))
    advice = shlex.split(re.search(r"add (--option .*)\.", found.shown)[1])
    assert init("t.csv", *advice).key == ["series"]


@pytest.mark.parametrize(
    "headers",
    [DAYS[:40].strftime("%Y-%m-%d"), range(1980, 2020), [f"d_{n}" for n in range(1, 41)]],
    ids=["dates", "years", "numbered"],
)
def test_a_row_for_each_series(init, headers):
    table = pd.DataFrame([wave(40, 10 * n) for n in range(3)], columns=headers)
    table.insert(0, "item", ["x", "y", "z"])
    found = init(save(table))
    windows = found.histories(10)
    assert (found.key, len(windows)) == (["item"], 3 * 31)
    assert np.ptp(windows, axis=1).max() < 3


def test_sequences_that_end_apart_are_each_split(init):
    lives = {1: 60, 2: 100, 3: 200}
    parts = [
        pd.DataFrame({"unit": unit, "cycle": range(1, life + 1), "value": wave(life)})
        for unit, life in lives.items()
    ]
    found = init(save(pd.concat(parts)))
    blocks, _ = found.run(found.config.windows)
    judged = {w["unit"][0] for b in blocks if b.split == "eval" for w in b.to_dicts()}
    assert (found.config.windows.split_each_sequence, judged) == (True, set(lives))


def test_row_numbers_are_left_out_and_revenue_is_a_float(init):
    revenue = ["25000001", "25001001.25"] + [str(25_000_003 + 7 * n) for n in range(118)]
    found = init(save(pd.DataFrame({"when": HOURS, "revenue": revenue}), index=True))
    assert found.config.windows.features == ("revenue",)
    assert found.config.data.column_types == {"revenue": "float"}


def test_flags_settle_every_role(init):
    parts = [
        frame(**{"a,b": a, "c": c}, on=[0, 0, 1] * 40, n=range(120)) for a in "xy" for c in "uv"
    ]
    save(pd.concat(parts))
    found = init("t.csv", "--key", "a,b", "--key", "c", "--time", "n", "--label", "on")
    windows = found.config.windows
    assert (found.key, windows.order_by, windows.label) == (["a,b", "c"], ("n",), "on")
    save(pd.concat(parts).rename(columns={"a,b": "a"}))
    found = init("t.csv", "--key", "a,c", "--target", "n")
    assert (found.key, found.config.task.target) == (["a", "c"], "n")


def test_reader_options_are_yaml_and_users_text_stays_text(init):
    name = "é\u2028x: [1]\x85 # \U0001f600 {{ 1 }}"
    table = frame(HOURS.strftime("%H|%j|%Y")).rename(columns={"value": name})
    Path("t.log").write_text("// note\n" + table.to_csv(index=False), encoding="utf-8")
    options = ("file_pattern=*.log", "comment=//", "time_formats={when: '%H|%j|%Y'}", "delimiter=,")
    found = init(".", *(f"--option={option}" for option in (*options, "missing_values=[-999]")))
    assert (found.config.task.target, found.step) == (name, "1h")


def test_it_says_when_it_read_only_the_first_rows(init, cli, monkeypatch, tiny_blocks):
    monkeypatch.setattr("tfx_sequences.pipeline._src.init.sample.MAX_ROWS", 40)
    shown = cli("init", save(frame()))
    assert "Only the first" in shown
    assert "Only the first" in Path("t.yaml").read_text()
    assert load_config("t.yaml").windows.split_at["eval"].startswith("-")


def test_a_label_that_eval_lacks_is_not_guessed(init, refusal):
    assert init(save(frame(fault=[0, 1] * 30 + [0] * 60))).config.task.type == "forecast"
    assert "of one class" in refusal("t.csv", "--label", "fault")


@pytest.mark.parametrize(
    ("table", "flags", "advice"),
    [
        (pd.DataFrame({"a": wave(50), "b": np.arange(50) % 7 * 3 % 5}), [], "--time COLUMN"),
        (frame(HOURS.strftime("%H|%j|%Y")), [], "time_formats"),
        (frame([None] * 20 + [*HOURS[20:]]), [], "drop_if_missing"),
        (frame(), ["--key", "valu"], "Did you mean 'value'"),
        (frame(note="x"), ["--target", "note"], "--label note"),
        (frame(), ["--label", "value"], "--target value"),
        (frame(HOURS[:1]), [], "--"),
    ],
)
def test_what_it_cannot_tell_names_a_flag(refusal, table, flags, advice):
    assert advice in refusal(save(table), *flags)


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


@pytest.mark.parametrize("flags", [[], ["--key", "none"]])
def test_most_rows_are_combined_only_when_asked(init, refusal, flags):
    table = pd.concat([frame(level=level) for level in (0, 10, 20)])
    table = table.assign(date=table.when.dt.date, hour=table.when.dt.hour).drop(columns="when")
    found = init("t.csv", *advised(refusal(save(table), *flags), "one series, pass"))
    np.testing.assert_allclose(found.histories(1).ravel(), wave(120, 10), rtol=1e-6)


def test_a_sparse_text_completes_the_key_of_rows_that_are_series(init, refusal):
    table = pd.DataFrame([wave(40, 10 * n) for n in range(30)], columns=DAYS[:40].astype(str))
    table.insert(0, "Long", np.arange(30) + 0.5)
    table.insert(0, "country", ["c1", *(f"c{n}" for n in range(1, 30))])
    table.insert(0, "province", ["isle", *[None] * 29])
    found = init(save(table))
    assert (set(found.key), found.config.regrid) == ({"country", "province"}, None)
    assert len(found.histories(10)) == 30 * 31
    assert "'province'" in refusal("t.csv", "--key", "country")


def test_files_that_name_their_values_after_their_series(init):
    for name, level in (("east", 0), ("west", 100)):
        save(frame(level=level).rename(columns={"value": f"{name}_MW"}), f"d/{name}.csv")
    windows = init("d").histories(10)
    assert len(windows) == 2 * 111
    assert np.ptp(windows, axis=1).max() < 3


def test_a_target_that_whole_sequences_lack_is_asked_for(init, refusal):
    parts = [frame(site="a", rain=np.nan), frame(site="b", rain=wave(120)).drop(columns="value")]
    message = refusal(save(pd.concat(parts)))
    found = init("t.csv", *advised(message, "them out, pass"))
    assert "'value' has no value in 1 of 2 sequences" in found.shown


def test_a_stray_word_among_numbers_is_named(init, refusal):
    table = frame(rain=["'-", *wave(119)], wind=["NA", *wave(119)])
    message = refusal(save(table))
    found = init("t.csv", *advised(message, "missing values, pass"))
    assert found.config.windows.features == ("value", "rain", "wind")
    found = init("t.csv", *advised(message, "is text, pass"))
    assert found.config.windows.features == ("value", "wind")


def test_a_far_off_marker_is_named(init, refusal):
    marked = np.where(np.arange(120) % 50 == 7, -200, wave(120))
    message = refusal(save(frame(value=marked)))
    assert np.nanmin(init("t.csv", *advised(message, "column, pass")).histories(1)) > 0
    assert init("t.csv", *advised(message, "true value, pass")).histories(1).min() == -200
    assert "In 'wind', -200 recurs" in init(save(frame(wind=marked))).shown
    assert "recurs" not in init(save(frame(value=marked.clip(0) * 100))).shown


def test_amounts_are_summed_and_levels_averaged(init):
    random = np.random.default_rng(0)
    times = HOURS[0] + pd.to_timedelta(random.integers(30, 560, 400).cumsum(), "s")
    counts = random.integers(1, 9, 400)
    table = frame(times, count=counts, total=counts.cumsum(), sales_price=wave(400))
    found = init(save(table))
    expected = table.resample("10min", on="when")["count"].sum()
    np.testing.assert_array_equal(found.histories(1, "count").ravel(), expected)
    assert "the mean of 'value', 'total', 'sales_price', and the sum of 'count'" in found.shown


@pytest.mark.parametrize("stray", [None, "11:34", "Total"])
def test_a_few_rows_without_a_time_are_dropped_with_a_word(init, stray):
    found = init(save(frame([stray, *HOURS[1:].astype(str)], wind=[*wave(119), "NA"])))
    assert "empty in 1 of 120 rows, which drop_if_missing drops" in found.shown
    assert (len(found.histories(10)), found.config.windows.features) == (110, ("value", "wind"))


@pytest.mark.parametrize("last", [{",,": list("aab") * 40}, {"note": ["a", "b", *[None] * 3] * 24}])
def test_debris_in_the_last_column_is_no_label(init, last):
    table = pd.DataFrame({"when": HOURS, "flow": wave(120), **last})
    assert init(save(table)).config.task.type == "forecast"


def test_comments_are_skipped_and_a_copy_of_the_time_is_no_target(init):
    table = pd.DataFrame({"timepoint": range(120), "age": np.arange(120) / 12, "gas": wave(120)})
    lines = table.to_csv(index=False).splitlines(keepends=True)
    Path("t.csv").write_text("".join([*lines[:50], "# Moved uphill.\n", *lines[50:]]))
    found = init("t.csv")
    assert "begin with '#' are skipped" in found.shown
    assert (found.config.windows.order_by, found.config.task.target) == (("timepoint",), "gas")
    assert len(found.histories(10, "gas")) == 111
