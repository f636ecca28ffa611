"""Parquet's moments, clocks and durations, the same whatever unit a file stores them in."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_sequences._src.columnar.columns import Column
from tfx_sequences._src.errors import DataError
from tfx_sequences._src.time.times import format_times

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_MOST_SECONDS = 2**63 // 10**9 - 1  # What int64 nanoseconds can hold.


def in_one_unit(name: str, column: Column, coarse: Column | None) -> Column:
    """Moments and clocks as ISO 8601 text, and durations as nanoseconds.

    `coarse` is the same column in milliseconds, if its nanoseconds may have wrapped around.
    """
    values = column.values
    if pa.types.is_date(values.type):
        values = _moments(values.cast(pa.timestamp("ms")), None)
    elif pa.types.is_timestamp(values.type):
        values = _moments(values, coarse.values if coarse else None)
    elif pa.types.is_time(values.type):
        clocks = values.cast(pa.time64("ns")).cast(pa.string())
        values = pc.replace_substring_regex(clocks, r"^(.*?)\.?0*$", r"\1")
    elif pa.types.is_duration(values.type):
        try:
            values = values.cast(pa.duration("ns")).cast(pa.int64())
        except pa.ArrowInvalid:
            raise DataError(
                f"column {name!r} has a duration of over 292 years. Leave it out of columns."
            ) from None
    else:
        return column
    return Column(values, column.rows, column.lengths)


def _moments(values: pa.Array, coarse: pa.Array | None) -> pa.Array:
    nanoseconds = values.cast(pa.int64()).to_numpy() * (10**9 // _PER_SECOND[values.type.unit])
    unwrapped = values if coarse is None else coarse
    seconds = unwrapped.cast(pa.int64()).to_numpy() // _PER_SECOND[unwrapped.type.unit]
    texts = format_times(nanoseconds)
    if not (beyond := np.abs(seconds) > _MOST_SECONDS).any():
        return texts
    # Both terms wrap around alike, so their difference is right.
    fractions = pa.array(nanoseconds[beyond] - seconds[beyond] * 10**9).cast(pa.string())
    wholes = pa.array(np.datetime_as_string(seconds[beyond].astype("datetime64[s]")).tolist())
    spelt = pc.binary_join_element_wise(wholes, pc.utf8_lpad(fractions, 9, "0"), ".")
    spelt = pc.replace_substring_regex(spelt, r"^(.*?)\.?0*$", r"\1Z")
    return pc.replace_with_mask(texts, pa.array(beyond), spelt)
