"""The command line, called in this process."""

import pytest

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
