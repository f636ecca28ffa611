"""Finds the line of a faulty row. Python's reader is slower than Arrow's, but stricter."""

import csv
import io
import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tfx_sequences._src.errors import DataError, quoted
from tfx_sequences._src.tables.cells import with_comment_advice
from tfx_sequences._src.tables.lines import Lines, long_row
from tfx_sequences._src.tables.pieces import BOM, LongRowError

_MORE_LINES = 10_000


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
        for row in self._rows(lines, lines_before):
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

    def wrong_width(self, line: int, text: str, cells: int, expected: int) -> DataError:
        error = DataError(
            f"{self.path}, line {line}, column {min(cells, expected) + 1}: the row has {cells} "
            f"cells instead of {expected}: {quoted(text)}. Mend or remove it; "
            "if the file is misread, pass delimiter, skip_rows or column_names.",
            value=text,
            remedies={"delimiter": [], "skip_rows": [], "column_names": []},
        )
        return with_comment_advice(error, text)

    def _rows(self, lines: Iterable[str], before: int) -> Iterator[_Row]:
        held = 0

        def within_limit() -> Iterator[str]:
            nonlocal held
            for line in lines:
                held += len(line.encode())
                if held > self.max_record_bytes:
                    raise LongRowError
                # Only quotes matter here, and a line's cells could fill the memory.
                yield line.removeprefix(BOM) if '"' in line else "x\n"

        reader = csv.reader(within_limit(), delimiter=self.delimiter, strict=True)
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
