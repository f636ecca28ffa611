"""`Predictor`, BulkPredictor and `serve` give the same rows, whatever the order of their input."""

import collections

import numpy as np
import pandas as pd
import pytest

import tfx_sequences as tfxs
from tests.support.lab import Lab
from tests.support.predicting import (
    HOUR,
    PLACE,
    SCALED,
    START,
    Trained,
    assert_same_rows,
    table,
    windows,
)
from tests.support.serving import ask, instances, serving
from tfx_sequences._src.engine import memory

SEEDS = range(6)
KEYS = "abcdefg"
PRICES = pd.DataFrame(
    {"k": list(KEYS[1:]), "t": START + HOUR * np.arange(6), "p": np.arange(6) / 4}
)


def plausible(rows):
    return {**rows, "u": rows["u"] * 2}, rows["y"] < 2


def in_hours(rows):
    return rows.assign(t=(rows.t - START) // HOUR)


def as_it_is(rows):
    return rows


def with_rows_ahead(rows):
    return rows.assign(v=rows.v.where(rows.groupby("k").t.rank(ascending=False) > 2))


# For each model its steps, how its rows differ from `table`'s, and the options to draw from.
EVENTS = {**PLACE, "step": "2h", "aggregate": "sum", "max_fill": 9, "min_coverage": 0}
AGES = [{}, {"max_age": "3h", "now": "2024-03-31T04:00Z"}]
CASES = {
    "filtered": (
        [(tfxs.FilterMapper, {"fn": f"{__name__}.plausible"}), windows(missing="drop"), SCALED],
        as_it_is,
        AGES,
    ),
    "events": ([(tfxs.Regridder, EVENTS), windows(max_gap="2h")], as_it_is, AGES),
    "numbered": ([windows(max_gap=1, short="pad")], in_hours, [{"max_age": 2}]),
    "known": ([windows(known_future="u", calendar="hour")], with_rows_ahead, AGES),
    "joined": (
        [(tfxs.Joiner, {"on": "k", "order_by": "t"}), windows(features=["v", "p"], missing="drop")],
        as_it_is,
        AGES,
    ),
}


def messy_rows(random, change):
    """Sequences of unequal length, with holes, ties, rows to filter, and cells that are wrong."""
    rows = table(18, KEYS)
    ends = {key: START + HOUR * random.integers(1, 19) for key in KEYS}
    rows = rows[(rows.t < rows.k.map(ends)) & (random.random(len(rows)) > 0.05)]
    rows = change(rows).reset_index(drop=True).astype({"t": str, "u": object})
    for name, value in (("u", None), ("u", "ERR"), ("u", 1e6), ("y", 2), ("k", None), ("t", "x")):
        rows.loc[random.choice(len(rows), random.integers(3)), name] = value
    rows.loc[rows.k == random.choice([*KEYS]), "y"] = 2
    return pd.concat([rows, rows.sample(random.integers(2), random_state=0).assign(v=1.5)])


@pytest.mark.parametrize("name", CASES)
def test_all_three_give_the_same_predictions_and_statuses(name, tmp_path, monkeypatch):
    lab, (steps, change, choices) = Lab(tmp_path), CASES[name]
    others, stored = [], []
    if name == "joined":
        others, stored = [PRICES], [lab.tables(PRICES.to_csv(index=False))]
        steps = [(tfxs.Joiner, {**steps[0][1], "other": stored[0]}), *steps[1:]]
    model = Trained(lab, steps, (in_hours if change is in_hours else as_it_is)(table(18, KEYS)))
    findings, files = collections.Counter(), []
    with serving(model.path) as port:
        for seed in SEEDS:
            random = np.random.default_rng(seed)
            rows = messy_rows(random, change)
            options = {
                "all_windows": seed % 2 == 1,
                "long": seed % 3 == 1,
                **random.choice(choices),
            }
            first, second, third = (rows.sample(frac=1, random_state=n) for n in range(3))
            expected = model.predict(first, others=others, **options)

            parameters = {**options, "others": [instances(other) for other in others]}
            answer = ask(port, {"instances": instances(second), "parameters": parameters})
            assert_same_rows(pd.DataFrame(answer.content["predictions"]), expected)

            raw = lab.tables(third.to_csv(index=False))
            with monkeypatch.context() as patch:  # Nearly every sequence gets a part of its own.
                patch.setattr(memory, "SIZES", memory.Sizes(block=900, group=100, pieces=2))
                result = lab.predict(raw, model.path, others=stored, **options)
            assert_same_rows(result.frame, expected)
            findings.update(result.report["figures"]["statuses"])
            files.append(len(list(tmp_path.glob(f"{result.examples.uri.split('/')[-1]}/*"))))
    assert min(files) > 3
    assert findings["ok"] > 10
    assert len(findings) > 4
