"""Oversampler's class counts, copies and weights."""

import collections
import itertools

import numpy as np
import pytest
import tensorflow as tf
from imblearn import over_sampling, under_sampling

import tfx_sequences as tfxs
from tests.support.lab import NAN, feature, features, serialize
from tfx_sequences import data


def classes(counts):
    labels = [label for label, count in counts.items() for _ in range(count)]
    return [{"i": i, "y": label} for i, label in enumerate(labels)]


def counted(result, name="y", split="train"):
    return collections.Counter(row.get(name, [None])[0] for row in result.rows(split))


def test_the_same_examples_are_copied_under_any_sharding_and_eval_is_untouched(lab):
    rows = classes({0: 10, 1: 3})
    results = [
        lab.oversample(lab.artifact({"train": order, "eval": rows}, shards=shards), label="y")
        for order, shards in ((rows, 1), (rows[::-1], 4))
    ]
    assert counted(results[0]) == {0: 10, 1: 10}
    assert sorted(counted(results[0], "i")[i] for i in (10, 11, 12)) == [3, 3, 4]
    assert counted(results[0], "i") == counted(results[1], "i")
    assert counted(results[0], "i", "eval") == dict.fromkeys(range(13), 1)


def test_the_choice_follows_values_and_seed_and_records_keep_their_bytes(lab):
    rows = classes({0: 30, 1: 20})
    one, other = (
        [b"".join(serialize({k: row[k]}) for k in keys) for row in rows] for keys in ("iy", "yi")
    )
    first, second = (lab.oversample(records, label="y") for records in (one, other))
    assert (set(first.records()), set(second.records())) == (set(one), set(other))
    assert (
        counted(first, "i")
        == counted(second, "i")
        != counted(lab.oversample(one, label="y", seed=1), "i")
    )


@pytest.mark.parametrize(
    ("before", "options", "after"),
    [
        ({0: 100, 1: 2}, {"ratio": 0.285}, {0: 100, 1: 29}),
        ({0: 10, 1: 8}, {"ratio": 0.5}, {0: 10, 1: 8}),
        ({"a": 20, "b": 3, "c": 4}, {"ratio": 0.4, "undersample": True}, {"a": 8, "b": 3, "c": 4}),
        ({0.0: 5, 1.0: 2, 2.0: 1}, {"counts": {0: 2, 1.0: 7}}, {0: 2, 1: 7, 2: 1}),
        ({"a": 2, "b": 1}, {"counts": {"a": 0}}, {"b": 1}),
    ],
)
def test_counts_are_exact_in_an_artifact_and_in_tf_data(lab, before, options, after):
    assert counted(lab.oversample(classes(before), label="y", **options)) == after
    pairs = data.from_records([(row["i"], row["y"]) for row in classes(before)])
    labels = [y for _, y in data.rebalance(pairs, lambda i, y: y, **options).as_numpy_iterator()]
    assert collections.Counter(y.decode() if isinstance(y, bytes) else y for y in labels) == after


@pytest.mark.parametrize(
    ("ratio", "undersample"), itertools.product([1.0, 0.5, 0.25], [False, True])
)
def test_counts_equal_those_of_imbalanced_learn(lab, ratio, undersample):
    rows = classes({0: 48, 1: 5})
    kind = under_sampling.RandomUnderSampler if undersample else over_sampling.RandomOverSampler
    _, theirs = kind(sampling_strategy=ratio).fit_resample(
        np.zeros((53, 1)), [r["y"] for r in rows]
    )
    ours = lab.oversample(rows, label="y", ratio=ratio, undersample=undersample)
    assert counted(ours) == collections.Counter(theirs)


@pytest.mark.parametrize(("no", "yes"), [("no", "yes"), ("False", "TRUE"), (0, 1)])
def test_counts_take_the_words_that_a_table_had_for_one_and_zero(lab, no, yes):
    result = lab.oversample(classes({0: 10, 1: 3}), label="y", counts={no: 4, yes: 7})
    assert counted(result) == {0: 4, 1: 7}


def test_identical_examples_get_their_fair_share(lab):
    rows = [{"i": i % 2, "y": 0} for i in range(100)]
    assert counted(lab.oversample(rows, label="y", counts={0: 10}), "i") == {0: 5, 1: 5}
    halves = lab.oversample([{"n": 0.5}] * 1000, repeats="n").report
    assert 450 < halves["rows_out"]["train"] < 550
    assert halves["dropped"] == {"examples_with_no_repeats": 1000 - halves["rows_out"]["train"]}


