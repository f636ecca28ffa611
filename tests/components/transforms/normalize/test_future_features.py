"""Future features are normalised with the statistics of their history."""

import pytest

import tfx_sequences as tfxs
from tests.support.lab import NAN, plain, series
from tfx_sequences import data, ops
from tfx_sequences._src.recipe.stored import FeatureRole, read_recipe

WINDOW = {"v": [1.0, 3.0], "future_v": [5.0, NAN], "known_v": [6.0, NAN]}
NORMALISED = {"v": [-1.0, 1.0], "future_v": [3.0, NAN], "known_v": [4.0, 9.0]}


def with_roles(lab, window, **roles):
    """An artifact whose recipe gives features these roles."""
    examples = lab.oversample([{**window, "copies": 1}], repeats="copies").examples
    recipe = read_recipe(examples.uri)
    features_with_roles = {
        name: recipe.features[name].model_copy(update=role._asdict())
        for name, role in roles.items()
    }
    recipe.model_copy(update={"features": {**recipe.features, **features_with_roles}}).write(
        examples.uri
    )
    return examples


def shown(row):
    return plain({name: list(row[name]) for name in NORMALISED})


def test_the_recipe_names_known_values_which_are_filled_although_targets_are_not(lab, caplog):
    examples = with_roles(lab, WINDOW, known_v=FeatureRole("known", "v"))
    assert shown(lab.normalize(examples, fill_missing=9).rows()[0]) == plain(NORMALISED)
    assert "left as it is" not in caplog.text


def test_a_history_named_like_a_future_feature_is_an_ordinary_feature(lab, caplog):
    rows = [{**row, "future_v": 10 * row["v"], "known_v": 7} for row in series([1, 3])]
    windows = lab.window(rows, length=2)
    (row,) = lab.normalize(windows).rows()
    assert (row["future_v"], row["known_v"]) == ([10, 30], [7, 7])
    (row,) = lab.normalize(windows, features=["v", "future_v"]).rows()
    assert (row["future_v"], row["future_v_center"]) == ([-1, 1], [20])
    assert "left as it is" not in caplog.text
    with pytest.raises(tfxs.DataError, match="'known_v' the role 'history'"):
        lab.normalize(windows, known_future="v")


def test_without_a_recipe_known_future_names_them(lab):
    result = lab.normalize([WINDOW], known_future="v", fill_missing=9)
    assert shown(result.rows()[0]) == plain(NORMALISED)
    assert read_recipe(result.examples.uri).features["known_v"].feature_role == FeatureRole(
        "known", "v"
    )
    batches = data.from_records([WINDOW]).batch(1)
    (batch,) = data.normalize(batches, features="v", known_future="v", fill_missing=9)
    assert shown({name: x[0].numpy().tolist() for name, x in batch.items()}) == plain(NORMALISED)


def test_known_values_that_nothing_declares_are_left_with_a_warning(lab, caplog):
    for examples in ([WINDOW], with_roles(lab, WINDOW)):
        caplog.clear()
        assert lab.normalize(examples).rows()[0]["known_v"][0] == 6
        assert caplog.text.count("pass known_future=['v']") == 1
    with pytest.warns(UserWarning, match="'known_v' is left as it is"):
        assert ops.normalize_features({"v": [[1, 3]], "known_v": [[6]]}, "v")["known_v"] == [[6]]


def test_known_future_must_name_what_is_there(lab):
    with pytest.raises(tfxs.OptionError, match="'w', which is not among features"):
        lab.normalize([WINDOW], known_future="w")
    with pytest.raises(tfxs.DataError, match="known_future: there is no feature 'known_v'"):
        lab.normalize([{"v": [1]}], known_future="v")
    with pytest.raises(tfxs.DataError, match="known_future: there is no feature 'known_v'"):
        ops.normalize_features({"v": [[1]]}, "v", known_future="v")
