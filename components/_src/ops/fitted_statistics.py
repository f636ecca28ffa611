"""Statistics that were fitted on a whole split, as they are stored and looked up."""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfx_sequences._src.errors import DataError, unknown

FILE_NAME = "statistics.json"
FORMAT_VERSION = 1
_SEPARATOR = "\x1f"


def key_texts(batch: Mapping[str, Any], batch_key: Sequence[str]) -> tf.Tensor:
    """Each example's key as one string. A part that is missing is empty."""
    parts = []
    for name in batch_key:
        if name not in batch:
            raise DataError(unknown("feature", name, batch))
        part = batch[name]
        if part.dtype.is_floating:  # Whole floats are spelt as the integers they stand for.
            part = tf.strings.regex_replace(tf.as_string(part, precision=9), r"\.0*$", "")
        elif part.dtype.is_integer:
            part = tf.as_string(part)
        parts.append(tf.strings.reduce_join(part, axis=1, separator=","))
    return tf.strings.join(parts, _SEPARATOR)


class FittedStatistics(tf.Module):
    """Looks up each example's statistics. Row 0 has the overall ones, for keys not seen."""

    def __init__(self, stored: Mapping[str, Any]) -> None:
        super().__init__(name="fitted_statistics")
        if stored.get("format_version") != FORMAT_VERSION:
            raise DataError(f"{FILE_NAME} is from a newer tfx-sequences. Upgrade to read it.")
        self._batch_key = tuple(stored["batch_key"])
        with tf.init_scope():
            self._statistics = {
                name: tuple(_constant(found[part]) for part in ("center", "scale"))
                for name, found in stored["features"].items()
            }
            keys = [key.encode(errors="surrogateescape") for key in stored["keys"]]
            rows = tf.range(1, len(keys) + 1, dtype=tf.int64)
            initializer = tf.lookup.KeyValueTensorInitializer(tf.constant(keys, tf.string), rows)
            self._rows = tf.lookup.StaticHashTable(initializer, 0) if keys else None

    def lookup(self, batch: Mapping[str, Any]) -> tuple[dict[str, Any], tf.Tensor]:
        """`statistics=` for `normalize_features`, and each example's row."""
        rows = tf.zeros([1], tf.int64)
        if self._rows is not None:
            rows = self._rows.lookup(key_texts(batch, self._batch_key))
        found = {
            name: tuple(tf.gather(part, rows)[:, None] for part in pair)
            for name, pair in self._statistics.items()
        }
        return found, rows


def _constant(values: Sequence[Any]) -> tf.Tensor:
    return tf.constant(list(values), tf.int64 if isinstance(values[0], int) else tf.float64)
