"""Moved to `io.examples_folder`."""

from tfx_sequences._src.io.examples_folder import shard_name  # noqa: F401
