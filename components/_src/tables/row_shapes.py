"""Counts the cells of each row of delimited text, so that Arrow gets only rows of one width.

Before version 20, Arrow writes past the end of a buffer when a row has too many cells
(https://github.com/apache/arrow/issues/45497).
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfx_sequences._src.tables.pieces import has_quoted_separators

_LINE_END = ord("\n")


class RowShapes(NamedTuple):
    """Where the rows of a piece of text stand, and how wide they are.

    Attributes:
        lines_above: for each row, the number of lines above it.
        cells: for each row, its number of cells.
        line_count: the lines in all. A row takes several if a quoted value holds a line break.
    """

    lines_above: np.ndarray
    cells: np.ndarray
    line_count: int


def row_shapes(piece: bytes, delimiter: str) -> RowShapes:
    """`piece` is not empty, and begins with a row."""
    if not piece.endswith(b"\n"):
        piece += b"\n"
    quotes_matter = has_quoted_separators(piece, delimiter)
    # Two quotes together are an empty value or an escaped quote, and neither moves a boundary.
    codes = np.frombuffer(piece.replace(b'""', b"") if quotes_matter else piece, np.uint8)
    line_starts = _line_starts(codes)
    lines_above = np.arange(len(line_starts))
    is_delimiter = codes == ord(delimiter)
    if quotes_matter:
        is_outside = _outside_quotes(codes, delimiter)
        is_delimiter &= is_outside
        lines_above = np.flatnonzero(np.append(True, is_outside[line_starts[1:] - 1]))
    starts = line_starts[lines_above]
    # The last row is counted apart, since it may be huge and `reduceat` copies what it adds.
    others, last = np.split(is_delimiter, starts[-1:])
    delimiters = np.add.reduceat(others, starts[:-1], dtype=np.int32)
    cells = np.append(delimiters, np.count_nonzero(last)) + 1
    return RowShapes(lines_above, cells, len(line_starts))


def row_texts(piece: bytes, shapes: RowShapes) -> pa.Array:
    """Each row with its line end. The text is not copied."""
    starts = _line_starts(np.frombuffer(piece, np.uint8))[shapes.lines_above]
    buffers = [None, pa.py_buffer(np.append(starts, len(piece))), pa.py_buffer(piece)]
    return pa.Array.from_buffers(pa.large_string(), len(starts), buffers)


def _line_starts(codes: np.ndarray) -> np.ndarray:
    return np.append(0, np.flatnonzero(codes[:-1] == _LINE_END) + 1)


def _outside_quotes(codes: np.ndarray, delimiter: str) -> np.ndarray:
    """Which bytes lie outside quoted values, in text that has no two quotes together.

    A quote after a delimiter or a line end opens a value, or closes one that is open. Any other
    quote closes a value or is plain text, as in `5"`. So a value is open only after an odd number
    of consecutive quotes of the first kind.
    """
    quotes = np.flatnonzero(codes == ord('"'))
    before = codes[quotes - 1]  # Before the first byte comes the last, which is a line end.
    can_open = (before == ord(delimiter)) | (before == _LINE_END)
    streak = np.cumsum(can_open, dtype=np.int32)
    streak -= np.maximum.accumulate(streak * ~can_open)
    is_outside = np.append(True, streak & 1 == 0)
    return np.repeat(is_outside, np.diff(quotes, prepend=0, append=len(codes)))
