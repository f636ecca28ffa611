"""Our framing, encoding and decoding, against TensorFlow's and protobuf's."""

import gzip
import itertools
import struct
import tempfile
import zlib
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import message
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.lab import features, parse, plain, serialize, write_records
from tfx_sequences import DataError
from tfx_sequences._src.columnar import decoding, encoding
from tfx_sequences._src.io import tfrecord
from tfx_sequences.beam import Block

more = settings(max_examples=settings.default.max_examples * 6)
records = st.lists(st.binary(max_size=40), max_size=8)
names = st.text(min_size=1, max_size=20).filter(lambda name: name[0] != "\0") | st.just("n" * 200)
kinds = [
    st.integers(-(2**63), 2**63 - 1),
    st.integers(0, 200),
    st.floats(width=32),
    st.text(max_size=150),
]


def ours(path, block_bytes=64, limit=2**28):
    return [r for block in tfrecord.read_records(path, block_bytes, limit) for r in block]


def theirs(path, compression=""):
    return list(tf.compat.v1.io.tf_record_iterator(path, compression))


@given(records, st.sampled_from(["", ".gz"]), st.integers(1, 100))
def test_we_read_what_tensorflow_writes_and_it_reads_ours(written, suffix, block_bytes):
    with tempfile.TemporaryDirectory() as folder:
        write_records(path := f"{folder}/theirs{suffix}", written)
        assert ours(path, block_bytes) == written
        tfrecord.write_records(path := f"{folder}/ours.gz", written)
        assert theirs(path, "GZIP") == written


@given(records, st.integers(1, 100))
def test_we_read_tensorflows_zlib_files(written, block_bytes):
    with tempfile.TemporaryDirectory() as folder:
        with tf.io.TFRecordWriter(path := f"{folder}/file", "ZLIB") as writer:
            for record in written:
                writer.write(record)
        assert ours(path, block_bytes) == written


def test_zlib_streams_may_be_joined_but_not_cut_or_damaged(tmp_path):
    write_records(path := tmp_path / "file", [bytes(1000)])
    stream = zlib.compress(path.read_bytes())
    path.write_bytes(stream * 2)
    assert ours(str(path)) == [bytes(1000)] * 2
    for damaged in (stream[:-1], stream[:10], stream[:-4] + bytes(4), stream + b"more"):
        path.write_bytes(damaged)
        with pytest.raises(DataError, match=r"ZLIB stream is (cut off|damaged)"):
            ours(str(path))


@more
@given(records.filter(len), st.data())
def test_a_damaged_file_is_refused_whenever_tensorflow_refuses_it(written, data):
    with tempfile.TemporaryDirectory() as folder:
        write_records(path := f"{folder}/file", written)
        with open(path, "r+b") as file:
            content = bytearray(file.read())
            at = data.draw(st.integers(0, len(content) - 1))
            content[at : at + data.draw(st.sampled_from([0, 1, 5, 999]))] = data.draw(
                st.binary(max_size=2)
            )
            file.seek(0)
            file.truncate(file.write(content))
        try:
            expected = theirs(path)
        except tf.errors.DataLossError:
            expected = None
        # TensorFlow also takes a file that ends right after a header, or a record, for whole.
        if expected is None or sum(len(record) + 16 for record in expected) != len(content):
            with pytest.raises(DataError, match=path):
                ours(path)
        else:
            assert ours(path) == expected


def test_every_flipped_bit_is_found_and_its_record_named(tmp_path):
    write_records(path := tmp_path / "file", [b"abcd", b"", b"efgh"])
    content = path.read_bytes()
    for at, bit in itertools.product(range(len(content)), range(8)):
        path.write_bytes(content[:at] + bytes([content[at] ^ 1 << bit]) + content[at + 1 :])
        number = 1 + (at >= 20) + (at >= 36)
        with pytest.raises(DataError, match=f"record {number} has a bad checksum"):
            ours(str(path))


