"""Forwards the names that have moved."""
# ruff: noqa: F401

from tfx_sequences._src.tables.readers.text import Section
