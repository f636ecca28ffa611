"""Moved to `io.parquet`."""

from tfx_sequences._src.io.parquet import in_one_unit  # noqa: F401
