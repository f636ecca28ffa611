"""The Regridder component."""

from tfx_sequences.regridder._component import Regridder

__all__ = ["Regridder"]
