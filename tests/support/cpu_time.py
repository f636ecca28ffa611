"""A pytest plugin. With `--cpu`, it lists the processor time of each test file and slow test.

Unlike `--durations`, that hardly depends on what else the machine is doing.
"""

import collections
import os

import pytest

_SECONDS = collections.Counter()


def pytest_addoption(parser):
    parser.addoption("--cpu", action="store_true", help="List processor time. Not with -n.")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    before = sum(os.times()[:4])
    try:
        return (yield)
    finally:
        _SECONDS[item.nodeid.partition("[")[0]] += sum(os.times()[:4]) - before


def pytest_terminal_summary(terminalreporter, config):
    if config.getoption("cpu"):
        files = collections.Counter()
        for test, seconds in _SECONDS.items():
            files[test.partition("::")[0]] += seconds
        for name, seconds in [*_SECONDS.most_common(20), *files.most_common()]:
            terminalreporter.write_line(f"{seconds:7.1f} s  {name}")
