"""Numbers in a narrower type. NumPy would wrap them round, or make them infinite."""

from typing import Any

import numpy as np

from tfx_sequences._src.errors import DataError


def narrowed(subject: str, values: np.ndarray, dtype: Any) -> np.ndarray:
    """Integers as another type of integer, or floats as another type of float."""
    if np.can_cast(values.dtype, dtype):
        return values.astype(dtype, copy=False)
    with np.errstate(over="ignore"):
        result = values.astype(dtype)
    if values.dtype.kind == "f":
        beyond = np.isinf(result) & np.isfinite(values)
    else:
        beyond = (result.astype(values.dtype) != values) | ((result < 0) != (values < 0))
    if beyond.any():
        raise DataError(f"{subject} has {values[beyond][0]}, which is beyond {result.dtype}.")
    return result
