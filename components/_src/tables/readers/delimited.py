"""Reads CSV, TSV and other delimited text as cells."""

import io
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from tfx_sequences._src.columnar.columns import Column
from tfx_sequences._src.errors import DataError, quoted
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.tables.cells import Cells, TextBytes, with_comment_advice
from tfx_sequences._src.tables.missing import without_missing
from tfx_sequences._src.tables.readers.dialect import Dialect, StrayHeaders, find_dialect
from tfx_sequences._src.tables.readers.lines import (
    BOM,
    LineReader,
    RowShapes,
    misquoted_rows,
    row_shapes,
    row_texts,
)
from tfx_sequences._src.tables.readers.text import WHOLE, Section, TextFile, open_text

_SAMPLE_LINES = 100
_MOST_EMPTY_LINES = 100_000
_SAMPLE_CHARACTERS = 1 << 24
_LONG_LINE = 1 << 20
_UNNAMED = "unnamed_"
_NO_VALUES = Column.of(pa.array([], pa.string()))


def read_delimited(
    path: str, options: TableOptions, block_bytes: int, section: Section = WHOLE
) -> Iterator[Cells]:
    with open_text(path) as file:
        encoding = options.encoding or section.encoding or file.find_encoding()
        dialect, skipped = read_head(path, file, encoding, options)
        if dialect is None:
            if skipped:
                yield Cells(path, ",", np.zeros(0), {}, {}, skipped, {"encoding": encoding})
            return
        reader = _RowParser(path, encoding, dialect, options)
        # The first part only names the columns, so that a file without rows still has them.
        columns = dict.fromkeys(filter(None, dialect.header), _NO_VALUES)
        yield reader.part(np.zeros(0), columns, {} if section.start else skipped)
        with file.text(encoding, section) as text:
            for _ in range(0 if section.start else dialect.lines_before):
                text.readline()
            lines_before = section.lines_before if section.start else dialect.lines_before
            yield from reader.read(text, lines_before, block_bytes)


def read_head(
    path: str, file: TextFile, encoding: str, options: TableOptions
) -> tuple[Dialect | None, dict[str, int]]:
    """Returns the dialect, if there are any rows, and counts the lines skipped above the header."""
    with file.text(encoding) as text:
        lines, comments = _first_lines(path, text, options)
    if (dialect := find_dialect(lines, options)) is None:
        return None, {"comment_lines": len(comments)} if comments else {}
    above = sum(at < dialect.titles for at in comments)
    return dialect, {"title_lines": dialect.titles - above, "comment_lines": above}


def _first_lines(
    path: str, text: io.TextIOBase, options: TableOptions
) -> tuple[list[str], list[int]]:
    """Returns a file's first lines, and the indices of those that are emptied comments."""
    source = LineReader(text, options.delimiter or ",", options.comment, options.max_record_bytes)
    lines: list[str] = []
    comments: list[int] = []
    filled, size, skip = 0, 0, options.skip_rows or 0
    # A row or two of any length show the header. Comments and skipped lines show nothing.
    while filled < _SAMPLE_LINES and (size < _SAMPLE_CHARACTERS or filled < 3):
        line = source.readline()
        if source.met_long_row:
            raise _long_row(path, len(lines) + 1, options)
        if not line:
            break
        if "\0" in line:
            problem = "this does not look like a text file. If it is one, pass encoding."
            raise DataError(problem, remedies={"encoding": []})
        if len(line) > _LONG_LINE:
            _check_long_line(line.encode(), options)
        if source.comments > len(comments):
            comments.append(len(lines))
        elif len(lines) >= skip and line.strip():
            filled, size = filled + 1, size + len(line)
        lines.append(line.lstrip(BOM))
        if len(lines) > skip + _MOST_EMPTY_LINES:
            if filled:
                break
            problem = f"its first {_MOST_EMPTY_LINES:,} lines hold no row. Pass skip_rows."
            raise DataError(problem, remedies={"skip_rows": []})
    return lines, comments


def _check_long_line(line: bytes, options: TableOptions) -> None:
    """Refuses a line with so many cells that merely counting them would fill the memory."""
    line = line.replace(b'""', b"")  # Escaped quotes, as in JSON, do not end a cell.
    quote = b'"' if b'"' in line else b""
    cells = 1 + max(line.count(quote + mark + quote) for mark in (b",", b";", b"\t", b"|"))
    if cells > 100 * options.most_columns():
        options.check_width(cells)


def _long_row(path: str, line: int, options: TableOptions) -> DataError:
    return DataError(
        f"{path}, line {line}: the row has over {options.max_record_bytes:,} bytes. If it opens a "
        "quote, close that quote. Otherwise raise max_record_bytes.",
        remedies={"max_record_bytes": []},
    )


