"""A file of any format as cells."""

from collections.abc import Iterator

from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.tables.cells import Cells
from tfx_sequences._src.tables.delimited import read_delimited
from tfx_sequences._src.tables.discovery import TableFile
from tfx_sequences._src.tables.structured import read_json_lines, read_parquet

_READERS = {"csv": read_delimited, "jsonl": read_json_lines, "parquet": read_parquet}


def read_cells(file: TableFile, options: TableOptions, block_bytes: int) -> Iterator[Cells]:
    return _READERS[file.format](file.path, options, block_bytes)
