"""The BatchNormalizer component."""

from tfx_sequences.batch_normalizer._component import BatchNormalizer

__all__ = ["BatchNormalizer"]