class _RowParser:
    """Parses the rows below a file's header.

    It counts each row's cells first, and gives Arrow only rows of the header's width. Before
    version 20, Arrow writes past the end of a buffer when a row has too many cells
    (https://github.com/apache/arrow/issues/45497).
    """

    def __init__(self, path: str, encoding: str, dialect: Dialect, options: TableOptions) -> None:
        self._path, self._dialect, self._options = path, dialect, options
        self._names = [name or f"{_UNNAMED}{i + 1}" for i, name in enumerate(dialect.header)]
        self._as_read = dialect.as_options(encoding)
        self._strays = StrayHeaders(dialect, options)
        self._blank_rows = 0  # This counts comments too, which have become empty lines.

    def part(self, lines: np.ndarray, columns: dict[str, Column], skipped: dict[str, int]) -> Cells:
        return Cells(self._path, self._dialect.style, lines, columns, {}, skipped, self._as_read)

    def read(self, text: io.TextIOBase, lines_before: int, block_bytes: int) -> Iterator[Cells]:
        options, delimiter = self._options, self._as_read["delimiter"]
        source = LineReader(text, delimiter, options.comment, options.max_record_bytes)
        for piece in source.pieces(block_bytes):
            if len(last_line := piece[piece.rfind(b"\n", 0, -1) + 1 :]) > _LONG_LINE:
                _check_long_line(last_line, options)
            shapes = row_shapes(piece, self._dialect.delimiter)
            lines, fits = lines_before + 1 + shapes.lines_above, shapes.cells == len(self._names)
            rows, misquoted = piece, misquoted_rows(piece, shapes, self._dialect.delimiter)
            if not fits.all() or len(misquoted) or len(piece) > options.max_record_bytes:
                texts = row_texts(piece, shapes)
                self._check_rows(texts, shapes, misquoted, lines)
                rows = texts.take(np.flatnonzero(fits)).buffers()[2]
            lines_before += shapes.line_count
            self._blank_rows += int(np.count_nonzero(~fits))
            if fits.any():
                yield self._cells(self._parse(rows), lines[fits], has_quotes=b'"' in piece)
        if source.met_long_row:
            raise _long_row(self._path, lines_before + 1, options)
        comments = source.comments
        skipped = {"blank_rows": self._blank_rows - comments, "comment_lines": comments}
        yield self.part(np.zeros(0), {}, skipped)

    def _check_rows(
        self, texts: pa.Array, shapes: RowShapes, misquoted: np.ndarray, lines: np.ndarray
    ) -> None:
        """Refuses the first row that is too long, misquoted, or of another width and not blank."""
        width = len(self._names)
        odd = np.flatnonzero(shapes.cells != width)
        trimmed = pc.ascii_trim(texts.take(odd), ' \t\n"\x1a' + self._dialect.delimiter)
        odd = odd[pc.binary_length(trimmed).to_numpy() > 0]
        long = np.flatnonzero(pc.binary_length(texts).to_numpy() > self._options.max_record_bytes)
        if (at := min([*long[:1], *misquoted[:1], *odd[:1]], default=None)) is None:
            return
        if at in long:
            raise _long_row(self._path, lines[at], self._options)
        if at in misquoted:
            raise DataError(
                f"{self._path}, line {lines[at]}: a quote is opened and not properly closed. "
                'Inside a quoted value, write a quote as "".'
            )
        text, cells = texts[at].as_py().removesuffix("\n"), shapes.cells[at]
        error = DataError(
            f"{self._path}, line {lines[at]}, column {min(cells, width) + 1}: the row has {cells} "
            f"{'cell' if cells == 1 else 'cells'} instead of {width}: {quoted(text)}. Correct or "
            "remove it. If the file is being misread, pass delimiter, skip_rows or column_names.",
            value=text,
            remedies={"delimiter": [], "skip_rows": [], "column_names": []},
        )
        raise with_comment_advice(error, text)

    def _parse(self, rows: bytes | pa.Buffer) -> list[pa.Array]:
        """Returns the columns of rows that all have the header's width."""
        reading = arrow_csv.ReadOptions(
            use_threads=False, block_size=min(len(rows) + 1, 2**31 - 1), column_names=self._names
        )
        parsing = arrow_csv.ParseOptions(
            delimiter=self._dialect.delimiter, newlines_in_values=True, ignore_empty_lines=False
        )
        as_text = arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(self._names, pa.string()), check_utf8=False
        )
        copy = pa.allocate_buffer(len(rows))  # Arrow's threads can free this without Python.
        np.frombuffer(copy, np.uint8)[:] = np.frombuffer(rows, np.uint8)
        try:
            # In pyarrow 10, read_csv searches all of Python's objects, at every call.
            batches = list(filter(len, arrow_csv.open_csv(copy, reading, parsing, as_text)))
        except pa.ArrowInvalid as error:
            raise DataError(f"it cannot be read as CSV ({error}).") from None
        if len(batches) == 1:
            return batches[0].columns
        return [pa.concat_arrays(column.chunks) for column in pa.Table.from_batches(batches)]

    def _cells(self, arrays: list[pa.Array], lines: np.ndarray, has_quotes: bool) -> Cells:
        arrays = [_trimmed(array, has_quotes) for array in arrays]
        blank, header = _equal(arrays, [""] * len(arrays)), _equal(arrays, self._dialect.header)
        if not (keep := ~(blank | header)).all():
            mask = pa.array(keep)
            arrays, lines = [array.filter(mask) for array in arrays], lines[keep]
        self._strays.check(self._path, arrays, lines)
        columns = {}
        for name, given, array in zip(self._names, self._dialect.header, arrays, strict=True):
            column = without_missing(Column.of(array), self._options.missing_values)
            # A column with neither a name nor a value is a delimiter at the end of each line.
            if given or len(column.values):
                columns[name] = column
        self._blank_rows += int(np.count_nonzero(blank))
        return self.part(lines, columns, {"repeated_headers": int(np.count_nonzero(header))})


def _trimmed(array: pa.Array, has_quotes: bool) -> pa.Array:
    if TextBytes(array).is_within("!", "~"):
        return array
    # Arrow does not treat a value as quoted if a space precedes the quote.
    if has_quotes and pc.any(pc.starts_with(array, " ")).as_py():
        array = pc.replace_substring_regex(array, r'^ +"(.*)"\s*$', r"\1")
    return pc.utf8_trim_whitespace(array)


def _equal(arrays: list[pa.Array], values: list[str]) -> np.ndarray:
    """Returns which rows consist of exactly these `values`."""
    same = np.ones(len(arrays[0]), bool)
    for array, value in zip(arrays, values, strict=True):
        same &= pc.equal(array, pa.scalar(value, pa.string())).to_numpy(zero_copy_only=False)
        if not same.any():
            break
    return same
