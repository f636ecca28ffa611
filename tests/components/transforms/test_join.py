"""Joiner, compared with pandas' `merge`, `merge_asof` and `groupby`."""

import logging

import apache_beam as beam
import numpy as np
import pandas as pd
import pytest
from apache_beam.testing.util import assert_that, equal_to
from hypothesis import given
from hypothesis import strategies as st

import tfx_sequences as tfxs
from tests.support.configs import FORECAST
from tests.support.events import at
from tests.support.lab import bag, parse, rows_of
from tests.support.strategies import one_of, seeds, shuffled_blocks, sizes
from tfx_sequences._src.engine import memory
from tfx_sequences._src.engine.beam.beam_flags import LOCAL_RUNNER
from tfx_sequences._src.engine.in_process import run_in_memory
from tfx_sequences._src.options.join import JoinOptions
from tfx_sequences._src.transforms.join.operation import Joining, as_other
from tfx_sequences.pipeline._src.config.config import load_config, section

KEYS = one_of([["k"], ["k", "j"]])
TIMES = one_of(["int", "float", "text"])


def frame(random, count, first, **more):
    """Rows in which one key is common, some lack a key or a time, and `first` numbers them."""
    rows = pd.DataFrame(
        {
            "k": random.choice(["a", "b", "c", "d", None], count, p=[0.5, 0.2, 0.15, 0.1, 0.05]),
            "j": random.integers(2, size=count),
            "t": np.where(random.random(count) < 0.05, np.nan, random.integers(40, size=count)),
            first: np.arange(count),
        }
    )
    rows.loc[0, ["k", "t"]] = "a", 5
    return rows.assign(**more)


def tables(seed):
    random = np.random.default_rng(seed)
    rows, count = frame(random, random.integers(1, 50), "n"), random.integers(1, 30)
    return rows, frame(random, count, "m", w=np.where(np.arange(count) % 4 == 3, np.nan, 0.5))


def as_rows(table, times="int"):
    """Returns dicts without the missing values, with integers as such."""
    as_time = {"int": int, "float": lambda t: t / 2, "text": at}[times]
    forms = {"t": as_time, "k": str, "w": float}
    return [
        {name: forms.get(name, int)(value) for name, value in row.items() if pd.notna(value)}
        for row in table.to_dict("records")
    ]


def check(rows, other, expected, size, seed, times="int", max_age=None, **options):
    """Compares the joined rows, and returns the report's figures."""
    age = max_age and {"int": max_age, "float": max_age / 2, "text": f"{max_age}h"}[times]
    operation = Joining(JoinOptions.parse({**options, "max_age": age}))
    operation.sizes = size
    others = map(as_other, shuffled_blocks(as_rows(other, times), seed + 1))
    run = run_in_memory(operation, [*others, *shuffled_blocks(as_rows(rows, times), seed)])
    found = [parse(record) for block in run.blocks for record in block.to_records()]
    wanted = [{name: [value] for name, value in row.items()} for row in as_rows(expected, times)]
    assert bag(found) == bag(wanted)
    return run.report(["train"])["figures"]


@given(KEYS, sizes, seeds)
def test_a_join_by_key_equals_merge(on, size, seed):
    rows, other = tables(seed)
    other = other[[*on, "m", "w"]].drop_duplicates(on)
    expected = rows.merge(other.dropna(subset=on), "left", on)
    figures = check(rows, other, expected, size, seed, on=on)
    assert figures["rows_without_match"] == expected.m.isna().sum()


@given(KEYS | st.just([]), TIMES, one_of([None, 3]), sizes, seeds)
def test_a_join_as_of_a_time_equals_merge_asof(on, times, max_age, size, seed):
    rows, other = tables(seed)
    left, right = (table.dropna(subset=[*on, "t"]).sort_values("t") for table in (rows, other))
    right = right[[*on, "t", "m", "w"]].sort_values(["t", "m"])
    matched = pd.merge_asof(left, right, on="t", by=on or None, tolerance=max_age)
    expected = rows.merge(matched[["n", "m", "w"]], "left", "n")
    options = {"on": on, "order_by": ["t", "m"], "features": ["m", "w"]}
    figures = check(rows, other, expected, size, seed, times, max_age, **options)
    assert figures["rows_matched"] == expected.m.notna().sum()


