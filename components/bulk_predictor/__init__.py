"""The BulkPredictor component, and the artifact type of its predictions."""

from tfx_sequences.bulk_predictor._component import BulkPredictor, Predictions

__all__ = ["BulkPredictor", "Predictions"]
