"""Forwards the names that have moved."""
# ruff: noqa: F401

from tfx_sequences._src.tables.inference.conversion import ConvertedRows as Converted
from tfx_sequences._src.tables.inference.conversion import convert
