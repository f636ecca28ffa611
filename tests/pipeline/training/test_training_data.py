"""The first pass over the training windows, and the batches that follow it."""

import numpy as np
import pytest
import tensorflow as tf

import tfx_sequences as tfxs
from tests.support.lab import series
from tests.support.training import fn_args
from tfx_sequences._src.recipe.stored import Feature, StoredRecipe
from tfx_sequences.pipeline._src.training import training_data
from tfx_sequences.pipeline._src.training.plan import TrainerOptions
from tfx_sequences.pipeline._src.training.training_data import DataSummary, summarize

FEATURES = {
    "x": Feature(role="static", type="float", width=2),
    "y": Feature(role="answer", type="float", width=1),
    "w": Feature(role="weight", type="float", width=1),
}
ROWS = [{"x": [i / 8, i % 3], "y": [i % 5], "w": [1 + i % 2]} for i in range(30)]


def summary_of(folder, rows, shards=2, names=tuple(FEATURES)):
    """Writes the rows, each record with its features in the order of `names`, and reads them."""

    def encoded(name, values):
        example = tf.train.Example()
        example.features.feature[name].float_list.value.extend(values)
        return example.SerializeToString()

    StoredRecipe(features=FEATURES).write(str(folder))
    (folder / "Split-train").mkdir()
    for shard in range(shards):
        with tf.io.TFRecordWriter(f"{folder}/Split-train/{shard}.gz", "GZIP") as file:
            for row in rows[shard::shards]:
                file.write(b"".join(encoded(name, row[name]) for name in names))
    return summarize(tfxs.Recipe.load(folder).dataset(folder / "Split-train/*", 8))


def test_the_digest_follows_the_values_and_not_the_bytes(tmp_path):
    first, second, *rest = ROWS
    usual = summary_of(tmp_path / "usual", ROWS)
    noisy = {**second, "x": np.nextafter(np.float32(second["x"]), np.float32(0))}
    same = summary_of(tmp_path / "same", [*rest, noisy, first], shards=3, names=sorted(FEATURES))
    assert (usual.windows, usual.digest) == (30, same.digest)
    changes = {
        "input": [first, {**second, "x": [0.12501, 1]}],
        "weight": [first, {**second, "w": [3]}],
        "swapped": [{**first, "y": [1]}, {**second, "y": [0]}],
    }
    for name, rows in changes.items():
        assert summary_of(tmp_path / name, [*rows, *rest]).digest != usual.digest, name


def test_the_first_steps_draw_from_every_sequence(lab):
    rows = [{"k": k, "t": t, "v": float(k)} for k in range(40) for t in range(1500)]
    windows = lab.window(rows, sequence_key="k", length=24, targets="v", horizon=1)
    assert windows.report["rows_out"] == {"train": 59_040}
    uri = windows.examples.uri
    batches = tfxs.Recipe.load(uri).dataset(f"{uri}/Split-train/*", 128, endless=True).take(60)
    assert len({key for inputs, _ in batches for key in np.unique(inputs["history"])}) == 40


@pytest.mark.parametrize("packed", [True, False])
def test_a_sample_shows_the_rarest_class_gap_and_spike_without_overrating_them(
    lab, monkeypatch, packed
):
    values = np.random.default_rng(0).normal(5, 2, 20_000).tolist()
    rows = [{"t": t, "v": v, "spike": 0.0, "y": t % 2 * 10} for t, v in enumerate(values)]
    rows[777]["v"], rows[9000]["spike"], rows[15_000]["y"] = None, 50.0, 3
    options = TrainerOptions(task={"type": "multiclass"}, model={})

    def described(rows, most_values):
        monkeypatch.setattr(training_data, "MOST_VALUES_MEASURED", most_values)
        uri = lab.window(rows, length=8, label="y", packed=packed).examples.uri
        recipe = tfxs.Recipe.load(uri).expecting_nan()
        return training_data.describe(recipe, [f"{uri}/Split-train/*"], options)

    monkeypatch.setattr(training_data, "_SAMPLE_SIZES", (500, 1 << 20, 500))
    whole, sampled = described(rows, 10**9), described(rows, 1)
    assert (sampled.windows, sampled.labels.values) == (19_993, {0, 3, 10})
    assert sampled.labels.std == pytest.approx(whole.labels.std, rel=1e-6)
    found, expected = sampled.inputs["history"], whole.inputs["history"]
    assert found.has_missing.tolist() == expected.has_missing.tolist() == [False, True]
    assert 0.1 < found.std[0] <= expected.std[0] < 0.4
    assert 0 < abs(found.mean[1] - expected.mean[1]) < 0.1
    assert found.std[1] == pytest.approx(expected.std[1], rel=0.05)
    assert described(rows, 1).digest == sampled.digest
    rows[5000]["v"] += 0.5
    assert described(rows, 1).digest != sampled.digest


def test_a_samples_digest_follows_the_normalisation_that_the_trainer_applies(lab, monkeypatch):
    monkeypatch.setattr(training_data, "MOST_VALUES_MEASURED", 1)
    raw = lab.window(
        series([1.0, 5.0, 2.0, 7.0, 3.0]), length=2, targets="v", horizon=1, packed=True
    )
    task, digests = {"type": "forecast", "target": "v"}, set()
    for center in ("mean", "last"):
        arguments = fn_args(lab.normalize(raw, center=center).examples.uri, "", task)
        arguments.train_files = [f"{raw.examples.uri}/Split-train/*"]
        recipe, options = tfxs.Recipe.from_fn_args(arguments), TrainerOptions(task=task, model={})
        digests.add(training_data.describe(recipe, arguments.train_files, options).digest)
    assert len(digests) == 2


def test_a_long_training_skips_less_than_an_epoch():
    summary = DataSummary(windows=1000, digest="", inputs={}, labels=None)
    assert [summary.windows_to_skip(used) for used in (2500, 10**9 + 7)] == [2500, 7]
