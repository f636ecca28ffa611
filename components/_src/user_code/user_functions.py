"""Finds users' functions, as their files are now or as a recipe has stored them."""

import contextlib
import hashlib
import importlib
import importlib.util
import inspect
import os
import sys
import threading
import types
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import psutil

from tfx_sequences._src.errors import OptionError, unknown
from tfx_sequences._src.recipe.stored import Code
from tfx_sequences._src.user_code.own_modules import (
    STORED_PREFIX,
    UserModule,
    import_stored,
    imported_names,
    own_modules,
    top_package,
)

_FROM_SOURCE = "module_file_"
_MAIN = "__main__"
_PLAIN_VALUES = (bool, int, float, str, bytes, tuple, list, dict)

# A module is in `sys.modules` while it still runs, and other threads must wait until it is whole.
_loading = threading.RLock()
_folder: str | None = None
# What each of the user's modules held when it was last seen.
_imported_as: dict[str, UserModule] = {}


def use_folder(folder: str | None) -> None:
    """Makes imports look in a config's folder first, and no longer in the previous config's."""
    global _folder
    with _loading:
        if folder is None or (folder == _folder and folder in sys.path):
            return
        if _folder in sys.path:
            sys.path.remove(_folder)
        if _folder and _folder not in sys.path:
            _forget([name for name in list(sys.modules) if _comes_from(name, _folder)])
        sys.path.insert(0, folder)
        _folder = folder


def folder_in_use() -> str | None:
    return _folder


def import_function(path: str) -> Callable[..., Any]:
    """Imports the function at a path such as `"package.module.function"`."""
    module_name, _, name = path.rpartition(".")
    if not module_name:
        raise OptionError(f"{path!r} is not an import path such as 'my_module.my_function'.")
    with _failing_as(f"cannot import {path!r}"):
        module = importlib.import_module(module_name)
    return _member(module, name)


def function_in_source(source: str, name: str) -> Callable[..., Any]:
    """Runs a module that is given as text, once, and returns its function `name`."""
    module_name = _FROM_SOURCE + hashlib.sha256(source.encode()).hexdigest()[:16]
    with _loading:
        if module_name not in sys.modules:
            module = sys.modules[module_name] = types.ModuleType(module_name)
            try:
                with _failing_as("module_file fails"):
                    exec(compile(source, "<module_file>", "exec"), vars(module))
            except BaseException:
                del sys.modules[module_name]
                raise
        return _member(sys.modules[module_name], name)


def code_at(path: str) -> Code:
    """Captures the code of the function at a path. `import_function` then runs just that code."""
    name = path.rpartition(".")[0]
    top = top_package(name)
    is_script = name == _MAIN and os.path.isfile(getattr(sys.modules[_MAIN], "__file__", "") or "")
    source = inspect.getsource(sys.modules[_MAIN]) if is_script else None
    names = [name, *imported_names(source or "")]
    _forget_edited(own_modules(names, top))
    function = import_function(path)
    used: dict[str, Any] = {}
    if name == _MAIN and not is_script:  # It is a notebook.
        _note_globals(function, used)
        names += [value.__name__ for value in map(inspect.getmodule, used.values()) if value]
    found = _remember(own_modules(names, top))  # Importing may have added to `sys.path`.
    if source is None:
        with contextlib.suppress(OSError, TypeError):
            source = inspect.getsource(sys.modules[name])
    source = next((module.source for module in found if module.name == name), source)
    others = {m.path: m.source for m in found if m.name != name or m.file.name == "__init__.py"}
    if used:
        others[_MAIN] = repr({key: _described(value) for key, value in used.items()})
    return Code(source=source, fingerprint=_fingerprint(path), modules=others)


def code_in(source: str, name: str) -> Code:
    """Like `code_at`, for `function_in_source`."""
    _forget_edited(own_modules(imported_names(source)))
    function_in_source(source, name)
    found = _remember(own_modules(imported_names(source)))
    return Code(source=source, modules={module.path: module.source for module in found})


def function_as_it_was(path: str, code: Code) -> Callable[..., Any]:
    """Returns the function at a path as `code` recorded it, whatever its files hold now."""
    module_name, _, name = path.rpartition(".")
    if module_name == _MAIN or not code.modules:  # A script may not be safe to run again.
        with contextlib.suppress(OptionError):
            now = code_at(path)
            if code.fingerprint in (None, now.fingerprint) and code.modules in ({}, now.modules):
                return import_function(path)
    if code.source is not None:
        function = stored_function(module_name, name, code)
        defined_in = getattr(inspect.unwrap(function), "__module__", "")
        if code.modules or defined_in.startswith(STORED_PREFIX):
            return function
    raise OptionError(
        f"{path!r} has changed or is gone since training, and the recipe does not hold the module "
        "that defines it. Restore that module, or train again."
    )


