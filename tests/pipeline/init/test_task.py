"""What `init` chooses to predict, from what, and what it asks first."""

import numpy as np
import pandas as pd
import pytest

from tests.support.init import advised, save, wave

DAYS = pd.date_range("2022-01-01", periods=300)


def shops(count=3, **columns):
    random = np.random.default_rng(0)
    parts = [
        pd.DataFrame({"date": DAYS, "store": store, "sales": random.poisson(20 * store, len(DAYS))})
        for store in range(1, count + 1)
    ]
    return pd.concat(parts, ignore_index=True).assign(**columns)


def recordings(count=60, steps=40):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(count, steps)).round(2))
    table = table.rename(columns=lambda step: f"t{step + 1}")
    table.insert(0, "label", random.integers(0, 2, count))
    return table


def by_split(found, feature):
    return {
        split: [w[feature] for b in found.windows.blocks if b.split == split for w in b.to_dicts()]
        for split in ("train", "eval")
    }


@pytest.mark.parametrize("has_id", [True, False])
@pytest.mark.parametrize("flags", [["--label", "label"], []])
def test_a_recording_is_one_window_of_one_split_and_its_label_is_no_input(init, has_id, flags):
    table = recordings()
    found = init(save(table.rename_axis("id").reset_index() if has_id else table), *flags)
    assert found.config.windows.features == ("value",)
    train, evaluated = by_split(found, found.key[0]).values()
    assert sorted(train + evaluated) == [[number] for number in range(len(table))]
    windows = [w for block in found.windows.blocks for w in block.to_dicts()]
    windows.sort(key=lambda window: window[found.key[0]])
    np.testing.assert_allclose([w["value"] for w in windows], table.iloc[:, 1:], rtol=1e-6)
    assert [w[found.config.task.label][0] for w in windows] == table.label.tolist()


def test_rows_that_are_series_without_any_name_get_advice_that_works(init, refusal):
    path = save(recordings().drop(columns="label"))
    assert init(path, *advised(refusal(path), "If so, pass")).key == ["series"]


def test_a_slow_flag_is_no_input_unless_nothing_else_is(init):
    occupancy = np.arange(300) // 25 % 2
    table = pd.DataFrame({"date": DAYS, "light": wave(300), "occupancy": occupancy})
    found = init(save(table), "--label", "occupancy")
    assert found.config.windows.features == ("light",)
    assert "baseline   chance\n" in found.shown
    alone = init(save(table.drop(columns="light")))
    assert "chance, or repeating the last label" in alone.shown


@pytest.mark.parametrize(
    ("table", "target", "other"),
    [
        (shops(state=lambda t: t.store.map({1: "CA", 2: "TX", 3: "CA"})), "sales", "state"),
        (shops(state=lambda t: t.store % 2).rename(columns={"sales": "units"}), "units", "state"),
        (
            shops(event_a=np.arange(900) % 11 // 10).set_axis(
                ["ds", "unique_id", "y", "event_a"], axis=1
            ),
            "y",
            "event_a",
        ),
    ],
)
def test_amounts_are_forecast_and_the_other_candidates_are_named(init, table, target, other):
    found = init(save(table))
    assert found.config.task.targets == (target,)
    assert f"{target!r} is a guess. To predict another, add --label {other}." in found.shown
    assert "is a guess" not in init("t.csv", "--target", target).shown


def test_a_row_for_each_kind_of_weather_is_a_question(init, refusal):
    random, hours = np.random.default_rng(0), pd.date_range("2024", periods=900, freq="60min")
    kinds = np.array(["Clear", "Clouds", "Rain"])[np.cumsum(random.random(900) < 0.3) % 3]
    table = pd.DataFrame({"when": hours, "weather": kinds, "cars": random.integers(9, 999, 900)})
    path = save(pd.concat([table, table.sample(160, random_state=0).assign(weather="Mist")]))
    found = init(path, *advised(refusal(path), "one series, pass"))
    assert (found.key, found.histories(900, "cars").tolist()) == ([], [table.cars.tolist()])


def test_sales_without_their_zero_days_are_a_question(init, refusal):
    random = np.random.default_rng(0)
    table = shops(1, sales=random.poisson(4, 300) * (random.random(300) < 0.45))
    table.loc[[0, 299], "sales"] = 1
    path = save(table[table.sales > 0])
    question = refusal(path)
    assert "Are those steps zero?" in question
    found = init(path, *advised(question, "If so, pass"))
    assert found.histories(300, "sales").tolist() == [table.sales.tolist()]


