"""Moved to `io.globs`."""

from tfx_sequences._src.io.globs import MISREAD  # noqa: F401
