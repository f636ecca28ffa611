"""Reading a feature as classes."""

import numpy as np
import pyarrow as pa

from tfx_sequences._src.columnar.columns import Column
from tfx_sequences._src.columnar.schema import is_whole
from tfx_sequences._src.errors import DataError
from tfx_sequences._src.options.resample import class_name


def single_values(name: str, column: Column) -> tuple[Column, np.ndarray]:
    """A column with one value a row, and which rows are missing theirs."""
    if (most := column.lengths.max(initial=0)) > 1:
        raise DataError(f"feature {name!r} should have one value, but an example has {most}.")
    filled = column.filled(1, column.kind or "float")
    return filled, filled.is_missing() | (column.lengths == 0)


def classes_of(name: str, column: Column) -> tuple[list[str], np.ndarray]:
    """The classes that occur, and each row's index among them: -1 if it has none."""
    filled, missing = single_values(name, column)
    encoded = filled.values.filter(pa.array(~missing)).dictionary_encode()
    distinct = encoded.dictionary.to_numpy(zero_copy_only=False)
    if filled.kind == "float" and len(wrong := distinct[~is_whole(distinct)]):
        raise DataError(
            f"{name!r} has the value {wrong[0]}, which is no class. "
            "Classes are integers, text or whole floats."
        )
    spelt = [class_name(value) for value in distinct]  # 0.0 and -0.0 share a spelling.
    names = {name: i for i, name in enumerate(dict.fromkeys(spelt))}
    codes = np.full(column.rows, -1, np.int64)
    codes[~missing] = np.array([names[name] for name in spelt])[encoded.indices.to_numpy()]
    return list(names), codes
