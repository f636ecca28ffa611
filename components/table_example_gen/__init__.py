"""The TableExampleGen component."""

from tfx_sequences.table_example_gen._component import TableExampleGen

__all__ = ["TableExampleGen"]
