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
from tfx_sequences._src.io import examples_folder
from tfx_sequences._src.recipe.stored import StoredRecipe, read_recipe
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


def test_packed_and_plain_windows_give_samples_of_one_schema_and_the_same_draws(lab, few):
    rows = [
        {"k": t % 3, "t": t // 3, "n": t % 2, "v": t / 7, "word": "usual", "tag": 1}
        for t in range(6000)
    ]
    rows[1000]["n"], rows[2000]["v"], rows[3000]["word"], rows[4000]["tag"] = 2, NAN, "rare", [1, 2]
    options = {"sequence_key": "k", "length": 9, "dilation": 2, "static_features": "tag"}
    samples = []
    for packed in (True, False):
        uri = lab.window(rows, **options, packed=packed).examples.uri
        sampler = window_sample.sampler_for(read_recipe(uri), 5952)
        samples.append(sampler.of_files(examples_folder.find_split(uri, "train")))
    found, expected = samples
    (whole,) = examples_folder.read_tables(examples_folder.find_split(uri, "train"))
    assert schema(found.table()) == schema(whole)
    assert np.isnan(found.table()["v"].numpy()).any()
    assert 200 < found.table().rows < 600
    assert bag(found.drawn[0].to_dicts()) == bag(expected.drawn[0].to_dicts())
