"""Paths that TensorFlow and Beam would misread."""

import re

# What makes a path a pattern to them, and bytes that are not UTF-8.
MISREAD = re.compile(r"[*?[\\\ud800-\udfff]")
