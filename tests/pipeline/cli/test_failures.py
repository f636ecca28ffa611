"""What the user is told when a command fails or crashes."""

import os
import signal
import subprocess
import sys

import pytest
import tensorflow as tf

import tfx_sequences as tfxs
from tests.support.cli import in_this_process
from tests.support.configs import FORECAST, saved
from tests.support.machines import TIME_LIMIT
from tfx_sequences.pipeline._src.runner import events
from tfx_sequences.pipeline._src.runner.local_run import describe

# The real `main`, with a subcommand that writes past Python's stderr and then ends as it is told.
ENDING = """
import ctypes, logging, os, sys, types
from tfx_sequences import DataError
from tfx_sequences.pipeline._src.cli import main

def show(arguments):
    os.write(2, b"from a library\\n")
    logging.getLogger("tfx_sequences").warning("our warning")
    exec(arguments.path)

sys.modules["tfx_sequences.pipeline._src.cli.show"] = types.SimpleNamespace(main=show)
sys.exit(main(["show", sys.argv[1]]))
"""


def ending_with(statement, folder):
    return subprocess.run(
        [sys.executable, "-c", ENDING, statement],
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=TIME_LIMIT,
    )


@pytest.mark.parametrize(
    ("statement", "status", "shown"),
    [
        ("pass", 0, ""),
        ("raise DataError('no rows.')", 2, "error: no rows.\n"),
        ("raise KeyboardInterrupt", 130, ""),
    ],
)
def test_what_libraries_wrote_is_dropped_when_a_command_ends_as_expected(
    tmp_path, statement, status, shown
):
    done = ending_with(statement, tmp_path)
    assert (done.returncode, done.stderr) == (status, "our warning\n" + shown)


@pytest.mark.parametrize(
    ("statement", "status", "then"),
    [
        ("1 / 0", 2, "ZeroDivisionError"),
        ("os.abort()", -signal.SIGABRT, "in show"),
        ("ctypes.string_at(0)", -signal.SIGSEGV, "in show"),
        ("os.kill(os.getpid(), 9)", -signal.SIGKILL, ""),
    ],
)
def test_what_libraries_wrote_is_shown_after_a_crash(tmp_path, statement, status, then):
    done = ending_with(statement, tmp_path)
    assert done.returncode == status
    assert done.stderr.startswith("our warning\nfrom a library\n")
    assert then in done.stderr


def test_events_arrive_whole_whatever_else_is_printed(tmp_path):
    sent = [events.NodeStarted("A", 1, 2), events.Logged("two\nlines \udcff" + "x" * 100_000, True)]
    code = (
        "import os, sys; from tfx_sequences.pipeline._src.runner.events import *\n"
        "for event in eval(sys.stdin.read()): print('{\"kind\": ', end=''); emit(event)\n"
        "open(os.environ[FILE_VARIABLE], 'a').write('{\"kind\": \"cut off')"
    )
    (channel := tmp_path / "events").touch()
    with subprocess.Popen(
        [sys.executable, "-c", code],
        stdin=subprocess.PIPE,
        env={**os.environ, events.FILE_VARIABLE: str(channel)},
    ) as process:
        process.communicate(repr(sent).encode(), timeout=TIME_LIMIT)
        assert list(events.follow(str(channel), process)) == sent


def test_an_error_that_is_not_ours_is_given_whole():
    text = "the cause\n  pandas.errors.DataError: more\nthe end [while running 'Step1']"
    assert describe(RuntimeError(text), "Trainer") == f"Trainer: RuntimeError: {text}"


def refuse(*_):
    raise tfxs.DataError("no rows.")


def in_beam():
    import apache_beam as beam

    with beam.Pipeline("apache_beam.runners.portability.fn_api_runner.FnApiRunner") as pipeline:
        _ = pipeline | beam.Impulse() | beam.Map(refuse)


@pytest.mark.parametrize("failing", [refuse, in_beam, tf.function(refuse)])
def test_our_error_is_taken_out_of_a_librarys_wrapping(failing):
    with pytest.raises(Exception, match="no rows") as raised:
        failing()
    assert describe(raised.value, "Transform") == "Transform: no rows."


ABORTING = """
import os

def keep(windows):
    os.write(2, b"last words of a library\\n")
    print("last words of the user")
    os.abort()
"""


@pytest.mark.extended
def test_an_abort_in_a_step_names_the_step_and_the_log_that_holds_its_output(tmp_path):
    (tmp_path / "aborting.py").write_text(ABORTING)
    config = saved(tmp_path, {**FORECAST, "filter": {"fn": "aborting.keep"}})
    done = in_this_process("run", config, cwd=tmp_path, status=2)
    assert "SequenceWindower" in done.stdout
    assert done.stderr == (
        "error: FilterMapper: its process ended in the middle of the step.\n"
        "The details are in output/pumps/run.log.\n"
    )
    log = (tmp_path / "output" / "pumps" / "run.log").read_text()
    for expected in ("last words of a library", "last words of the user", "aborting.py"):
        assert expected in log
