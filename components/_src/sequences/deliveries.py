"""Moved to `sequences.ties`."""

from tfx_sequences._src.sequences.ties import ARRIVAL, Arrival, with_delivery  # noqa: F401
