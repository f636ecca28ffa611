"""Moved to `columnar.python_values`."""

from tfx_sequences._src.columnar.python_values import narrowed  # noqa: F401
