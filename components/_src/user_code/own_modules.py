"""Finds the user's own modules among those that some code imports, without running any."""

import ast
import functools
import importlib.util
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import NamedTuple

_NEVER_OWN = ("tfx_sequences", "__main__", *sys.builtin_module_names)
_MODULE_NAME = re.compile(r"\.*[^\W\d]\w*(\.\w+)*")


class Module(NamedTuple):
    name: str
    file: Path
    source: str

    @property
    def path(self) -> str:
        """Its file below the folder that it is imported from, as in `"prep/units.py"`."""
        is_package = self.file.name == "__init__.py"
        return self.name.replace(".", "/") + ("/__init__.py" if is_package else ".py")


def own_modules(names: Iterable[str], own_package: str | None = None) -> list[Module]:
    """The user's modules among these, with their packages and all of theirs that they import.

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
            module = Module(name, file, importlib.util.decode_source(file.read_bytes()))
            found.append(module)
            waiting += imported_names(module.source, module.path)
    return sorted(found)


@functools.lru_cache(maxsize=256)
def imported_names(source: str, path: str = "") -> tuple[str, ...]:
    """All that a module may import, also inside functions. Some of the names are no modules."""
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
    """The source file that importing `name` would run now, unless it is a library's."""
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
    """Unlike `importlib.util.find_spec`, this does not ask what has been imported already."""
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
