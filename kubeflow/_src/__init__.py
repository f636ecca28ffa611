"""The work behind `tfx_sequences.kubeflow`. Nothing in here is public."""
