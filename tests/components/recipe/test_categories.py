"""Categories, from the dataset through the exported model to `Predictor`."""

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import tfx_sequences as tfxs
from tests.support.lab import Lab, series
from tests.support.recipes import arguments, recipe_of
from tests.support.transform import past_transform

BIG = 2**40
NEXT = {"sequence_key": "k", "length": 2, "short": "prefixes", "label": "v", "horizon": 1}
NEXT.update(features="v", static_features="k", categorical=["v", "k"])


def by_end(recipe, result, split="train"):
    files = [f"{result.examples.uri}/Split-{split}/*"]
    ((inputs, labels),) = recipe.dataset(files, 999, shuffle=False)
    order = np.argsort([row["window_end"][0] for row in result.rows(split)])
    return {name: x.numpy()[order].tolist() for name, x in {**inputs, "label": labels}.items()}


def next_item_model(recipe, size=4):
    inputs, items = recipe.keras_inputs(), recipe.cardinality("v")
    last = keras.layers.Embedding(items, size)(inputs["v"])[:, -1]
    return keras.Model(inputs, keras.layers.Dense(items, "softmax")(last))


@pytest.mark.parametrize("values", [(0, BIG + 1, BIG), ("a", "b", "é")])
def test_padding_is_0_unseen_is_1_and_the_label_has_the_inputs_numbers(lab, values):
    common, rare, new = values
    rows = series([common, rare, common, common, new, rare], k="x")
    windows = lab.window(rows, split_last={"eval": 2}, **NEXT)
    recipe = recipe_of(windows)
    assert recipe.vocabulary("v") == recipe.vocabulary("label") == [common, rare]
    assert (recipe.cardinality("v"), recipe.categorical) == (4, ["v", "k"])
    shapes = {name: (x.shape[1:], x.dtype) for name, x in recipe.keras_inputs().items()}
    assert shapes == {"history": ((2, 1), "float32"), "v": ((2,), "int64"), "k": ((1,), "int64")}
    train, evaluated = by_end(recipe, windows), by_end(recipe, windows, "eval")
    assert (train["v"], train["label"]) == ([[0, 2], [2, 3], [3, 2]], [[3], [2], [2]])
    assert (evaluated["v"], evaluated["label"]) == ([[2, 2], [2, 1]], [[1], [3]])
    without_mask = by_end(recipe.with_roles({"window_mask": "ignored"}), windows)
    assert without_mask == {name: train[name] for name in ("v", "k", "label")}
    with pytest.raises(tfxs.OptionError, match="no categorical feature 'w'"):
        recipe.vocabulary("w")


def test_a_missing_integer_is_0_and_known_categories_share_the_vocabulary(lab):
    rows = [{"t": t, "v": v, "y": 1.5 * t} for t, v in enumerate([7, None, 0, 7])]
    options = {"length": 1, "horizon": 2, "targets": "y", "known_future": "v", "categorical": "v"}
    windows = lab.window(rows, **options)
    found = by_end(recipe_of(windows), windows)
    assert (found["v"], found["known_v"]) == ([[2], [0]], [[0, 3], [3, 2]])


def test_the_counts_of_several_spans_are_added_up(lab):
    spans = [lab.window(series(values, k="x"), **NEXT) for values in ("aaabb", "cbb")]
    assert recipe_of(*spans).vocabulary("v") == ["b", "a", "c"]


def test_a_transform_keeps_the_categories_that_it_passes_through(lab, tmp_path):
    def preprocessing_fn(inputs):
        return {**inputs, "k": inputs["k"] % 2}

    windows = lab.window(series([5, 6, 5], k=7), **NEXT)
    spec = {n: tf.io.FixedLenFeature([2], tf.int64) for n in ("v", "window_mask")}
    spec["k"] = tf.io.FixedLenFeature([1], tf.int64)
    found = by_end(past_transform(windows, spec, preprocessing_fn, tmp_path), windows)
    assert (found["v"], found["static"], found["label"]) == (
        [[0, 2], [2, 3]],
        [[1], [1]],
        [[3], [2]],
    )


@pytest.fixture(scope="module")
def cycle(tmp_path_factory):
    """A model that has learnt that the items 0, 10, 20 and 30 follow each other."""
    lab = Lab(tmp_path_factory.mktemp("cycle"))
    windows = lab.window([r for k in "ab" for r in series([0, 10, 20, 30] * 5, k=k)], **NEXT)
    recipe = recipe_of(windows)
    keras.utils.set_random_seed(0)
    model = next_item_model(recipe)
    model.compile(keras.optimizers.Adam(0.2), "sparse_categorical_crossentropy")
    model.fit(recipe.dataset(arguments(windows).train_files, 64).repeat(30), verbose=0)
    recipe.export(model, path := lab.folder("model"))
    return recipe, path, tfxs.Predictor(path)


RECENT = pd.DataFrame({"k": ["a", "a", "b"], "t": [1, 2, 1], "v": [10, 20, 30]})


