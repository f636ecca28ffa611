"""What is worked out without TensorFlow is what TensorFlow works out."""

import numpy as np
import pyarrow as pa
import tensorflow as tf
from hypothesis import example, given
from hypothesis import strategies as st

from tfx_sequences._src.columnar import hashing
from tfx_sequences._src.tf_ops.window import is_float_gap, positions_in_runs


@given(st.lists(st.text().map(str.encode) | st.binary(), min_size=1, max_size=4))
@example([b"", "é".encode() * 40, b"x" * 300])
@example([b"a", b"a\0b"])
@example([b"\xff"])
def test_text_hashes_as_in_tensorflow(texts):
    expected = tf.fingerprint(texts).numpy().view("<u8")[:, 0]
    assert hashing._fingerprints(pa.array(texts, pa.large_binary())).tolist() == expected.tolist()


@given(st.lists(st.booleans(), max_size=20), st.integers(0, 5))
def test_arrays_and_tensors_have_the_same_places_in_runs(starts, before):
    of_tensors = positions_in_runs(tf.constant(starts, tf.bool), before)
    assert positions_in_runs(np.array(starts, bool), before).tolist() == of_tensors.numpy().tolist()


@given(st.lists(st.floats(width=32), min_size=2, max_size=20), st.floats(1e-6, 1e6))
@example([0.1, 0.2, 0.3, 0.5], 0.1)
def test_arrays_and_tensors_have_the_same_gaps(times, max_gap):
    times = np.sort(np.array(times, np.float32)).astype(np.float64)
    of_tensors = is_float_gap(tf.constant(times[:-1]), tf.constant(times[1:]), max_gap)
    assert is_float_gap(times[:-1], times[1:], max_gap).tolist() == of_tensors.numpy().tolist()