def test_a_sound_file_is_verified_in_one_step(tmp_path, monkeypatch):
    """A wrong `_RESTART` would change no result: each record would then be checked singly."""
    monkeypatch.delattr(tfrecord, "_check")
    write_records(path := f"{tmp_path}/file", written := [b"a" * size for size in range(50)])
    assert ours(path) == written


look_alikes = st.sampled_from([tfrecord.header(3), tfrecord.header(255), bytes(7), b"a" * 250])


@more
@given(
    st.lists(st.lists(look_alikes | st.binary(max_size=5), max_size=4).map(b"".join), max_size=12),
    st.integers(1, 2000),
)
def test_records_may_be_short_or_long_and_hold_what_looks_like_a_header(written, block_bytes):
    with tempfile.TemporaryDirectory() as folder:
        write_records(path := f"{folder}/file", written)
        assert ours(path, block_bytes) == written


def test_short_records_are_found_in_one_step(tmp_path):
    """Missing some would change no result: they would then be found singly."""
    write_records(path := tmp_path / "file", written := [bytes(size) for size in range(1, 256)])
    content = path.read_bytes()
    starts, end = tfrecord._short_frames(content, len(content))
    assert [*starts, end] == [0, *itertools.accumulate(len(record) + 16 for record in written)]


def test_a_plain_file_that_begins_as_gzip_does_is_read(tmp_path):
    write_records(path := f"{tmp_path}/file", written := [bytes(0x8B1F)])
    assert ours(path) == written


def test_a_huge_length_is_refused_without_being_read(tmp_path):
    path = tmp_path / "file.gz"
    path.write_bytes(gzip.compress(tfrecord.header(2**62) + b"abc"))
    with pytest.raises(DataError, match="raise max_record_bytes"):
        ours(str(path))
    path.write_bytes(gzip.compress(struct.pack("<QI", 2**64 - 1, 0) + b"abc"))
    with pytest.raises(DataError, match="length of record 1 has a bad checksum"):
        ours(str(path))


@st.composite
def examples(draw):
    columns = draw(st.dictionaries(names, st.sampled_from(kinds), max_size=4))
    optional = {name: st.lists(values, max_size=4) for name, values in columns.items()}
    return draw(st.lists(st.fixed_dictionaries({}, optional=optional), min_size=1, max_size=5))


def present(rows):
    return [{name: values for name, values in row.items() if values} for row in rows]


def exact(rows):
    return [
        {
            k: np.float32(v).tobytes() if isinstance(v[0], float) else plain(v)
            for k, v in row.items()
        }
        for row in rows
    ]


@more
@given(examples())
def test_decoding_and_encoding_agree_with_protobuf(rows):
    serialized = [serialize(row) for row in rows]
    expected = exact(map(parse, serialized))
    assert exact(present(Block.from_records(serialized).to_dicts())) == expected
    assert exact(map(parse, Block.from_dicts(rows).to_records())) == expected


def in_order(row, names):
    """A record with its features in the given order, which protobuf would choose by itself."""
    entries = b"".join(features({name: row[name]}).SerializeToString() for name in names)
    return encoding._header(0x0A, len(entries)) + entries


@more
@given(examples(), st.data())
def test_neither_the_order_of_features_nor_the_chunks_change_what_is_decoded(rows, data):
    records = [in_order(row, data.draw(st.permutations(list(row)))) for row in rows]
    with mock.patch.object(decoding, "_RECORDS_AT_ONCE", data.draw(st.integers(1, 5))):
        found = Block.from_records(records).to_dicts()
    assert exact(present(found)) == exact(map(parse, records))


@pytest.mark.parametrize("beside", [{"a": 9, "b": 9}, {"b": 9}])
def test_of_a_feature_that_is_given_twice_the_last_counts(beside):
    entries = b"".join(features({"a": value}).SerializeToString() for value in (0.5, 2))
    records = [encoding._header(0x0A, len(entries)) + entries, in_order(beside, beside)]
    assert present(Block.from_records(records).to_dicts()) == [{"a": [2]}, parse(records[1])]


