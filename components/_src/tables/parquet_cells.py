"""Parquet as cells."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_sequences._src.columnar.columns import Column
from tfx_sequences._src.io import parquet
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.tables.cells import Cells, without_missing, without_values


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
                column = without_values(column, np.isnan(column.numpy()))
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
