"""Finds users' functions, and notices when they are edited."""

import contextlib
import hashlib
import importlib
import inspect
import sys
import threading
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tfx_sequences._src.errors import OptionError, unknown

_FROM_SOURCE = "module_file_"

# A module is in `sys.modules` while it still runs, and other threads must wait until it is whole.
_loading = threading.RLock()


def import_function(path: str) -> Callable[..., Any]:
    """The function at an import path such as `"package.module.function"`."""
    module_name, _, name = path.rpartition(".")
    if not module_name:
        raise OptionError(f"{path!r} is not an import path such as 'my_module.my_function'.")
    try:
        module = importlib.import_module(module_name)
    except Exception as error:
        raise OptionError(f"cannot import {path!r}: {type(error).__name__}: {error}") from error
    return _member(module, name)


def function_in_source(source: str, name: str) -> Callable[..., Any]:
    """The function `name` of a module that is given as text."""
    module_name = _FROM_SOURCE + hashlib.sha256(source.encode()).hexdigest()[:16]
    with _loading:
        if module_name not in sys.modules:
            _load(module_name, source)
        return _member(sys.modules[module_name], name)


def _load(module_name: str, source: str) -> None:
    module = sys.modules[module_name] = types.ModuleType(module_name)
    try:
        exec(compile(source, "<module_file>", "exec"), vars(module))
    except BaseException as error:
        del sys.modules[module_name]
        if not isinstance(error, Exception):
            raise
        raise OptionError(f"module_file fails: {type(error).__name__}: {error}") from error


def module_source(path: str) -> str | None:
    """The text of the module that an import path names, unless it has none, as in a notebook."""
    try:
        return inspect.getsource(importlib.import_module(path.rpartition(".")[0]))
    except (OSError, TypeError):
        return None


def fingerprint(path: str) -> str:
    """A hash of the files that name and define the function at an import path."""
    function = import_function(path)
    modules = [sys.modules[path.rpartition(".")[0]], inspect.getmodule(inspect.unwrap(function))]
    digest = hashlib.sha256()
    for module in modules:
        if file := getattr(module, "__file__", None):
            digest.update(Path(file).read_bytes())
        elif code := getattr(function, "__code__", None):  # Defined in a notebook.
            digest.update(code.co_code + repr((code.co_consts, code.co_names)).encode())
    return digest.hexdigest()


def function_as_it_was(path: str, source: str | None, was: str | None) -> Callable[..., Any]:
    """The function at an import path if its fingerprint still is `was`, or else from `source`."""
    with contextlib.suppress(OptionError):
        if was is None or fingerprint(path) == was:
            return import_function(path)
    if source is not None:
        function = function_in_source(source, path.rpartition(".")[2])
        if inspect.unwrap(function).__module__.startswith(_FROM_SOURCE):  # Else it is imported.
            return function
    raise OptionError(
        f"{path!r} has changed or is gone since training, and the recipe does not hold the module "
        "that defines it. Restore that module, or train again."
    )


def _member(module: types.ModuleType, name: str) -> Callable[..., Any]:
    function = getattr(module, name, None)
    if not callable(function):
        functions = [key for key, value in vars(module).items() if inspect.isfunction(value)]
        raise OptionError(unknown("function", name, functions))
    return function
