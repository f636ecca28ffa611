"""What a model serves once the built-in `run_fn` has trained it."""

import io

import numpy as np
import pandas as pd
import pytest

import tfx_sequences as tfxs
from tests.support.recipes import column, rows, served, whole
from tests.support.training import train


def add_level(windows):
    return {**windows, "future_level": np.digitize(windows["future_v"], [5.5, 7.5])}, True


def test_a_multiclass_model_of_a_future_feature_predicts_with_corrected_probabilities(
    lab, cli, tmp_path
):
    table = "t,v\n" + "".join(f"{t},{t % 9}\n" for t in range(100))
    options = {"length": 2, "horizon": 1, "targets": "v", "split_at": {"eval": 74}}
    windows = lab.filter_map(lab.window(lab.tables(table), **options), add_level)
    balanced = lab.oversample(windows, label="future_level")
    task = {"type": "multiclass", "label": "future_level"}
    model = train(balanced.examples.uri, tmp_path, task, steps=200)

    (tmp_path / "recent.csv").write_text(table)
    found = pd.read_csv(io.StringIO(cli("predict", "recent.csv", "--model", model, "--all")))
    assert found["class"].tolist() == np.digitize((found["window_end"] + 1) % 9, [6, 8]).tolist()
    plain, corrected = (
        found[[f"{prefix}probability_{name}" for name in "012"]].to_numpy()
        for prefix in ("", "corrected_")
    )
    odds = plain * [6, 2, 1]  # The classes' shares before they were balanced.
    np.testing.assert_allclose(corrected, odds / odds.sum(axis=1, keepdims=True), rtol=1e-3)


@pytest.mark.extended
def test_a_forecaster_with_statistics_by_key_serves_what_it_was_trained_to_give(lab, monkeypatch):
    exported, export = [], tfxs.Recipe.export

    def spy(recipe, network, path, outputs):
        exported.extend([recipe, network, outputs])
        export(recipe, network, path, outputs=outputs)

    monkeypatch.setattr(tfxs.Recipe, "export", spy)
    raw = lab.window(rows(), sequence_key="k", length=4, horizon=3, targets="v")
    scaled = lab.normalize(raw, features=["v", "u"], scope="batch", batch_key="k")
    model = train(scaled.examples.uri, lab.root, {"type": "forecast", "target": "v"}, steps=30)

    recipe, network, decode = exported
    levels = {name: np.float32(column(scaled, name)) for name in ("v_center", "v_scale")}
    trained = decode(network(whole(recipe, scaled)[0]), levels)["forecast"]
    assert len(np.unique(levels["v_center"])) == 2
    np.testing.assert_allclose(served(model, raw, like=scaled)["forecast"], trained, rtol=1e-5)
    np.testing.assert_allclose(trained, column(scaled, "v_center").repeat(3, axis=1), atol=30)
