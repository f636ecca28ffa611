"""Forwards the names that have moved."""
# ruff: noqa: F401

from tfx_sequences._src.tables.portions import PortionScan as Scan
from tfx_sequences._src.tables.portions import exact_sections
from tfx_sequences._src.tables.portions import scan_portion as scan
