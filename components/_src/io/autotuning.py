"""Keeps tf.data's autotuner out of the datasets that this package reads."""

import tensorflow as tf


def without_autotuning(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Turns the autotuner off. `tf.data.AUTOTUNE` then means one call for each core.

    The autotuner's thread sleeps ever longer, up to a minute, and may miss the call to stop. Then
    whoever lets go of the iterator waits until it wakes.
    """
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.with_options(options)
