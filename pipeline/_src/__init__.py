"""The work behind `tfx_sequences.pipeline` and the command line. Nothing in here is public."""
