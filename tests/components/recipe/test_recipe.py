"""The recipe: what it records, and the datasets and models that it makes."""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
import tensorflow_transform as tft

import tfx_sequences as tfxs
from tests.support.lab import feature, features
from tests.support.recipes import (
    EXAMPLES,
    LABELLED,
    arguments,
    column,
    linear,
    recipe_of,
    rows,
    served,
    whole,
)
from tests.support.transform import past_transform
from tfx_sequences._src.recipe import dataset as recipe_dataset

FORECAST = {"sequence_key": "k", "length": 4, "targets": ["v", "u"], "horizon": 2}


def roles(result):
    return {name: feature.role for name, feature in recipe_of(result).features.items()}


def add_label_and_inputs(features):
    added = {
        "rises": features["future_v"][:, :1] > features["v"][:, -1:],
        "double": features["v"] * 2,
        "level": features["v"][:, -1:],
    }
    return {**features, **added}, True


def halve(features):
    return {**features, "v": features["v"] / 2}, True


def test_each_step_is_recorded_with_its_options_and_what_it_fitted(lab):
    table = lab.tables(pd.DataFrame(rows()).to_csv(index=False))
    windows = lab.window(table, **LABELLED, static_features="t", split_at={"eval": 25})
    scaled = lab.normalize(windows, scope="batch")
    balanced = lab.oversample(scaled, label="label", weight_feature="w")
    recipe = tfxs.Recipe.load(balanced.examples.uri)
    reader, windower, normalizer, _ = recipe.steps
    assert (reader.learnt["types"]["v"], windower.options["length"]) == ("float", 4)
    fitted = json.loads(Path(scaled.report_artifact.uri, "statistics.json").read_text())
    assert normalizer.learnt["statistics"] == fitted
    assert recipe.class_counts == balanced.report["figures"]["classes"]["train"]
    assert {name: (f.role, f.type, f.width) for name, f in recipe.features.items()} == {
        "k": ("key", "text", 1),
        "window_start": ("time", "int", 1),
        "window_end": ("time", "int", 1),
        "v": ("history", "float", 4),
        "u": ("history", "int", 4),
        "t": ("static", "int", 1),
        "label": ("answer", "int", 1),
        "v_center": ("statistic", "float", 1),
        "v_scale": ("statistic", "float", 1),
        "w": ("weight", "float", 1),
    }
    inputs, labels, weights = whole(recipe, balanced)
    np.testing.assert_array_equal(inputs["history"][..., 1], column(balanced, "u"))
    np.testing.assert_array_equal(inputs["static"], column(balanced, "t"))
    np.testing.assert_array_equal(labels, column(balanced, "label"))
    np.testing.assert_array_equal(weights, column(balanced, "w")[:, 0])


def test_roles_do_not_come_from_names(lab):
    data = [{"t": t, "v": 1.0, "future_price": 2.0, "known_x": 3.0} for t in range(9)]
    found = roles(lab.window(data, length=2, targets="v", horizon=1, known_future="known_x"))
    assert [found[name] for name in ("future_price", "known_x", "known_known_x", "future_v")] == [
        *("history", "history", "known", "answer")
    ]


def test_what_a_filter_makes_of_the_targets_is_never_an_input(lab):
    filtered = lab.filter_map(lab.window(rows(), **FORECAST), add_label_and_inputs)
    found, recipe = roles(filtered), recipe_of(filtered)
    assert [found[name] for name in ("rises", "double", "level")] == [
        "ignored",
        "history",
        "static",
    ]
    assert recipe.channels["answers"] == ["future_v", "future_u"]
    assert recipe.with_roles({"rises": "answer"}).channels["answers"] == ["rises"]
    assert "def add_label_and_inputs" in recipe.steps[-1].code.source


