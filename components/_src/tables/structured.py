"""JSON Lines and Parquet as cells."""

import contextlib
import itertools
import json
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_sequences._src.errors import DataError, check_limit, quoted
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.records import parquet
from tfx_sequences._src.records.columns import Column
from tfx_sequences._src.tables.cells import Cells, without_missing
from tfx_sequences._src.tables.text import WHOLE, Section, opened

# Numbers stay as they were written. Arrow's reader would round long integers, and stops where a
# column changes its type. Objects are tuples of pairs, in which a repeated key still shows.
_DECODER = json.JSONDecoder(
    parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=tuple
)

_Field = tuple[str, list[str]]


def read_json_lines(
    path: str, options: TableOptions, block_bytes: int, section: Section = WHOLE
) -> Iterator[Cells]:
    limit, only, comment = options.max_record_bytes, options.columns_to_read, options.comment
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(opened(path))
        encoding = options.encoding or section.encoding or file.find_encoding()
        text = stack.enter_context(file.text(encoding, section))
        numbered = enumerate(iter(lambda: text.readline(limit + 1), ""), section.lines_before + 1)
        lines = itertools.islice(
            numbered, max(0, (options.skip_rows or 0) - section.lines_before), None
        )
        while True:
            rows, size, skipped = {}, 0, {"blank_rows": 0}
            for number, line in lines:
                check_limit(f"characters in line {number}", len(line), "max_record_bytes", limit)
                if comment and line.startswith(comment):
                    skipped["comment_lines"] = skipped.get("comment_lines", 0) + 1
                elif line.strip():
                    rows[number] = _parse(path, number, line, only)
                else:
                    skipped["blank_rows"] += 1
                if (size := size + len(line)) >= block_bytes:
                    break
            if not size:
                return
            names = dict.fromkeys(name for row in rows.values() for name in row)
            columns = {
                n: _column(n, [row.get(n, []) for row in rows.values()], options) for n in names
            }
            yield Cells(path, "jsonl", np.array([*rows]), columns, {}, skipped, encoding)


def _parse(path: str, number: int, line: str, only: Collection[str]) -> dict[str, list[str]]:
    try:
        row = _DECODER.decode(line.lstrip("\ufeff"))
        if not isinstance(row, tuple):
            raise json.JSONDecodeError("Expecting one object on each line", line, 0)
        fields = list(_fields(row, only))
        if len(by_name := dict(fields)) < len(fields):
            _check_repeats(fields, by_name)
        return by_name
    except RecursionError:
        raise DataError(f"{path}, line {number}: the values are nested too deeply.") from None
    except json.JSONDecodeError as error:
        raise DataError(f"{path}, line {number}, column {error.pos + 1}: {error.msg}.") from None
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


def _column(name: str, rows: list[list[str]], options: TableOptions) -> Column:
    try:
        values = pa.array(itertools.chain.from_iterable(rows), pa.string())
    except UnicodeEncodeError as error:
        raise DataError(
            f"column {name!r}: {quoted(error.object)} holds half a character. "
            "Mend it, or leave it out of columns."
        ) from None
    column = Column(values, len(rows), np.array([len(row) for row in rows], np.int64))
    return without_missing(column, options.missing_values)


def read_parquet(
    path: str, options: TableOptions, block_bytes: int, row_groups: range | None = None
) -> Iterator[Cells]:
    only, named = options.columns_to_read, options.column_types
    for done, rows, found in parquet.read_batches(path, block_bytes, only, named, row_groups):
        cells = Cells(path, "parquet", np.arange(done + 1, done + rows + 1), {})
        for name, column in found.items():
            stored = column.values.type
            if pa.types.is_floating(stored):
                cells.typed[name] = "float"
            elif "string" in str(stored) or "binary" in str(stored):
                cells.typed[name] = "text"
            text = Column(as_text(column.values), rows, column.lengths)
            cells.columns[name] = without_missing(text, options.missing_values)
        yield cells


def as_text(values: pa.Array) -> pa.Array:
    try:
        texts = values.cast(pa.string())
    except pa.ArrowInvalid:  # Bytes that are no text.
        return values
    except pa.ArrowNotImplementedError:
        return pa.array(map(str, values.to_pylist()), pa.string())
    if pa.types.is_floating(values.type):
        # The shortest spelling of a large float is another integer: 123456790 for 123456792.
        numbers = values.to_numpy()
        exact_up_to = 2.0 ** (np.finfo(numbers.dtype).nmant + 1)
        if (large := (np.abs(numbers) > exact_up_to) & (np.abs(numbers) < 2.0**63)).any():
            integers = pa.array(numbers[large].astype(np.int64)).cast(pa.string())
            return pc.replace_with_mask(texts, pa.array(large), integers)
    return texts
