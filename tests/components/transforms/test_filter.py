"""FilterMapper: what its function receives and returns, and the roles of new features."""

import numpy as np
import pytest
import tensorflow as tf

import tfx_sequences as tfxs
from tests.support.lab import bag, series
from tfx_sequences._src.columnar.python_values import to_table
from tfx_sequences._src.recipe.stored import read_recipe
from tfx_sequences._src.serving.filters import Filter


def describe_form(batch):
    rows = tf.shape(batch["t"])[0]
    return {
        name: tf.fill([rows], isinstance(x, tf.RaggedTensor)) for name, x in batch.items()
    }, True


def keep_even(batch):
    shapes = {"flat": batch["v"][:, 0] / 2, "deep": tf.tile(batch["v"][:, :, None], [1, 2, 2])}
    return {**shapes, "text": tf.as_string(batch["v"])}, batch["v"] % 2 == 0


def test_what_the_function_returns_replaces_the_example(lab):
    result = lab.filter_map(series([1, 2]), keep_even)
    assert bag(result.rows()) == bag([{"flat": [1.0], "deep": [2, 2, 2, 2], "text": ["2"]}])
    assert result.report["dropped"] == {"examples_filtered_out": 1}
    assert result.report["figures"]["features_removed"] == ["t", "v"]


def test_a_feature_is_ragged_in_every_batch_if_it_varies_anywhere(lab, tiny_blocks):
    rows = series([[1, 2]] * 30 + [[1]], fixed=[1.0, 2.0])
    result = lab.filter_map({"train": rows, "eval": [{**rows[0], "rare": "x"}]}, describe_form)
    assert result.rows() == [{"t": [0], "fixed": [0], "v": [1], "rare": [1]}] * 31


def test_a_module_file_holds_a_filter_map_fn(lab, tmp_path):
    (tmp_path / "m.py").write_text(
        "def filter_map_fn(e):\n    return {'é': e['v'][0] + 1, 'none': None}"
    )
    result = lab.run(
        tfxs.FilterMapper, series([1]), module_file=tmp_path / "m.py", per_example=True
    )
    assert result.rows() == [{"é": [2]}]


def with_noise(batch):
    v, future = batch["v"], batch["future_v"]

    def noise(like, size=1):
        return np.random.default_rng().normal(0, size, like.shape).astype(np.float32)

    made = {
        "noisy": v + noise(v),
        "u": batch["u"] + noise(v),
        "rises": future > v[:, -1:],
        "faint_leak": future + noise(future, 1000),
        "bounded_leak": tf.sin(future) + noise(future, 0.01),
        "w": batch["w"] - future,
    }
    return {**batch, **made}, True


def adds_label(batch):
    return {**batch, "label": batch["future_v"] > 0, "size": abs(batch["future_v"])}, True


def replaces_target(batch):
    return {"v": batch["v"], "rises": batch["future_v"] > 0}, True


@pytest.fixture
def windows(lab):
    rows = series(np.random.default_rng(0).normal(0, 5, 300).tolist(), u=1.0, w=2.0)
    return lab.window(rows, length=3, targets="v", horizon=1)


@pytest.mark.parametrize(
    ("fn", "labels", "ignored", "history"),
    [
        (with_noise, "future_v", "bounded_leak faint_leak rises w", "noisy u v"),
        (adds_label, "future_v label", "size", "u v w"),
        (replaces_target, "rises", "", "v"),
    ],
)
def test_labels_are_declared_and_other_features_that_depend_on_them_are_not_inputs(
    lab, windows, fn, labels, ignored, history
):
    recipe = read_recipe(lab.filter_map(windows, fn).examples.uri)
    found = [" ".join(sorted(recipe.with_role(role))) for role in ("answer", "ignored", "history")]
    assert found == [labels, ignored, history]


def adds_features(batch):
    future = batch["future_v"]
    made = {"copy": future, "high": future > 100, "twice": 2 * batch["v"]}
    return {**batch, **made, "noisy": batch["v"] + tf.random.normal(tf.shape(batch["v"]))}, True


@pytest.mark.parametrize("values", [[1.0] * 50, [1.0, 2.0, 3.0, 4.0]], ids=["flat", "one window"])
def test_a_leak_is_found_where_permuting_the_labels_changes_nothing(lab, values):
    windows = lab.window(series(values), length=3, targets="v", horizon=1)
    recipe = read_recipe(lab.filter_map(windows, adds_features).examples.uri)
    assert sorted(recipe.with_role("ignored")) == ["copy", "high"]
    assert sorted(recipe.with_role("history")) == ["noisy", "twice", "v"]


def test_a_random_input_is_known_when_predicting(lab, windows):
    step = read_recipe(lab.filter_map(windows, with_noise).examples.uri).steps[-1]
    window = {name: values for name, values in windows.rows()[0].items() if name != "future_v"}
    unknown = Filter(step).apply(to_table([window]), {}).unknown
    assert set(unknown) == {"future_v", "rises", "faint_leak", "bounded_leak", "w"}


def misspelt(batch):
    return batch["vv"], True


def only_features(batch):
    return batch


def one_value(batch):
    return {"total": tf.reduce_sum(batch["v"])}, True


def counts_for_keep(batch):
    return batch, batch["v"]


def changes_type(example):
    return {"x": 0.5 if example["v"][0] > 15 else 0}


def drops_all(example):
    return None


@pytest.mark.parametrize(
    ("fn", "per_example", "message"),
    [
        (
            misspelt,
            False,
            r"misspelt failed at .*test_filter.py, line \d+.*Did you mean 'v'",
        ),
        (only_features, False, r"expected \(features, keep\).*per_example=True"),
        (one_value, False, r"'total' has shape \(\)"),
        (counts_for_keep, False, "keep should be one bool for each"),
        (changes_type, True, "'x' has two types"),
        (drops_all, True, "empty: dropped 30 examples filtered out"),
    ],
)
def test_a_faulty_function_is_an_error_that_names_the_cause(
    lab, tiny_blocks, fn, per_example, message
):
    with pytest.raises(tfxs.DataError, match=f"^FilterMapper: .*{message}"):
        lab.filter_map(series(range(30)), fn, per_example=per_example)
