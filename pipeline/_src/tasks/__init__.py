"""The tasks that a model can be given, a file each. `base` has the contract that they keep.

`options` and `registry` are imported with every config, so they must not import TensorFlow.
"""
