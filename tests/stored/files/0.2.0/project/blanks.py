"""Turns text into inputs, so that a model's numbers show which cells were read as missing."""

import tensorflow as tf


def filter_map_fn(windows):
    features = dict(windows)
    fault, country = features.pop("fault"), features.pop("country")
    features["no_fault"] = tf.cast(fault == "", tf.float32)
    features["leak"] = tf.cast(fault == "Leak", tf.float32)
    features["no_country"] = tf.cast(country[:, -1] == "", tf.float32)
    return features, True
