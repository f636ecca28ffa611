"""Predicting with a model whose rows were joined with other tables."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given

import tfx_sequences as tfxs
from tests.support.lab import Lab
from tests.support.predicting import HOUR, PLACE, START, Trained, table, values, windows
from tests.support.strategies import fewer, seeds

PRICES = pd.DataFrame({"k": list("aabb"), "t": START + HOUR * np.array([-1, 5, 0, 7])})
PRICES["price"] = [1.5, 2.5, 3.5, 4.5]
SIZES = pd.DataFrame({"shop": ["a", "b"], "size": [1, 2], "note": ["x", "y"]})
FAILURES = pd.DataFrame({"k": ["a", "b"], "t": START + HOUR * np.array([6, 9])})
ROWS = table()[["k", "t", "v"]]


def halved(features):
    return {**features, "price": features["price"] / 2}, True


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("joins"))
    prices, failures, sizes = (lab.tables(t.to_csv(index=False)) for t in (PRICES, FAILURES, SIZES))
    roles = {"features": ["v", "price"], "static_features": "size", "label": "failed"}
    steps = [
        (tfxs.Joiner, {"other": lab.filter_map(prices, halved), "on": "k", "order_by": "t"}),
        (tfxs.Joiner, {"other": failures, "on": "k", "order_by": "t", "count_feature": "failed"}),
        (tfxs.Joiner, {"other": sizes, "on": "k", "other_on": "shop"}),
        (tfxs.SequenceWindower, {**PLACE, **roles, "length": 3, "horizon": 1}),
    ]
    return Trained(lab, steps, ROWS)


@fewer
@given(seeds)
def test_served_windows_equal_the_stored_ones_for_rows_in_any_order(model, seed):
    rows, prices = (t.sample(frac=1, random_state=seed % 99) for t in (ROWS, PRICES))
    found = model.predict(rows, others=[prices, SIZES[["shop", "size"]]], all_windows=True)
    served = dict(zip(zip(found.k, found.window_end, strict=True), values(found), strict=True))
    stored = model.on_stored_windows(ROWS)
    assert (len(stored), set(found.status)) == (18, {"ok"})
    for place, expected in stored.items():
        np.testing.assert_allclose(served[place], expected, atol=1e-6)


def test_the_table_of_labels_may_be_given_or_not_and_a_later_price_changes_nothing(model, tmp_path):
    expected = model.predict(ROWS, others=[PRICES, SIZES])
    later = pd.DataFrame({"k": ["a"], "t": [START + HOUR * 12], "price": [99.0]})
    pd.concat([PRICES, later]).to_csv(path := tmp_path / "prices.csv", index=False)
    for others in ([path, SIZES], [PRICES, None, SIZES], [PRICES, FAILURES, SIZES]):
        pd.testing.assert_frame_equal(model.predict(ROWS, others=others), expected)


def test_a_row_without_a_match_has_a_status(model):
    found = model.predict(ROWS, others=[PRICES, SIZES[:1]])
    assert found.status.tolist() == ["ok", "missing values: 'size'"]
    found = model.predict(ROWS, others=[PRICES[:0], SIZES])
    assert found.status.tolist() == ["missing values: 'price'"] * 2


@pytest.mark.parametrize(
    ("others", "message"),
    [
        ((), "joins the table that gives 'price', and then the table that gives 'size'"),
        ([None, FAILURES, SIZES], "joins the table that gives 'price'"),
        (PRICES, "others should be a list"),
        ([PRICES, PRICES], "the table that gives 'size'.*'shop'"),
        ([PRICES.assign(t="soon"), SIZES], "gives 'price': unreadable value: 'soon' in 't'"),
    ],
)
def test_the_wrong_tables_are_refused(model, others, message):
    with pytest.raises(tfxs.Error, match=message):
        model.predict(ROWS, others=others)


def test_a_model_of_joined_rows_keeps_their_order_without_any_recipe_of_the_tables(lab):
    rows = [{"k": k, "x": float(n), "y": n} for n, k in enumerate("bacb")]
    other = [{"k": k, "w": float(n)} for n, k in enumerate("abc")]
    model = Trained(lab, [(tfxs.Joiner, {"other": other, "on": "k"})], rows, roles={"y": "answer"})
    frame, others = pd.DataFrame(rows), [pd.DataFrame(other)]
    one_by_one = [values(model.predict(frame[n : n + 1], others=others))[0] for n in range(4)]
    np.testing.assert_allclose(values(model.predict(frame, others=others)), one_by_one, atol=1e-6)


def test_a_count_that_is_an_input_takes_no_later_event_and_an_empty_table_is_a_status(lab, caplog):
    prices = PRICES.assign(price=[1, 2, 3, 4])
    other, events = (lab.tables(t.to_csv(index=False)) for t in (prices, FAILURES))
    counting = {"other": events, "on": "k", "order_by": "t", "count_feature": "n", "max_age": "1d"}
    steps = [
        (tfxs.Joiner, {"other": other, "on": "k", "order_by": "t"}),
        (tfxs.Joiner, counting),
        (tfxs.Regridder, {**PLACE, "step": "1h", "aggregate": "last"}),
        windows(features=["v", "n", "price"]),
    ]
    model, early = Trained(lab, steps, ROWS), ROWS[ROWS.t <= START + HOUR * 5]
    found = model.predict(early, others=[prices, FAILURES])
    stored = model.on_stored_windows(ROWS)
    np.testing.assert_allclose(
        values(found), [stored[k, START + HOUR * 5] for k in "ab"], atol=1e-6
    )
    found = model.predict(early, others=[prices[:0], FAILURES])
    assert set(found.status) == {"missing values: 'price'"}
    assert "no row has a match in the table that gives 'price'" in caplog.text
