"""Texts as bytes, which NumPy examines much faster than a regular expression does."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    """Returns which texts hold a match of a regular expression."""
    return pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)


def matches_whole(data: bytes, pattern: str) -> bool:
    """Returns whether all of `data` matches a regular expression, without copying it."""
    bounds = pa.py_buffer(np.array([0, len(data)], np.int64))
    whole = pa.Array.from_buffers(pa.large_binary(), 1, [None, bounds, pa.py_buffer(data)])
    return bool(matches(whole, f"^{pattern}$")[0])


class TextBytes:
    """A view of an array of `pa.string()` without nulls.

    Attributes:
        data: the bytes of all texts in a row.
        bounds: where each text starts in `data`, and where the last one ends.
    """

    def __init__(self, texts: pa.Array) -> None:
        _, offsets, data = texts.buffers()
        bounds = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset)
        self.data = np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]]
        self.bounds = bounds - bounds[0] if bounds[0] else bounds

    def is_within(self, lowest: str, highest: str) -> bool:
        """Whether there are no characters but these and those between them."""
        data = self.data
        return not len(data) or bool(data.min() >= ord(lowest) and data.max() <= ord(highest))

    def are_empty(self) -> np.ndarray:
        return self.bounds[1:] == self.bounds[:-1]

    def all_end_in_digits(self) -> bool:
        if self.are_empty().any():
            return False
        last = self.data.take(self.bounds[1:] - 1)
        return bool(last.min(initial=255) >= ord("0") and last.max(initial=0) <= ord("9"))

    def look_like_numbers(self) -> np.ndarray:
        """Which texts have a digit first, or second after a sign or a point."""
        if not len(self.data):
            return np.zeros(len(self.bounds) - 1, bool)
        starts, lengths = self.bounds[:-1], np.diff(self.bounds)
        first = self.data.take(starts, mode="clip")
        found = (first - np.uint8(ord("0")) < 10) & (lengths > 0)
        if not found.all():
            second = self.data.take(starts + 1, mode="clip")
            found |= (first < ord("0")) & (second - np.uint8(ord("0")) < 10) & (lengths > 1)
        return found
