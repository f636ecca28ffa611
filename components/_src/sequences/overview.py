"""Moved to `sequences.ranges`."""

from tfx_sequences._src.sequences.ranges import Sample, Sequences  # noqa: F401
