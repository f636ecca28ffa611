"""The tasks: for each, the model's head, the metrics, the baseline and the charts."""
