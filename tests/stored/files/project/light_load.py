"""Keeps windows that end under a light load. It adds, changes and removes features."""

import tensorflow as tf


def filter_map_fn(windows):
    features = dict(windows)
    load = features.pop("Load (%)")[:, -1]
    features["last_load"] = load / 100
    features["flow"] = windows["flow"] * 3.6
    features["alarm_soon"] = tf.reduce_any(features.pop("future_alarm") > 0, axis=1)
    return features, load < 40
