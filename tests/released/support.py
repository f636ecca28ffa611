"""The stored files, and ways to compare with them that allow additions."""

import importlib.metadata
import json
import pkgutil
from collections.abc import Mapping
from pathlib import Path

import pytest
import yaml

STORED = Path(__file__).parent / "stored"
SURFACE = yaml.safe_load((STORED / "surface.yaml").read_text())
RUNNER = "apache_beam.runners.portability.fn_api_runner.FnApiRunner"


def find(path):
    return pkgutil.resolve_name(path)


def console_script():
    (entry,) = set(importlib.metadata.entry_points(group="console_scripts", name="tfx-sequences"))
    return entry.load()


def read_json(path):
    return json.loads(Path(path).read_text())


def assert_holds(now, released, path="the value"):
    """Fails unless all of `released` is in `now`. Keys and attributes may have been added."""
    if isinstance(released, dict):
        assert now is not None, f"{path} is None"
        assert released or not isinstance(now, Mapping) or not now, f"{path} was empty"
        for key, value in released.items():
            if isinstance(now, Mapping):
                assert key in now, f"{path} has lost {key!r}"
                assert_holds(now[key], value, f"{path}.{key}")
            else:
                assert_holds(getattr(now, key), value, f"{path}.{key}")
    elif isinstance(released, list):
        assert isinstance(now, list | tuple), f"{path} is {now!r}, and was {released!r}"
        assert len(now) == len(released), f"{path} is {now!r}, and was {released!r}"
        for number, value in enumerate(released):
            assert_holds(now[number], value, f"{path}[{number}]")
    else:
        expected = pytest.approx(released) if isinstance(released, float) else released
        assert now == expected, f"{path} is {now!r}, and was {released!r}"
