"""`Recipe.dataset` on packed windows that are too many to be held whole."""

import collections

import numpy as np
import pytest

import tfx_sequences as tfxs
from tests.support import packed
from tests.support.lab import Lab
from tests.support.recipes import arguments, linear, recipe_of, served
from tfx_sequences._src.engine import memory
from tfx_sequences._src.packed import records
from tfx_sequences._src.recipe import dataset, window_files

SEQUENCES, ROWS = 30, 1000
WINDOWS = {"sequence_key": "k", "length": 4, "features": "v", "targets": "v", "horizon": 1}
EACH = ROWS - 4


def rows(sequences=SEQUENCES, count=ROWS, start=0):
    """A value tells its sequence and its time."""
    times = range(start, start + count)
    return [{"k": k, "t": t, "v": float(k * ROWS + t)} for k in range(sequences) for t in times]


@pytest.fixture(scope="module")
def windows(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(records, "_FEWEST_ROWS", 16)
        patch.setattr(memory, "SIZES", memory.Sizes(block=100_000, group=300_000))
        return Lab(tmp_path_factory.mktemp("packed")).window(rows(), **WINDOWS, packed=True)


@pytest.fixture(autouse=True)
def in_many_pools(monkeypatch):
    monkeypatch.setattr(dataset, "MAX_BYTES_IN_MEMORY", 1)
    monkeypatch.setattr(window_files, "POOL_BYTES", 200_000)  # About a tenth of the windows.


def targets(batches):
    return np.concatenate([labels.numpy().ravel() for _, labels in batches]).astype(int).tolist()


def batches_of(*results, size=500, **order):
    return recipe_of(*results).dataset(arguments(*results).train_files, size, **order)


def test_the_first_steps_see_all_sequences_and_all_times(windows):
    assert len(windows.files()) > 5
    sequence, time = np.divmod(targets(batches_of(windows).take(3)), ROWS)
    counts = np.bincount(sequence, minlength=SEQUENCES)
    assert 15 < counts.min() <= counts.max() < 100  # The mean is 50.
    assert np.bincount(time * 4 // ROWS) == pytest.approx([375] * 4, rel=0.25)
    assert np.mean(sequence[1:] == sequence[:-1]) < 0.06
    assert abs(np.corrcoef(time[1:], time[:-1])[0, 1]) < 0.1


def test_the_copies_of_a_few_rare_episodes_are_spread_over_the_whole_epoch(lab, monkeypatch):
    monkeypatch.setattr(records, "_FEWEST_ROWS", 16)
    monkeypatch.setattr(memory, "SIZES", memory.Sizes(block=100_000, group=300_000))
    given = [{**row, "y": int(row["k"] % 10 == 0 and 500 <= row["t"] < 505)} for row in rows()]
    options = {"sequence_key": "k", "length": 4, "features": "v", "label": "y", "horizon": 1}
    balanced = lab.oversample(lab.window(given, **options, packed=True), label="label", ratio=0.5)
    batches = list(batches_of(balanced, size=3000))[:-1]
    assert len(batches) == 14
    for inputs, labels in batches:
        is_rare = labels.numpy().ravel() == 1
        assert 0.25 < is_rare.mean() < 0.42
        assert set(inputs["history"].numpy()[is_rare, 0, 0] // ROWS) == {0, 10, 20}


@pytest.mark.parametrize("count", [2**16, 2**16 + 1])
def test_no_window_is_lost_at_a_size_that_tensorflows_permutation_gets_wrong(lab, count):
    windows = lab.window(rows(1, count + 4), **WINDOWS, packed=True)
    batches = tfxs.data.unpack(packed.records(windows), seed=0)
    found = np.concatenate([batch["future_v"] for batch in batches]).ravel()
    assert sorted(found) == list(range(4, count + 4))


def test_an_epoch_has_each_window_once_in_an_order_that_the_seed_decides(windows):
    batches = batches_of(windows)
    first, second = targets(batches), targets(batches)
    expected = [k * ROWS + t for k in range(SEQUENCES) for t in range(4, ROWS)]
    assert sorted(first) == sorted(second) == sorted(targets(batches_of(windows, shuffle=False)))
    assert sorted(first) == expected
    assert len(batches) == -(-len(expected) // 500)
    assert second != first == targets(batches_of(windows)) != targets(batches_of(windows, seed=1))


@pytest.mark.parametrize("pool", [200_000, 10**9])
def test_endless_batches_are_full_and_resume_where_they_are_told(windows, monkeypatch, pool):
    monkeypatch.setattr(window_files, "POOL_BYTES", pool)
    batches, count = batches_of(windows, endless=True), SEQUENCES * EACH
    assert batches.element_spec[1].shape == [500, 1, 1]
    found = targets(batches.take(130))
    assert len(set(found[:count])) == len(set(found[count : 2 * count])) == count
    assert found[:count] != found[count : 2 * count]
    skip = count + 7777
    assert targets(batches_of(windows, endless=True, skip=skip).take(4)) == found[skip:][:2000]


@pytest.mark.parametrize("shuffle", [True, False])
def test_plain_and_packed_spans_are_read_together(lab, shuffle):
    spans = [
        lab.window(rows(2, 200, start), **WINDOWS, packed=is_packed)
        for start, is_packed in ((0, False), (500, True))
    ]
    found = targets(batches := batches_of(*spans, size=100, shuffle=shuffle))
    assert (len(set(found)), len(found), len(batches)) == (784, 784, 8)
    is_packed = collections.Counter(target % ROWS > 500 for target in found[:100])
    assert 30 < is_packed[True] < 70 if shuffle else not is_packed[True]


def test_a_model_that_is_exported_from_them_serves_plain_raw_windows(lab, tmp_path):
    raw, stretches = (lab.window(rows(2, 30), **WINDOWS, packed=p) for p in (False, True))
    for name, windows in (("plain", raw), ("packed", stretches)):
        recipe = tfxs.Recipe.load(lab.normalize(windows, scope="batch").examples.uri)
        recipe.export(linear(recipe, 1, 1), tmp_path / name)
    found, expected = (served(tmp_path / name, raw, raw) for name in ("packed", "plain"))
    np.testing.assert_array_equal(found["prediction"], expected["prediction"])
