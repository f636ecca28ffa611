"""Forwards the names that have moved."""
# ruff: noqa: F401

from tfx_sequences.pipeline._src.init.sample import TableSample as Rows
