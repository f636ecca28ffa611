"""The installed `tfx-sequences` command."""

import importlib.metadata

import pytest

import tfx_sequences


def test_the_version_is_printed(capsys):
    (entry,) = set(importlib.metadata.entry_points(group="console_scripts", name="tfx-sequences"))
    with pytest.raises(SystemExit):
        entry.load()(["--version"])
    assert capsys.readouterr().out == f"tfx-sequences {tfx_sequences.__version__}\n"
