"""Forwards the names that have moved."""
# ruff: noqa: F401

from tfx_sequences._src.tables.inference.conversion import ObservedCells as Observed
from tfx_sequences._src.tables.inference.conversion import observe_cells as observed
