"""CSV and its kin as cells."""

import contextlib
import csv
import io
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from tfx_sequences._src.errors import DataError, quoted
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.records.columns import Column
from tfx_sequences._src.tables.cells import Cells, comment_hint, without_missing
from tfx_sequences._src.tables.dialect import Dialect, find_dialect
from tfx_sequences._src.tables.lines import WHITESPACE, Lines, long_row
from tfx_sequences._src.tables.pieces import BOM, LongRowError, whole_rows
from tfx_sequences._src.tables.text import find_encoding, open_text

_SAMPLE_LINES = 100
_MOST_EMPTY_LINES = 100_000
_SAMPLE_CHARACTERS = 1 << 24
_UNNAMED = "unnamed_"


def read_delimited(path: str, options: TableOptions, block_bytes: int) -> Iterator[Cells]:
    encoding = options.encoding or find_encoding(path)
    # Python's reader looks only at the first lines, and at quotes; the limit is applied below.
    csv.field_size_limit(2**31 - 1)
    with open_text(path, encoding) as text:
        sample = _sample(path, text, options)
        dialect = find_dialect(sample.lines, options)
    above = len(sample.lines) if dialect is None else dialect.titles
    comments = sum(at < above for at in sample.comments)
    if dialect is None:
        if comments:
            yield Cells(path, ",", np.zeros(0), {}, {}, {"comment_lines": comments}, encoding)
        return
    reader = _Reader(path, encoding, dialect, options)
    skipped = {"title_lines": dialect.titles - comments, "comment_lines": comments}
    yield Cells(path, dialect.style, np.zeros(0), reader.no_columns(), {}, skipped, encoding)
    yield from reader.read(block_bytes)


class _Sample(NamedTuple):
    """A file's first lines, and the indices of those that are empty because they were comments."""

    lines: list[str]
    comments: list[int]


def _sample(path: str, text: io.TextIOBase, options: TableOptions) -> _Sample:
    source = Lines(text, options.delimiter or ",", options.comment, options.max_record_bytes)
    sample, filled, size, skip = _Sample([], []), 0, 0, options.skip_rows or 0
    # A row or two of any length show the header. Comments and skipped lines show nothing.
    while filled < _SAMPLE_LINES and (size < _SAMPLE_CHARACTERS or filled < 3):
        try:
            line = source.readline()
        except LongRowError:
            raise long_row(path, len(sample.lines) + 1, options.max_record_bytes) from None
        if not line:
            break
        if "\0" in line:
            raise DataError("this is not a text file. If it is, pass its encoding as encoding.")
        if source.comments > len(sample.comments):
            sample.comments.append(len(sample.lines))
        elif len(sample.lines) >= skip and line.strip():
            filled, size = filled + 1, size + len(line)
        sample.lines.append(line.lstrip(BOM))
        if len(sample.lines) > skip + _MOST_EMPTY_LINES:
            if filled:
                break
            raise DataError(f"its first {_MOST_EMPTY_LINES:,} lines hold no row. Pass skip_rows.")
    return sample


