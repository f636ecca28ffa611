"""Looks categories up in their vocabularies, inside a TensorFlow graph."""

from typing import Any

import tensorflow as tf

from tfx_sequences._src.columnar.vocabulary import FIRST, MISSING, UNSEEN
from tfx_sequences._src.recipe.stored import StoredRecipe


class CategoryLookup:
    """Numbers the values of a recipe's categorical features.

    Attributes:
        tables: Those that have been used, by vocabulary. An exported model must keep them.
    """

    def __init__(self, recipe: StoredRecipe) -> None:
        self._recipe = recipe
        self.tables: dict[str, Any] = {}

    def __call__(self, vocabulary: str, values: tf.Tensor) -> tf.Tensor:
        """Returns an int64 for each value. Integers that may be missing come as floats."""
        if values.dtype == tf.string:
            is_missing = values == ""
        else:
            is_missing = tf.math.is_nan(tf.cast(values, tf.float32))
            values = tf.cast(tf.where(is_missing, tf.zeros_like(values), values), tf.int64)
        numbers = self._table(vocabulary, values.dtype).lookup(values)
        return tf.where(is_missing, tf.constant(MISSING, tf.int64), numbers)

    def _table(self, name: str, dtype: tf.DType) -> Any:
        if name not in self.tables:
            with tf.init_scope():  # The table must not belong to a traced function.
                keys = tf.constant(self._recipe.vocabulary(name).values.tolist(), dtype)
                numbers = tf.range(FIRST, FIRST + len(keys), dtype=tf.int64)
                content = tf.lookup.KeyValueTensorInitializer(keys, numbers)
                self.tables[name] = tf.lookup.StaticHashTable(content, UNSEEN)
        return self.tables[name]
