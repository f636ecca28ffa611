"""Keeps windows that end at a price under 2.8, and adds a history and a static feature."""

import tensorflow as tf


def filter_map_fn(windows):
    price = tf.where(tf.math.is_nan(windows["price"]), 2.5, windows["price"])
    added = {"price": price, "units": windows["amount"] / price, "last_price": price[:, -1]}
    return {**windows, **added}, price[:, -1] < 2.8
