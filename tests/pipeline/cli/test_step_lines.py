"""What `run` shows while a step runs."""

import contextlib
import sys
import types

import pytest

from tfx_sequences.pipeline._src.cli import run
from tfx_sequences.pipeline._src.runner import events

LONG = "Trainer: " + "x" * 200 + ", about 00:05 left."


@pytest.fixture
def show_a_step(capsys, monkeypatch):
    def show():
        now = 0
        monkeypatch.setattr(run, "time", types.SimpleNamespace(monotonic=lambda: now))
        with contextlib.closing(run.StepLines()) as lines:
            lines.show(events.NodeStarted("Trainer", 1, 2))
            lines.show(events.Logged("a warning", is_warning=True))
            for now in range(5, 40, 5):
                lines.show(events.Logged(f"Trainer: at {now}.", is_warning=False))
            lines.show(events.Logged(LONG, is_warning=False))
            lines.show(events.NodeFinished(cached=False, seconds=35))
        return capsys.readouterr().out

    return show


def test_a_log_gets_every_warning_and_some_progress(show_a_step):
    assert [" ".join(line.split()) for line in show_a_step().splitlines()] == [
        "a warning",
        "Trainer: at 10.",
        "Trainer: at 20.",
        "Trainer: at 30.",
        "[ 1/2] Trainer 35.0 s",
    ]


def test_a_terminal_gets_all_progress_in_one_line_that_keeps_the_time_left(
    show_a_step, monkeypatch
):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "80")
    text = show_a_step()
    *_, short, long, last = filter(None, map(str.rstrip, text.split("\r")))
    assert (text.count("\n"), text.count("  at ")) == (2, 7)
    assert short == "[ 1/2] Trainer  at 35."
    assert (len(long), long.endswith("about 00:05 left.")) == (79, True)
    assert last.split() == ["[", "1/2]", "Trainer", "35.0", "s"]
