"""Decodes as much of a SequenceExample as resampling needs: its context, and values to hash."""

from collections.abc import Iterable, Sequence

import pyarrow as pa

from tfx_sequences._src.columnar.columns import HIDDEN, Column, Table
from tfx_sequences._src.columnar.encoding import encode
from tfx_sequences._src.columnar.tensors import strings
from tfx_sequences._src.errors import DataError

_LISTS = "##feature_lists##"
_MESSAGE, _FIELDS = "tensorflow.SequenceExample", ["context", "feature_lists"]


def decode(records: Iterable[bytes]) -> Table:
    """Decodes the context as features, and the feature lists as hidden columns."""
    from tfx_bsl.coders import sequence_example_coder

    records = list(records)
    decoder = sequence_example_coder.SequenceExamplesToRecordBatchDecoder(_LISTS)
    try:
        batch = decoder.DecodeBatch(records)
    except RuntimeError as error:
        raise DataError(f"a record is not a SequenceExample ({error}).") from None
    arrays = dict(zip(batch.schema.names, batch.columns, strict=True))
    lists = arrays.pop(_LISTS, pa.array([], pa.struct([])))
    columns = {name: Column.from_lists(array) for name, array in arrays.items()}
    for field, array in zip(lists.type, lists.flatten(), strict=True):
        steps = Column.from_lists(array)
        values = Column.from_lists(steps.values)
        totals = values.offsets[steps.offsets]
        name = f"{HIDDEN}{field.name}"
        columns[name] = Column(values.values, len(records), totals[1:] - totals[:-1])
        columns[name + "/steps"] = Column.of(values.lengths.copy(), len(records), steps.lengths)
    return Table(len(records), columns)


def with_context(records: Sequence[bytes], context: Table) -> list[bytes]:
    """Returns `records` with their context replaced."""
    import tensorflow as tf

    _, (_, lists) = tf.io.decode_proto(strings(records), _MESSAGE, _FIELDS, [tf.string, tf.string])
    # An Example holds its features in the field where a SequenceExample holds its context.
    rest = tf.io.encode_proto(tf.ones([len(records), 1], tf.int32), [lists], _FIELDS[1:], _MESSAGE)
    return list((strings(encode(context)) + rest).numpy())
