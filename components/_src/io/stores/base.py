"""Moved to `io.remote`."""

from tfx_sequences._src.io.remote import StoreError  # noqa: F401