@given(KEYS, TIMES, one_of([None, 3, 99]), sizes, seeds)
def test_counted_events_equal_merge_asof_and_groupby(on, times, max_age, size, seed):
    rows, other = tables(seed)
    placed = rows.dropna(subset=[*on, "t"]).sort_values(["t", "n"])[[*on, "t", "n"]]
    events = other.dropna(subset=[*on, "t"]).sort_values("t")
    row = pd.merge_asof(events, placed, on="t", by=on, direction="forward").n
    if max_age:
        row = row.fillna(pd.merge_asof(events, placed, on="t", by=on, tolerance=max_age).n)
    expected = rows.assign(events=rows.n.map(row.groupby(row).size()).fillna(0))
    options = {"on": on, "order_by": ["t", "n"], "count_feature": "events"}
    figures = check(rows, other, expected, size, seed, times, max_age, **options)
    assert figures["events_without_match"] == len(other) - row.notna().sum()


def test_one_key_with_most_rows_is_spread_over_ranges(lab, monkeypatch):
    monkeypatch.setattr(memory, "SIZES", memory.Sizes(block=2000, group=4000))
    result = lab.join([{"k": 1, "n": n} for n in range(2000)], [{"k": 1, "w": 7}], on="k")
    assert result.values("w") == [[7]] * 2000
    assert max(map(len, result.files())) < 500


def test_splits_stay_and_the_other_tables_columns_may_have_other_names(beam_lab, caplog):
    rows = {"train": rows_of("k t", ("a", 1), ("a", 5)), "eval": rows_of("k t", ("a", 9))}
    failures = {"x": rows_of("unit when", ("a", 6), ("a", 11)), "y": rows_of("unit when", ("b", 1))}
    names = {"on": "k", "order_by": "t", "other_on": "unit", "other_order_by": "when"}
    result = beam_lab.join(rows, failures, count_feature="n", **names)
    assert (result.values("n"), result.values("n", "eval")) == ([[0], [0]], [[1]])
    assert "1 event(s) lie after their sequence's last row" in caplog.text
    assert result.report["figures"]["events_without_match"] == 2


def test_a_regridded_row_is_taken_only_once_its_step_is_over(lab):
    sales = [{"t": t, "sold": 1} for t in (0, 3, 9, 12)]
    totals = lab.run(tfxs.Regridder, sales, order_by="t", step=10, aggregate="sum")
    found = lab.join([{"t": t} for t in (5, 10, 19, 20)], totals, order_by="t").rows()
    assert {row["t"][0]: row.get("sold") for row in found} == {5: None, 10: [3], 19: [3], 20: [1]}
    steps = lab.run(tfxs.Regridder, [{"t": 5, "v": 1}, {"t": 15, "v": 1}], order_by="t", step=10)
    assert lab.join(steps, totals, order_by="t").values("sold") == [[1], [3]]


def test_an_empty_table_of_events_counts_nothing(lab):
    result = lab.join([{"k": 1, "t": 1}], [], on="k", order_by="t", count_feature="n")
    assert result.values("n") == [[0]]


def test_keys_that_never_match_are_warned_of(lab, caplog):
    assert lab.join([{"k": "a"}], [{"k": "A", "w": 1}], on="k").rows() == [{"k": ["a"]}]
    assert "nothing has matched" in caplog.text


def test_the_beam_transform_takes_a_pair():
    with beam.Pipeline(LOCAL_RUNNER) as pipeline:
        rows = pipeline | "a" >> beam.Create([{"k": 1}, {"k": 2}]) | "b" >> tfxs.beam.ToBlocks()
        other = pipeline | beam.Create([{"k": 1, "w": 0.5}]) | tfxs.beam.ToBlocks("other")
        blocks, report = (rows, other) | tfxs.beam.Join(on="k").with_report()
        expected = [("train", {"k": [1], "w": [0.5]}), ("train", {"k": [2], "w": []})]
        assert_that(blocks | tfxs.beam.ToDicts(), equal_to(expected))
        assert_that(report | beam.Map(lambda r: r["rows_in"]), equal_to([{"train": 2}]), label="c")
        with pytest.raises(tfxs.OptionError, match=r"\(rows, other\) \| Join"):
            _ = rows | "d" >> tfxs.beam.Join(on="k")


