"""The `temperature` example."""

import numpy as np
import pytest

from tests.support.machines import ask_elsewhere, newest, run_here
from tfx_sequences.pipeline import load_example


@pytest.mark.extended
def test_the_temperature_example_beats_repeating_the_last_value(tmp_path):
    report = run_here(load_example("temperature"), tmp_path)
    assert (report["blessed"], report["refitted"]) == (True, True)
    unseen = report["test_metrics"]
    assert round(unseen["mae"]["baseline"], 2) == 4.14
    assert unseen["relative_mae"]["value"] < 0.9
    assert 0.65 <= unseen["coverage"]["value"] <= 0.85  # The errors are larger than in the autumn.
    (model,) = tmp_path.glob("serving/*")
    outputs = ask_elsewhere(model, newest(tmp_path, "SequenceWindower/examples"))
    assert "known_calendar_hour" in outputs["inputs"]
    assert np.shape(outputs["forecast"])[1:] == (12,)
    assert np.shape(outputs["quantiles"])[1:] == (12, 2)
