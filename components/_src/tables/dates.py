"""The ways in which people write dates and times."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_sequences._src.records.times import ISO_8601, BadTimeError, parse_times

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]{{0,6}}\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_FRACTION = r"(?:[.,](?P<fraction>\d{1,9}))?"
_ZONE = r" ?(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?(?: utc)?"
_TIME = (
    rf"(?:(?:t|,? +| at )(?P<hour>\d\d?)(?::(?P<minute>\d\d)(?::(?P<second>\d\d){_FRACTION})?)?"
    rf"(?:[ \x{{202f}}]?(?P<half>[ap])\.?m\.?)?{_ZONE})?"
)

# In these the two numbers before the year may stand in either order.
_NUMERIC = (
    r"(?P<day>\d\d?)[/-](?P<month>\d\d?)[/-](?P<year>\d{4})" + _TIME,
    r"(?P<day>\d\d?)/(?P<month>\d\d?)/(?P<year>\d\d)" + _TIME,
)
_DOTTED = (
    r"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{4})" + _TIME,
    r"(?P<day>[0-3]\d)\.(?P<month>[01]\d)\.(?P<year>\d\d)" + _TIME,
)
_PLAIN = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)" + _TIME,
    rf"(?P<year>\d{{4}})[-/ ]{_MONTH}[-/ ]{_DAY}" + _TIME,
    rf"{_WEEKDAY}{_DAY}[-/ ]?{_MONTH},?[-/ ]?(?P<year>\d{{4}}|\d\d)" + _TIME,
    rf"{_WEEKDAY}{_MONTH}[- ]{_DAY},?[- ](?P<year>\d{{4}})" + _TIME,
    r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)t(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d)?"
    + _FRACTION
    + _ZONE,
)
PATTERNS = (*_PLAIN, *_NUMERIC, *_DOTTED)
_ONLY_IF_ASKED = r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)"


def _parts(texts: pa.Array, pattern: str) -> tuple[np.ndarray, dict[str, pa.Array]]:
    """Which texts match, and their groups."""
    found = pc.extract_regex(texts, f"^{pattern}$")
    matched = found.filter(found.is_valid())
    groups = {field.name: part for field, part in zip(found.type, matched.flatten(), strict=True)}
    return np.flatnonzero(found.is_valid().to_numpy(zero_copy_only=False)), groups


def _integers(texts: pa.Array) -> np.ndarray:
    return pc.utf8_lpad(texts, 1, "0").cast(pa.int64()).to_numpy()


def order_evidence(texts: pa.Array) -> dict[str, int]:
    """For each order of day, month and year that dates show, the index of one."""
    evidence: dict[str, int] = {}
    if not pc.any(pc.match_substring_regex(texts, r"^\d\d?[/.-]")).as_py():
        return evidence
    for pattern in (*_NUMERIC, *_DOTTED):
        at, groups = _parts(pc.utf8_lower(texts), pattern)
        first, second = _integers(groups["day"]), _integers(groups["month"])
        either = (first != second) & (np.maximum(first, second) <= 12) & (pattern in _NUMERIC)
        shown = {"day_first": first > 12, "month_first": second > 12, "either_order": either}
        years = _integers(groups["year"])
        if years.max(initial=0) <= 31 and len(np.unique(years)) > len(np.unique(first)):
            shown["year_first"] = first > 12  # In 24/03/15 and 24/03/16 the last is no year.
        for name, chosen in shown.items():
            if chosen.any():
                evidence.setdefault(name, int(at[chosen.argmax()]))
    return evidence


def parse_dates(texts: pa.Array, day_first: bool) -> np.ndarray:
    """Nanoseconds since 1970. Raises `BadTimeError` for what is no date, or no day of the year."""
    encoded = texts.dictionary_encode()
    distinct, indices = encoded.dictionary, encoded.indices.to_numpy()
    if pc.all(pc.match_substring_regex(distinct, ISO_8601)).as_py():
        return parse_times(texts)
    times, valid = np.zeros(len(distinct), np.int64), np.zeros(len(distinct), bool)
    for pattern in (*PATTERNS, _ONLY_IF_ASKED):
        at, groups = _parts(pc.utf8_lower(distinct), pattern)
        if pattern in (*_NUMERIC, *_DOTTED) and not day_first:
            groups["day"], groups["month"] = groups["month"], groups["day"]
        if len(at):
            times[at], valid[at] = _moments(groups)
    if not valid.all():
        raise BadTimeError("a text is not a date.")
    return times[indices]


def _moments(groups: dict[str, pa.Array]) -> tuple[np.ndarray, np.ndarray]:
    blank = pa.array([""] * len(groups["year"]))

    def number(name: str) -> np.ndarray:
        return _integers(groups.get(name, blank))

    def is_(name: str, value: str) -> np.ndarray:
        return pc.equal(groups.get(name, blank), value).to_numpy(zero_copy_only=False)

    named = pc.index_in(groups["month"], pa.array(_MONTHS))
    month = number("month") if named.null_count else named.to_numpy().astype(np.int64) + 1
    year, day, hour, minute, second = map(number, ("year", "day", "hour", "minute", "second"))
    short = pc.utf8_length(groups["year"]).to_numpy() == 2
    year = year + short * np.where(year < 69, 2000, 1900)  # As POSIX reads two digits.
    twelve_hours = is_("half", "a") | is_("half", "p")
    valid = np.where(
        twelve_hours, hour <= 12, (hour < 24) | (hour * 3600 + minute + second == 86400)
    )
    hour = np.where(twelve_hours, hour % 12 + 12 * is_("half", "p"), hour)

    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1)
    valid &= (year >= 1678) & (year < 2262) & (month >= 1) & (month <= 12)
    valid &= (days.astype("datetime64[M]") == months) & (minute < 60) & (second < 60)
    offset = (number("hours") * 60 + number("minutes")) * np.where(is_("sign", "-"), -1, 1)
    seconds = ((days.astype(np.int64) * 24 + hour) * 60 + minute - offset) * 60 + second
    return seconds * 10**9 + _integers(pc.utf8_rpad(groups.get("fraction", blank), 9, "0")), valid
