"""The `temperature` example."""

import json

import pytest

from tests.support.cli import in_this_process
from tests.support.machines import ask_elsewhere, newest


@pytest.mark.extended
def test_the_temperature_example_beats_repeating_the_last_value(tmp_path):
    in_this_process("run", "--example", "temperature", cwd=tmp_path)
    folder = tmp_path / "output" / "temperature"
    metrics = json.loads((folder / "report.json").read_text())["metrics"]
    assert metrics["mae"]["value"] <= 2.8
    assert 0.75 <= metrics["coverage"]["value"] <= 0.85
    assert round(metrics["mae"]["baseline"], 2) == 4.84
    model = next(folder.glob("serving/*"))
    outputs = ask_elsewhere(model, newest(folder, "SequenceWindower/examples"))
    assert "known_calendar_hour" in outputs["inputs"]
    assert (len(outputs["forecast"][0]), len(outputs["quantiles"][0][0])) == (12, 2)