@pytest.mark.parametrize("held", [True, False])
def test_an_epoch_has_every_window_once_mixed_anew(lab, tiny_blocks, monkeypatch, held):
    monkeypatch.setattr(recipe_dataset, "MAX_BYTES_IN_MEMORY", 10**9 if held else 1)
    data = [{"k": k, "t": t, "v": 100 * k + t} for k in range(10) for t in range(21)]
    windows = lab.window(data, sequence_key="k", length=1, targets="v", horizon=1)
    files = arguments(windows).train_files
    assert len(windows.files()) > 10

    def epoch(dataset):
        return [int(value) for _, labels in dataset for value in labels.numpy().ravel()]

    dataset = recipe_of(windows).dataset(files, 30)
    first, second = epoch(dataset), epoch(dataset)
    assert len(dataset) == 7
    assert dataset.options().autotune.enabled is False  # Or each epoch may end in a long wait.
    assert sorted(first) == sorted(second) == [row["v"] for row in data if row["t"]]
    assert first != second
    assert len({value // 100 for value in first[:60]}) == 10
    assert epoch(recipe_of(windows).dataset(files, 30)) == first
    endless = [recipe_of(windows).dataset(files, 30, endless=True, skip=n) for n in (0, 240)]
    assert epoch(endless[0].skip(8).take(3)) == epoch(endless[1].take(3))


def test_the_trainer_module_serves_on_raw_windows_what_it_gave_on_normalised_ones(
    lab, tmp_path, monkeypatch
):
    models, export = [], tfxs.Recipe.export
    monkeypatch.setattr(tfxs.Recipe, "export", lambda *a: models.append(a[1]) or export(*a))
    data = rows()
    data[12]["v"] = float("nan")  # It must not spoil the weights.
    raw = lab.window(data, **LABELLED, short="pad", static_features="t", known_future="v")
    balanced = lab.oversample(lab.normalize(raw, features=["v", "u"]), label="label")
    run_fn = runpy.run_path(EXAMPLES / "trainer.py")["run_fn"]
    run_fn(arguments(balanced, serving_model_dir=str(tmp_path / "model")))

    expected = models[0](whole(recipe_of(balanced), balanced)[0]).numpy()
    outputs = served(tmp_path / "model", raw, balanced)
    np.testing.assert_allclose(outputs["prediction"], expected, rtol=1e-5, equal_nan=False)
    odds = expected / (1 - expected) * (10 / 42)
    np.testing.assert_allclose(outputs["corrected_prediction"], odds / (1 + odds), rtol=1e-4)
    assert tfxs.Recipe.load(tmp_path / "model").features == recipe_of(balanced).features


def test_a_forecast_is_served_in_real_units_past_two_normalizers(lab, tmp_path):
    raw = lab.window(rows(), **FORECAST, features=["v", "u", "y"], known_future="y")
    scaled = lab.normalize(raw, center="last")
    scaled = lab.normalize(scaled, features=["u", "y"], scope="batch", batch_key="k")
    scaled = lab.filter_map(scaled, drop_some_normalized)
    recipe = recipe_of(scaled).with_roles({"v_scale": "static"})
    inputs, labels = whole(recipe, scaled)
    assert {name: tensor.shape[1:] for name, tensor in inputs.items()} == {
        "history": (4, 3),
        "known": (2, 1),
        "static": (1,),
    }
    np.testing.assert_array_equal(labels[..., 1], np.float32(column(scaled, "future_u")))
    model = linear(recipe, 2, 2)
    recipe.export(model, tmp_path / "model")
    prediction = served(tmp_path / "model", raw, scaled)["prediction"]
    for place, name in enumerate("vu"):
        center, scale = column(scaled, f"{name}_center"), column(scaled, f"{name}_scale")
        expected = model(inputs).numpy()[..., place] * scale + center
        np.testing.assert_allclose(prediction[..., place], expected, rtol=1e-4, atol=1e-4)


def drop_some_normalized(features):
    return features, features["v"][:, 0] > 0


def test_text_classes_are_numbered_and_corrected(lab, tmp_path):
    data = [{**row, "y": "abc"[max(row["t"] % 5 - 2, 0)]} for row in rows()]
    raw = lab.window(data, **LABELLED)
    balanced = lab.oversample(raw, label="label")
    recipe = recipe_of(balanced)
    inputs, labels = whole(recipe, balanced)
    assert [recipe.classes[number] for number in labels[:, 0]] == [*column(balanced, "label")[:, 0]]
    model = linear(recipe, 3, activation="softmax")
    model.set_weights([weights / 100 for weights in model.get_weights()])
    recipe.export(model, tmp_path / "model")
    shifted = model(inputs).numpy() * np.unique(column(raw, "label"), return_counts=True)[1]
    corrected = served(tmp_path / "model", raw, balanced)["corrected_prediction"]
    np.testing.assert_allclose(corrected, shifted / shifted.sum(axis=1, keepdims=True), rtol=1e-4)
    assert tfxs.Recipe.load(tmp_path / "model").classes == ("a", "b", "c")


def test_a_class_that_training_lacks_is_an_error_unless_allowed(lab):
    data = [{**row, "y": "ab"[row["t"] % 2] if row["t"] < 29 else "new"} for row in rows()]
    windows = lab.window(data, **LABELLED, split_at={"eval": 20})
    recipe, files = recipe_of(windows), f"{windows.examples.uri}/Split-eval/*"
    with pytest.raises(Exception, match="that no training window has"):
        list(recipe.dataset(files, 100))
    ((_, labels),) = recipe.dataset(files, 100, shuffle=False, allow_unseen=True)
    numbers = {"a": 0, "b": 1, "new": -1}
    expected = [numbers[row["label"][0]] for row in windows.rows("eval")]
    assert labels[:, 0].numpy().tolist() == expected
    assert expected.count(-1) == 2


def test_targets_come_in_the_order_in_which_their_roles_are_named(lab):
    windows = lab.window(
        rows(), sequence_key="k", order_by="t", length=3, horizon=2, targets=["u", "v"]
    )
    recipe = recipe_of(windows).with_roles({"future_v": "answer", "future_u": "answer"})
    expected = np.stack([column(windows, "future_v"), column(windows, "future_u")], axis=-1)
    np.testing.assert_array_equal(whole(recipe, windows)[1], expected.astype(np.float32))


def test_epoch_seconds_are_an_error_only_where_a_transform_leaves_them(lab, tmp_path):
    def preprocessing_fn(inputs):
        return {"u": inputs["u"] % 3600, "v": tf.cast(inputs["v"], tf.float32)}

    data = [{**row, "u": 1297443660 + 60 * row["t"], "v": 1297443660 + row["t"]} for row in rows()]
    windows = lab.window(data, **LABELLED)
    spec = dict.fromkeys("uv", tf.io.FixedLenFeature([4], tf.int64))
    recipe = past_transform(windows, spec, preprocessing_fn, tmp_path)
    with pytest.raises(tfxs.DataError, match="'v' is too large"):
        whole(recipe, windows)
    history = whole(recipe.with_roles({"v": "ignored"}), windows)[0]["history"]
    np.testing.assert_array_equal(history[..., 0], column(windows, "u") % 3600)


def test_a_transform_is_applied_in_training_and_in_the_model(lab, tmp_path):
    def preprocessing_fn(inputs):
        index = tft.compute_and_apply_vocabulary(inputs["k"])
        return {
            "v": inputs["v"] * 2,
            "u_xf": tft.scale_to_0_1(inputs["u"]),
            "k_xf": tf.one_hot(index[:, 0], 2),
            "leak": inputs["future_v"] + 1,
            "future_v": inputs["future_v"] * 0,
        }

    raw = lab.window(rows(), **{**FORECAST, "targets": "v"}, features=["v", "u"])
    scaled = lab.normalize(raw)
    spec = {
        "k": tf.io.FixedLenFeature([1], tf.string),
        "v": tf.io.FixedLenFeature([4], tf.float32),
        "u": tf.io.FixedLenFeature([4], tf.int64),
        "future_v": tf.io.FixedLenFeature([2], tf.float32),
    }
    recipe = past_transform(scaled, spec, preprocessing_fn, tmp_path)
    assert recipe.channels == {
        "history": ["v", "u_xf"],
        "static": ["k_xf", "k_xf"],
        "answers": ["future_v"],
    }
    inputs, labels = whole(recipe, scaled)
    np.testing.assert_allclose(inputs["history"][..., 0], 2 * column(scaled, "v"))
    np.testing.assert_allclose(labels[..., 0], column(scaled, "future_v"))
    model = linear(recipe, 2)
    recipe.export(model, tmp_path / "model")
    expected = model(inputs) * column(scaled, "v_scale") + column(scaled, "v_center")
    prediction = served(tmp_path / "model", raw, scaled)["prediction"]
    np.testing.assert_allclose(prediction[..., 0], expected, rtol=1e-4)
    with pytest.raises(tfxs.DataError, match="makes the input 'leak' of a label"):
        recipe.with_roles({"leak": "static"}).export(model, tmp_path / "other")


def test_a_step_that_the_graph_cannot_repeat_stops_the_export(lab, tmp_path):
    recipe = recipe_of(lab.filter_map(lab.normalize(lab.window(rows(), **FORECAST)), halve))
    with pytest.raises(tfxs.DataError, match="FilterMapper changes 'v' after BatchNormalizer"):
        recipe.export(linear(recipe, 2, 2), tmp_path / "model")


def spans(lab, first, second, normalize=None):
    results = []
    for span, more in enumerate((first, second), start=1):
        data = lab.artifact(more.pop("rows", rows(10 * span)), span=span)
        results.append(lab.window(data, **{**LABELLED, **more}))
    return [lab.normalize(result, **normalize) for result in results] if normalize else results


def test_spans_that_agree_are_read_together(lab):
    windows = spans(lab, {"split_at": {"eval": 8}}, {"split_at": {"eval": 18}})
    balanced = [lab.oversample(result, label="label") for result in windows]
    labels = np.concatenate([column(result, "label") for result in windows])
    recipe = recipe_of(*balanced)
    assert recipe.class_counts["1"] == {"before": labels.sum(), "after": (labels == 0).sum()}
    assert len(recipe.dataset(arguments(*balanced).train_files, 1)) == 2 * (labels == 0).sum()


@pytest.mark.parametrize(
    ("second", "normalize", "message"),
    [
        ({"length": 5}, None, "SequenceWindower's length is 4 in one, and 5 in the other"),
        ({"lead": 1}, None, "lead is its default in one, and 1 in the other"),
        ({}, {"scope": "batch"}, "fitted other statistics on each.*statistics channel"),
    ],
)
def test_spans_that_disagree_say_how(lab, second, normalize, message):
    results = spans(lab, {}, dict(second), normalize)
    with pytest.raises(tfxs.DataError, match=message):
        recipe_of(*results)
    with pytest.raises(tfxs.DataError, match=f"span 1 and span 2 were made differently.*{message}"):
        lab.oversample([result.examples for result in results], label="label")


def test_the_files_of_another_step_or_of_no_split_are_refused(lab):
    raw = lab.window(rows(), **LABELLED)
    scaled = lab.normalize(raw)
    recipe = recipe_of(lab.oversample(scaled, label="label"))
    assert len(whole(recipe, scaled)[1]) == len(raw.rows())
    with pytest.raises(tfxs.DataError, match=r"through 'SequenceWindower', 'BatchNormalizer', the"):
        whole(recipe, raw)
    with pytest.raises(tfxs.DataError, match=r"no split 'test'.*There are: 'train'"):
        recipe.dataset(f"{scaled.examples.uri}/Split-test/*", 1)


def test_a_span_without_a_recipe_is_read_with_the_others(lab):
    old, new = spans(lab, {}, {})
    Path(old.examples.uri, "recipe.json").unlink()
    recipe = recipe_of(old, new)
    assert recipe.features == recipe_of(new).features
    assert len(recipe.dataset(arguments(old, new).train_files, 1)) == len(old.rows() + new.rows())
    with pytest.raises(tfxs.DataError, match="has no recipe"):
        recipe_of(old)


def test_logits_are_corrected_only_for_a_resampling_of_the_training_labels(lab):
    windows = lab.window(rows(), **LABELLED, split_at={"test": 15})

    def correction(**options):
        return recipe_of(lab.oversample(windows, **options)).logit_correction({"0": 0, "1": 1})

    share = column(windows, "label").mean()
    assert correction(label="label") == pytest.approx([0, np.log(share / (1 - share))])
    assert correction(label="label", weight_feature="w") == [0, 0]
    assert correction(label="label", splits="test") is None
    assert correction(label="k") is None


def test_spans_with_other_types_are_told_of_the_schema(lab):
    floats = [{**row, "u": row["u"] + 0.5} for row in rows()]
    with pytest.raises(tfxs.DataError, match=r"'u' is int\[4\] in .* but float\[4\] in .*schema"):
        recipe_of(*spans(lab, {}, {"rows": floats}))


def test_artifacts_of_one_span_may_be_made_differently(lab):
    both = [lab.window(rows(), **LABELLED, shift=shift).examples for shift in (1, 2)]
    balanced = lab.oversample(both, label="label")
    assert [step.component for step in recipe_of(balanced).steps] == ["Oversampler"]


def test_a_text_input_that_was_asked_for_is_an_error(lab):
    windows = lab.window([{**row, "u": "x"} for row in rows()], **LABELLED)
    with pytest.raises(tfxs.DataError, match=r"'u' is text.*with_roles\({'u': \"ignored\"}\)"):
        recipe_of(windows).keras_inputs()
    recipe = recipe_of(windows).with_roles({"u": "ignored"})
    assert whole(recipe, windows)[0]["history"].shape[2] == 1


def test_text_that_no_option_names_is_left_out(lab):
    windows = lab.window([{**row, "note": "x"} for row in rows()], **FORECAST)
    assert recipe_of(windows).channels["history"] == ["u", "v", "y"]


def since_2011(features):
    return {**features, "u": features["u"] - 1297443600}, True


def test_epoch_seconds_are_no_input_until_they_are_made_small(lab):
    windows = lab.window([{**row, "u": 1297443660 + 60 * row["t"]} for row in rows()], **LABELLED)
    with pytest.raises(tfxs.DataError, match=r"'u' is too large.*subtract a fixed number"):
        whole(recipe_of(windows), windows)
    small = lab.filter_map(windows, since_2011)
    history = whole(recipe_of(small), small)[0]["history"]
    np.testing.assert_array_equal(history[..., 1], column(small, "u"))


def test_sequence_examples_are_refused(lab):
    def record(label):
        steps = tf.train.FeatureList(feature=[feature(1.0), feature(2.0)])
        example = tf.train.SequenceExample(
            context=features({"y": label, "size": 1.0}),
            feature_lists={"feature_list": {"v": steps}},
        )
        return example.SerializeToString()

    given = lab.artifact([record(0), record(0), record(1)], payload="FORMAT_TF_SEQUENCE_EXAMPLE")
    balanced = lab.oversample(given, label="y")
    with pytest.raises(tfxs.DataError, match="holds SequenceExamples, but dataset reads only"):
        whole(recipe_of(balanced), balanced)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "has no recipe.*transform_graph but not its examples"),
        ('{"format_version": 99}', "from a newer tfx-sequences"),
        ('{"format_version": 1, "ste', "recipe.json: it is damaged"),
        ("[]", "it is no recipe"),
    ],
)
def test_a_recipe_that_cannot_be_read_is_named(tmp_path, content, message):
    if content:
        (tmp_path / "recipe.json").write_text(content)
    with pytest.raises(tfxs.DataError, match=message):
        tfxs.Recipe.load(tmp_path)


def test_a_shard_that_is_gone_stops_the_training(lab, tiny_blocks):
    windows = lab.window(rows(), **LABELLED)
    first = min(Path(windows.examples.uri, "Split-train").iterdir())
    shutil.move(first, lab.root / "elsewhere")
    with pytest.raises(tfxs.DataError, match=f"{first.name} is missing"):
        whole(recipe_of(windows), windows)
