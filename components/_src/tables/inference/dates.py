"""Recognises the ways in which people write dates and times, and rewrites them in ISO 8601."""

import collections
import datetime
import re
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_sequences._src.tables.cells import matches
from tfx_sequences._src.time.times import ISO_8601

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_TWO_DIGITS = pa.array([f"{number:02d}" for number in range(100)])
_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_WEEKDAY = (
    r"(?:(?:(?:mon|tues|wednes|thurs|fri|satur|sun)day|mon|tues?|wed|thu(?:rs?)?|fri|sat|sun)"
    r"\.?,? )?"
)
# These are the IANA database's abbreviations. Only `timezone` says which zone one stands for.
ZONE_NAMES = (
    "[acemp][sd]t|a[cekw][sd]t|[cew]es?t|[cew]at|[hin][sd]t|[bjks]st|nz[sd]t|chst|hkt|msk|pkt|sast"
    "|wib|wita?"
)
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_FRACTION = r"(?:[.,](?P<fraction>\d{1,9}))?"
_ZONE = (
    r" ?(?P<utc>z|utc|gmt)?(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?"
    rf"(?P<then_utc> utc| (?:{ZONE_NAMES}))?"
)
_CLOCK = (
    rf"(?P<hour>\d\d?)(?::(?P<minute>\d\d)(?::(?P<second>\d\d){_FRACTION})?"
    r"|\.(?P<dotted_minute>\d\d)\.(?P<dotted_second>\d\d))?"
)
# This matches the end of an interval, where that cannot be an offset.
_UNTIL = "(?: - | ?\N{EN DASH} ?)" + r"\d\d?:\d\d(?::\d\d)?|-\d\d?:\d\d:\d\d"
_TIME = rf"(?:(?:t|,? +| at ){_CLOCK}(?:[ \x{{202f}}]?(?P<half>[ap])\.?m\.?)?(?:{_ZONE}|{_UNTIL}))?"

# In these the two numbers before the year may stand in either order.
_NUMERIC = (
    r"(?P<day>\d\d?)[/-](?P<month>\d\d?)[/-](?P<year>\d{4})" + _TIME,
    r"(?P<day>\d\d?)/(?P<month>\d\d?)/(?P<year>\d\d)" + _TIME,
    # These two are stricter, since codes such as 20-45-77 look alike.
    r"(?P<day>0[1-9]|[12]\d|3[01])-(?P<month>0?[1-9]|1[0-2])-(?P<year>\d\d)" + _TIME,
    r"(?P<day>0[1-9]|1[0-2])-(?P<month>1[3-9]|2\d|3[01])-(?P<year>\d\d)" + _TIME,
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
    r"(?P<year>\d{4})-w(?P<week>[0-5]\d)(?:-(?P<weekday>[1-7]))?",
    rf"{_WEEKDAY}{_MONTH} +{_DAY} {_CLOCK}{_ZONE} (?P<year>\d{{4}})",
)
PATTERNS = (*_PLAIN, *_NUMERIC, *_DOTTED)

# These could as well be numbers or names, so they are times only in a column declared one.
_YEAR = r"(?P<year>\d{4})"
_RECENT_YEAR = r"(?P<year>(?:1[89]|20)\d\d)"  # Otherwise 210315 would be a month of 2103.
_IF_DECLARED = (
    rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)(?:\.0)?" + _TIME,
    rf"{_RECENT_YEAR}(?P<month>\d\d)(?:(?P<day>\d\d)[ _-]?(?P<hour>\d\d)"
    r"(?P<minute>\d\d)?(?P<second>\d\d)?)?(?:\.0)?",
    rf"{_YEAR}(?:\.0)?",
    rf"{_YEAR}(?:[-/]|[- ]?m)(?P<month>\d\d?)",
    rf"(?P<month>\d\d?)[-/.]{_YEAR}",
    rf"{_YEAR}[-/ ]?{_MONTH}",
    rf"{_MONTH},?[-/ ]?{_YEAR}",
    rf"{_YEAR}[-/ ]?q(?P<quarter>[1-4])",
    rf"q(?P<quarter>[1-4])[-/ ]?{_YEAR}",
    rf"(?P<quarter>[1-4])q[-/ ]?{_YEAR}",
    rf"{_YEAR}[-/ ]?w(?P<week>\d\d?)",
    rf"w(?P<week>\d\d?)[-/ ]{_YEAR}",
)


_Groups = dict[str, pa.Array]


def _by_pattern(
    texts: pa.Array, patterns: Iterable[str]
) -> Iterator[tuple[str, np.ndarray, _Groups]]:
    """Yields each pattern that is the first to fit some texts, with their indices and groups."""
    rest, places = pc.utf8_lower(texts), np.arange(len(texts))
    for pattern in patterns:
        found = pc.extract_regex(rest, f"^{pattern}$")
        if found.null_count < len(found):
            fits, groups = found.is_valid().to_numpy(zero_copy_only=False), found.drop_null()
            names = [field.name for field in found.type]
            yield pattern, places[fits], dict(zip(names, groups.flatten(), strict=True))
            rest, places = rest.filter(found.is_null()), places[~fits]
        if not len(rest):
            return


def any_of(patterns: Iterable[str]) -> str:
    """Joins patterns into one, without their named groups."""
    return re.sub(r"\?P<\w+>", "?:", "|".join(patterns))


def _integers(texts: pa.Array) -> np.ndarray:
    return pc.utf8_lpad(texts, 1, "0").cast(pa.int64()).to_numpy()


