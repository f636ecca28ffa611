"""Forwards the names that have moved."""
# ruff: noqa: F401

from tfx_sequences._src.tables.readers.arrow import (
    Frame,
    float_columns,
    frame_cells,
    without_outer_blanks,
)
