"""`init` asks about words and numbers that may mean a missing value."""

import numpy as np
import pandas as pd
import pytest

from tests.support.init import advised, assert_windows, frame, save, wave


def test_a_stray_word_among_numbers_is_named(init, refusal):
    table = frame(rain=["'-", *wave(119)], wind=["NA", *wave(119)])
    message = refusal(save(table))
    found = init("t.csv", *advised(message, "missing values, pass"))
    assert found.config.windows.features == ("value", "rain", "wind")
    found = init("t.csv", *advised(message, "is text, pass"))
    assert found.config.windows.features == ("value", "wind")


def test_a_far_off_marker_is_named(init, refusal):
    marked = np.where(np.arange(120) % 50 == 7, -200, wave(120))
    message = refusal(save(frame(value=marked)))
    assert np.nanmin(init("t.csv", *advised(message, "column, pass")).histories(1)) > 0
    assert init("t.csv", *advised(message, "true value, pass")).histories(1).min() == -200
    assert "In 'wind', -200 recurs" in init(save(frame(wind=marked))).shown
    assert "recurs" not in init(save(frame(value=marked.clip(0) * 100))).shown


@pytest.mark.parametrize("spelling", ["${}", "{}%", "{} kWh", "€ {}"])
def test_numbers_with_a_unit(init, refusal, spelling):
    message = refusal(save(frame(value=[spelling.format(v) for v in wave(120)], wind=wave(120))))
    assert_windows(init("t.csv", *advised(message, "such marks, pass")), frame())
    assert init("t.csv", *advised(message, "is text, pass")).config.task.target == "wind"


@pytest.mark.parametrize("switches", [1, 50])
def test_states_of_which_some_are_numbers(init, refusal, switches):
    sensors = pd.concat([frame(level=n, entity_id=f"sensor.{n}") for n in range(2)])
    others = [frame(value=["on", "off"] * 60, entity_id=f"switch.{n}") for n in range(switches)]
    table = pd.concat([sensors, *others]).rename(columns={"value": "state", "when": "time"})
    message = refusal(save(table[["entity_id", "state", "time"]]))
    assert "'state' would be read as text, because of 'on', 'off'" in message
    found = init("t.csv", *advised(message, "missing values, pass"))
    assert f"'state' has no value in {switches} of {switches + 2} sequences" in found.shown
    assert_windows(found, sensors.rename(columns={"value": "state"}), "entity_id", "state")


def test_codes_and_ranks_are_text_and_are_named_as_unused(init):
    codes = [str(n) if n % 3 else f"C{n}" for n in range(120)]
    found = init(save(frame(invoice=codes, rank=["1st", "2nd", "2nd"] * 40, zero=0)), "--key=none")
    assert "The model does not see 'invoice', 'rank', 'zero'." in found.shown


@pytest.mark.parametrize(
    ("odd", "before"), [(2, None), ("ERR", "missing values, pass"), (-999, "every column, pass")]
)
def test_none_is_a_class_whatever_else_is_missing(init, refusal, odd, before):
    faults = (["None"] * 8 + ["Leak", "Jam"]) * 12
    save(frame(value=[1, odd, odd, "NA", *wave(116)], fault=faults))
    flags = advised(refusal("t.csv", "--target", "value"), before) if before else []
    found = init("t.csv", *flags)
    blocks = found.windows.blocks
    labels = {window["label"][0] for block in blocks for window in block.to_dicts()}
    assert (found.config.task.type, labels) == ("multiclass", {b"None", b"Leak", b"Jam"})
    assert np.isnan(found.histories(1)).sum() == (3 if before else 1)
