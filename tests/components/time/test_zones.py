"""Conversions between UTC and wall clocks, compared with zoneinfo."""

import zoneinfo

import numpy as np
import pandas as pd
import pytest

from tests.support.strategies import ZONES
from tfx_sequences._src.time import zones


@pytest.mark.parametrize("zone", ZONES)
@pytest.mark.parametrize("year", [2017, 2050])
def test_wall_clocks_agree_with_zoneinfo(zone, year):
    times = pd.date_range(f"{year}-01-01", f"{year}-12-31", freq="30min")
    rules = zoneinfo.ZoneInfo(zone)
    folds = [
        [int(t.replace(tzinfo=rules, fold=fold).timestamp()) for t in times.to_pydatetime()]
        for fold in (0, 1)
    ]
    found = zones.from_wall_clock(times.asi8, zone)
    np.testing.assert_array_equal(np.array(found) // zones.SECOND, np.sort(folds, axis=0))
    local = [
        t.astimezone(rules).replace(tzinfo=None) for t in times.tz_localize("UTC").to_pydatetime()
    ]
    np.testing.assert_array_equal(
        zones.to_wall_clock(times.asi8, zone), pd.DatetimeIndex(local).asi8
    )
