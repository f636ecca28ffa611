"""TensorFlow ops that components, tf.data, a `preprocessing_fn` and a model can all call."""

from tfx_sequences._src.tf_ops.features import normalize_features
from tfx_sequences._src.tf_ops.normalize import Normalized, denormalize, normalize

__all__ = ["Normalized", "denormalize", "normalize", "normalize_features"]
