"""Parses and formats ISO 8601 times, and tells an interval from a clock with an offset."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_sequences._src.columnar.columns import first_failure
from tfx_sequences._src.errors import DataError, quoted
from tfx_sequences._src.time.zones import DAY, SECOND

SURE = "interval"  # It ends at a time that is no zone's offset.
BACKWARDS = "no_interval"  # It would end before it starts, and not overnight.
_EITHER = "interval_or_offset"

_DAY = 24 * 60
_WESTERN_OFFSETS = (*range(0, 12 * 60 + 1, 60), 150, 210, 270, 570)
_SHAPE = r"[ Tt](?:\d\d?:[0-5]\d-\d\d?:[0-5]\d|\d\d?-\d\d?)$"
_PARTS = r"[ Tt](?P<h0>\d\d?):?(?P<m0>\d\d)?-(?P<h1>\d\d?):?(?P<m1>\d\d)?$"


def interval_evidence(texts: pa.Array) -> dict[str, int]:
    """Collects evidence for and against intervals, each kind with the index of an example."""
    at = np.flatnonzero(_matches(texts, _SHAPE))
    if not len(at):
        return {}
    parts = pc.extract_regex(texts.take(at).cast(pa.string()), _PARTS).flatten()
    h0, m0, h1, m1 = (pc.utf8_lpad(part, 1, "0").cast(pa.int64()).to_numpy() for part in parts)
    start, tail = h0 * 60 + m0, h1 * 60 + m1
    end = np.where(tail > start, tail, tail + _DAY)
    backwards = (tail > _DAY) | ((tail <= start) & (end - start > _DAY // 2))
    sure = ~backwards & ~np.isin(tail, _WESTERN_OFFSETS)
    shown = {BACKWARDS: backwards, SURE: sure}
    if found := {name: int(at[which.argmax()]) for name, which in shown.items() if which.any()}:
        return found
    _, firsts = np.unique(start * 2 * _DAY + end, return_index=True)
    return {f"{_EITHER} {start[i]} {end[i]}": int(at[i]) for i in firsts}


def are_intervals(evidence: Collection[str]) -> bool:
    """Decides from the evidence. Ambiguous texts are intervals if they differ and none overlap."""
    if BACKWARDS in evidence or SURE in evidence:
        return BACKWARDS not in evidence
    spans = sorted(tuple(map(int, e.split()[1:])) for e in evidence if e.startswith(_EITHER))
    if len(spans) < 2:
        return False
    begins, ends = zip(*spans, strict=True)  # In minutes since midnight.
    return bool(np.all(np.array(ends) <= [*begins[1:], begins[0] + _DAY]))


def starts(texts: pa.Array) -> pa.Array:
    """Removes the end from each interval."""
    cut = pc.replace_substring_regex(texts, r"-[\d:]+$", "")
    return pc.if_else(pc.match_substring_regex(texts, _SHAPE), cut, texts)


ISO_8601 = r"^\d{4}-\d\d-\d\d([T ]\d\d(:\d\d(:\d\d(\.\d{1,9})?)?)?(Z|[+-]\d\d(:?\d\d)?)?)?$"
# The world's clocks lie between -12:00 and +14:00.
POSSIBLE_OFFSET = r"(Z|([+-](0\d|1[01])|\+1[23])(:?[0-5]\d)?|(-12|\+14)(:?00)?)"
ZONED = r"[T ].*[Z+-]"
_YEARS = (b"1678", b"2262")  # What int64 nanoseconds can hold.


class BadTimeError(DataError):
    """Text is not a time."""


# Times that Arrow refuses, how to write an earlier one, and how much earlier that is.
_OVERFLOWS = (
    (r"([T ])24((?::00){0,2}(?:\.0+)?(?:[Z+-].*)?)$", r"\100\2", DAY),
    (r"([T ]\d\d:\d\d):60", r"\1:59", SECOND),
)


def parse_times(texts: pa.Array) -> np.ndarray:
    """Parses times, or raises `BadTimeError`. A time without an offset is in UTC."""
    encoded = texts.dictionary_encode()
    distinct = encoded.dictionary
    evidence = interval_evidence(distinct)
    if SURE in evidence or are_intervals(evidence):
        value = distinct[evidence.get(SURE, min(evidence.values()))].as_py()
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
    for pattern, replacement, nanoseconds in _OVERFLOWS:
        carried += _matches(texts, pattern) * nanoseconds
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    return _cast(texts) + carried


def have_offsets(texts: pa.Array) -> np.ndarray:
    """Marks the ISO 8601 times that have an offset or a `Z`."""
    return _matches(texts, ZONED)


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
