"""The command line, called in this process."""

import logging
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO

import pytest

from tests.support.forking import forked_group
from tfx_sequences.pipeline._src.cli import main


@pytest.fixture
def cli(tmp_path, monkeypatch, capfd):
    """The command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        capfd.readouterr()
        found, shown = main([str(argument) for argument in arguments]), capfd.readouterr()
        assert found == status, shown
        return shown.err if status else shown.out

    return run


def in_this_process(*arguments, cwd, status=0):
    """Like `machines.command`, but `run` forks its TFX process instead of starting a new one."""
    output, errors = StringIO(), StringIO()
    logger, warnings = logging.getLogger("tfx_sequences"), logging.StreamHandler(errors)
    warnings.setLevel(logging.WARNING)
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(output), redirect_stderr(errors):
        patch.chdir(cwd)
        patch.setattr(sys, "path", list(sys.path))
        patch.setattr(logger, "handlers", [warnings])
        patch.setattr("tfx_sequences.pipeline._src.cli.run.guarded", forked_group)
        found = main([str(argument) for argument in arguments])
    assert found == status, output.getvalue() + errors.getvalue()
    return subprocess.CompletedProcess(arguments, found, output.getvalue(), errors.getvalue())
