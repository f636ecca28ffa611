"""A workbook's sheet as cells.

The sheet is saved as text and read as such, so titles, headers and comments follow the same rules.
"""

import csv
import dataclasses
import datetime
import io
import os
import re
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum

from tfx_sequences._src.errors import DataError, listed, prefixed, unknown
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.records import filesystem
from tfx_sequences._src.tables.cells import Cells
from tfx_sequences._src.tables.delimited import read_delimited

_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


def read_workbook(path: str, options: TableOptions, block_bytes: int) -> Iterator[Cells]:
    with prefixed(path):
        sheet = _sheet(filesystem.read(path), options.sheet)
    if sheet is None or sheet.start is None:
        return
    where = f"{path}, sheet {sheet.name!r}"
    with tempfile.TemporaryDirectory() as folder:
        copy = os.path.join(folder, "sheet.tsv")
        last_lines = _save(sheet, copy, options.decimal or ".")
        skip = options.skip_rows and int(last_lines[: options.skip_rows][-1])
        as_text = {"delimiter": "\t", "encoding": "utf-8", "skip_rows": skip}
        try:
            for cells in read_delimited(copy, options.model_copy(update=as_text), block_bytes):
                rows = np.searchsorted(last_lines, cells.lines) + 1
                yield dataclasses.replace(
                    cells, path=where, style="workbook", lines=rows, dialect={}
                )
        except DataError as error:
            raise DataError(str(error).replace(copy, where)) from None


def _sheet(content: bytes, name: str | None) -> CalamineSheet | None:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = [s.name for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
        if name is not None and name not in names:
            raise DataError(unknown("sheet", name, names))
        sheets = map(book.get_sheet_by_name, names if name is None else [name])
        filled = [sheet for sheet in sheets if sheet.start is not None]
    except CalamineError as error:
        raise DataError(f"it is damaged, has a password, or is no workbook ({error}).") from None
    if len(filled) > 1:
        raise DataError(
            f"several sheets have cells: {listed(sheet.name for sheet in filled)}. "
            "Pass the name of one as sheet."
        )
    return filled[0] if filled else None


def _save(sheet: CalamineSheet, path: str, mark: str) -> np.ndarray:
    """Returns the line on which each row ends, since cells may hold line breaks."""
    heights = []
    with open(path, "w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        for row in sheet.iter_rows():
            texts = [_as_text(cell, mark) for cell in row]
            writer.writerow(texts)
            heights.append(1 + "".join(texts).count("\n"))
    return np.cumsum(heights)


def _as_text(cell: Any, mark: str) -> str:
    if isinstance(cell, float):
        if cell.is_integer() and abs(cell) < 2**63:
            return str(int(cell))
        text = repr(cell)
        return (text + "0" if _LIKE_THOUSANDS.fullmatch(text) else text).replace(".", mark)
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(abs(cell), datetime.timedelta(minutes=1))
        sign = "-" if cell.days < 0 else ""
        return f"{sign}{minutes // 60:02}:{minutes % 60:02}:{str(seconds).removeprefix('0:00:')}"
    return str(cell).replace("\r\n", "\n").replace("\r", "\n")
