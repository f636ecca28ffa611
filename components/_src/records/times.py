"""ISO 8601 times as nanoseconds since 1970, and back."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_sequences._src.errors import DataError, quoted
from tfx_sequences._src.records.columns import first_failure

ISO_8601 = r"^\d{4}-\d\d-\d\d([T ]\d\d(:\d\d(:\d\d(\.\d{1,9})?)?)?(Z|[+-]\d\d(:?\d\d)?)?)?$"
_ZONED = r"[T ].*[Z+-]"
_YEARS = (b"1678", b"2262")  # What int64 nanoseconds can hold.


class BadTimeError(DataError):
    """Text is not a time."""


def parse_times(texts: pa.Array) -> np.ndarray:
    """Honours offsets; a time without one is in UTC."""
    try:
        return _parse(texts)
    except pa.ArrowInvalid:
        value = quoted(texts[first_failure(_parse, texts, pa.ArrowInvalid)].as_py())
    raise BadTimeError(f"{value} is not an ISO 8601 time between the years 1678 and 2261.")


def _parse(texts: pa.Array) -> np.ndarray:
    encoded = texts.dictionary_encode()
    distinct = encoded.dictionary.cast(pa.large_string())
    extremes = pc.min_max(distinct.cast(pa.large_binary())).as_py()
    if len(distinct) and not _YEARS[0] <= extremes["min"] <= extremes["max"] < _YEARS[1]:
        raise pa.ArrowInvalid("out of range")
    zoned = pc.match_substring_regex(distinct, _ZONED).to_numpy(zero_copy_only=False)
    times = np.empty(len(distinct), np.int64)
    for chosen, zone in ((zoned, "UTC"), (~zoned, None)):
        parsed = distinct.filter(pa.array(chosen)).cast(pa.timestamp("ns", zone))
        times[chosen] = parsed.cast(pa.int64()).to_numpy()
    return times[encoded.indices.to_numpy()]


def format_times(times: np.ndarray) -> pa.Array:
    """UTC text such as `2013-01-01T06:00:00Z`. A fraction of a second has no trailing zeros."""
    encoded = pa.array(times, pa.int64()).dictionary_encode()
    texts = encoded.dictionary.cast(pa.timestamp("ns")).cast(pa.string())
    texts = pc.replace_substring_regex(texts, r"^(.*) (.*?)\.?0*$", r"\1T\2Z")
    return texts.take(encoded.indices)
