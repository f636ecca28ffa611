"""The checks that a model must pass before it is exported."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfx_sequences._src.errors import DataError, listed
from tfx_sequences._src.tf_ops.graph import trace

SAMPLE_SIZE = 128
_BATCH_SIZES = (2, 3, 4, 5, 7, 8, 16, 17, 32, 33, 64, 100, SAMPLE_SIZE)
_MOST_VALUES = 10_000  # Of each output.
_MOST_FLIPS = 0.02  # The share of classes or rounded numbers that a rounding error may change.

_RANDOM = (
    "the model gives different predictions each time that it is asked about the same windows. "
    "Make it deterministic when called with training=False: do not call Dropout with "
    "training=True, and return a distribution's parameters instead of a sample."
)
_DEPENDS_ON_BATCH = (
    "the model's prediction for a window depends on the other windows of its batch: it is {} "
    "alone, and {} in a batch of {}. Look for a mean, a softmax or a reshape over axis 0, or a "
    "layer called with training=True. If there is none, set TF_ENABLE_ONEDNN_OPTS=0 for training "
    "and for serving: on Intel processors, TensorFlow 2.16 miscomputes some products of rank 3."
)


def check_weights(model: keras.Model) -> None:
    floats = [weight for weight in model.weights if "float" in weight.dtype]
    if broken := [weight.path for weight in floats if not np.isfinite(weight.numpy()).all()]:
        raise DataError(
            f"the model's weights {listed(broken, 3)} are NaN or infinite, so its training has "
            "failed. Lower the learning rate, or normalise the inputs. After expecting_nan(), the "
            "model and its loss must handle NaN themselves."
        )


def check_predictions(predict: Callable[[Any], Any], sample: Any) -> list[np.ndarray]:
    """Refuses a model unless each window gets the same prediction, in batches of any size.

    Args:
        predict: from a batch to any structure of tensors.
        sample: a batch of windows.

    Returns:
        Those tensors for the sample, each as `[window, values]`.
    """
    model = _TracedModel(predict, sample)
    count = len(tf.nest.flatten(sample)[0])
    indices = np.arange(count)
    first, again = model.predict(indices), model.predict(indices)
    if any(model.differences(*pair).any() for pair in zip(first, again, strict=True)):
        raise DataError(_RANDOM)

    random = np.random.default_rng(0)
    batches = [np.resize(random.permutation(count), size) for size in _BATCH_SIZES]
    chosen, sizes = np.concatenate(batches), np.repeat(_BATCH_SIZES, _BATCH_SIZES)
    one_by_one = model.predict(*indices[:, None])
    for alone, together in zip(one_by_one, model.predict(*batches), strict=True):
        expected = alone[chosen]
        wrong = model.differences(expected, together)
        is_discrete = expected.dtype.kind != "f" or np.array_equal(expected, np.round(expected))
        if wrong.any() and (not is_discrete or wrong.mean() > _MOST_FLIPS):
            at = tuple(np.argwhere(wrong)[0])
            raise DataError(_DEPENDS_ON_BATCH.format(expected[at], together[at], sizes[at[0]]))
    return first


class _TracedModel:
    """Runs a model as it is served: as one graph, for batches of any size."""

    def __init__(self, predict: Callable[[Any], Any], sample: Any) -> None:
        def outputs(batch: Any) -> list[tf.Tensor]:
            size, parts = tf.shape(tf.nest.flatten(batch)[0])[0], tf.nest.flatten(predict(batch))
            return [_by_window(part, size) for part in parts if isinstance(part, tf.Tensor)]

        spec = tf.nest.map_structure(lambda t: tf.TensorSpec([None, *t.shape[1:]], t.dtype), sample)
        self._sample, self._function = sample, trace(outputs, spec)
        types = {out.dtype for op in self._function.graph.get_operations() for out in op.outputs}
        # A GPU multiplies float32 with about the precision of float16.
        self._has_low_precision = bool(
            types & {tf.float16, tf.bfloat16} or tf.config.get_visible_devices("GPU")
        )

    def predict(self, *batches: np.ndarray) -> list[np.ndarray]:
        """Returns each output for these batches of indices into the sample, concatenated."""
        results = [self._predict_batch(chosen) for chosen in batches]
        return [np.concatenate(parts) for parts in zip(*results, strict=True)]

    def _predict_batch(self, chosen: np.ndarray) -> list[np.ndarray]:
        batch = tf.nest.map_structure(lambda part: tf.gather(part, chosen), self._sample)
        try:
            return [output.numpy() for output in self._function(batch)]
        except tf.errors.InvalidArgumentError as error:
            raise DataError(
                f"the model fails on a batch of {len(chosen)} training windows, but must take "
                "batches of any size, and give a row for each window."
            ) from error

    def differences(self, expected: np.ndarray, found: np.ndarray) -> np.ndarray:
        """Marks where two results differ by more than the order of additions explains."""
        if expected.dtype.kind != "f":
            return expected != found
        finite = np.where(np.isfinite(expected), expected, 0)
        rounding = (3e-2 if self._has_low_precision else 1e-5) * np.abs(finite).max(initial=0.1)
        return ~np.isclose(found, expected, 0, rounding + 3e-3 * finite.std(), equal_nan=True)


def _by_window(output: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """Reshapes to `[batch, values]`, and keeps only some of very many values.

    An output without a batch axis is repeated for each window.
    """
    is_constant = output.shape.is_fully_defined()
    values = tf.reshape(output, [1 if is_constant else size, -1])
    values = values[:, :: tf.shape(values)[1] // _MOST_VALUES + 1]
    values = tf.cast(values, tf.float64) if values.dtype.is_floating else values
    return tf.tile(values, [size, 1]) if is_constant else values