class _Reader:
    def __init__(self, path: str, encoding: str, dialect: Dialect, options: TableOptions) -> None:
        self._path, self._encoding, self._dialect, self._options = path, encoding, dialect, options
        self._names = [name or f"{_UNNAMED}{i + 1}" for i, name in enumerate(dialect.header)]
        self._rows = 0  # Rows that Arrow has delivered.
        self._inner_lines = 0  # Line breaks inside their values.
        self._odd: list[Any] = []  # Rows with too few or too many cells.
        self._rows_are_checked = False
        self._blank_rows = 0  # Comments too, which Arrow gets as empty lines.

    def no_columns(self) -> dict[str, Column]:
        return {name: Column.of(pa.array([], pa.string())) for name in self._dialect.header if name}

    def read(self, block_bytes: int) -> Iterator[Cells]:
        limit = self._options.max_record_bytes
        with self._data_lines() as text:
            try:
                for piece in whole_rows(text, self._dialect.delimiter, block_bytes, limit):
                    if len(piece) > limit:
                        self._check_rows()
                    for batch in filter(len, self._parse(piece)):
                        yield self._cells(batch, has_quotes=b'"' in piece)
            except LongRowError:
                self._check_rows()
                raise
        blank_rows = self._blank_rows + len(self._odd) - text.comments
        skipped = {"blank_rows": blank_rows, "comment_lines": text.comments}
        yield Cells(self._path, self._dialect.style, np.zeros(0), {}, {}, skipped, self._encoding)

    @contextlib.contextmanager
    def _data_lines(self) -> Iterator[Lines]:
        delimiter = WHITESPACE if self._dialect.padded else self._dialect.delimiter
        with open_text(self._path, self._encoding) as text:
            for _ in range(self._dialect.lines_before):
                text.readline()
            yield Lines(text, delimiter, self._options.comment, self._options.max_record_bytes)

    def _parse(self, piece: bytes) -> list[pa.RecordBatch]:
        before = self._rows + len(self._odd)

        def on_odd_row(row: Any) -> str:
            self._odd.append(row._replace(number=before + row.number))
            return "error" if self._holds_data(row) else "skip"

        reading = arrow_csv.ReadOptions(
            use_threads=False, block_size=min(len(piece) + 1, 2**31 - 1), column_names=self._names
        )
        parsing = arrow_csv.ParseOptions(
            delimiter=self._dialect.delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=on_odd_row,
        )
        as_text = arrow_csv.ConvertOptions(column_types=dict.fromkeys(self._names, pa.string()))
        copy = pa.BufferOutputStream()  # Arrow's threads can free this without the interpreter.
        copy.write(piece)
        try:
            # In pyarrow 10, read_csv also searches all of Python's objects, at every call.
            return list(arrow_csv.open_csv(copy.getvalue(), reading, parsing, as_text))
        except pa.ArrowInvalid as error:
            self._check_shape()
            raise DataError(f"it cannot be read as CSV ({error}).") from None

    def _holds_data(self, row: Any) -> bool:
        return bool(row.text.strip(' \t\n"\x1a' + self._dialect.delimiter))

    def _cells(self, batch: pa.RecordBatch, has_quotes: bool) -> Cells:
        arrays, breaks = batch.columns, np.zeros(len(batch), np.int64)
        if has_quotes:
            breaks = sum(pc.count_substring(array, "\n").to_numpy() for array in arrays)
            # Arrow takes a quote for one only if no space stands before it.
            arrays = [_unquoted(a) if pc.any(pc.starts_with(a, " ")).as_py() else a for a in arrays]
        if breaks.any():
            self._check_rows()
        arrays = [pc.utf8_trim_whitespace(array) for array in arrays]

        rows = self._rows + np.arange(len(batch))
        odd = np.array([row.number - 1 - i for i, row in enumerate(self._odd)], np.int64)
        lines = self._dialect.lines_before + 1 + rows + np.searchsorted(odd, rows, side="right")
        lines += self._inner_lines + np.cumsum(breaks) - breaks
        self._rows, self._inner_lines = self._rows + len(batch), self._inner_lines + breaks.sum()

        blank, header = _equal(arrays, [""] * len(arrays)), _equal(arrays, self._dialect.header)
        if not (keep := ~(blank | header)).all():
            arrays, lines = [array.filter(pa.array(keep)) for array in arrays], lines[keep]
        spellings = self._options.missing_values
        columns = {
            name: without_missing(Column.of(array), spellings)
            for name, array in zip(self._names, arrays, strict=True)
        }
        # A column with neither a name nor a value is a delimiter at the end of each line.
        named = {n: c for n, c in columns.items() if n in self._dialect.header or len(c.values)}
        self._blank_rows += int(blank.sum())
        skipped = {"repeated_headers": int(header.sum())}
        return Cells(self._path, self._dialect.style, lines, named, {}, skipped, self._encoding)

    def _records(self, strict: bool) -> Iterator[tuple[int, int, list[str] | None]]:
        """Each row's first and last line and its cells, by Python's slower, stricter reader."""
        limit, before = self._options.max_record_bytes, self._dialect.lines_before
        start = held = 0

        def lines(text: Lines) -> Iterator[str]:
            nonlocal held
            for line in iter(text.readline, ""):
                held += len(line.encode())
                if held > limit:
                    raise LongRowError
                yield line.removeprefix(BOM)

        with self._data_lines() as text:
            reader = csv.reader(lines(text), delimiter=self._dialect.delimiter, strict=strict)
            while True:
                start, held, cells = reader.line_num, 0, None
                try:
                    cells = next(reader)
                except StopIteration:
                    return
                except LongRowError:
                    raise long_row(self._path, before + start + 1, limit) from None
                except csv.Error:
                    pass
                yield before + start + 1, before + reader.line_num, cells

    def _check_rows(self) -> None:
        """Refuses a row above the limit, and a quote that is never closed, as Arrow does not."""
        if self._rows_are_checked:
            return
        self._rows_are_checked = True
        records = self._records(strict=True)
        broken = ((start, stop) for start, stop, cells in records if cells is None)
        if found := next((start for start, stop in broken if stop > start), None):
            raise DataError(
                f"{self._path}, line {found}: a quote is opened and not properly closed. "
                'Inside a quoted value, write a quote as "".'
            )

    def _check_shape(self) -> None:
        for row in filter(self._holds_data, self._odd):
            self._check_rows()
            line = next(itertools.islice(self._records(strict=False), row.number - 1, None))[0]
            column = min(row.actual_columns, row.expected_columns) + 1
            raise DataError(
                f"{self._path}, line {line}, column {column}: the row has {row.actual_columns} "
                f"cells instead of {row.expected_columns}: {quoted(row.text)}. Mend or remove it; "
                "if the file is misread, pass delimiter, skip_rows or column_names."
                + comment_hint(row.text)
            )


def _unquoted(array: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(array, r'^ +"(.*)"\s*$', r"\1")


def _equal(arrays: list[pa.Array], values: list[str]) -> np.ndarray:
    """The rows whose cells are `values`."""
    same = np.ones(len(arrays[0]), bool)
    for array, value in zip(arrays, values, strict=True):
        if same.any():
            same &= pc.equal(array, value).to_numpy(zero_copy_only=False)
    return same
