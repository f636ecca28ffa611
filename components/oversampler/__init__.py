"""The Oversampler component."""

from tfx_sequences.oversampler._component import Oversampler

__all__ = ["Oversampler"]
