"""Moved to `io.remote`."""

from tfx_sequences._src.io.remote import MINIO_ACCESS_KEY, MINIO_ENDPOINT, MINIO_SECRET_KEY  # noqa: F401
