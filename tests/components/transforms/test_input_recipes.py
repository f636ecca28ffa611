"""A transform follows the recipe of its input: its time zone, and the steps before it."""

import pandas as pd
import pytest

import tfx_sequences as tfxs
from tests.support.lab import series
from tfx_sequences._src.recipe.agreement import agreed
from tfx_sequences._src.recipe.stored import Code, Step, StoredRecipe

TRAIN = {"splits": [{"name": "train", "pattern": "*"}]}


@pytest.fixture
def days_in_berlin(lab):
    days = pd.date_range("2023-10-24", "2023-11-02")
    text = pd.DataFrame({"t": days, "v": days.day}).to_csv(index=False)
    return lab.tables(text, timezone="Europe/Berlin", input_config=TRAIN)


def test_the_windower_takes_the_readers_zone(lab, days_in_berlin):
    result = lab.window(days_in_berlin, length=2, max_gap="1d", calendar="day_of_month")
    assert result.report["figures"]["gaps"] == 0
    assert result.values("calendar_day_of_month") == result.values("v")
    assert tfxs.Recipe.load(result.examples.uri).steps[-1].options["timezone"] == "Europe/Berlin"


def test_a_zone_of_its_own_comes_first(lab, days_in_berlin):
    result = lab.window(days_in_berlin, length=1, calendar="day_of_month", timezone="UTC")
    assert [23] in result.values("calendar_day_of_month")


def test_the_regridder_takes_the_readers_zone(lab, days_in_berlin):
    result = lab.run(tfxs.Regridder, days_in_berlin, order_by="t", step="1mo", aggregate="min")
    assert result.values("v") == [[1], [24]]
    assert result.values("t") == [["2023-09-30T22:00:00Z"], ["2023-10-31T23:00:00Z"]]


def test_times_that_are_numbers_take_no_zone(lab, days_in_berlin):
    result = lab.window(days_in_berlin, order_by="v", features="t", length=2, max_gap=1)
    assert len(result.rows()) == 8


@pytest.mark.parametrize("undersample", [False, True])
@pytest.mark.parametrize(
    ("kind", "options"),
    [(tfxs.Regridder, {"step": 1}), (tfxs.SequenceWindower, {"length": 2, "label": "y"})],
)
def test_resampled_rows_are_no_sequences(lab, kind, options, undersample):
    rows = [{**row, "y": int(row["t"] % 4 == 0)} for row in series(range(12))]
    resampled = lab.oversample(rows, label="y", undersample=undersample)
    with pytest.raises(tfxs.DataError, match=f"Put Oversampler after {kind.__name__}"):
        lab.run(kind, resampled, order_by="t", **options)
    ordered = lab.run(kind, rows, order_by="t", **options)
    label = "label" if "label" in options else "y"
    classes = lab.oversample(ordered, label=label, undersample=undersample).values(label)
    assert classes.count([0]) == classes.count([1])


def test_spans_agree_unless_a_module_of_their_filter_is_known_to_differ():
    def span(**modules):
        code = Code(source="import helper", modules=modules)
        return StoredRecipe(
            steps=[Step(component="FilterMapper", options={}, inputs={}, code=code)]
        )

    assert agreed({"stored": span(), "new": span(helper="A = 1")}).steps[0].code.modules
    with pytest.raises(tfxs.DataError, match="code was edited"):
        agreed({"old": span(helper="A = 1"), "new": span(helper="A = 2")})
