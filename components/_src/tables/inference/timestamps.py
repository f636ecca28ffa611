"""Converts a column of times to UTC, according to its format and its time zone."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tfx_sequences._src.columnar.columns import first_failure
from tfx_sequences._src.errors import DataError
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.tables.cells import (
    CellError,
    Cells,
    Place,
    TextBytes,
    failing_indices,
    matches,
    without_added_zone,
)
from tfx_sequences._src.tables.inference.dates import ZONE_NAMES, as_iso, look_like_times
from tfx_sequences._src.tables.inference.readings import CHOOSE_ORDER, EITHER_ORDER, ColumnReading
from tfx_sequences._src.tables.inference.repeated_hours import NearClockChange, are_near, come_twice
from tfx_sequences._src.time import times, zones


class UtcTimes(NamedTuple):
    """A column's values as ISO 8601 text in UTC, with what `ambiguous_times` needs.

    Attributes:
        to_drop: The indices of the values whose rows are to be dropped.
        near_changes: The times from which a repeated hour's two passes are inferred.
    """

    texts: pa.Array
    to_drop: np.ndarray = np.zeros(0, np.int64)
    near_changes: Sequence[NearClockChange] = ()


class _DistinctTexts(NamedTuple):
    """A column's distinct texts, each value's index among them, and each text's zone, as `CET`."""

    cells: Cells
    name: str
    texts: pa.Array
    indices: np.ndarray
    zone_names: np.ndarray

    def values_of(self, chosen: np.ndarray) -> np.ndarray:
        return np.flatnonzero(chosen[self.indices])

    def place(self, at: int) -> Place:
        return self.cells.place(self.name, int((self.indices == at).argmax()))

    def refuse(self, chosen: np.ndarray, problem: str, advice: str, **remedies: list[Any]) -> None:
        if chosen.any():
            error = self.place(int(chosen.argmax())).error(f"{problem}. {advice}", **remedies)
            raise CellError(error, problem, lambda: self.values_of(chosen))


def convert_times(
    cells: Cells, name: str, reading: ColumnReading, options: TableOptions
) -> UtcTimes:
    encoded = cells.columns[name].values.dictionary_encode()
    texts = encoded.dictionary
    if options.timezone:
        texts = without_added_zone(texts, cells.typed.get(name))
    texts, zone_names = _without_zone_names(texts, reading.time_format, options.timezone)
    distinct = _DistinctTexts(cells, name, texts, encoded.indices.to_numpy(), zone_names)
    iso, clocks = _parsed(distinct, reading)
    if options.timezone:
        return _in_zone(distinct, iso, clocks, options.timezone, options.ambiguous_times)
    distinct.refuse(
        zone_names != "",
        "has an abbreviation for its time zone",
        'Several zones share it, so pass the full name, as in timezone="Europe/Berlin".',
        timezone=[],
    )
    return UtcTimes(times.format_times(clocks).take(distinct.indices))


def _without_zone_names(
    texts: pa.Array, time_format: str | None, zone: str | None
) -> tuple[pa.Array, np.ndarray]:
    """Replaces abbreviations such as `CEST` by `UTC`. Also returns those abbreviations."""
    none = np.zeros(len(texts), "U4")
    if texts.type != pa.string() or (time_format and not (zone and "%Z" in time_format)):
        return texts, none
    pattern = rf"(?i) (?P<name>{ZONE_NAMES})\b"
    view = TextBytes(texts)
    if view.is_within("!", "~") or view.is_within(" ", ":"):  # There is no blank, or no letter.
        return texts, none
    if (found := pc.extract_regex(texts, pattern)).null_count == len(texts):
        return texts, none
    names = pc.utf8_upper(found.flatten()[0].fill_null(""))
    return pc.replace_substring_regex(texts, pattern, " UTC"), np.array(names.to_pylist())


def _parsed(distinct: _DistinctTexts, reading: ColumnReading) -> tuple[pa.Array, np.ndarray]:
    """Returns the times in ISO 8601, and as nanoseconds that assume UTC if there is no offset."""

    def parse(some: pa.Array) -> tuple[pa.Array, np.ndarray]:
        iso = _in_iso(some.cast(pa.string()), reading)
        return iso, times.parse_iso(iso)

    def refused() -> np.ndarray:
        likely = np.ones(len(texts), bool)
        if is_free_text:
            likely = look_like_times(texts, reading.day_first)
        return np.flatnonzero(np.isin(distinct.indices, failing_indices(parse, texts, likely)))

    texts = distinct.texts
    is_free_text = texts.type == pa.string() and not (reading.time_format or reading.intervals)
    try:
        return parse(texts)
    except pa.ArrowInvalid:
        place = distinct.place(first_failure(parse, texts, pa.ArrowInvalid))
    if is_free_text and reading.day_first is None:
        unclear = look_like_times(texts, True) & ~look_like_times(texts, None)
        distinct.refuse(unclear, EITHER_ORDER, CHOOSE_ORDER, day_first=[True, False])
    error = _not_a_time_error(place, reading.time_format)
    raise CellError(error, "is not a clear time", refused)


