"""Vocabularies, which are counted on the rows of the training windows."""

import apache_beam as beam
import pandas as pd
import pytest
from apache_beam.testing.util import assert_that, equal_to
from hypothesis import given, settings

import tfx_sequences as tfxs
from tests.support.events import event_options, logs, window_list
from tests.support.lab import series
from tests.support.strategies import one_of, seeds, shuffled_blocks, sizes
from tfx_sequences._src.engine.beam.beam_flags import LOCAL_RUNNER
from tfx_sequences._src.engine.in_process import run_in_memory
from tfx_sequences._src.options.window import WindowOptions
from tfx_sequences._src.transforms.window.operation import Windowing


def commonest(frames, name):
    rows = pd.concat(frames).drop_duplicates("n") if frames else pd.DataFrame({name: []})
    counts = rows[name].value_counts().sort_index().sort_values(ascending=False, kind="stable")
    return list(counts.items())


@settings(max_examples=settings.default.max_examples // 2)
@given(logs(), event_options(), one_of([2, 99]), sizes, seeds)
def test_vocabularies_equal_the_value_counts_of_pandas(rows, options, most, size, seed):
    options.pop("end_is_event", None)
    options.update(label="y", label_reduce="last", categorical=["item", "y"], max_vocabulary=most)
    operation = Windowing(WindowOptions.parse(options))
    operation.sizes = size
    recipe = run_in_memory(operation, shuffled_blocks(rows, seed)).downstream().recipe
    training = [window for window in window_list(rows, options) if window["split"] == "train"]
    for name, part in (("item", "history"), ("y", "used")) if recipe.features else ():
        found = recipe.vocabulary(name)
        expected = commonest([window[part] for window in training], name)
        counts = found.table["count"].to_pylist()
        assert list(zip(found.as_list(), counts, strict=True)) == expected[:most]
        assert found.is_cut == (len(expected) > most)


def test_the_beam_transform_reports_its_vocabularies():
    window = tfxs.beam.Window(order_by="t", length=2, categorical="v").with_report()
    with beam.Pipeline(LOCAL_RUNNER) as pipeline:
        report = (pipeline | beam.Create(series("abb")) | tfxs.beam.ToBlocks() | window).report
        found = report | beam.Map(lambda r: (r["attachments"], r["figures"]["vocabularies"]))
        assert_that(found, equal_to([({"vocabularies": {"v": ["b", "a"]}}, {"v": 2})]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"categorical": "x"}, "'x', which is float.*column_types"),
        ({"categorical": "w"}, "there is no feature 'w'"),
        ({"categorical": "k", "sequence_key": "k"}, "'k', but the model is not given that"),
        ({"categorical": "v", "label": "v", "label_reduce": "sum"}, "a label that is not reduced"),
        ({"categorical": "v", "targets": "v", "horizon": 1}, "pass it as label, with horizon=1"),
        ({"max_vocabulary": 5}, "only with categorical"),
    ],
)
def test_what_cannot_be_a_category_is_refused(lab, options, message):
    with pytest.raises(tfxs.Error, match=message):
        lab.window(series([1, 2], x=0.5, k="a"), length=1, **options)


def doubled(features):
    return {**features, "v": features["v"] * 2}, True


def test_no_later_step_changes_a_category(lab):
    rows = [
        {"t": t, "v": t % 3 * 50 if t % 7 else None, "x": t / 2, "y": t > 30} for t in range(40)
    ]
    windows = lab.window(rows, length=2, label="y", categorical="v")
    with pytest.raises(tfxs.DataError, match=r"'v' is categorical.*cannot be normalised"):
        lab.normalize(windows)
    with pytest.raises(tfxs.DataError, match=r"'v' is categorical.*cannot be changed"):
        lab.filter_map(windows, doubled)
    made = lab.oversample(windows, label="label", method="smote").values("v")
    assert {value for window in made for value in window if value == value} == {0, 50, 100}