@pytest.mark.parametrize(
    ("other", "options", "message"),
    [
        (rows_of("k w", (1, 1), (1, 1)), {}, "other has two rows for k=1, and each key may have"),
        (rows_of("k t w", (1, 1, 1), (1, 1, 2)), {"order_by": "t"}, "two different rows at 1 for"),
        ([{"k": 1, "v": 1}], {}, "examples has a feature 'v' already. List those to take"),
        ([{"k": 1, "t": 1}], {"order_by": "t", "count_feature": "v"}, "'v' already. Choose"),
        ([{"k": "1", "w": 1}], {}, "'k' is int in examples, but text in other.*column_types"),
        ([{"k": 1, "t": 0.5, "w": 1}], {"order_by": "t"}, "'t' is int in examples, but float"),
        ([{"key": 1, "w": 1}], {}, "other: there is no feature 'k'"),
        ([{"k": 1, "w": 1}], {"features": "x"}, "other: there is no feature 'x'"),
        ([{"j": 1, "w": 1}], {"on": "j"}, "examples: there is no feature 'j'"),
        ([{"k": 1}], {}, "no feature but its keys.*count_feature"),
        ([{"k": 1, "t": 1, "w": 1}], {"order_by": "t", "max_age": "1h"}, "a number in its unit"),
        ([], {"on": ()}, "pass on, the keys to join by"),
        ([], {"max_age": 1}, "max_age=1 has an effect only with order_by"),
        ([], {"order_by": "t", "features": "w", "count_feature": "n"}, "not both"),
    ],
)
def test_a_join_that_is_unclear_or_cannot_match_is_refused(lab, other, options, message):
    with pytest.raises(tfxs.Error, match=f"^Joiner: .*{message}"):
        lab.join([{"k": 1, "t": 1, "v": 1}], other, **{"on": "k", **options})


def test_windows_are_refused_on_either_side(lab):
    rows = [{"k": 1, "t": 1, "v": 1}]
    windows = lab.window(rows, sequence_key="k", length=1)
    for pair in ((windows, rows), (rows, windows)):
        with pytest.raises(tfxs.DataError, match="Put SequenceWindower after it"):
            lab.join(*pair, on="k")


def test_an_event_counts_on_the_regridded_row_whose_step_holds_it(lab):
    steps = lab.run(tfxs.Regridder, [{"t": t, "v": 1} for t in range(30)], order_by="t", step=10)
    found = lab.join(steps, [{"t": t} for t in (10, 14, 29)], order_by="t", count_feature="n")
    assert {row["t"][0]: row["n"][0] for row in found.rows()} == {0: 0, 10: 2, 20: 1}


def test_the_log_tells_of_rows_without_a_match_and_of_a_zone_on_one_side(lab, caplog):
    caplog.set_level(logging.INFO, "tfx_sequences")
    rows = lab.tables("t\n2024-01-01 10:00\n2024-01-03 10:00\n", timezone="Europe/Berlin")
    lab.join(rows, lab.tables("t,w\n2024-01-02 10:00,1\n"), order_by="t")
    assert "dropped nothing; 1 rows without a match." in caplog.text
    assert "only one table was read with timezone='Europe/Berlin'" in caplog.text


def test_in_a_config_a_joined_table_has_the_datas_zone():
    zones = [{}, {"timezone": "UTC"}]
    joins = [{"data": {"input_base": "b.csv", **zone}, "on": "pump"} for zone in zones]
    data = {"input_base": "a.csv", "timezone": "Asia/Tokyo"}
    config = load_config({**FORECAST, "data": data, "join": joins})
    assert [section(join.data)["timezone"] for join in config.join] == ["Asia/Tokyo", "UTC"]
