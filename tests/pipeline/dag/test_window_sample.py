"""The sample that StatisticsGen and Transform see."""

import numpy as np
import pyarrow as pa
import pytest
import tensorflow_data_validation as tfdv
from tensorflow_data_validation.statistics import stats_impl

from tests.support.lab import NAN, bag, serialize
from tfx_sequences._src.columnar.block import Block
from tfx_sequences._src.columnar.decoding import decode
from tfx_sequences._src.columnar.schema import Schema
from tfx_sequences._src.recipe.stored import StoredRecipe
from tfx_sequences.pipeline._src.dag import window_sample

RARE = {
    "lacking": None,
    "longer": [1.0, 2.0, 3.0],
    "shorter": [1.0],
    "word": "rare",
    "flag": 2,
    "number": NAN,
    "added": 1,
}


def windows():
    usual = {"lacking": 1, "longer": [1.0, 2.0], "shorter": [1.0, 2.0], "word": "usual"}
    rows = [{**usual, "t": t, "name": f"n{t}", "flag": t % 2, "number": t / 2} for t in range(5000)]
    for place, (name, value) in enumerate(RARE.items()):
        rows[2345 + 300 * place][name] = value
    return rows


def blocks(rows, size=700):
    return [decode(list(map(serialize, rows[at : at + size]))) for at in range(0, len(rows), size)]


def sampled(tables):
    total = sum(table.rows for table in tables)
    recipe = StoredRecipe()
    features = recipe.describe(sum(map(Schema.of, tables), Schema()), {})
    sampler = window_sample.sampler_for(recipe.model_copy(update={"features": features}), total)
    return sampler.joined(sampler.of_block(Block("train", table)) for table in tables).table()


def schema(table):
    lists = {name: table[name].to_lists().to_pylist() for name in sorted(table.columns)}
    batch = pa.RecordBatch.from_pydict({n: [v or None for v in rows] for n, rows in lists.items()})
    return tfdv.infer_schema(stats_impl.generate_statistics_in_memory(batch))


@pytest.fixture
def few(monkeypatch):
    monkeypatch.setattr(window_sample, "WINDOWS", 200)


def test_a_sample_has_the_schema_of_all_windows_however_rare_the_odd_ones_are(few):
    rows = windows()
    sample, (whole,) = sampled(blocks(rows)), blocks(rows, len(rows))
    assert 250 < sample.rows < 400
    assert schema(sample) == schema(whole)
    assert np.isnan(sample["number"].numpy()).sum() == 1
    assert sample["flag"].numpy().max() == 2
    assert len(set(sample["t"].numpy())) == sample.rows


def test_a_sample_is_even_and_does_not_depend_on_the_order_of_blocks(few):
    tables = blocks([{"t": t} for t in range(5000)])
    times = sampled(tables)["t"].numpy()
    assert np.bincount(times // 1250).tolist() == pytest.approx([50] * 4, abs=20)
    assert sampled(tables[::-1])["t"].numpy().tolist() == times.tolist()


def test_equal_windows_are_drawn_one_by_one(few):
    assert 100 < sampled(blocks([{"v": 1}] * 5000, 5000)).rows < 300


def test_a_small_split_is_taken_whole():
    tables = blocks(windows())
    whole = [row for table in tables for row in table.to_dicts()]

    def present(rows):
        return bag({name: values for name, values in row.items() if values} for row in rows)

    assert present(sampled(tables).to_dicts()) == present(whole)