@pytest.mark.parametrize("at_once", [1, 2])
def test_a_feature_with_two_types_is_refused_also_if_one_list_is_empty(at_once, monkeypatch):
    monkeypatch.setattr(decoding, "_RECORDS_AT_ONCE", at_once)
    empty = b"\n\x09\n\x07\n\x01a\x12\x02\x12\x00"
    with pytest.raises(DataError, match="'a' has two types, float and int"):
        Block.from_records([serialize({"a": 1}), empty]).to_dicts()


def test_unusual_but_valid_encodings_are_read():
    joined = serialize({"a": 1, "b": 2.0}) + serialize({"a": 3})
    unpacked = b"\n\x0d\n\x0b\n\x01a\x12\x06\x1a\x04\x08\x04\x08\x05"
    block = Block.from_records([joined, unpacked, b""])
    assert present(block.to_dicts()) == [{"a": [3], "b": [2.0]}, {"a": [4, 5]}, {}]


def nested(tag, content):
    return bytes([tag, len(content)]) + content


def by_hand(feature, in_features=b"", in_example=b""):
    entry = nested(0x0A, nested(0x0A, b"a") + nested(0x12, feature))
    return nested(0x0A, entry + in_features) + in_example


SEVEN = nested(0x1A, nested(0x0A, b"\x07"))


@pytest.mark.parametrize("unknown", [b"\x78\x01", nested(0x7A, b"note"), b"\x7d1234"])
def test_unknown_fields_are_passed_over(unknown):
    records = [
        by_hand(SEVEN, in_example=unknown),
        unknown + by_hand(SEVEN),
        by_hand(SEVEN, in_features=unknown),
        by_hand(SEVEN + unknown),
        by_hand(nested(0x1A, SEVEN[2:] + unknown)),
    ]
    for record in records:
        assert Block.from_records([record]).to_dicts() == [parse(record)] == [{"a": [7]}]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (by_hand(nested(0x22, b"\x08\x07")), "'a' has values of an unknown type"),
        (b"\x78\x01", "not a tf.Example: it begins"),
        (by_hand(SEVEN, in_example=b"\x12\x00"), "it is a SequenceExample"),
    ],
)
def test_unknown_fields_that_are_the_data_are_refused(record, message):
    with pytest.raises(DataError, match=message):
        Block.from_records([record]).to_dicts()


@pytest.mark.parametrize("values", [[1, 300], [-1], [0.5], ["x"], ["x", "yz"]], ids=str)
def test_a_damaged_example_is_refused_or_read_as_the_libraries_read_it(values):
    record, refused = serialize({"a": values}), 0
    for at, byte in itertools.product(
        range(len(record)), [0, 1, 0x0A, 0x12, 0x1A, 0x62, 0x80, 0xFF]
    ):
        damaged = record[:at] + bytes([byte]) + record[at + 1 :]
        try:
            (found,) = present(Block.from_records([damaged]).to_dicts())
        except DataError:
            refused += 1
            continue
        try:
            expected = parse(damaged)
        except message.DecodeError:  # TensorFlow's parser is the more lenient inside a list.
            dtype = {0x0A: tf.string, 0x12: tf.float32}.get(damaged[9], tf.int64)
            parsed = tf.io.parse_single_example(damaged, {"a": tf.io.RaggedFeature(dtype)})
            expected = present([{"a": parsed["a"].numpy().tolist()}])[0]
        assert plain(found) == plain(expected), damaged
    assert refused > 60


@pytest.mark.parametrize(
    "record", [serialize({"\0": 1}), serialize({"a": 1}).replace(b"\x1a", b"\0")]
)
def test_a_feature_that_would_go_unseen_is_refused(record):
    with pytest.raises(DataError):
        Block.from_records([record]).to_dicts()
