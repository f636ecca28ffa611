"""The progress that a long step logs."""

import logging
import types

import pytest

from tfx_sequences._src.engine import progress
from tfx_sequences.pipeline._src.counting import count, counting


@pytest.fixture
def clock(caplog, monkeypatch):
    clock = types.SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(progress, "time", clock)
    caplog.set_level(logging.INFO, "tfx_sequences")
    return clock


def test_the_time_left_comes_from_the_pace_after_starting_up(clock, caplog):
    with counting("Evaluator", 50):
        for seconds in (100, 110, 120, 130, 140):
            clock.now = seconds
            count(10)
    count(10)
    assert caplog.messages == ["Evaluator: 50%, about 00:20 left."]


def test_blocks_are_counted_until_the_first_unit_is_done(clock, caplog):
    log = progress.ProgressLog("Reader", 4)
    for units in (0, 1):
        clock.now += 20
        log.update(units, blocks=7)
    assert caplog.messages == ["Reader: 7 blocks so far.", "Reader: 25%, about 02:00 left."]
