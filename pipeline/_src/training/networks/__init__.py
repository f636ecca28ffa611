"""Keras networks, a file each. Each ends in a plain layer, to which a task gives meaning."""

from tfx_sequences.pipeline._src.training.networks import conv, dense, linear

BUILDERS = {"dense": dense.build, "linear": linear.build, "conv": conv.build}
