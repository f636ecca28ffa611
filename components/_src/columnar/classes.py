"""Moved to `columnar.schema`."""

from tfx_sequences._src.columnar.schema import classes_of, single_values  # noqa: F401
