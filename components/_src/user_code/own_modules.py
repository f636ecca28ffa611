"""Finds the user's own modules among those that some code imports, and imports stored copies.

Stored modules become submodules of a package with a private name, and their imports of each other
are redirected there. So two models can each have their own `helper`, whatever its file holds.
"""

import ast
import builtins
import functools
import hashlib
import importlib
import importlib.abc
import importlib.util
import re
import sys
import sysconfig
import threading
import types
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any, NamedTuple

_NEVER_OWN = ("tfx_sequences", "__main__", *sys.builtin_module_names)
_MODULE_NAME = re.compile(r"\.*[^\W\d]\w*(\.\w+)*")
STORED_PREFIX = "stored_code_"

_loading = threading.RLock()


class UserModule(NamedTuple):
    name: str
    file: Path
    source: str

    @property
    def path(self) -> str:
        """The module's file, relative to the folder it is imported from, as in `prep/units.py`."""
        is_package = self.file.name == "__init__.py"
        return self.name.replace(".", "/") + ("/__init__.py" if is_package else ".py")


def own_modules(names: Iterable[str], own_package: str | None = None) -> list[UserModule]:
    """Finds the user's modules among these and all that they import, without running any.

    Args:
        own_package: counts as the user's even if it is installed, as libraries are.
    """
    found, seen, waiting = [], set(), list(names)
    while waiting:
        name = waiting.pop()
        if not name or name in seen:
            continue
        seen.add(name)
        waiting.append(name.rpartition(".")[0])
        if file := own_file(name, own_package):
            module = UserModule(name, file, importlib.util.decode_source(file.read_bytes()))
            found.append(module)
            waiting += imported_names(module.source, module.path)
    return sorted(found)


@functools.lru_cache(maxsize=256)
def imported_names(source: str, path: str = "") -> tuple[str, ...]:
    """Lists all that a module may import, also inside functions. Not every name is a module."""
    try:
        tree = ast.parse(source)
    except SyntaxError:  # Running it will say so.
        return ()
    imports_by_name = "import_module" in source or "__import__" in source
    names = []
    for name in _named_in(tree, imports_by_name):
        level = len(name) - len(name.lstrip("."))
        package = path.split("/")[:-level] if level else []
        names.append(".".join([*package, name[level:]]))
    return tuple(names)


def _named_in(tree: ast.AST, imports_by_name: bool) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = "." * node.level + (f"{node.module}." if node.module else "")
            yield from (module + alias.name for alias in node.names)
        elif imports_by_name and isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield from filter(_MODULE_NAME.fullmatch, [node.value])


def own_file(name: str, own_package: str | None = None) -> Path | None:
    """Returns the source file that importing `name` would run now, unless it is a library's."""
    top, *below = name.split(".")
    if top in _NEVER_OWN:
        return None
    imported = getattr(sys.modules.get(top), "__spec__", None)
    spec = imported if imported and _is_library(imported) else _spec_of(top) or imported
    if not spec or (top != own_package and _is_library(spec)):
        return None
    files = [Path(spec.origin or "")]
    if below:
        places = [Path(folder, *below) for folder in spec.submodule_search_locations or ()]
        files = [f for place in places for f in (place / "__init__.py", place.with_suffix(".py"))]
    return next((file for file in files if file.suffix == ".py" and file.is_file()), None)


def _spec_of(name: str) -> ModuleSpec | None:
    """Like `importlib.util.find_spec`, but ignores what has been imported already."""
    finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
    return next(filter(None, (finder.find_spec(name, None) for finder in finders)), None)


def _is_library(spec: ModuleSpec) -> bool:
    places = [*(spec.submodule_search_locations or ()), *filter(None, [spec.origin])]
    return bool(places) and _holds_libraries(Path(places[0]).parent)


@functools.cache
def _holds_libraries(folder: Path) -> bool:
    if folder == Path(sysconfig.get_path("stdlib")):
        return True
    return folder.name in ("site-packages", "dist-packages") or any(folder.glob("*.dist-info"))


def import_stored(name: str, sources: Mapping[str, str]) -> types.ModuleType:
    """Imports the module `name` from `sources`, which maps paths like `prep/units.py` to text."""
    # A module may read a file that lies beside it, so it is told where its namesake lies now.
    names = {path: _module_name(path) for path in sources}
    files = {path: str(own_file(name, top_package(name)) or path) for path, name in names.items()}
    root = STORED_PREFIX + hashlib.sha256(repr((sources, files)).encode()).hexdigest()[:16]
    with _loading:
        if root not in sys.modules:
            sys.meta_path.insert(0, _Importer(root, sources, files))
        return importlib.import_module(f"{root}.{name}")


def _module_name(path: str) -> str:
    return path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def top_package(name: str) -> str:
    return name.split(".")[0]


class _Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, root: str, sources: Mapping[str, str], files: Mapping[str, str]) -> None:
        self._root, self._sources, self._files = root, sources, files
        self._paths = {f"{root}.{_module_name(path)}": path for path in sources}
        self._tops = {top_package(_module_name(path)) for path in sources} - {"tfx_sequences"}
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
        return f"{self._root}.{name}" if top_package(name) in self._tops else name

    def _import(
        self,
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> types.ModuleType:
        """Replaces `__import__` within stored modules."""
        actual = name if level else self._private(name)
        module = builtins.__import__(actual, globals, locals, fromlist, level)
        if actual != name and not fromlist:  # `import a.b` gives `a`.
            return sys.modules[self._private(top_package(name))]
        return self._importlib if module is importlib else module
