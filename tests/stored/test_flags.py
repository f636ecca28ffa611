"""Released command lines still parse, and their flags have the defaults that they had."""

import argparse
import contextlib
import runpy
import sys

import pytest

import tfx_sequences
from tests.stored.support import SURFACE, console_script

COMMANDS = SURFACE["commands"]


class Parsed(BaseException):
    """Stops a program once it has read its command line."""


@pytest.fixture
def parse(monkeypatch):
    """Gives the values that a program's real parser finds in a command line."""
    parse_args, found = argparse.ArgumentParser.parse_args, []

    def parse_and_stop(*arguments, **keywords):
        found.append(vars(parse_args(*arguments, **keywords)))
        raise Parsed

    def run(*words, program=None):
        program = program or console_script()
        with monkeypatch.context() as patch, contextlib.suppress(Parsed):
            patch.setattr(argparse.ArgumentParser, "parse_args", parse_and_stop)
            patch.setattr(sys, "argv", ["program", *words])
            program()
        return found.pop()

    return run


def shortest_line(name):
    command = COMMANDS[name]
    flags = [f"{flag}={choices[0]}" for flag, choices in command["required"].items()]
    return [name, *command["positional"], *flags]


@pytest.mark.parametrize(
    ("name", "flag"), [(name, flag) for name in COMMANDS for flag in COMMANDS[name]["defaults"]]
)
def test_a_flag_is_taken_and_has_its_default(parse, name, flag):
    default, line = COMMANDS[name]["defaults"][flag], shortest_line(name)
    without = parse(*line)
    if flag == "--example":
        line.remove("CONFIG")
    given = parse(*line, flag if default is False else f"{flag}=42")
    changed = [key for key in without if given[key] != without[key] and without[key] != "CONFIG"]
    assert [without[key] for key in changed] == [default]


@pytest.mark.parametrize("name", [name for name in COMMANDS if COMMANDS[name]["required"]])
def test_a_required_flag_takes_its_choices(parse, name):
    for flag, choices in COMMANDS[name]["required"].items():
        for choice in choices:
            assert choice in parse(*shortest_line(name), f"{flag}={choice}").values()


def test_the_version_is_printed(capsys):
    with pytest.raises(SystemExit):
        console_script()(["--version"])
    assert capsys.readouterr().out == f"tfx-sequences {tfx_sequences.__version__}\n"


@pytest.mark.filterwarnings("ignore:.*found in sys.modules:RuntimeWarning")
def test_the_entry_point_of_pods_takes_its_flags(parse):
    def entry_point():
        runpy.run_module("tfx_sequences.kubeflow.entrypoint", run_name="__main__")

    words = [word for flag in SURFACE["entry_point_flags"] for word in (flag, f'{{"{flag}": 1}}')]
    values = parse(*words, program=entry_point).values()
    assert all({flag: 1} in values for flag in SURFACE["entry_point_flags"])
