"""Tells an interval, `08:00-08:15`, from a clock with an offset, `08:00-05:00`."""

import itertools
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

SURE = "interval"  # It ends at a time that is no zone's offset.
BACKWARDS = "no_interval"  # It would end before it starts, and not overnight.
_EITHER = "interval_or_offset"

_DAY = 24 * 60
_WESTERN_OFFSETS = (*range(0, 12 * 60 + 1, 60), 150, 210, 270, 570)
_SHAPE = r"[ Tt](?:\d\d?:[0-5]\d-\d\d?:[0-5]\d|\d\d?-\d\d?)$"
_PARTS = r"[ Tt](?P<h0>\d\d?):?(?P<m0>\d\d)?-(?P<h1>\d\d?):?(?P<m1>\d\d)?$"


class _Interval(NamedTuple):
    """An interval, in minutes since the midnight before its start."""

    start: int
    end: int


def interval_evidence(texts: pa.Array) -> dict[str, int]:
    """Collects evidence for and against intervals, each kind with the index of an example."""
    shaped = pc.match_substring_regex(texts, _SHAPE)
    at = np.flatnonzero(shaped.to_numpy(zero_copy_only=False))
    if not len(at):
        return {}
    parts = pc.extract_regex(texts.filter(shaped).cast(pa.string()), _PARTS).flatten()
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
    spans = sorted(_Interval(*map(int, e.split()[1:])) for e in evidence if e.startswith(_EITHER))
    if len(spans) < 2:
        return False
    tomorrow = _Interval(spans[0].start + _DAY, spans[0].end + _DAY)
    return all(a.end <= b.start for a, b in itertools.pairwise([*spans, tomorrow]))


def starts(texts: pa.Array) -> pa.Array:
    """Removes the end from each interval."""
    cut = pc.replace_substring_regex(texts, r"-[\d:]+$", "")
    return pc.if_else(pc.match_substring_regex(texts, _SHAPE), cut, texts)