def test_examples_without_a_class_pass_through_once(lab):
    result = lab.oversample(classes({0.0: 3, 1.0: 1, None: 2, NAN: 1}), label="y")
    assert [counted(result, "i")[i] for i in range(3, 7)] == [3, 1, 1, 1]
    assert result.report["figures"]["unlabelled"] == 3


def test_weights_undo_the_resampling(lab):
    rows = classes({0: 9, 1: 1})
    result = lab.oversample({"train": rows, "eval": rows}, label="y", weight_feature="w")
    assert counted(result, "w") == {1.0: 9, float(np.float32(1 / 9)): 9}
    assert counted(result, "w", "eval") == {1.0: 10}
    assert (
        lab.oversample([{"n": 2, "w": 3}], repeats="n", weight_feature="w").values("w")
        == [[1.5]] * 2
    )


def test_neither_copies_nor_classes_come_in_runs(lab, monkeypatch):
    from tfx_sequences._src.engine import memory

    monkeypatch.setattr(memory, "SIZES", memory.Sizes(block=5000, group=12_000, shard=12_000))
    result = lab.oversample(classes({0: 2000, 1: 2}), label="y")
    assert len(result.files()) > 8
    for records in result.files():
        labels = [
            tf.train.Example.FromString(r).features.feature["y"].int64_list.value[0]
            for r in records
        ]
        assert 0.4 < np.mean(labels) < 0.6
        assert max(len(list(run)) for _, run in itertools.groupby(labels)) < 20


@pytest.mark.parametrize("weight", [None, "w"])
def test_sequence_examples_pass_through(lab, weight):
    def example(y, step, **more):
        steps = {"x": tf.train.FeatureList(feature=[feature([step]), feature([1.0, 2.0])])}
        lists = tf.train.FeatureLists(feature_list=steps)
        return tf.train.SequenceExample(context=features({"y": y, **more}), feature_lists=lists)

    given = [example(0, 1.0), example(0, 2.0), example(1, 3.0)]
    artifact = lab.artifact(
        [e.SerializeToString() for e in given], payload="FORMAT_TF_SEQUENCE_EXAMPLE"
    )
    result = lab.oversample(artifact, label="y", weight_feature=weight)
    if weight:
        given = [example(0, 1.0, w=1.0), example(0, 2.0, w=1.0), example(1, 3.0, w=0.5)]
    found = [tf.train.SequenceExample.FromString(record) for record in result.records()]
    assert [found.count(e) for e in given] == [1, 1, 2]
    assert (
        result.examples.get_string_custom_property("payload_format") == "FORMAT_TF_SEQUENCE_EXAMPLE"
    )


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (classes({0: 1}), {"label": "x"}, "no feature 'x'.*'i', 'y'"),
        (classes({0: 1}), {"repeats": "x"}, "no feature 'x'"),
        (classes({0: 1}), {"label": "y", "splits": ["test"]}, "no split 'test'.*'train'"),
        (classes({0: 1}), {"label": "y", "counts": {5: 1}}, "no class '5'.*'0'"),
        (classes({0.5: 1}), {"label": "y"}, "0.5, which is no class"),
        ([{"y": [1, 2]}], {"label": "y"}, "should have one value"),
        ([{"n": -1}], {"repeats": "n"}, "the value -1 for 'n'"),
        ([{"n": 1}, {"m": 1}], {"repeats": "n"}, "no value for 'n'"),
        ([{"n": 0}], {"repeats": "n"}, "empty: dropped 1 examples with no repeats"),
        ([{"n": 10**15}], {"repeats": "n"}, "raise max_copies"),
        (classes({0: 9, 1: 1}), {"label": "y", "max_copies": 8}, "class '1'.*raise max_copies"),
        (classes({0: 5}), {"label": "i", "max_classes": 4}, "raise max_classes"),
        ([{"n": 1000}], {"repeats": "n", "max_output_bytes": 999}, "raise max_output_bytes"),
    ],
)
def test_data_that_does_not_fit_is_an_error_that_names_the_cause(lab, rows, options, message):
    with pytest.raises(tfxs.DataError, match=f"^Oversampler: .*{message}"):
        lab.oversample(rows, **options)


def test_a_class_may_be_written_as_a_whole_float(lab):
    result = lab.oversample([{"y": 0}, {"y": 1}], label="y", counts={"1.0": 3})
    assert result.values("y") == [[0], [1], [1], [1]]
