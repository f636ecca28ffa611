"""Which devices train."""

import functools
import logging

import tensorflow as tf

from tfx_sequences._src.errors import Error

_logger = logging.getLogger("tfx_sequences")


def choose_strategy(gpus_asked: int) -> tf.distribute.Strategy:
    """Uses every visible GPU, or without one every logical CPU device."""
    gpus = tf.config.list_logical_devices("GPU")
    if len(gpus) < gpus_asked:
        raise Error(
            f"Trainer: {gpus_asked} GPU(s) were asked for, but TensorFlow sees {len(gpus)}. "
            "Use the image's gpu target, and check the node's driver and device plugin."
        )
    devices = [device.name for device in gpus or tf.config.list_logical_devices("CPU")]
    _logger.info("Trainer: training on %s.", ", ".join(devices))
    if not gpus and len(devices) == 1:
        return tf.distribute.get_strategy()
    # Also for a single GPU, since the default strategy does not prefetch batches to the device.
    return _mirrored_on(tuple(devices))


@functools.cache
def _mirrored_on(devices: tuple[str, ...]) -> tf.distribute.Strategy:
    """One strategy for the whole process.

    Each new one numbers its exchanges between devices from the start, and TensorFlow aborts when a
    number comes again with another shape, as it does for a second, different model.
    """
    return tf.distribute.MirroredStrategy(list(devices))
