"""The release's modules, classes, functions and their parameters are all still there."""

import importlib
import inspect

import pytest

from tests.stored.support import SURFACE, assert_holds, find


@pytest.mark.parametrize("module", SURFACE["names"])
def test_a_module_has_its_names(module):
    imported = importlib.import_module(module)
    assert [name for name in SURFACE["names"][module] if not hasattr(imported, name)] == []


@pytest.mark.parametrize("path", SURFACE["bases"])
def test_a_class_has_its_bases(path):
    for base in SURFACE["bases"][path]:
        assert issubclass(find(path), find(base))


@pytest.mark.parametrize("path", SURFACE["members"])
def test_a_class_has_its_members(path):
    assert [name for name in SURFACE["members"][path] if not hasattr(find(path), name)] == []


def released_parameters(path):
    """The required names and the defaults, with those that `**options` stood for."""
    own = SURFACE["signatures"][path]
    parts = [own, *(o for o in SURFACE["options"].values() if path in o["taken_by"])]
    required = {name for part in parts for name in part["required"]}
    return required, {name: value for part in parts for name, value in part["defaults"].items()}


@pytest.mark.parametrize("path", SURFACE["signatures"])
def test_a_callable_takes_its_parameters(path):
    released = SURFACE["signatures"][path]
    required, defaults = released_parameters(path)
    parameters = dict(inspect.signature(find(path)).parameters)
    parameters.pop("self", None)
    signature = inspect.Signature(list(parameters.values()))

    assert {*released["required"], *released["defaults"]} <= set(parameters)
    by_position = signature.bind_partial(*released["positional"]).arguments
    assert by_position == {name: name for name in released["positional"]}
    signature.bind(**dict.fromkeys(required))
    signature.bind(**dict.fromkeys([*required, *defaults]))
    for name in defaults.keys() & parameters.keys():
        # A signature may spell an empty collection as None. test_options.py holds the effect.
        if not (parameters[name].default is None and defaults[name] in ([], {})):
            assert_holds(parameters[name].default, defaults[name], name)