def test_top_k_gives_raw_classes_by_rank(cycle):
    *_, predictor = cycle
    wide, top = predictor.predict(RECENT), predictor.predict(RECENT, top_k=3)
    assert list(top) == ["k", "window_end", "rank", "class", "prediction", "status"]
    assert (top["rank"].tolist(), set(top.status)) == ([1, 2, 3] * 2, {"ok"})
    assert top["class"].tolist()[::3] == [30, 0]
    for key, ranked in top.groupby("k"):
        expected = wide.set_index("k").filter(like="prediction_").loc[key].nlargest(3)
        assert [f"prediction_{value}" for value in ranked["class"]] == list(expected.index)
        assert ranked.prediction.tolist() == expected.tolist()
    assert sorted(predictor.predict(RECENT[:1], top_k=99)["class"]) == [0, 10, 20, 30]
    with pytest.raises(tfxs.OptionError, match="top_k=0"):
        predictor.predict(RECENT, top_k=0)


def test_an_unseen_or_a_missing_category_has_a_status(cycle):
    *_, predictor = cycle
    rows = pd.DataFrame({"k": ["a", "b", "b", "c"], "t": [1, 1, 2, 1], "v": [77, 0, None, 0]})
    found = predictor.predict(rows, top_k=1)
    assert found.status.tolist() == [
        "a category that training never had: 'v'",
        "ok",
        "a category that training never had: 'k'",
    ]
    gappy = pd.DataFrame({"k": "a", "t": [1, 2, 3], "v": [0, None, 20]})
    (line,) = predictor.predict(gappy, top_k=2).itertuples()
    assert (line.status, pd.isna(line.rank)) == ("missing values: 'v'", True)


def test_the_exported_model_takes_raw_values_and_needs_a_column_for_each_number(cycle, tmp_path):
    recipe, path, _ = cycle
    model = tf.saved_model.load(path)
    raw = {"k": [["a"]], "v": np.int64([[10, 20]]), "window_mask": np.int64([[1, 1]])}
    (scores,) = model.signatures["tensors"](**{n: tf.constant(v) for n, v in raw.items()}).values()
    assert recipe.vocabulary("v")[np.argmax(scores) - 2] == 30
    assert tfxs.Recipe.load(path).vocabulary("v") == recipe.vocabulary("v")

    inputs = recipe.keras_inputs()
    narrow = keras.Model(inputs, keras.layers.Dense(4)(inputs["history"][:, 0]))
    with pytest.raises(tfxs.DataError, match=r"recipe.cardinality\('v'\), which is 6"):
        recipe.export(narrow, tmp_path / "narrow")


@pytest.mark.extended
def test_a_vocabulary_of_a_million_values_goes_from_the_table_to_predictions(lab):
    count = 1_000_020
    ids = np.arange(count) * 7919 % count
    rows = pd.DataFrame({"k": np.arange(count) // 10, "t": np.arange(count) % 10})
    rows["v"] = "item" + pd.Series(ids).astype(str)
    splits = {"splits": [{"name": "train", "pattern": "*"}]}
    table = lab.tables(rows.to_csv(index=False), input_config=splits)
    windows = lab.window(table, **{**NEXT, "static_features": (), "categorical": "v"})
    recipe = recipe_of(windows)
    vocabulary = recipe.vocabulary("v")
    assert vocabulary == sorted(rows.v)[:1_000_000]
    ((inputs, labels),) = recipe.dataset(arguments(windows).train_files, count, shuffle=False)
    assert (np.max(inputs["v"]), np.min(labels)) == (1_000_001, 1)

    model = next_item_model(recipe, size=2)
    recipe.export(model, path := lab.folder("model"))
    predictor, recent = tfxs.Predictor(path), rows[:500]
    top = predictor.predict(recent, top_k=10)
    number = vocabulary.index(recent.v[9]) + 2
    scores = model({"v": np.int64([[0, number]]), "history": np.ones([1, 2, 1])}).numpy()[0, 2:]
    found = [vocabulary.index(value) for value in top["class"][:10]]
    np.testing.assert_allclose(scores[found], np.sort(scores)[:-11:-1], rtol=1e-5)
    assert (len(top), set(top.status), len(predictor.predict(recent))) == (500, {"ok"}, 50)


def test_a_label_that_a_transform_numbers_anew_is_not_named_from_the_vocabulary(lab, tmp_path):
    def preprocessing_fn(inputs):
        return {**inputs, "label": inputs["label"] // 10}

    options = {**NEXT, "static_features": (), "categorical": "v"}
    windows = lab.window(series([30, 10, 20, 0] * 3, k="a"), **options)
    spec = {n: tf.io.FixedLenFeature([2], tf.int64) for n in ("v", "window_mask")}
    spec["label"] = tf.io.FixedLenFeature([1], tf.int64)
    recipe = past_transform(windows, spec, preprocessing_fn, tmp_path)
    recipe.export(next_item_model(recipe), tmp_path / "model")
    found = tfxs.Predictor(tmp_path / "model").predict(RECENT[:2], top_k=9)
    assert sorted(found["class"]) == list(range(6))  # The Transform's numbers, and not 10 or 20.


def test_resampling_is_undone_for_a_cut_vocabulary(lab, tmp_path):
    options = {**NEXT, "static_features": (), "categorical": "v", "max_vocabulary": 1}
    windows = lab.window(series([10] * 7 + [20, 20, 30], k="a"), **options)
    recipe = recipe_of(lab.oversample(windows, label="label"))
    recipe.export(next_item_model(recipe), tmp_path / "model")
    records = tf.constant(windows.records()[:1])
    found = tf.saved_model.load(tmp_path / "model").signatures["serving_default"](records)
    _, rare, common = found["corrected_prediction"][0] / found["prediction"][0]
    assert float(rare / common) == pytest.approx((3 / 12) / (6 / 6), rel=1e-4)
