"""Moved to `sequences.order`."""

from tfx_sequences._src.sequences.order import split_by_key  # noqa: F401
