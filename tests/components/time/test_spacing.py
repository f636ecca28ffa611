"""What counts as regular readings. pandas makes the times."""

import numpy as np
import pandas as pd
import pytest

from tfx_sequences._src.time.clock import Clock
from tfx_sequences._src.time.spacing import StepCounts


def usual(times, kind="text"):
    parts = [StepCounts.of(part) for part in np.array_split(np.diff(times), 3)]
    return StepCounts.total_of(parts).usual(Clock("t", kind, times.min(), times.max()))


@pytest.mark.parametrize(
    ("freq", "option"),
    [
        *(("250ms", "250ms"), ("90min", "90m"), ("D", "1d"), ("7D", "7d"), ("28D", "28d")),
        *(("MS", "1mo"), ("QS", "3mo"), ("YS", "12mo")),
    ],
)
def test_calendar_steps_count_as_one_step_whatever_their_length(freq, option):
    times = pd.date_range("1990-01-01", periods=120, freq=freq, tz="Europe/Berlin").asi8
    step = usual(times)
    assert step.option == option
    assert step.shortest <= np.diff(times).min() <= np.diff(times).max() <= step.longest


def test_a_step_is_usual_if_it_makes_up_half_of_all():
    assert usual(np.cumsum([0, 5, 5, 5, 7, 8, 9]), "int").option == 5
    assert usual(np.cumsum([0, 1, 2, 3, 5, 5, 5]), "int").option == 5
    assert usual(np.cumsum([0, 5, 5, 6, 7, 8]), "int") is None
    assert usual(np.cumsum([0, 5, 6]), "int") is None


def test_rounding_does_not_make_float_steps_irregular():
    times = (np.arange(5000) / 10).astype(np.float32).astype(np.float64)
    step = usual(times, "float")
    assert step.option == 0.1
    assert np.diff(times).max() <= step.longest