def test_zeros_go_on_after_an_items_last_sale(init):
    table = shops(2, price=wave(600)).rename(columns={"sales": "quantity"})
    found = init(save(table[(table.store == 1) | (table.date < DAYS[250])]), "--absent", "zero")
    assert found.config.task.targets == ("quantity",)
    assert found.histories(300, "quantity")[1].tolist() == [*table.quantity[300:550], *[0] * 50]


def test_business_days_with_holidays_get_their_weekday(init):
    days = pd.bdate_range("2022", periods=400).delete([50, 120, 300])
    windows = init(save(pd.DataFrame({"date": days, "v": wave(len(days))}))).config.windows
    assert (windows.max_gap, windows.calendar) == ("2bd", ("day_of_week",))


def test_a_window_that_gaps_would_collapse_is_a_question(init, refusal):
    table = pd.DataFrame({"date": DAYS, "level": wave(300)})
    kept = table[np.random.default_rng(0).random(300) > 0.25]
    found = init(save(kept), *advised(refusal("t.csv"), "not known, pass"))
    assert found.config.windows.length >= 16
    seen = np.concatenate(by_split(found, "level")["train"])
    assert 0.15 < np.isnan(seen).mean() < 0.35


def test_shops_that_end_apart_share_one_boundary(init):
    table = shops(6)
    found = init(save(table[table.date <= DAYS[-1] - pd.to_timedelta(table.store * 20, "D")]))
    train, evaluated = by_split(found, "window_end").values()
    assert max(train) < min(evaluated)


def test_the_split_moves_as_rows_are_added(init):
    table = shops()
    found = init(save(table[table.date < DAYS[200]]))
    assert max(by_split(found, "window_end")["train"])[0].decode() < str(DAYS[200])
    save(table)
    del found.windows, found.rows
    assert max(by_split(found, "window_end")["train"])[0].decode() > str(DAYS[240])


@pytest.mark.parametrize(
    ("step", "count", "horizon", "expected"),
    [
        ("60min", 2000, "1d", (336, 24, (24, 168), ("hour", "day_of_week"))),
        ("D", 400, "2w", (56, 14, (7,), ("day_of_week",))),
        ("B", 400, "1w", (20, 5, (5,), ("day_of_week",))),
        ("7D", 130, "8", (56, 8, (52,), ("day_of_year",))),
        ("7D", 60, "2", (20, 2, "auto", ())),
        ("MS", 240, "1y", (48, 12, (12,), ("month",))),
        ("QS", 80, "4", (16, 4, (4,), ("month",))),
    ],
)
def test_the_length_season_and_calendar_follow_from_the_horizon(
    init, step, count, horizon, expected
):
    table = pd.DataFrame(
        {"when": pd.date_range("2001", periods=count, freq=step), "v": wave(count)}
    )
    config = init(save(table), "--horizon", horizon).config
    windows = config.windows
    assert (windows.length, windows.horizon, config.task.season, windows.calendar) == expected
    assert (config.model.type, config.task.refit) == ("auto", True)


def test_known_columns_and_quantiles(init):
    table = shops(price=wave(900), holiday=np.array(["none", "feast"])[np.arange(900) % 9 // 8])
    found = init(save(table), "--known", "price,holiday", "--quantiles", "--horizon", "3")
    assert (found.config.task.quantiles, found.key) == ((0.1, 0.9), ["store"])
    assert len(by_split(found, "known_holiday")["eval"][0]) == 3
    assert "the later values of 'price', 'holiday'" in found.shown
    assert init("t.csv", "--quantiles", "0.95,0.05").config.task.quantiles == (0.05, 0.95)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--horizon", "0"], "should be a count of rows"),
        (["--horizon", "36h"], "no whole number of steps of 1d"),
        (["--horizon", "250"], "A shorter --horizon needs fewer rows"),
        (["--quantiles", "10,90"], "between 0 and 1"),
        (["--known", "prize"], "no column 'prize'"),
        (["--known", "sales", "--target", "sales"], "Name only inputs"),
        (["--absent", "unknown", "--repeats", "sum"], "cannot go with --repeats sum"),
        (["--absent", "zero", "--repeats", "mean"], "cannot go with --repeats mean"),
        (["--absent", "zero", "--label", "sales"], "--absent zero is for a forecast"),
    ],
)
def test_flags_that_cannot_work_are_refused(refusal, flags, message):
    assert message in refusal(save(shops()), *flags)


def test_a_folder_of_different_tables_gets_advice_that_works(init, refusal):
    save(shops(), "d/sales.csv")
    save(pd.DataFrame({"store": [1, 2, 3], "size": [10, 20, 30]}), "d/stores.csv")
    assert init("d", *advised(refusal("d"), "as in")).key == ["store"]
