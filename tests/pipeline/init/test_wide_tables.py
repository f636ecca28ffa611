"""`init` unpivots tables that have a column or a row for each series."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest

from tests.support.init import DAYS, HOURS, advised, assert_windows, frame, save, wave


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


def test_measurements_of_one_device_are_not_a_wide_table(init):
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
