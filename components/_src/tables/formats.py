"""Forwards the names that have moved."""
# ruff: noqa: F401

from tfx_sequences._src.tables.file_formats import format_of, is_marker, tables_among