def stored_function(module_name: str, name: str, code: Code) -> Callable[..., Any]:
    """Returns the function `name` of `code.source`, which imports the modules stored with it."""
    path = module_name.replace(".", "/")
    is_package = f"{path}/__init__.py" in code.modules
    sources = code.modules if is_package else {**code.modules, f"{path}.py": code.source or ""}
    with _failing_as("the code of training fails here"):
        return _member(import_stored(module_name, sources), name)


def _fingerprint(path: str) -> str:
    function = import_function(path)
    modules = [sys.modules[path.rpartition(".")[0]], inspect.getmodule(inspect.unwrap(function))]
    digest = hashlib.sha256()
    for module in modules:
        if (file := getattr(module, "__file__", None)) and os.path.isfile(file):
            digest.update(Path(file).read_bytes())
        elif code := getattr(function, "__code__", None):  # Defined in a notebook.
            digest.update(code.co_code + repr((code.co_consts, code.co_names)).encode())
    return digest.hexdigest()


def _note_globals(function: Any, used: dict[str, Any]) -> None:
    """Adds the globals that a notebook's function reads, also through its other functions."""
    if not inspect.isfunction(function) or function.__module__ != _MAIN:
        return
    for code in _with_inner(function.__code__):
        for name in code.co_names:
            if name in function.__globals__ and name not in used:
                used[name] = function.__globals__[name]
                _note_globals(used[name], used)


def _with_inner(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _with_inner(inner)


def _described(value: Any) -> Any:
    """Describes a notebook's global closely enough to notice an edit."""
    if not inspect.isfunction(value):
        return value if isinstance(value, _PLAIN_VALUES) else type(value).__name__
    return [
        (code.co_code, code.co_names, [c for c in code.co_consts if not inspect.iscode(c)])
        for code in _with_inner(value.__code__)
    ]


def _remember(modules: list[UserModule]) -> list[UserModule]:
    _imported_as.update({module.name: module for module in modules})
    return modules


def _forget_edited(modules: list[UserModule]) -> None:
    """Makes Python import these anew if it holds an older version of one, or another folder's."""
    importlib.invalidate_caches()
    with _loading:
        outdated = [top_package(module.name) for module in modules if _is_outdated(module)]
        _remember(modules)  # So that those which import an outdated one are found.
        _forget(outdated)
    for module in modules:
        # Python would trust its bytecode after an edit that keeps the file's size and second.
        compiled = Path(importlib.util.cache_from_source(str(module.file)))
        with contextlib.suppress(OSError):
            if compiled.stat().st_mtime <= module.file.stat().st_ctime:
                compiled.unlink()


def _is_outdated(module: UserModule) -> bool:
    file = getattr(sys.modules.get(module.name), "__file__", None)
    if file and os.path.realpath(file) != os.path.realpath(module.file):
        return True
    if module.name in _imported_as:
        return _imported_as[module.name] != module
    # This process may have imported it at any time since it started.
    return bool(file) and module.file.stat().st_ctime > psutil.Process().create_time()


def _forget(packages: Iterable[str]) -> None:
    """Unloads these packages with their submodules, and the user's code that imported them."""
    packages = set(packages) - {_MAIN, "tfx_sequences"}
    if not packages:
        return
    for name in list(sys.modules):
        if top_package(name) in packages or name.startswith(_FROM_SOURCE):
            del sys.modules[name]
    for name in [name for name in _imported_as if top_package(name) in packages]:
        del _imported_as[name]
    _forget(
        top_package(module.name)
        for module in _imported_as.values()
        if packages.intersection(map(top_package, imported_names(module.source, module.path)))
    )


def _comes_from(name: str, folder: str) -> bool:
    spec = getattr(sys.modules[name], "__spec__", None) if "." not in name else None
    place = os.path.join(folder, name)
    return bool(spec and spec.origin in (f"{place}.py", f"{place}/__init__.py"))


@contextlib.contextmanager
def _failing_as(problem: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise OptionError(f"{problem}: {type(error).__name__}: {error}") from error


def _member(module: types.ModuleType, name: str) -> Callable[..., Any]:
    function = getattr(module, name, None)
    if not callable(function):
        functions = [key for key, value in vars(module).items() if inspect.isfunction(value)]
        raise OptionError(unknown("function", name, functions))
    return function
