import shutil
import sys

import pytest

from tests.stored.support import MADE_IN, STORED, STORED_0_2, console_script, move_metadata, unpack


def enter_copy(stored, tmp_path, monkeypatch):
    """Makes a copy of a stored project the current folder, so that no test can change it."""
    folder = shutil.copytree(stored / "project", tmp_path / "project")
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", [*sys.path])  # load_config adds the config's folder.
    return folder


@pytest.fixture
def project(tmp_path, monkeypatch):
    return enter_copy(STORED, tmp_path, monkeypatch)


@pytest.fixture
def sources_0_2(tmp_path, monkeypatch):
    """The project's tables, configs and modules, without its run folder."""
    return enter_copy(STORED_0_2, tmp_path, monkeypatch)


@pytest.fixture
def project_0_2(sources_0_2):
    folder = sources_0_2
    unpack(STORED_0_2 / "load-run.tar.xz", folder)
    move_metadata(folder / "output" / "load", f"{MADE_IN}/project", folder)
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
