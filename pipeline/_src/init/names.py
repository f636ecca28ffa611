"""The words that suggest a column's role. A name only chooses among what the rows allow."""

import re
from collections.abc import Container


def words(name: str) -> list[str]:
    """Splits a name, so that `deviceID`, `device_id` and `Device ID` give `["device", "id"]`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"[^\W\d_]+|\d+", spaced.lower())


class Keywords:
    """A set of words to look for in column names."""

    def __init__(self, text: str) -> None:
        self._words = frozenset(text.split())

    def is_in(self, name: str) -> bool:
        return not self._words.isdisjoint(words(name))

    def ends(self, name: str) -> bool:
        return not self._words.isdisjoint(words(name)[-1:])

    def covers(self, name: str) -> bool:
        """Returns whether the name has no other words, apart from numbers."""
        return all(word in self._words or word.isdigit() for word in words(name))


TIME = Keywords(
    "time date datetime epoch stamp timestamp unixtime unix step timestep cycle cycles t ts at ds "
    "dt day week month quarter year yearmonth yyyymm yyyymmdd period second seconds sec millis "
    "elapsed frame tick timepoint when datum zeit fecha"
)
CALENDAR = Keywords(
    "year yr month mnth mon quarter qtr week weekday dow dayofweek day date dt ds hour hr minute "
    "season weekend holiday workingday"
)
KEY = Keywords(
    "id key unit device sensor station site machine series store shop item sku product user "
    "customer patient subject symbol ticker country city region state county entity location "
    "meter host server engine vehicle turbine account serial name"
)
ROW_NUMBER = Keywords("unnamed column index idx no nr n row rownames rowid number id instant x")
BATCH = Keywords("part chunk shard batch bucket span version split page")
LABEL = Keywords(
    "label class target y state status fault failure failed anomaly event alarm outcome activity "
    "occupancy fraud churn"
)
CLASS = Keywords("label class target y")  # These name nothing but what is to be predicted.
QUANTITY = Keywords("target y sales demand revenue")  # These are seldom a mere input.
TARGET = Keywords("target y value sales demand revenue close cnt count ot quantity qty sold")
AMOUNT = Keywords("count counts cnt quantity qty sales sold amount total revenue orders demand")
LEVEL = Keywords("price rate ratio per percent percentage pct share mean avg average cumulative")
PLACE = Keywords("north south east west central northeast northwest southeast southwest")
MEASUREMENT = Keywords(
    "temp temperature tmin tmax humidity hum rh pressure wind rain precipitation dew speed flow "
    "load voltage volt current power energy vibration rpm torque cpu memory mem disk open high low "
    "close volume price sales revenue cost profit demand lat lon latitude longitude min max mean "
    "acc accel gyro x y z co no pm o sensor feature feat f channel ch axis signal setting value"
)


_TOTAL = Keywords("total totals subtotal gesamt insgesamt summe totaal totale totalt")
_WHOLE = Keywords("all sum overall world")


def is_total(name: str) -> bool:
    """Returns whether a series has a name like `Total`, `North subtotal` or `All shops`."""
    return _TOTAL.is_in(name) or _WHOLE.is_in(" ".join(words(name)[:1]))


def free_name(wanted: str, taken: Container[str]) -> str:
    while wanted in taken:
        wanted += "_"
    return wanted
