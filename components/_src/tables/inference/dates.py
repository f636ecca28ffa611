"""Recognises the ways in which people write dates and times, and rewrites them in ISO 8601."""

import datetime
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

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


def _parts(texts: pa.Array, pattern: str) -> tuple[np.ndarray, dict[str, pa.Array]]:
    """Returns the indices of the texts that match, and their named groups."""
    found = pc.extract_regex(texts, f"^{pattern}$")
    matched = found.filter(found.is_valid())
    groups = {field.name: part for field, part in zip(found.type, matched.flatten(), strict=True)}
    return np.flatnonzero(found.is_valid().to_numpy(zero_copy_only=False)), groups


def _without(texts: pa.Array, at: np.ndarray) -> pa.Array:
    return texts.take(np.delete(np.arange(len(texts)), at)) if len(at) else texts


def _integers(texts: pa.Array) -> np.ndarray:
    return pc.utf8_lpad(texts, 1, "0").cast(pa.int64()).to_numpy()


def order_evidence(texts: pa.Array) -> dict[str, int]:
    """Returns each order of day, month and year that the dates show, with one date's index."""
    evidence: dict[str, int] = {}
    if not pc.any(pc.match_substring_regex(texts, r"^\d\d?[/.-]")).as_py():
        return evidence
    rest, places = pc.utf8_lower(texts), np.arange(len(texts))
    for pattern in (*_NUMERIC, *_DOTTED):
        at, groups = _parts(rest, pattern)
        at, places, rest = places[at], np.delete(places, at), _without(rest, at)
        first, second = _integers(groups["day"]), _integers(groups["month"])
        either = (first != second) & (np.maximum(first, second) <= 12) & (pattern in _NUMERIC)
        shown = {"day_first": first > 12, "month_first": second > 12, "either_order": either}
        shown["dotted"] = np.full(len(at), pattern in _DOTTED)
        years = _integers(groups["year"])
        if years.max(initial=0) <= 31 and len(np.unique(years)) > len(np.unique(first)):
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
    either = re.sub(r"\?P<\w+>", "?:", "|".join(patterns))
    return pc.match_substring_regex(texts, f"(?i)^(?:{either})$").to_numpy(zero_copy_only=False)


def as_iso(texts: pa.Array, day_first: bool | None) -> pa.Array:
    """Rewrites times in ISO 8601, without checking that the dates exist.

    Raises `ArrowInvalid` for other texts, and for a date that needs `day_first` if that is None.
    """
    if pc.all(pc.match_substring_regex(texts, ISO_8601)).as_py():
        return texts
    rest, places = pc.utf8_lower(texts), np.arange(len(texts))
    iso, iso_places = [], []
    for pattern in (*PATTERNS, *_IF_DECLARED):
        at, groups = _parts(rest, pattern)
        if pattern in (*_NUMERIC, *_DOTTED) and not day_first:
            if day_first is None and (_integers(groups["day"]) != _integers(groups["month"])).any():
                raise pa.ArrowInvalid("either the day or the month is first")
            groups["day"], groups["month"] = groups["month"], groups["day"]
        if len(at):
            iso.append(_DateParts(groups).iso())
            iso_places.append(places[at])
            rest, places = _without(rest, at), np.delete(places, at)
        if not len(rest):
            return pa.concat_arrays(iso).take(np.argsort(np.concatenate(iso_places)))
    raise pa.ArrowInvalid("a text is not a date")


class _DateParts:
    """Assembles ISO 8601 times from the named groups of one pattern."""

    def __init__(self, groups: dict[str, pa.Array]) -> None:
        self._groups = groups
        self._blank = pa.repeat("", len(groups["year"]))

    def iso(self) -> pa.Array:
        if "week" in self._groups:
            return self._day_of_week()
        day = pc.if_else(self._has("day"), self._digits("day"), "01")
        date = _joined(self._year(), "-", self._month(), "-", day)
        minute = self._digits("minute", "dotted_minute")
        second = self._digits("second", "dotted_second")
        fraction = pc.utf8_rpad(self._text("fraction"), 1, "0")
        clock = _joined("T", self._hour(), ":", minute, ":", second, ".", fraction, self._offset())
        return _joined(date, pc.if_else(self._has("hour"), clock, ""))

    def _day_of_week(self) -> pa.Array:
        """Returns the dates of ISO 8601 weeks, which begin on Monday."""
        numbers = (_integers(self._text(name)).tolist() for name in ("year", "week", "weekday"))
        try:
            days = [
                datetime.date.fromisocalendar(year, week, weekday or 1).isoformat()
                for year, week, weekday in zip(*numbers, strict=True)
            ]
        except ValueError:
            raise pa.ArrowInvalid("the year has no such week") from None
        return pa.array(days)

    def _text(self, *names: str) -> pa.Array:
        found = [self._groups.get(name, self._blank) for name in names]
        return found[0] if len(found) == 1 else _joined(*found)

    def _has(self, *names: str) -> pa.Array:
        return pc.not_equal(self._text(*names), "")

    def _digits(self, *names: str) -> pa.Array:
        return pc.utf8_lpad(self._text(*names), 2, "0")

    def _year(self) -> pa.Array:
        year = self._text("year")
        century = pc.if_else(pc.less(year, "69"), "20", "19")  # This is POSIX's rule.
        return pc.if_else(pc.equal(pc.binary_length(year), 2), _joined(century, year), year)

    def _month(self) -> pa.Array | str:
        if "quarter" in self._groups:
            return _TWO_DIGITS.take(_integers(self._text("quarter")) * 3 - 2)
        if "month" not in self._groups:
            return "01"
        named = pc.index_in(pc.utf8_slice_codeunits(self._text("month"), 0, 3), pa.array(_MONTHS))
        return self._digits("month") if named.null_count else _TWO_DIGITS.take(pc.add(named, 1))

    def _hour(self) -> pa.Array:
        twelve_hours = self._has("half").to_numpy(zero_copy_only=False)
        if not twelve_hours.any():
            return self._digits("hour")
        hour = _integers(self._text("hour"))
        if (twelve_hours & (hour > 12)).any():
            raise pa.ArrowInvalid("a clock of twelve hours shows more")
        afternoon = pc.equal(self._text("half"), "p").to_numpy(zero_copy_only=False)
        return _TWO_DIGITS.take(np.where(twelve_hours, hour % 12 + 12 * afternoon, hour))

    def _offset(self) -> pa.Array:
        offset = _joined(self._text("sign"), self._digits("hours"), ":", self._digits("minutes"))
        return pc.if_else(
            self._has("sign"), offset, pc.if_else(self._has("utc", "then_utc"), "Z", "")
        )


def _joined(*texts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*texts, "")
