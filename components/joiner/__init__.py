"""The Joiner component."""

from tfx_sequences.joiner._component import Joiner

__all__ = ["Joiner"]
