"""SequenceWindower's `known_future` and `calendar`."""

import pandas as pd
import pytest

import tfx_sequences as tfxs
from tests.support.lab import rows_of, series

PRICES = rows_of("t v price", (1, 10, 1.0), (2, 20, 2.0), (3, 30, None), (4, 40, 4.0))
FORECAST = {"targets": "v", "horizon": 2}
PARTS = {
    "hour": "hour",
    "day_of_week": "dayofweek",
    "day_of_month": "day",
    "day_of_year": "dayofyear",
    "month": "month",
}


def test_a_known_feature_keeps_its_history_and_gains_its_horizon(lab):
    result = lab.window(PRICES, length=2, known_future="price", missing="ffill", **FORECAST)
    (window,) = result.rows()
    assert (window["price"], window["known_price"]) == ([1.0, 2.0], [2.0, 4.0])
    assert "future_price" not in window


def test_a_known_value_is_filled_from_many_ranges_before(lab, tiny_blocks):
    rows = [{"t": t, "v": t, "price": None if t else 7.0} for t in range(60)]
    options = {"features": "v", "known_future": "price", "missing": "ffill", **FORECAST}
    assert lab.window(rows, length=1, **options).values("known_price") == [[7.0, 7.0]] * 58


@pytest.mark.parametrize("zone", [None, "Europe/Berlin", "Asia/Kathmandu"])
def test_the_calendar_equals_that_of_pandas(lab, zone):
    starts = ("1967-12-30", "2024-02-27", "2024-03-30", "2024-10-26", "2024-12-30")
    times = [t for s in starts for t in pd.date_range(s, periods=30, freq="161min", tz="UTC")]
    rows = [{"t": time.isoformat(), "v": i} for i, time in enumerate(times)]
    windows = lab.window(
        rows, length=3, calendar=list(PARTS), timezone=zone, max_gap="none", **FORECAST
    ).rows()
    local = pd.DatetimeIndex(times).tz_convert(zone or "UTC")
    assert len(windows) == len(times) - 4
    for part, theirs in PARTS.items():
        expected = getattr(local, theirs)
        for window in windows:
            assert window[f"calendar_{part}"] == expected[window["v"]].tolist()
            assert window[f"known_calendar_{part}"] == expected[window["future_v"]].tolist()


def test_the_calendar_is_padded_with_0_and_has_no_known_part_without_a_horizon(lab):
    (window,) = lab.window(
        [{"t": "2024-05-06", "v": 1}], length=2, short="pad", calendar="month"
    ).rows()
    assert repr(window["calendar_month"]) == "[0, 5]"
    assert "known_calendar_month" not in window


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (
            PRICES,
            {"known_future": "v", **FORECAST},
            "'v' is in known_future and is also a target or the label",
        ),
        (
            PRICES,
            {"known_future": "v", "label": "v", "horizon": 1},
            "is also a target or the label",
        ),
        (PRICES, {"known_future": "price"}, "only with a horizon"),
        (PRICES, {"known_future": "prize", **FORECAST}, "Did you mean 'price'"),
        (
            PRICES,
            {"known_future": "price", "features": "v", "missing": "error", **FORECAST},
            "no value for 'price' at t=3",
        ),
        (series([1], p=1, known_p=1), {"known_future": "p", **FORECAST}, "'known_p' is taken"),
        (PRICES, {"calendar": "hour"}, "calendar needs times that are text, and 't' is int"),
        (PRICES, {"calendar": "week"}, "'hour', 'day_of_week'"),
    ],
)
def test_what_cannot_be_known_ahead_is_refused(lab, rows, options, message):
    with pytest.raises(tfxs.Error, match=message):
        lab.window(rows, length=1, **options)
