"""JSON Lines as cells."""

import collections
import itertools
import json
import re
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from tfx_sequences._src.columnar.columns import Column
from tfx_sequences._src.errors import DataError, check_limit, quoted
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.tables.cells import (
    Cells,
    comment_mark,
    with_comment_advice,
    without_missing,
)
from tfx_sequences._src.tables.flat_json import flat_columns
from tfx_sequences._src.tables.text import WHOLE, Section, count_lines, opened

# Numbers stay as they were written. Arrow's reader would round long integers, and stops where a
# column changes its type. Objects are tuples of pairs, in which a repeated key still shows.
_DECODER = json.JSONDecoder(
    parse_float=str,
    parse_int=str,
    parse_constant=lambda literal: None if literal == "NaN" else literal,
    object_pairs_hook=tuple,
)

_FEW_LINES = 50  # Python's parser is the faster for these.
_MOST_CELLS = 8_000_000  # In one part, with the empty ones.
_STEP = 1 << 20
_LINE = re.compile(r".*\n|.+")

_Field = tuple[str, list[str]]


def read_json_lines(
    path: str, options: TableOptions, block_bytes: int, section: Section = WHOLE
) -> Iterator[Cells]:
    with opened(path) as file:
        encoding = options.encoding or section.encoding or file.find_encoding()
        with file.text(encoding, section) as text:
            before = section.lines_before
            while before < (options.skip_rows or 0) and (part := text.readline(_STEP)):
                before += part.endswith("\n")
            while lines := text.read(block_bytes):
                if not lines.endswith("\n"):
                    lines += text.readline(options.max_record_bytes + 1)
                data = lines.encode()
                flat = _flat_cells(path, data, before, options)
                for cells in [flat] if flat else _parsed_cells(path, lines, before, options):
                    cells.dialect = {"encoding": encoding}
                    yield cells
                before += count_lines(data)


def _flat_cells(path: str, data: bytes, before: int, options: TableOptions) -> Cells | None:
    may_be_comments = (options.comment or "").startswith("{")
    rows = count_lines(data) + 1
    if may_be_comments or len(data) > options.max_record_bytes or rows <= _FEW_LINES:
        return None
    most = min(options.most_columns("jsonl"), _MOST_CELLS // rows)
    if not (found := flat_columns(data, options.columns_to_read, most)):
        return None
    columns = {name: without_missing(c, options.missing_values) for name, c in found.items()}
    rows = next(iter(columns.values())).rows
    return Cells(path, "jsonl", before + 1 + np.arange(rows), columns)


def _parsed_cells(path: str, lines: str, before: int, options: TableOptions) -> Iterator[Cells]:
    limit, only, comment = options.max_record_bytes, options.columns_to_read, options.comment
    most, rows = options.most_columns("jsonl"), _Rows()
    for number, line in enumerate(_LINE.findall(lines), before + 1):
        size = min(len(line), limit + 1)  # The rest may not have been read.
        check_limit(f"characters in line {number}", size, "max_record_bytes", limit)
        if comment and line.startswith(comment):
            rows.skipped["comment_lines"] += 1
        elif line.isspace():
            rows.skipped["blank_rows"] += 1
        else:
            rows.add(number, _parse(path, number, line, only, None if only else most + 1))
            if (columns := len(only or rows.by_name)) > most:
                raise DataError(
                    f"{path}, line {number}: the keys so far make {columns:,} columns, above the "
                    f"limit of {most:,}. Name those to read in columns, or raise max_columns.",
                    remedies={"columns": [], "max_columns": []},
                )
            if len(rows.lines) * columns > _MOST_CELLS:
                yield rows.cells(path, options)
                rows = _Rows()
    yield rows.cells(path, options)


class _Rows:
    """Parsed lines, kept by column. A key costs nothing in the lines that lack it."""

    def __init__(self) -> None:
        self.lines: list[int] = []
        self.skipped = {"blank_rows": 0, "comment_lines": 0}
        self.by_name: dict[str, dict[int, list[str]]] = collections.defaultdict(dict)

    def add(self, line: int, fields: dict[str, list[str]]) -> None:
        row, by_name = len(self.lines), self.by_name
        self.lines.append(line)
        for name, values in fields.items():
            by_name[name][row] = values

    def cells(self, path: str, options: TableOptions) -> Cells:
        rows, only = len(self.lines), options.columns_to_read
        columns = dict.fromkeys(self.by_name, Column(pa.array([], pa.string()), rows, 0))
        for name in columns.keys() & only if only else self.by_name:
            columns[name] = _column(name, self.by_name[name], rows, options)
        return Cells(path, "jsonl", np.array(self.lines), columns, {}, self.skipped)


def _parse(
    path: str, number: int, line: str, only: Collection[str], most: int | None
) -> dict[str, list[str]]:
    """A line's fields. Once there are `most` names, the rest is not looked at."""
    try:
        row = _DECODER.decode(line.lstrip("\ufeff"))
        if not isinstance(row, tuple):
            raise json.JSONDecodeError("Expecting one object on each line", line, 0)
        remaining = _fields(row, only)
        fields = list(itertools.islice(remaining, most))
        if len(by_name := dict(fields)) < len(fields):
            fields += remaining
            by_name = dict(fields)
            _check_repeats(fields, by_name)
        return by_name
    except RecursionError:
        raise DataError(f"{path}, line {number}: the values are nested too deeply.") from None
    except json.JSONDecodeError as error:
        advice = "" if comment_mark(line) else " In JSON Lines, each line is one whole object."
        where = f"{path}, line {number}, column {error.pos + 1}"
        raise with_comment_advice(DataError(f"{where}: {error.msg}.{advice}"), line) from None
    except DataError as error:
        raise DataError(f"{path}, line {number}, {error}") from None


def _check_repeats(fields: list[_Field], by_name: dict[str, list[str]]) -> None:
    for name, values in fields:
        if values != by_name[name]:
            raise DataError(
                f"column {name!r}: two keys give it different values. "
                "Rename one, or leave it out of columns."
            )


def _fields(row: tuple[Any, ...], only: Collection[str], prefix: str = "") -> Iterator[_Field]:
    """Fields that are not wanted come without values."""
    for key, value in row:
        name = prefix + key.strip()
        if isinstance(value, tuple):
            yield from _fields(value, only, name + ".")
        elif value is None or (only and name not in only):
            yield name, []
        elif isinstance(value, str):  # The usual case, numbers included, and faster without a call.
            yield name, [value.strip()]
        else:
            yield name, _texts(name, value)


def _texts(name: str, value: Any) -> list[str]:
    if isinstance(value, list):
        return [text for item in value for text in _texts(name, item)]
    if isinstance(value, tuple):
        raise DataError(
            f"column {name!r}: a tf.Example cannot hold a list of objects. Leave it out of columns."
        )
    return ["NaN" if value is None else str(value).strip()]


def _column(name: str, by_row: dict[int, list[str]], rows: int, options: TableOptions) -> Column:
    try:
        values = pa.array(itertools.chain.from_iterable(by_row.values()), pa.string())
    except UnicodeEncodeError as error:
        raise DataError(
            f"column {name!r}: {quoted(error.object)} holds half a character. "
            "Mend it, or leave it out of columns."
        ) from None
    lengths = np.zeros(rows, np.int64)
    lengths[list(by_row)] = list(map(len, by_row.values()))
    return without_missing(Column(values, rows, lengths), options.missing_values)
