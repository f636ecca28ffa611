"""Moved to `sequences.runs`."""

from tfx_sequences._src.sequences.runs import has_any, values_around  # noqa: F401
