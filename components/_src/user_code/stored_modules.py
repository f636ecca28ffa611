"""Runs modules from their stored text, apart from the modules of the same names in this process.

They become submodules of a package with a private name, and their imports of each other are led
there. So two models can each have their own `helper`, whatever `helper.py` holds by now.
"""

import builtins
import hashlib
import importlib
import importlib.abc
import sys
import threading
import types
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec
from typing import Any

from tfx_sequences._src.user_code.own_modules import own_file

PREFIX = "stored_code_"

_loading = threading.RLock()


def import_stored(name: str, sources: Mapping[str, str]) -> types.ModuleType:
    """The module `name` of `sources`, which has texts by paths such as `"prep/units.py"`."""
    # A module may read a file that lies beside it, so it is told where its namesake lies now.
    files = {path: str(own_file(_name(path), _top(path)) or path) for path in sources}
    root = PREFIX + hashlib.sha256(repr((sources, files)).encode()).hexdigest()[:16]
    with _loading:
        if root not in sys.modules:
            sys.meta_path.insert(0, _Importer(root, sources, files))
        return importlib.import_module(f"{root}.{name}")


def _name(path: str) -> str:
    return path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def _top(path: str) -> str:
    return _name(path).split(".")[0]


class _Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, root: str, sources: Mapping[str, str], files: Mapping[str, str]) -> None:
        self._root, self._sources, self._files = root, sources, files
        self._paths = {f"{root}.{_name(path)}": path for path in sources}
        self._tops = set(map(_top, sources)) - {"tfx_sequences"}
        self._importlib = types.ModuleType("importlib")
        vars(self._importlib).update(
            import_module=lambda name, package=None: importlib.import_module(
                self._private(name), package and self._private(package)
            ),
            __getattr__=lambda name: getattr(importlib, name),
        )

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name in self._paths:
            stored = self._paths[name]
            spec = ModuleSpec(name, self, origin=self._files[stored])
            spec.has_location = True
            if stored.endswith("/__init__.py"):  # Compiled submodules are not stored.
                spec.submodule_search_locations = [self._files[stored].rpartition("/")[0]]
            return spec
        is_folder = any(other.startswith(f"{name}.") for other in self._paths)
        return ModuleSpec(name, self, is_package=True) if is_folder else None

    def exec_module(self, module: types.ModuleType) -> None:
        if path := self._paths.get(module.__name__):
            vars(module)["__builtins__"] = {**vars(builtins), "__import__": self._import}
            exec(compile(self._sources[path], self._files[path], "exec"), vars(module))

    def _private(self, name: str) -> str:
        return f"{self._root}.{name}" if name.split(".")[0] in self._tops else name

    def _import(
        self,
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> types.ModuleType:
        """What an import statement calls."""
        actual = name if level else self._private(name)
        module = builtins.__import__(actual, globals, locals, fromlist, level)
        if actual != name and not fromlist:  # `import a.b` gives `a`.
            return sys.modules[self._private(name.split(".")[0])]
        return self._importlib if module is importlib else module
