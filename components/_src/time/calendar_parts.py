"""Moved to `time.zones`."""

from tfx_sequences._src.time.zones import calendar_part  # noqa: F401
