"""The `temperature` example."""

import pytest

from tests.support.lab import read_records
from tests.support.machines import newest, run_here
from tfx_sequences._src.recipe.stored import read_recipe
from tfx_sequences._src.serving.loaded_model import LoadedModel
from tfx_sequences.pipeline import load_example


@pytest.mark.extended
def test_the_temperature_example_beats_repeating_the_last_value(tmp_path):
    metrics = run_here(load_example("temperature"), tmp_path)["metrics"]
    assert metrics["mae"]["value"] <= 2.8
    assert 0.75 <= metrics["coverage"]["value"] <= 0.85
    assert round(metrics["mae"]["baseline"], 2) == 4.84
    model = str(next(tmp_path.glob("serving/*")))
    records, *_ = read_records(newest(tmp_path, "SequenceWindower/examples") / "Split-eval")
    outputs = LoadedModel(model).predict_records(records[:1])
    assert "known_calendar_hour" in read_recipe(model).model_inputs
    assert (outputs["forecast"].shape, outputs["quantiles"].shape) == ((1, 12), (1, 12, 2))