def order_evidence(texts: pa.Array) -> dict[str, int]:
    """Returns each order of day, month and year that the dates show, with one date's index."""
    evidence: dict[str, int] = {}
    if not matches(texts, r"^\d\d?[/.-]").any():
        return evidence
    for pattern, at, groups in _by_pattern(texts, (*_NUMERIC, *_DOTTED)):
        first, second = _integers(groups["day"]), _integers(groups["month"])
        either = (first != second) & (np.maximum(first, second) <= 12) & (pattern in _NUMERIC)
        shown = {"day_first": first > 12, "month_first": second > 12, "either_order": either}
        shown["dotted"] = np.full(len(at), pattern in _DOTTED)
        years = _integers(groups["year"])
        if years.max() <= 31 and len(np.unique(years)) > len(np.unique(first)):
            shown["year_first"] = first > 12  # In 24/03/15 and 24/03/16 the last is not a year.
        for name, chosen in shown.items():
            if chosen.any():
                evidence.setdefault(name, int(at[chosen.argmax()]))
    return evidence


def look_like_times(texts: pa.Array, day_first: bool | None) -> np.ndarray:
    """Returns which texts may be times. It is quick, but `as_iso` may still refuse some of them."""
    patterns: tuple[str, ...] = (*PATTERNS, *_IF_DECLARED)
    if day_first is None:
        alike = (rf"0?{n}[-/.] ?0?{n}[-/.] ?\d{{2,4}}" + _TIME for n in range(1, 13))
        patterns = (*_PLAIN, *_IF_DECLARED, *alike)
    return matches(texts, f"(?i)^(?:{any_of(patterns)})$")


def as_iso(texts: pa.Array, day_first: bool | None) -> pa.Array:
    """Rewrites times in ISO 8601, without checking that the dates exist.

    Raises `ArrowInvalid` for other texts, and for a date that needs `day_first` if that is None.
    """
    if pc.all(pc.match_substring_regex(texts, ISO_8601)).as_py():
        return texts
    iso, places = [], []
    for pattern, at, groups in _by_pattern(texts, (*PATTERNS, *_IF_DECLARED)):
        if pattern in (*_NUMERIC, *_DOTTED) and not day_first:
            if day_first is None and (_integers(groups["day"]) != _integers(groups["month"])).any():
                raise pa.ArrowInvalid("either the day or the month is first")
            groups["day"], groups["month"] = groups["month"], groups["day"]
        iso.append(_assembled(groups))
        places.append(at)
    if sum(map(len, iso)) < len(texts):
        raise pa.ArrowInvalid("a text is not a date")
    return pa.concat_arrays(iso).take(np.argsort(np.concatenate(places))) if iso else texts


def _assembled(groups: _Groups) -> pa.Array:
    """Assembles ISO 8601 times from the named groups of one pattern."""
    blank = pa.repeat("", len(groups["year"]))
    parts = collections.defaultdict(lambda: blank, groups)
    if "week" in groups:
        return _days_of_weeks(parts)
    day = _if_given(parts["day"], _padded(parts["day"]), "01")
    date = _joined(full_years(parts["year"]), "-", _months(groups), "-", day)
    if "hour" not in groups:
        return date
    minute, second = (
        _padded(_joined(parts[n], parts[f"dotted_{n}"])) for n in ("minute", "second")
    )
    fraction = pc.utf8_rpad(parts["fraction"], 1, "0")
    offset = _joined(parts["sign"], _padded(parts["hours"]), ":", _padded(parts["minutes"]))
    zone = _if_given(
        parts["sign"], offset, _if_given(_joined(parts["utc"], parts["then_utc"]), "Z")
    )
    clock = _joined("T", _hours(parts), ":", minute, ":", second, ".", fraction, zone)
    return _joined(date, _if_given(parts["hour"], clock))


def _days_of_weeks(parts: Mapping[str, pa.Array]) -> pa.Array:
    """Returns the dates of ISO 8601 weeks, which begin on Monday."""
    years, weeks, days = (_integers(parts[name]) for name in ("year", "week", "weekday"))
    try:
        dates = map(datetime.date.fromisocalendar, years, weeks, np.maximum(days, 1))
        return pa.array([date.isoformat() for date in dates])
    except ValueError:
        raise pa.ArrowInvalid("the year has no such week") from None


def full_years(years: pa.Array) -> pa.Array:
    """Adds the century to years of two digits, by POSIX's rule."""
    century = pc.if_else(pc.less(years, "69"), "20", "19")
    return pc.if_else(pc.equal(pc.binary_length(years), 2), _joined(century, years), years)


def _months(groups: _Groups) -> pa.Array | str:
    if "quarter" in groups:
        return _TWO_DIGITS.take(_integers(groups["quarter"]) * 3 - 2)
    if "month" not in groups:
        return "01"
    named = pc.index_in(pc.utf8_slice_codeunits(groups["month"], 0, 3), pa.array(_MONTHS))
    return _padded(groups["month"]) if named.null_count else _TWO_DIGITS.take(pc.add(named, 1))


def _hours(parts: Mapping[str, pa.Array]) -> pa.Array:
    if not (twelve_hours := pc.not_equal(parts["half"], "").to_numpy(zero_copy_only=False)).any():
        return _padded(parts["hour"])
    hour, afternoon = _integers(parts["hour"]), matches(parts["half"], "p")
    if (twelve_hours & (hour > 12)).any():
        raise pa.ArrowInvalid("a clock of twelve hours shows more")
    return _TWO_DIGITS.take(np.where(twelve_hours, hour % 12 + 12 * afternoon, hour))


def _if_given(part: pa.Array, then: pa.Array | str, otherwise: pa.Array | str = "") -> pa.Array:
    return pc.if_else(pc.not_equal(part, ""), then, otherwise)


def _padded(digits: pa.Array) -> pa.Array:
    return pc.utf8_lpad(digits, 2, "0")


def _joined(*texts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*texts, "")
