"""Parses ISO 8601 times to nanoseconds since 1970, and formats them again."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_sequences._src.columnar.columns import first_failure
from tfx_sequences._src.errors import DataError, quoted
from tfx_sequences._src.time import intervals
from tfx_sequences._src.time.zones import DAY, SECOND

ISO_8601 = r"^\d{4}-\d\d-\d\d([T ]\d\d(:\d\d(:\d\d(\.\d{1,9})?)?)?(Z|[+-]\d\d(:?\d\d)?)?)?$"
# The world's clocks lie between -12:00 and +14:00.
POSSIBLE_OFFSET = r"(Z|([+-](0\d|1[01])|\+1[23])(:?[0-5]\d)?|(-12|\+14)(:?00)?)"
_ZONED = r"[T ].*[Z+-]"
_YEARS = (b"1678", b"2262")  # What int64 nanoseconds can hold.


class BadTimeError(DataError):
    """Text is not a time."""


class _Overflow(NamedTuple):
    """A time that Arrow refuses, how to write an earlier one, and how much earlier that is."""

    pattern: str
    replacement: str
    nanoseconds: int


_OVERFLOWS = (
    _Overflow(r"([T ])24((?::00){0,2}(?:\.0+)?(?:[Z+-].*)?)$", r"\100\2", DAY),
    _Overflow(r"([T ]\d\d:\d\d):60", r"\1:59", SECOND),
)


def parse_times(texts: pa.Array) -> np.ndarray:
    """Parses times, or raises `BadTimeError`. A time without an offset is in UTC."""
    encoded = texts.dictionary_encode()
    distinct = encoded.dictionary
    evidence = intervals.interval_evidence(distinct)
    if intervals.SURE in evidence or intervals.are_intervals(evidence):
        value = distinct[evidence.get(intervals.SURE, min(evidence.values()))].as_py()
        raise BadTimeError(
            f"{quoted(value)} is an interval, not a time with an offset. Keep only its start, "
            "as TableExampleGen does."
        )
    try:
        return parse_iso(distinct)[encoded.indices.to_numpy()]
    except pa.ArrowInvalid:
        value = distinct[first_failure(parse_iso, distinct, pa.ArrowInvalid)].as_py()
    raise BadTimeError(
        f"{quoted(value)} is not an ISO 8601 time between the years 1678 and 2261. If it has an "
        "offset, that should lie between -12:00 and +14:00."
    )


def parse_iso(texts: pa.Array) -> np.ndarray:
    """Parses times, or raises `ArrowInvalid`. `24:00` and leap seconds carry over."""
    texts = texts.cast(pa.large_string())
    try:
        return _cast(texts)
    except pa.ArrowInvalid:
        carried = np.zeros(len(texts), np.int64)
    for overflow in _OVERFLOWS:
        carried += _matches(texts, overflow.pattern) * overflow.nanoseconds
        texts = pc.replace_substring_regex(texts, overflow.pattern, overflow.replacement)
    return _cast(texts) + carried


def have_offsets(texts: pa.Array) -> np.ndarray:
    """Marks the ISO 8601 times that have an offset or a `Z`."""
    return _matches(texts, _ZONED)


def _matches(texts: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)


def _cast(texts: pa.Array) -> np.ndarray:
    extremes = pc.min_max(texts.cast(pa.large_binary())).as_py()
    if len(texts) and not _YEARS[0] <= extremes["min"] <= extremes["max"] < _YEARS[1]:
        raise pa.ArrowInvalid("out of range")
    if pc.all(pc.ends_with(texts, "Z")).as_py():  # As we store them. Patterns are slow to compile.
        return np.array(texts.cast(pa.timestamp("ns", "UTC")).cast(pa.int64()))
    zoned = have_offsets(texts)
    times = np.empty(len(texts), np.int64)
    for chosen, zone in ((zoned, "UTC"), (~zoned, None)):
        if not chosen.any():
            continue
        some = texts.filter(pa.array(chosen))
        if zone and not _matches(some, POSSIBLE_OFFSET + "$").all():
            raise pa.ArrowInvalid("no such offset")
        times[chosen] = some.cast(pa.timestamp("ns", zone)).cast(pa.int64()).to_numpy()
    return times


def format_times(times: np.ndarray) -> pa.Array:
    """Formats times in UTC, as in `2013-01-01T06:00:00Z`. Fractions have no trailing zeros."""
    encoded = pa.array(times, pa.int64()).dictionary_encode()
    texts = encoded.dictionary.cast(pa.timestamp("ns")).cast(pa.string())
    texts = pc.ascii_rtrim(pc.ascii_rtrim(texts, "0"), ".")
    texts = pc.binary_join_element_wise(pc.replace_substring(texts, " ", "T"), "Z", "")
    return texts.take(encoded.indices)
