"""What each feature's values were like in training: their range, gaps and precision."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tfx_sequences._src.columnar.columns import Column, Table
from tfx_sequences._src.columnar.schema import inexact, is_inexact
from tfx_sequences._src.errors import DataError
from tfx_sequences._src.options.window import FUTURE, KNOWN, MASK
from tfx_sequences._src.recipe.stored import Feature

_ROUNDINGS_IN_A_CHANGE = 1000  # With fewer, rounding to float32 shows in a feature's changes.


def measured(table: Table, name: str) -> dict[str, Any]:
    """Computes the statistics of a feature in one block.

    Blocks are combined by taking the maximum, so a minimum is stored negated, as `-low`.
    """
    column = table[name]
    if column.kind is None or not len(column.values):
        return {}
    if column.kind == "text":
        return {"most_missing": int(missing_in_each(table, name).max())}
    values = column.numpy()
    # A single value is constant, and among examples of several widths one may be.
    has_constant = (column.width or 1) == 1 or constant_in_each(column).any()
    statistics: dict[str, Any] = {"has_constant": int(has_constant)}
    low, high = values.min(), values.max()
    if not (math.isfinite(low) and math.isfinite(high)):
        statistics["most_missing"] = int(missing_in_each(table, name).max())
        if not len(values := values[np.isfinite(values)]):
            return statistics
        low, high = values.min(), values.max()
    if column.kind == "int" and max(-int(low), high) > 2**24 and len(changed := inexact(values)):
        statistics["-inexact"] = -int(changed.min())
    return {**statistics, "-low": -low.item(), "high": high.item()}


def count_changes(table: Table, name: str) -> dict[int, int]:
    """Counts the changes to and from integers that float32 would round, by their magnitude.

    Magnitude m stands for at least 2^m times `_ROUNDINGS_IN_A_CHANGE`, and less than twice that.
    """
    if table[name].kind != "int" or (table[name].width or 0) < 2:
        return {}
    windows = table[name].numpy().reshape(table.rows, -1)
    is_rounded = is_inexact(windows)
    counts = (is_rounded[:, 1:] | is_rounded[:, :-1]) & (windows[:, :-1] != 0)  # Padding is 0.
    changes = np.abs(np.diff(windows)[counts].astype(np.float64))
    _, exponents = np.frexp(changes[changes > 0] / _ROUNDINGS_IN_A_CHANGE)
    magnitudes, found = np.unique(exponents - 1, return_counts=True)
    return dict(zip(magnitudes.tolist(), found.tolist(), strict=True))


def missing_in_each(table: Table, name: str) -> np.ndarray:
    """Counts a feature's NaNs or empty texts in each example, apart from its padding."""
    return count_in_each(table, name, table[name].is_missing())


def count_in_each(table: Table, name: str, marked: np.ndarray) -> np.ndarray:
    """Counts a feature's marked values in each example, apart from its padding."""
    width, length = table[name].width, table[MASK].width
    if width and length and width % length == 0 and not name.startswith((FUTURE, KNOWN)):
        marked = marked & np.repeat(table[MASK].numpy() != 0, width // length)
    return table[name].count_in_rows(marked)


def constant_in_each(column: Column) -> np.ndarray:
    """Marks the examples whose values are all equal, in a column of one width. NaN equals none."""
    values = column.numpy().reshape(column.rows, -1)
    constant = values[:, 0] == values[:, -1]  # This rules out most examples quickly.
    rows = np.flatnonzero(constant)
    constant[rows] = (values[rows] == values[rows, :1]).all(axis=1)
    return constant


def described(statistics: Mapping[str, Any], changes: Mapping[int, int]) -> dict[str, Any]:
    """Converts the combined statistics of all blocks into the fields of a recipe's `Feature`."""
    fields: dict[str, Any] = {"most_missing": statistics.get("most_missing", 0)}
    if "has_constant" in statistics:
        fields["has_constant"] = bool(statistics["has_constant"])
    if "high" in statistics:
        fields.update(low=-statistics["-low"], high=statistics["high"])
    if value := -statistics.get("-inexact", 0):
        change = fields["high"] - fields["low"]
        if magnitudes := sorted(changes):
            so_far = np.cumsum([changes[magnitude] for magnitude in magnitudes])
            median = magnitudes[np.searchsorted(so_far, so_far[-1] / 2)]
            change = _ROUNDINGS_IN_A_CHANGE * 2.0**median
        if 0 < change < _ROUNDINGS_IN_A_CHANGE * np.spacing(np.float32(abs(value))):
            fields["blurred"] = value
    return fields


def check_exact(features: Mapping[str, Feature], names: Iterable[str]) -> None:
    """Refuses a feature whose changes would be lost in float32, such as epoch seconds."""
    for name in names:
        if name in features and (value := features[name].blurred):
            raise DataError(
                f"feature {name!r} is too large for the model, which takes float32: {value} would "
                f"arrive as {int(np.float32(value))}. Leave it out of SequenceWindower's features, "
                "or subtract a fixed number from it with FilterMapper. For a time, "
                "SequenceWindower's calendar gives the hour and the day."
            )
