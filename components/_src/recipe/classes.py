"""A label's classes, and the columns of a model's output that stand for them."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfx_sequences._src.io.autotuning import without_autotuning
from tfx_sequences._src.recipe.view import View, is_missing

MOST_CLASSES = 10_000
_RECORDS_AT_ONCE = 1024


def label_values(view: View, paths: Sequence[str], most: int) -> list[Any]:
    """The label's distinct values in these files, sorted. Reading stops at more than `most`."""

    @tf.autograph.experimental.do_not_convert
    def distinct(records: tf.Tensor) -> tf.Tensor:
        labels = view.arrangement.answers(view.parsed(records))
        return tf.unique(labels[~is_missing(labels)]).y

    records = tf.data.TFRecordDataset(tf.constant(paths, tf.string), "GZIP")
    found: set[Any] = set()
    for values in without_autotuning(records.batch(_RECORDS_AT_ONCE).map(distinct)):
        found.update(values.numpy().tolist())
        if len(found) > most:
            break
    return sorted(found)


def numbered_classes(values: Sequence[float], columns: int) -> tuple[str, ...]:
    """The class of each of a model's columns, given a numeric label's values. Empty if it has none.

    `dataset` gives the label as it is, so column 3 is class 3, whether training had that class or
    not. A model with just one column for each value, such as 1 to 5, has them in rising order.
    """
    if not values or not all(float(value).is_integer() for value in values):
        return ()
    if values[0] >= 0 and values[-1] < columns:
        return tuple(map(str, range(columns)))
    return tuple(str(int(value)) for value in values) if len(values) == columns else ()
