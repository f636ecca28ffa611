"""Forwards the names that have moved."""
# ruff: noqa: F401

from tfx_sequences._src.tables.inference.fitted import FittedReadings as Decisions
