"""The SequenceWindower component."""

from tfx_sequences.sequence_windower._component import SequenceWindower

__all__ = ["SequenceWindower"]
