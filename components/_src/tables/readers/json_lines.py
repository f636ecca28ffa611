"""Reads JSON Lines as cells. Lines of flat objects, which most files have, take a faster path."""

import collections
import itertools
import json
import re
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_sequences._src.columnar.columns import Column, grouped
from tfx_sequences._src.errors import DataError, check_limit, quoted
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.tables.cells import (
    Cells,
    TextBytes,
    is_leaf,
    matches_whole,
    with_comment_advice,
)
from tfx_sequences._src.tables.missing import without_missing
from tfx_sequences._src.tables.readers.text import WHOLE, Section, count_lines, open_text

# Numbers stay as they were written. Arrow's reader would round long integers, and stops where a
# column changes its type. Objects are tuples of pairs, in which a repeated key still shows.
_DECODER = json.JSONDecoder(
    parse_float=str,
    parse_int=str,
    parse_constant=lambda literal: None if literal == "NaN" else literal,
    object_pairs_hook=tuple,
)

_FEW_LINES = 50  # Up to this many lines, Python's parser is faster.
_MOST_CELLS = 8_000_000  # This limits one part, and counts empty cells too.
_STEP = 1 << 20
_LINE = re.compile(r".*\n|.+")

_Field = tuple[str, list[str]]

# No quote is escaped, so every second one opens a string.
_STRING = r'"(?:[^"\\\x00-\x1f]|\\[\\/bfnrt]|\\u[0-9a-fA-F]{4})*"'
_NUMBER = r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?|NaN|-?Infinity"
_PAIR = rf" *{_STRING} *: *(?:{_STRING}|{_NUMBER}|true|false|null) *"
_OBJECT = rf"\{{{_PAIR}(?:,{_PAIR})*\}} *"
_LINES = rf"(?:{_OBJECT}\n)*(?:{_OBJECT})?"


def read_json_lines(
    path: str, options: TableOptions, block_bytes: int, section: Section = WHOLE
) -> Iterator[Cells]:
    with open_text(path) as file:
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


def _parsed_cells(path: str, lines: str, before: int, options: TableOptions) -> Iterator[Cells]:
    limit, only, comment = options.max_record_bytes, options.columns_to_read, options.comment
    most, declared, rows = options.most_columns("jsonl"), options.column_types, _ParsedLines()
    for number, line in enumerate(_LINE.findall(lines), before + 1):
        size = min(len(line), limit + 1)  # The rest may not have been read.
        check_limit(f"characters in line {number}", size, "max_record_bytes", limit)
        if comment and line.startswith(comment):
            rows.skipped["comment_lines"] += 1
        elif line.isspace():
            rows.skipped["blank_rows"] += 1
        else:
            fields = _parse(path, number, line, only, declared, None if only else most + 1)
            rows.add(number, fields)
            if (columns := len(only or rows.by_name)) > most:
                raise DataError(
                    f"{path}, line {number}: the keys so far make {columns:,} columns, above the "
                    f"limit of {most:,}. Name those to read in columns, or raise max_columns.",
                    remedies={"columns": [], "max_columns": []},
                )
            if len(rows.lines) * columns > _MOST_CELLS:
                yield rows.cells(path, options)
                rows = _ParsedLines()
    yield rows.cells(path, options)


class _ParsedLines:
    """Collects parsed lines by column, so that a key costs nothing in the lines that lack it."""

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
    path: str,
    number: int,
    line: str,
    only: Collection[str],
    declared: Collection[str],
    most: int | None,
) -> dict[str, list[str]]:
    """Returns a line's fields. It stops once there are `most` names."""
    try:
        row = _DECODER.decode(line.lstrip("\ufeff"))
        if not isinstance(row, tuple):
            raise json.JSONDecodeError("Expecting one object on each line", line, 0)
        remaining = _fields(row, only, declared)
        fields = list(itertools.islice(remaining, most))
        if len(by_name := dict(fields)) < len(fields):
            fields += remaining
            by_name = dict(fields)
            for name in (name for name, values in fields if values != by_name[name]):
                raise DataError(
                    f"column {name!r}: two keys give it different values. "
                    "Rename one, or leave it out of columns."
                )
        return by_name
    except RecursionError:
        raise DataError(f"{path}, line {number}: the values are nested too deeply.") from None
    except json.JSONDecodeError as error:
        where = f"{path}, line {number}, column {error.pos + 1}"
        problem = DataError(f"{where}: {error.msg}. In JSON Lines, each line is one whole object.")
        raise with_comment_advice(problem, line) from None
    except DataError as error:
        raise DataError(f"{path}, line {number}, {error}") from None


