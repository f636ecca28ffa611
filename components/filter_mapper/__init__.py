"""The FilterMapper component."""

from tfx_sequences.filter_mapper._component import FilterMapper

__all__ = ["FilterMapper"]
