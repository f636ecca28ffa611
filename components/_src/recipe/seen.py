"""What a feature's values were like in training, so that prediction can tell what is new."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.columnar.schema import inexact
from tfx_sequences._src.options.window import FUTURE, KNOWN, MASK

_ROUNDINGS_IN_A_CHANGE = 1000  # With fewer, rounding to float32 shows in a feature's changes.


def measured(table: Table, name: str) -> dict[str, Any]:
    """Figures of one block's numbers. That of several blocks is the greatest of theirs."""
    column = table[name]
    if column.kind not in ("int", "float") or not len(values := column.numpy()):
        return {}
    figures: dict[str, Any] = {}
    low, high = values.min(), values.max()
    if not (math.isfinite(low) and math.isfinite(high)):
        figures["most_missing"] = int(missing_in_each(table, name).max())
        if not len(values := values[np.isfinite(values)]):
            return figures
        low, high = values.min(), values.max()
    if column.kind == "int" and max(-int(low), high) > 2**24 and len(changed := inexact(values)):
        figures["-inexact"] = -int(changed.min())
        if (column.width or 0) > 1:
            windows = values.reshape(column.rows, -1)
            changes = np.abs(np.diff(windows)[windows[:, :-1] != 0])  # Padding is 0.
            figures["change"] = float(np.median(changes[changes > 0])) if changes.any() else 0
    return {**figures, "-low": -low.item(), "high": high.item()}


def missing_in_each(table: Table, name: str) -> np.ndarray:
    """For each example, how many of a feature's values are NaN. Padding does not count."""
    column, length = table[name], table[MASK].width
    missing = column.is_missing()
    width = column.width
    if width and length and width % length == 0 and not name.startswith((FUTURE, KNOWN)):
        missing = missing & np.repeat(table[MASK].numpy() != 0, width // length)
    return column.count_in_rows(missing)


def described(figures: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a stored `Feature`, from the figures of all blocks."""
    fields: dict[str, Any] = {"most_missing": figures.get("most_missing", 0)}
    if "high" in figures:
        fields.update(low=-figures["-low"], high=figures["high"])
    if value := -figures.get("-inexact", 0):
        change = figures.get("change") or fields["high"] - fields["low"]
        if 0 < change < _ROUNDINGS_IN_A_CHANGE * np.spacing(np.float32(abs(value))):
            fields["blurred"] = value
    return fields
