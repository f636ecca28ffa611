"""Forwards the names that have moved."""
# ruff: noqa: F401

from tfx_sequences._src.tables.missing import fill_or_drop_missing as with_empty_cells_settled
