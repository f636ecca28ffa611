"""Decodes what the fast decoder cannot, lists of text and unusual encodings, with TensorFlow."""

import contextlib

import numpy as np
import tensorflow as tf
from google.protobuf import message

from tfx_sequences._src.columnar.buffer import Buffer
from tfx_sequences._src.columnar.columns import Column
from tfx_sequences._src.columnar.tensors import strings
from tfx_sequences._src.errors import DataError


def parse_texts(records: Buffer, names: list[str]) -> dict[str, Column]:
    """Parses features that are lists of text. Returns no columns if a record is malformed."""
    spec = dict.fromkeys(names, tf.io.RaggedFeature(tf.string))
    try:
        parsed = tf.io.parse_example(strings(list(records)), spec)
    except tf.errors.InvalidArgumentError:
        return {}
    return {
        name: Column.of(texts.values.numpy(), len(records), np.diff(texts.row_splits.numpy()))
        for name, texts in parsed.items()
    }


def _check_nothing_is_lost(record: bytes, known: tf.train.Example) -> None:
    """Refuses a record whose unknown fields seem to hold its data. Others are ignored."""
    with contextlib.suppress(message.DecodeError, UnicodeDecodeError):
        if tf.train.SequenceExample.FromString(record).HasField("feature_lists"):
            raise DataError("a record is not a tf.Example: it is a SequenceExample.")
    whole = tf.train.Example.FromString(record).features
    for name, feature in known.features.feature.items():
        has_values = any(values.value for _, values in feature.ListFields())
        if not has_values and feature.ByteSize() != whole.feature[name].ByteSize():
            raise DataError(
                f"a record is not a tf.Example: {name!r} has values of an unknown type."
            )
    # Some versions of protobuf set a whole feature aside if it has a field beside name and value.
    whole.ClearField("feature")
    if tf.train.BytesList.FromString(whole.SerializeToString()).value:
        raise DataError("a record is not a tf.Example: a feature is malformed.")
    if not known.features.feature:
        raise DataError(f"a record is not a tf.Example: it begins {record[:20]!r}.")


def rewritten(record: bytes) -> bytes:
    """Serialises a record anew. Protobuf allows unusual encodings, such as two examples joined."""
    try:
        example = tf.train.Example.FromString(record)
    except (message.DecodeError, UnicodeDecodeError):
        raise DataError(f"a record is not a tf.Example: it begins {record[:20]!r}.") from None
    size = example.ByteSize()
    for part in (example, *example.features.feature.values()):  # Protobuf 3 skips a map's values.
        part.DiscardUnknownFields()
    if example.ByteSize() != size:
        _check_nothing_is_lost(record, example)
    # A new message, since some versions of protobuf keep both of two features with one name.
    features = tf.train.Features(feature=dict(example.features.feature))
    return tf.train.Example(features=features).SerializeToString()
