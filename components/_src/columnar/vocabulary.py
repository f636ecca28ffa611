"""The values of a categorical feature, commonest first, and the numbers that a model gets."""

import base64
import dataclasses
import functools
import json
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from tfx_sequences._src.columnar.columns import TYPES, Column
from tfx_sequences._src.errors import DataError

# The numbers of a category. The vocabulary's values are numbered from `FIRST`.
MISSING, UNSEEN, FIRST = range(3)
OTHER_CLASS = "(other)"  # The built-in classifier's name for all labels that are `UNSEEN`.

_IS_CUT = b"is_cut"
_EMPTY = pa.table({"value": pa.nulls(0), "count": pa.array([], pa.int64())})


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """Distinct int64 or text values, with the number of times that each was found.

    Attributes:
        table: The columns `value` and `count`. They are in order only after `commonest`.
        is_cut: Whether rare values were left out, so that training has had unseen ones too.
    """

    table: pa.Table = dataclasses.field(default_factory=lambda: _EMPTY)
    is_cut: bool = False

    @classmethod
    def of(cls, column: Column) -> "Vocabulary":
        """Counts a column's values, apart from the missing ones."""
        if not len(values := categories_of(column).drop_null()):
            return cls()
        return cls(pa.table(values.value_counts().flatten(), ["value", "count"]))

    @classmethod
    def total(cls, parts: Iterable["Vocabulary"]) -> "Vocabulary":
        filled = [part for part in parts if len(part)]
        if len(filled) < 2:
            return filled[0] if filled else cls()
        together = pa.concat_tables(part.table for part in filled)
        sums = together.group_by("value").aggregate([("count", "sum")])
        table = pa.table({"value": sums["value"], "count": sums["count_sum"]})
        return cls(table, any(part.is_cut for part in filled))

    def commonest(self, most: int) -> "Vocabulary":
        """Sorts the values, the lesser first among equally common ones, and keeps so many."""
        if not len(self):
            return self
        table = self.table.sort_by([("count", "descending"), ("value", "ascending")])
        return Vocabulary(table.slice(0, most), self.is_cut or len(self) > most)

    def __len__(self) -> int:
        return self.table.num_rows

    @functools.cached_property
    def values(self) -> np.ndarray:
        """The values as int64, or as `bytes` objects."""
        return self.table["value"].to_numpy()

    def as_list(self) -> list[Any]:
        """Returns the values as `int` or `str`. Bytes that are not UTF-8 become surrogates."""
        values = self.values.tolist()
        return [v.decode(errors="surrogateescape") if isinstance(v, bytes) else v for v in values]

    def are_unseen(self, column: Column) -> np.ndarray:
        """Marks the column's values that are neither missing nor in the vocabulary."""
        values = categories_of(column)
        known = self.table["value"].combine_chunks().cast(values.type)
        return pc.and_not(values.is_valid(), pc.is_in(values, known)).to_numpy(zero_copy_only=False)

    def stored(self) -> str:
        """Returns a Parquet file in Base64. A million values take a few megabytes that way."""
        table = self.table.replace_schema_metadata({_IS_CUT: json.dumps(self.is_cut)})
        file = pa.BufferOutputStream()
        parquet.write_table(table, file, compression="zstd", use_dictionary=False)
        return base64.b64encode(file.getvalue()).decode()

    @classmethod
    def from_stored(cls, stored: Any) -> "Vocabulary":
        try:
            table = parquet.read_table(pa.BufferReader(base64.b64decode(stored)))
        except (ValueError, OSError):
            raise DataError("a vocabulary in the recipe is damaged. Write it anew.") from None
        return cls(table.replace_schema_metadata(), json.loads(table.schema.metadata[_IS_CUT]))


def categories_of(column: Column) -> pa.Array:
    """Returns a column's values with null for a missing one. Integers that lack some are floats."""
    values = pc.if_else(pa.array(column.is_missing()), None, column.values)
    return values.cast(TYPES["int"], safe=False) if column.kind == "float" else values
