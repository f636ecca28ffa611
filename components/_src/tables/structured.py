"""JSON Lines and Parquet as cells."""

import itertools
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from tfx_sequences._src.errors import DataError, check_limit
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.records import parquet
from tfx_sequences._src.records.columns import Column
from tfx_sequences._src.tables.cells import Cells, without_missing
from tfx_sequences._src.tables.text import find_encoding, open_text

# Numbers stay as they were written. Arrow's reader would round long integers, and stops where a
# column changes its type.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)


def read_json_lines(path: str, options: TableOptions, block_bytes: int) -> Iterator[Cells]:
    encoding, limit = options.encoding or find_encoding(path), options.max_record_bytes
    with open_text(path, encoding) as text:
        numbered = enumerate(iter(lambda: text.readline(limit + 1), ""), start=1)
        lines = itertools.islice(numbered, options.skip_rows, None)
        while True:
            rows, size, blank = {}, 0, 0
            for number, line in lines:
                check_limit(f"characters in line {number}", len(line), "max_record_bytes", limit)
                if line.strip():
                    rows[number] = _parse(path, number, line)
                else:
                    blank += 1
                if (size := size + len(line)) >= block_bytes:
                    break
            if not size:
                return
            names = dict.fromkeys(name for row in rows.values() for name in row)
            columns = {
                n: _column([row.get(n, []) for row in rows.values()], options) for n in names
            }
            yield Cells(
                path, "jsonl", np.array([*rows]), columns, {}, {"blank_rows": blank}, encoding
            )


def _parse(path: str, number: int, line: str) -> dict[str, list[str]]:
    try:
        row = _DECODER.decode(line.lstrip("\ufeff"))
        if not isinstance(row, dict):
            raise json.JSONDecodeError("Expecting one object on each line", line, 0)
        return dict(_fields(row))
    except json.JSONDecodeError as error:
        raise DataError(f"{path}, line {number}, column {error.pos + 1}: {error.msg}.") from None
    except DataError as error:
        raise DataError(f"{path}, line {number}, {error}") from None


def _fields(row: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, list[str]]]:
    for key, value in row.items():
        name = prefix + key.strip()
        if isinstance(value, dict):
            yield from _fields(value, name + ".")
        else:
            yield name, [] if value is None else _texts(name, value)


def _texts(name: str, value: Any) -> list[str]:
    if isinstance(value, list):
        return [text for item in value for text in _texts(name, item)]
    if isinstance(value, dict):
        raise DataError(f"column {name!r}: a tf.Example cannot hold a list of objects.")
    return ["NaN" if value is None else str(value).strip()]


def _column(rows: list[list[str]], options: TableOptions) -> Column:
    values = pa.array(itertools.chain.from_iterable(rows), pa.string())
    column = Column(values, len(rows), np.array([len(row) for row in rows], np.int64))
    return without_missing(column, options.missing_values)


def read_parquet(path: str, options: TableOptions, block_bytes: int) -> Iterator[Cells]:
    done = 0
    for rows, found in parquet.read_batches(path, block_bytes):
        cells = Cells(path, "parquet", np.arange(done + 1, done + rows + 1), {})
        for name, column in found.items():
            stored = column.values.type
            if pa.types.is_floating(stored):
                cells.typed[name] = "float"
            elif "string" in str(stored) or "binary" in str(stored):
                cells.typed[name] = "text"
            try:
                values = column.values.cast(pa.string())
            except pa.ArrowInvalid:  # Bytes that are no text.
                values = column.values
            except pa.ArrowNotImplementedError:
                values = pa.array(map(str, column.values.to_pylist()), pa.string())
            text = Column(values, rows, column.lengths)
            cells.columns[name] = without_missing(text, options.missing_values)
        done += rows
        yield cells
