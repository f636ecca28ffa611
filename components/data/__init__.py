"""The components' operations as tf.data transforms, which need neither TFX nor Beam.

Each transform takes a dataset first and returns one. Functions receive elements as in
`Dataset.map`. Tensors, tuples and dicts all work, and static shapes survive.
"""

from tfx_sequences._src.tf_data.examples import from_records, read_examples, unpack, write_examples
from tfx_sequences._src.tf_data.filter import filter_map, filter_values, py_filter_map
from tfx_sequences._src.tf_data.normalize import normalize
from tfx_sequences._src.tf_data.resample import oversample, rebalance
from tfx_sequences._src.tf_data.window import window

__all__ = [
    "filter_map",
    "filter_values",
    "from_records",
    "normalize",
    "oversample",
    "py_filter_map",
    "read_examples",
    "rebalance",
    "unpack",
    "window",
    "write_examples",
]
