"""Transform's outputs, as a network and its loss take them."""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.recipe.roles import Roles
from tfx_sequences.pipeline._src.tasks.base import Head

_ANSWERS_PER_BATCH = 4096
_SHUFFLE_BUFFER = 20_000


def input_names(spec: Mapping[str, Any], roles: Roles) -> list[str]:
    """Which of Transform's outputs go into the network: all that the loss does not need."""
    for name in roles.needed_by_loss:
        if name not in spec:
            raise DataError(f"preprocessing_fn should pass {name!r} through unchanged.")
    names = sorted(spec.keys() - roles.needed_by_loss)
    for name in names:
        if not isinstance(spec[name], tf.io.FixedLenFeature) or spec[name].dtype == tf.string:
            raise DataError(f"preprocessing_fn should give dense numbers, which {name!r} is not.")
    return names


def network_inputs(transformed: Mapping[str, tf.Tensor], names: Sequence[str]) -> tf.Tensor:
    """Those outputs side by side, in training and in serving alike."""
    parts = [tf.cast(transformed[name], tf.float32) for name in names]
    return tf.concat([tf.reshape(p, [-1, p.shape[1:].num_elements()]) for p in parts], axis=1)


class TrainingData:
    """The transformed training windows in the files that match `patterns`."""

    def __init__(
        self, patterns: Sequence[str], spec: Mapping[str, Any], roles: Roles, seed: int
    ) -> None:
        self._input_names = input_names(spec, roles)
        self._spec, self._roles, self._seed = spec, roles, seed
        paths = sorted(path for pattern in patterns for path in tf.io.gfile.glob(pattern))
        files = tf.data.Dataset.from_tensor_slices(paths).shuffle(len(paths), seed)
        self._records = files.interleave(
            lambda path: tf.data.TFRecordDataset(path, "GZIP"), cycle_length=16
        )

    def answers(self) -> tf.data.Dataset:
        """One pass over the answers, in `[batch, n]` batches."""

        def parse(records: tf.Tensor) -> tf.Tensor:
            return self._answers_in(tf.io.parse_example(records, self._spec))

        return self._records.batch(_ANSWERS_PER_BATCH).map(parse)

    def batches(self, head: Head, batch_size: int) -> tf.data.Dataset:
        """Endless shuffled batches of inputs, encoded answers, and weights if there are any."""

        def parse(records: tf.Tensor) -> tuple[tf.Tensor, ...]:
            batch = tf.io.parse_example(records, self._spec)
            inputs = network_inputs(batch, self._input_names)
            answers = head.encode(self._answers_in(batch))
            if self._roles.weight:
                return inputs, answers, tf.reshape(batch[self._roles.weight], [-1])
            return inputs, answers

        records = self._records.shuffle(_SHUFFLE_BUFFER, self._seed).repeat()
        batches = records.batch(batch_size, drop_remainder=True)
        return batches.map(parse, tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)

    def _answers_in(self, batch: Mapping[str, tf.Tensor]) -> tf.Tensor:
        answers = batch[self._roles.answer]
        return answers if answers.shape.rank == 2 else answers[:, None]
