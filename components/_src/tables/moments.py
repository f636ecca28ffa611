"""A column of times as moments in UTC, by its format and its zone."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.records import intervals, times, zones
from tfx_sequences._src.records.columns import first_failure
from tfx_sequences._src.tables.cells import CellError, Cells, Place, failures
from tfx_sequences._src.tables.dates import as_iso, look_like_times
from tfx_sequences._src.tables.parquet_zones import as_stored
from tfx_sequences._src.tables.readings import Reading


class Moments(NamedTuple):
    """A column's values as ISO 8601 text in UTC, and those whose rows are to be dropped."""

    texts: pa.Array
    to_drop: np.ndarray


def read_moments(cells: Cells, name: str, reading: Reading, options: TableOptions) -> Moments:
    encoded = cells.columns[name].values.dictionary_encode()
    distinct, indices = encoded.dictionary, encoded.indices.to_numpy()
    if options.timezone and cells.style == "parquet":
        distinct = as_stored(distinct, cells.path, name)

    def place(at: int) -> Place:
        return cells.place(name, int((indices == at).argmax()))

    def parse(texts: pa.Array) -> tuple[pa.Array, np.ndarray]:
        iso = _in_iso(texts.cast(pa.string()), reading)
        return iso, times.parse_iso(iso)

    def refused() -> np.ndarray:
        likely = np.ones(len(distinct), bool)
        if distinct.type == pa.string() and not (reading.time_format or reading.intervals):
            likely = look_like_times(distinct, reading.day_first)
        return np.flatnonzero(np.isin(indices, failures(parse, distinct, likely)))

    try:
        iso, moments = parse(distinct)
    except pa.ArrowInvalid:
        error = _no_time(
            place(first_failure(parse, distinct, pa.ArrowInvalid)), reading.time_format
        )
        raise CellError(error, name, "is not a clear time", refused) from None

    unclear = np.zeros(len(distinct), bool)
    if zone := options.timezone:
        local = ~times.have_offsets(iso)
        days = pc.equal(pc.binary_length(iso), len("2000-01-01")).to_numpy(zero_copy_only=False)
        earlier, later = zones.from_wall_clock(moments, zone)
        unclear = local & ~days & (earlier != later)
        if options.ambiguous_times == "error" and unclear.any():
            at = int(unclear.argmax())
            repeated = zones.to_wall_clock(earlier, zone)[at] == moments[at]
            error = place(at).error(
                f"{'comes twice' if repeated else 'is skipped'} in {zone}, where the clocks "
                'change. Pass ambiguous_times="earlier" or "later" to choose a moment, or "drop" '
                "to leave such rows out."
            )
            problem = f"comes twice or never in {zone}"
            raise CellError(error, name, problem, lambda: np.flatnonzero(unclear[indices]))
        chosen = later if options.ambiguous_times == "later" else earlier
        if days.any():
            chosen = np.where(days, zones.first_moments(moments, zone), chosen)
        moments = np.where(local, chosen, moments)
    to_drop = unclear[indices] & (options.ambiguous_times == "drop")
    return Moments(times.format_times(moments).take(indices), to_drop)


def _no_time(place: Place, time_format: str | None) -> DataError:
    if time_format:
        return place.error(
            f"is not a time of the form {time_format!r}. Mend it, list it in missing_values, or "
            "change time_formats."
        )
    return place.error(
        "is not a date between the years 1678 and 2261, with a possible clock and offset. Mend "
        "it, list it in missing_values, pass its format in time_formats, or pass "
        f'column_types={{{place.column!r}: "text"}}.'
    )


def _in_iso(texts: pa.Array, reading: Reading) -> pa.Array:
    if reading.time_format:
        return by_format(texts, reading.time_format)
    if reading.intervals:
        texts = intervals.starts(texts)
    elif intervals.SURE in intervals.interval_evidence(texts):
        raise pa.ArrowInvalid("an interval among times with offsets")
    return as_iso(texts, reading.day_first)


def by_format(texts: pa.Array, time_format: str) -> pa.Array:
    """Times of a `strptime` format in ISO 8601: dates, if it has no clock. Raises `ArrowInvalid`.

    Arrow's own `strptime` has no `%f`, and reads 30 February as a day in March.
    """
    if re.fullmatch(r"(%[ymdHMS])+", time_format):  # As a number, 00:15 has lost its zeros.
        texts = pc.utf8_lpad(texts, len(time_format), "0")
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
    offsets = texts.filter(pc.match_substring_regex(texts, r"[+-]\d\d:?\d\d$"))
    possible = pc.match_substring_regex(offsets, times.POSSIBLE_OFFSET + "$")
    return bool(pc.any(pc.invert(possible)).as_py())