def _in_zone(
    distinct: _DistinctTexts, iso: pa.Array, clocks: np.ndarray, zone: str, rule: str
) -> UtcTimes:
    cells, name, _, indices, zone_names = distinct
    named = zone_names != ""
    local = named | ~times.have_offsets(iso)
    days = pc.equal(pc.binary_length(iso), len("2000-01-01")).to_numpy(zero_copy_only=False)
    earlier, later = zones.from_wall_clock(clocks, zone)
    chosen = later if rule == "later" else earlier
    if days.any():
        chosen = np.where(days, zones.first_moments(clocks, zone), chosen)
    if named.any():
        is_earlier, is_later = (
            (zones.abbreviations(m, zone) == zone_names) & (zones.to_wall_clock(m, zone) == clocks)
            for m in (earlier, later)
        )
        distinct.refuse(
            named & ~is_earlier & ~is_later,
            f"has an abbreviation that {zone} does not have at that time",
            "Pass the right timezone. To ignore the abbreviation, write it out in time_formats, "
            'as in "%Y-%m-%d %H:%M:%S CET".',
            timezone=[],
        )
        named &= is_earlier != is_later
        chosen = np.where(named, np.where(is_earlier, earlier, later), chosen)
    texts = times.format_times(np.where(local, chosen, clocks)).take(indices)

    unclear = local & ~named & ~days & (earlier != later)
    if rule == "drop":
        return UtcTimes(texts, distinct.values_of(unclear))
    if rule in ("earlier", "later") or (rule == "error" and not unclear.any()):
        return UtcTimes(texts)
    twice = unclear & come_twice(clocks, zone)
    choices = 'ambiguous_times="earlier" or "later" to choose a moment, or "drop" to omit them.'
    distinct.refuse(
        unclear & ~twice,
        f"is skipped in {zone}",
        f"The clocks change there. Check timezone, or for such rows pass {choices}",
        ambiguous_times=["earlier", "later", "drop"],
    )
    distinct.refuse(
        twice & (rule == "error"),
        f"comes twice in {zone}",
        'The clocks change there. Pass ambiguous_times="infer" if the rows are in the order of '
        f"time. Otherwise pass {choices}",
        ambiguous_times=["infer", "earlier", "later", "drop"],
    )
    values = distinct.values_of(local & ~days & are_near(clocks, zone))
    nearby = []
    for value, row in zip(values.tolist(), cells.rows_of(name, values), strict=True):
        at, place = indices[value], cells.place(name, value)
        second = int(later[at]) if twice[at] else None
        nearby.append(NearClockChange(place, row, value, int(clocks[at]), second))
    return UtcTimes(texts, near_changes=nearby)


def _not_a_time_error(place: Place, time_format: str | None) -> DataError:
    if time_format:
        return place.error(
            f"is not a time of the form {time_format!r}. Correct it, list it in missing_values, or "
            "change time_formats.",
            time_formats=[],
        )
    if re.fullmatch(r"\d{4}-W\d\d", str(place.value)):
        return place.error(
            "is not a week of ISO 8601. If a year's weeks count from its first Monday, pass "
            f'time_formats={{{place.column!r}: "%Y-W%W"}}, or for two columns "%Y %W". With %U '
            "they count from its first Sunday.",
            time_formats=["%Y-W%W", "%Y-W%U"],
        )
    return place.error(
        "is not a date between the years 1678 and 2261, with an optional time and offset. Correct "
        "it, list it in missing_values, pass its format in time_formats, or pass "
        f'column_types={{{place.column!r}: "text"}}.',
        time_formats=[],
        column_types=["text"],
    )


def _in_iso(texts: pa.Array, reading: ColumnReading) -> pa.Array:
    if reading.time_format:
        return parse_with_format(texts, reading.time_format)
    if reading.intervals:
        texts = times.starts(texts)
    elif times.SURE in times.interval_evidence(texts):
        raise pa.ArrowInvalid("an interval among times with offsets")
    return as_iso(texts, reading.day_first)


def parse_with_format(texts: pa.Array, time_format: str) -> pa.Array:
    """Rewrites times of a `strptime` format in ISO 8601. Raises `ArrowInvalid`.

    Arrow's own `strptime` has no `%f`, and reads 30 February as a day in March.
    """
    if re.fullmatch(r"(%[ymdHMS])+", time_format):  # As a number, 00:15 has lost its zeros.
        texts = pc.utf8_lpad(texts, len(time_format), "0")
    if (week := re.search("%[UWV]", time_format)) and not re.search("%[aAuwdj]", time_format):
        # Without a day, `strptime` would ignore the week. Sunday begins those of %U.
        texts = pc.binary_join_element_wise(texts, "0" if week[0] == "%U" else "1", " ")
        time_format += " %w"
    if "%V" in time_format:
        time_format = time_format.replace("%Y", "%G")
    words = pc.is_in(texts, pa.array(["now", "today"]))  # pandas would look at the clock.
    if pc.any(words).as_py() or ("%z" in time_format and _has_impossible_offset(texts)):
        raise pa.ArrowInvalid("no time")
    try:
        parsed = pd.to_datetime(texts.to_pandas(), format=time_format, utc=True)
    except (ValueError, OverflowError, re.error) as error:
        raise pa.ArrowInvalid(str(error)) from None
    moments = pa.array(parsed).cast(pa.timestamp("ns", "UTC"))
    if moments.null_count:
        raise pa.ArrowInvalid("no time")
    iso = times.format_times(moments.cast(pa.int64()).to_numpy())
    if re.search(r"%z|Z|UTC|GMT", time_format):
        return iso
    has_clock = re.search(r"%[HIMSfXc]", time_format)
    return pc.replace_substring_regex(iso, "Z$" if has_clock else "T00:00:00Z$|Z$", "")


def _has_impossible_offset(texts: pa.Array) -> bool:
    has_offset = matches(texts, r"[+-]\d\d:?\d\d$")
    return bool((has_offset & ~matches(texts, times.POSSIBLE_OFFSET + "$")).any())
