"""Forwards the names that have moved."""
# ruff: noqa: F401

from tfx_sequences._src.tables.inference.repeated_hours import InferredHours as Inferred
from tfx_sequences._src.tables.inference.repeated_hours import NearClockChange as Nearby
from tfx_sequences._src.tables.inference.repeated_hours import infer, unclear_error
