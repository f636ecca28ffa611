"""Finds the line of a faulty row. Python's reader is slower than Arrow's, but stricter."""

import csv
import io
import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

from tfx_sequences._src.errors import DataError, quoted
from tfx_sequences._src.tables.cells import comment_hint
from tfx_sequences._src.tables.lines import Lines, long_row
from tfx_sequences._src.tables.pieces import BOM, LongRowError

_MORE_LINES = 10_000


class OddRow(Protocol):
    """What Arrow says of a row with too few or too many cells. The first row's `number` is 1."""

    number: int
    text: str
    actual_columns: int
    expected_columns: int


class _Row(NamedTuple):
    first_line: int
    last_line: int
    is_broken: bool


def lines_in(piece: bytes) -> Iterator[str]:
    return (line.decode() for line in io.BytesIO(piece))


class RowChecks(NamedTuple):
    path: str
    delimiter: str
    max_record_bytes: int

    def check(self, lines: Iterable[str], lines_before: int, last_line: int | None = None) -> None:
        """Refuses a row above the limit, and a quote that is never closed, as Arrow does not."""
        for row in self._rows(lines, lines_before, strict=True):
            if row.is_broken and row.last_line > row.first_line:
                raise DataError(
                    f"{self.path}, line {row.first_line}: a quote is opened and not properly "
                    'closed. Inside a quoted value, write a quote as "".'
                )
            if last_line is not None and row.last_line >= last_line:
                return

    def find_long_row(self, text: Lines, lines_before: int, error: LongRowError) -> None:
        """Refuses it by its line, or an earlier fault, without parsing a row of countless lines."""

        def lines() -> Iterator[str]:
            most = error.begins_within and error.begins_within + _MORE_LINES
            yield from itertools.islice(iter(text.readline, ""), most)
            if text.readline():
                raise error

        self.check(lines(), lines_before)

    def first_fault(self, piece: bytes, lines_before: int, odd: OddRow) -> DataError:
        """The error for a row of the wrong width, unless `check` refuses it or an earlier one."""
        try:
            rows = self._rows(lines_in(piece), lines_before, strict=False)
            line = next(row for n, row in enumerate(rows, 1) if n == odd.number).first_line
        except DataError:  # A row is too long, perhaps because an earlier quote is not closed.
            self.check(lines_in(piece), lines_before)
            raise
        self.check(lines_in(piece), lines_before, line)
        column = min(odd.actual_columns, odd.expected_columns) + 1
        return DataError(
            f"{self.path}, line {line}, column {column}: the row has {odd.actual_columns} "
            f"cells instead of {odd.expected_columns}: {quoted(odd.text)}. Mend or remove it; "
            "if the file is misread, pass delimiter, skip_rows or column_names."
            + comment_hint(odd.text)
        )

    def _rows(self, lines: Iterable[str], before: int, strict: bool) -> Iterator[_Row]:
        held = 0

        def within_limit() -> Iterator[str]:
            nonlocal held
            for line in lines:
                held += len(line.encode())
                if held > self.max_record_bytes:
                    raise LongRowError
                # Only quotes matter here, and a line's cells could fill the memory.
                yield line.removeprefix(BOM) if '"' in line else "x\n"

        reader = csv.reader(within_limit(), delimiter=self.delimiter, strict=strict)
        while True:
            first_line, held, is_broken = before + reader.line_num + 1, 0, False
            try:
                next(reader)
            except StopIteration:
                return
            except LongRowError:
                raise long_row(self.path, first_line, self.max_record_bytes) from None
            except csv.Error:
                is_broken = True
            yield _Row(first_line, before + reader.line_num, is_broken)
