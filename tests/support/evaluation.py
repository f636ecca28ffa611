"""A config for a table of meters, and a tolerance for comparing its errors."""

import numpy as np
import pandas as pd
import pytest

SMALL = "<b>small</b> $x_$"
CONFIG = {
    "name": "meters",
    "windows": {
        "sequence_key": "meter",
        "order_by": "when",
        "length": 12,
        "features": ["load"],
        "targets": ["load"],
        "horizon": 3,
        "split_at": {"eval": "2024-01-09", "test": "2024-01-11"},
    },
    "normalize": {"features": ["load"], "center": None, "scale": "mean_abs"},
    "task": {"type": "forecast", "target": "load", "unit": "kW", "must_beat_previous": True},
    "model": {"type": "linear", "steps": 300, "batch_size": 32, "learning_rate": 0.02},
}


def meters(folder):
    """Two large meters with a daily cycle, and a small one that wanders."""
    random, hours = np.random.default_rng(0), np.arange(288)
    loads = {
        "north": 1e6 + 1e5 * np.sin(hours * np.pi / 12),
        "south": 2e6 + 1e5 * np.cos(hours * np.pi / 12),
        SMALL: 1 + random.normal(0, 0.1, 288).cumsum(),
    }
    when = pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h")
    rows = pd.DataFrame({"when": when, **loads}).melt("when", var_name="meter", value_name="load")
    rows["alarm"] = np.where((rows["when"].dt.hour > 19) & (rows["when"].dt.day < 9), "yes", "no")
    rows.loc[rows["when"].dt.day > 11, "alarm"] = None
    rows.round(3).to_csv(folder / "meters.csv", index=False)
    return {**CONFIG, "data": {"input_base": str(folder / "meters.csv")}}


def same_error(error):
    """A forecast's last bit depends on its place in a batch, and Beam sizes batches by the clock.

    For the large meters that bit is up to 0.25, beside errors of about 4.
    """
    return pytest.approx(error, rel=5e-3)