def _fields(
    row: tuple[Any, ...], only: Collection[str], declared: Collection[str], prefix: str = ""
) -> Iterator[_Field]:
    """Yields an object's fields, with dotted names for nested ones. Unwanted fields are empty.

    An object in a column of a declared type is text, so that it does not pass for an empty cell.
    """
    for key, value in row:
        name = prefix + key.strip()
        if isinstance(value, tuple) and is_leaf(name, declared):
            yield name, [str(dict(value))]
        elif isinstance(value, tuple):
            yield from _fields(value, only, declared, name + ".")
        elif value is None or (only and name not in only):
            yield name, []
        elif isinstance(value, str):  # This usual case, which includes numbers, avoids a call.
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
            "Correct it, or leave it out of columns."
        ) from None
    lengths = np.zeros(rows, np.int64)
    lengths[list(by_row)] = list(map(len, by_row.values()))
    return without_missing(Column(values, rows, lengths), options.missing_values)


def _flat_cells(path: str, data: bytes, before: int, options: TableOptions) -> Cells | None:
    """Parses lines of flat objects without a loop over rows, or leaves them to Python's parser.

    A pattern proves that the objects are flat. Their punctuation then shows where each value lies.
    """
    if count_lines(data) < _FEW_LINES or len(data) > min(options.max_record_bytes, 2**31 - 1):
        return None
    if (options.comment or "").startswith("{") or not matches_whole(data, _LINES):
        return None
    codes = np.frombuffer(data, np.uint8)
    marks = _punctuation(codes)
    kinds = codes.take(marks)
    is_colon = kinds == ord(":")
    bounds = pa.py_buffer((marks + is_colon).astype(np.int32))
    pieces = pa.Array.from_buffers(pa.string(), len(marks) - 1, [None, bounds, pa.py_buffer(data)])
    colons = np.flatnonzero(is_colon)
    row_of = np.cumsum(kinds.take(colons - 1) == ord("{")) - 1
    rows = int(row_of[-1]) + 1

    keys = pieces.take(colons - 1).dictionary_encode()  # Each is like `, "name":`.
    if len(keys.dictionary) > min(options.most_columns("jsonl"), _MOST_CELLS // rows):
        return None
    key_names = [json.loads(key[1:-1]).strip() for key in keys.dictionary.to_pylist()]
    names = list(dict.fromkeys(key_names))
    numbers = {name: number for number, name in enumerate(names)}
    name_of = np.array([numbers[name] for name in key_names]).take(keys.indices.to_numpy())

    columns, only = {}, options.columns_to_read
    for number, pairs in grouped(name_of):
        name, own_rows = names[number], row_of.take(pairs)
        if only and name not in only:
            columns[name] = Column(pa.array([], pa.string()), rows, 0)
            continue
        if (own_rows[1:] == own_rows[:-1]).any():  # An object has this key twice.
            return None
        try:
            values, present = _values(pc.ascii_trim(pieces.take(colons.take(pairs)), " "))
        except UnicodeEncodeError:
            return None
        lengths = 1 if len(values) == rows else np.bincount(own_rows[present], minlength=rows)
        columns[name] = without_missing(Column(values, rows, lengths), options.missing_values)
    return Cells(path, "jsonl", before + 1 + np.arange(rows), columns)


def _punctuation(codes: np.ndarray) -> np.ndarray:
    """Returns the positions of the braces, commas and colons outside strings."""
    found = codes == ord('"')
    for mark in b"{},:":
        found |= codes == mark
    marks = np.flatnonzero(found)
    is_quote = codes.take(marks) == ord('"')
    return marks.compress(~(np.logical_xor.accumulate(is_quote) | is_quote))


def _values(literals: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Returns the texts of the literals that are not null or NaN, and which literals those are."""
    view = TextBytes(literals)
    first = view.data.take(view.bounds[:-1])
    present = (first != ord("n")) & (first != ord("N"))
    if (first == ord('"')).any():
        literals = pc.ascii_trim(literals, '"')
        if (view.data == ord("\\")).any():
            literals = _unescaped(literals)
        literals = pc.utf8_trim_whitespace(literals)
    for word in ("True", "False"):  # The slower path spells them like this.
        if (chosen := first == ord(word[0].lower())).any():
            literals = pc.if_else(pa.array(chosen), word, literals)
    return (literals if present.all() else literals.filter(pa.array(present))), present


def _unescaped(texts: pa.Array) -> pa.Array:
    encoded = texts.dictionary_encode()
    decoded = json.loads('["' + '","'.join(encoded.dictionary.to_pylist()) + '"]')
    return pa.array(decoded, pa.string()).take(encoded.indices)
