"""Forwards the names that have moved."""
# ruff: noqa: F401

from tfx_sequences._src.tables.reader import TableSource as Source
from tfx_sequences._src.tables.reader import check_columns, read_cells
from tfx_sequences._src.tables.reader import read_reshaped as read_shaped
from tfx_sequences._src.tables.reader import reshape as shaped
