import shutil
import sys

import pytest

from tests.released.support import STORED, console_script


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A copy of the stored project as the current folder, so that no test can change it."""
    folder = shutil.copytree(STORED / "project", tmp_path / "project")
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", [*sys.path])  # load_config adds the config's folder.
    return folder


@pytest.fixture
def command(capfd):
    """Runs `tfx-sequences` in this process, and returns what it printed."""

    def run(*arguments):
        capfd.readouterr()
        status = console_script()([str(argument) for argument in arguments])
        printed = capfd.readouterr()
        assert status == 0, printed.out + printed.err
        return printed.out

    return run
