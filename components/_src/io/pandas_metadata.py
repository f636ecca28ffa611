"""What pandas saves in a Parquet file in a way of its own: the index, and periods."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tfx_sequences._src.columnar.columns import Column
from tfx_sequences._src.errors import DataError

_UNNAMED = re.compile(r"__index_level_(\d+)__|__null_dask_index__")


def period_types(schema: pa.Schema) -> dict[str, str]:
    """Such as `period[M]`, by stored column."""
    columns = (schema.pandas_metadata or {}).get("columns", [])
    types = {column.get("field_name"): str(column.get("numpy_type")) for column in columns}
    return {name: found for name, found in types.items() if found.startswith("period[")}


def period_starts(numbers: pa.Array, period_type: str) -> pa.Array:
    """Periods are stored as their numbers since 1970."""
    if isinstance(numbers, pa.ExtensionArray):
        numbers = numbers.storage
    ordinals = numbers.fill_null(pd.NaT.value).to_numpy()
    try:
        periods = pd.arrays.PeriodArray(ordinals, dtype=pd.api.types.pandas_dtype(period_type))
        return pa.array(periods.to_timestamp().to_numpy(), from_pandas=True)
    except (TypeError, ValueError) as error:
        raise DataError(f"a column of {period_type} cannot be read as times ({error}).") from None


class PandasIndex:
    """Gives an index the columns that `reset_index` would, unless it only numbers the rows.

    A column in `named` is left as it is stored.
    """

    def __init__(self, schema: pa.Schema, rows: int, named: Collection[str]) -> None:
        metadata: dict[str, Any] = schema.pandas_metadata or {}
        levels, stored = metadata.get("index_columns", []), set(schema.names)
        own_names = {c.get("field_name"): c.get("name") for c in metadata.get("columns", [])}
        unnamed = [(f, match) for f in schema if (match := _UNNAMED.fullmatch(f.name))]
        several = max(len(levels), len(unnamed)) > 1

        self._names: dict[str, str | None] = {}
        for field, match in unnamed:
            if field.name in named:
                continue
            is_copy = own_names.get(field.name) in stored - {field.name}
            if is_copy or (pa.types.is_integer(field.type) and not several):
                self._names[field.name] = None
            else:
                choices = [f"level_{match[1]}"] if several else ["index", "level_0"]
                self._names[field.name] = next((n for n in choices if n not in stored), field.name)

        self._ranges: dict[str, range] = {}
        for level in levels:
            if isinstance(level, dict) and level.get("name") not in {None, *stored}:
                numbers = range(level["start"], level["stop"], level["step"])
                if len(numbers) == rows:  # Else the file is a part of the frame that is described.
                    self._ranges[str(level["name"])] = numbers

    def name_of(self, stored: str) -> str | None:
        """What a stored column is called, or None if it is passed over."""
        return self._names.get(stored, stored)

    def ranges(self, start: int, rows: int) -> dict[str, Column]:
        """Some rows of a named `RangeIndex`, of which only the ends are stored."""
        places = np.arange(start, start + rows)
        return {name: Column.of(r.start + r.step * places) for name, r in self._ranges.items()}
