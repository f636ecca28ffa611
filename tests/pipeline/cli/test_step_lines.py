"""What `run` shows while a step runs."""

import logging
import sys
import types

from tfx_sequences._src.engine import progress
from tfx_sequences.pipeline._src import counting
from tfx_sequences.pipeline._src.cli.step_lines import StepLines
from tfx_sequences.pipeline._src.runner import events

LONG = "Trainer: " + "x" * 200 + ", about 0:00:05 left."


def shown(capsys):
    now = 0
    lines = StepLines(lambda: now)
    lines.show(events.StepStarted("Trainer", 1, 2))
    lines.show(events.Note("a warning"))
    for now in range(5, 40, 5):
        lines.show(events.Progress(f"Trainer: at {now}."))
    lines.show(events.Progress(LONG))
    lines.show(events.StepFinished("Trainer", 1, 2, False, 35))
    return capsys.readouterr().out


def test_a_log_gets_every_warning_and_some_progress(capsys):
    assert [" ".join(line.split()) for line in shown(capsys).splitlines()] == [
        "a warning",
        "Trainer: at 10.",
        "Trainer: at 20.",
        "Trainer: at 30.",
        "[ 1/2] Trainer 35.0 s",
    ]


def test_a_terminal_gets_all_progress_in_one_line_that_keeps_the_time_left(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "80")
    text = shown(capsys)
    *_, short, long, last = text.split("\r\x1b[K")
    assert (text.count("\n"), text.count("  at ")) == (2, 7)
    assert short == "[ 1/2] Trainer  at 35."
    assert (len(long), long.endswith("about 0:00:05 left.")) == (79, True)
    assert last.split() == ["[", "1/2]", "Trainer", "35.0", "s"]


def test_a_count_tells_the_time_left_from_its_pace_after_starting_up(caplog, monkeypatch):
    now = 0
    for module in (counting, progress):
        monkeypatch.setattr(module, "time", types.SimpleNamespace(monotonic=lambda: now))
    caplog.set_level(logging.INFO, "tfx_sequences")
    with counting.counting("Evaluator", 50):
        for now in (100, 110, 120, 130, 140):  # noqa: B007
            counting.count(10)
    counting.count(10)
    assert caplog.messages == [
        "Evaluator: 25%, about 30 s left.",
        "Evaluator: 75%, about 10 s left.",
    ]
