"""Reads a workbook's sheet as cells.

The sheet is saved as text and read as such, so titles, headers and comments follow the same rules.
"""

import dataclasses
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tfx_sequences._src.errors import DataError, listed, prefixed, unknown
from tfx_sequences._src.io import filesystem
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.tables.cells import Cells
from tfx_sequences._src.tables.readers.delimited import read_delimited

_SAVER = Path(__file__).with_name("sheet_saver.py")

# Each limit has an allowance for any workbook, and a further one for each byte of its file.
_MEMORY, _MEMORY_PER_BYTE = 768 << 20, 100
_CELLS, _CELLS_PER_BYTE = 5_000_000, 10
_STRAY_CELLS = "Delete any stray cell far from the table, or save the sheet as CSV."


def read_workbook(path: str, options: TableOptions, block_bytes: int) -> Iterator[Cells]:
    with tempfile.TemporaryDirectory() as folder:
        with prefixed(path):
            sheet = _saved(filesystem.read(path), folder, options)
        if not sheet["filled"]:
            return
        where, copy = f"{path}, sheet {sheet['filled'][0]!r}", str(Path(folder, "sheet.tsv"))
        last_lines = np.cumsum(sheet["heights"])
        skip = options.skip_rows and int(last_lines[: options.skip_rows][-1])
        as_text = {"delimiter": "\t", "encoding": "utf-8", "skip_rows": skip}
        try:
            for cells in read_delimited(copy, options.model_copy(update=as_text), block_bytes):
                rows = np.searchsorted(last_lines, cells.lines) + 1
                yield dataclasses.replace(
                    cells, path=where, style="workbook", lines=rows, dialect={}
                )
        except DataError as error:
            error.args = (str(error).replace(copy, where),)
            raise


def _saved(content: bytes, folder: str, options: TableOptions) -> dict[str, Any]:
    """Runs `sheet_saver` to save the sheet in `folder`, and returns that program's report."""
    (book := Path(folder, "book")).write_bytes(content)
    request = {
        "sheet": options.sheet,
        "mark": options.decimal or ".",
        "columns": options.most_columns(),
        "cells": (most_cells := _CELLS + _CELLS_PER_BYTE * len(content)),
        "bytes": (most_bytes := _MEMORY + _MEMORY_PER_BYTE * len(content)),
    }
    command = [sys.executable, "-S", str(_SAVER), str(book), folder, json.dumps(request)]
    # With -S it starts sooner, and finds its modules where this process does.
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(os.path.isabs, sys.path))}
    done = subprocess.run(command, capture_output=True, check=False, env=environment)
    if done.returncode:
        if b"memory" in done.stderr.lower() or b"capacity overflow" in done.stderr:
            raise DataError(f"its cells take over {most_bytes >> 20:,} MB. {_STRAY_CELLS}")
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise DataError(f"it cannot be read ({cause or done.returncode}). Save the sheet as CSV.")
    seen = json.loads(done.stdout)
    if "limit exceeded" in seen.get("damage", ""):  # Newer versions of calamine set a limit.
        raise DataError(f"it has too many cells ({seen['damage']}). {_STRAY_CELLS}")
    if "damage" in seen:
        raise DataError(f"it is damaged, has a password, or is not a workbook ({seen['damage']}).")
    if options.sheet is not None and options.sheet not in seen["names"]:
        raise DataError(unknown("sheet", options.sheet, seen["names"]))
    if len(seen["filled"]) > 1:
        raise DataError(
            f"several sheets have cells: {listed(seen['filled'])}. Pass the name of one as sheet.",
            remedies={"sheet": seen["filled"]},
        )
    if seen["filled"] and "heights" not in seen:
        options.check_width(seen["columns"])
        raise DataError(
            f"its cells span {seen['rows']:,} rows and {seen['columns']:,} columns, above the "
            f"limit of {most_cells:,} cells for a file of its size. {_STRAY_CELLS}"
        )
    return seen
