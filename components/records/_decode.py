"""Serialised tf.Examples as tables."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from google.protobuf import message

from tfx_sequences._errors import DataError
from tfx_sequences.records._columns import HIDDEN, Column, Table, two_types
from tfx_sequences.records._wire import find_features

DTYPES = {"int": tf.int64, "float": tf.float32, "text": tf.string}


def decode(records: Sequence[bytes]) -> Table:
    found = find_features(records)
    if found is None:
        records = [_rewritten(record) for record in records]
        found = find_features(records)
    if found is None:
        raise DataError("a record is not a tf.Example: a feature is malformed.")
    kinds: dict[str, str | None] = {}
    for name, kind in sorted(found, key=str):
        if not name or name.startswith(HIDDEN):
            raise DataError(f"{name!r} cannot be the name of a feature.")
        if kind and kinds.get(name):
            raise two_types(name, kind, kinds[name])
        kinds[name] = kind or kinds.get(name)

    spec = {name: tf.io.RaggedFeature(DTYPES[kind]) for name, kind in kinds.items() if kind}
    try:
        parsed = tf.io.parse_example(strings(records), spec) if spec else {}
    except tf.errors.InvalidArgumentError as error:
        reason = error.message.encode("ascii", "replace").decode()[-200:]
        raise DataError(f"a record is not a tf.Example ({reason!r}).") from None
    columns = {name: Column.missing(len(records)) for name in kinds}
    for name, ragged in parsed.items():
        lengths = np.diff(ragged.row_splits.numpy())
        columns[name] = Column.of(ragged.values.numpy(), len(records), lengths)
    return Table(len(records), columns)


def strings(records: Sequence[bytes]) -> tf.Tensor:
    """Records as a tensor. Going through an object array spares TensorFlow a look at each."""
    array = np.empty(len(records), object)
    array[:] = records
    return tf.constant(array, tf.string)


def _rewritten(record: bytes) -> bytes:
    """A record in the usual layout: protobuf allows others, such as two examples joined."""
    try:
        example = tf.train.Example.FromString(record)
    except (message.DecodeError, UnicodeDecodeError):
        raise DataError(f"a record is not a tf.Example: it begins {record[:20]!r}.") from None
    size = example.ByteSize()
    example.DiscardUnknownFields()
    if example.ByteSize() != size:
        raise DataError(
            "a record is not a tf.Example: it has other fields, as a SequenceExample has."
        )
    return example.SerializeToString()
