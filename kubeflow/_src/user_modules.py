"""Carries users' modules in the compiled file. TFX would upload a wheel that no pod downloads."""

import base64
import json
import os
import sys
import zlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from tfx_sequences._src.errors import OptionError
from tfx_sequences._src.user_code.own_modules import imported_names

Sources = Mapping[str, str]  # The text of modules, by file name.


def collect(file: Path, root: Path | None = None) -> dict[str, str]:
    """Returns the text of a module and of those under `root` that it imports, by relative path."""
    root, sources, waiting = root or file.parent, {}, [file]
    while waiting:
        path = waiting.pop()
        name = path.relative_to(root).as_posix()
        if name not in sources:
            try:
                sources[name] = path.read_text(encoding="utf-8-sig")
                compile(sources[name], name, "exec")
            except (OSError, SyntaxError, UnicodeError) as error:
                raise OptionError(f"the module {path} cannot be read: {error}") from None
            imported = [module.split(".") for module in imported_names(sources[name], name)]
            waiting += _files(root, [name.removesuffix(".py").split("/"), *imported])
    return sources


def _files(root: Path, modules: Iterable[list[str]]) -> list[Path]:
    paths = (root.joinpath(*parts[: n + 1]) for parts in modules for n in range(len(parts)))
    return [f for p in paths for f in (p.with_suffix(".py"), p / "__init__.py") if f.is_file()]


def pack(sources: Sources) -> str:
    """Returns a bundle, which holds the modules as one compressed text."""
    text = json.dumps(sources, sort_keys=True)
    return base64.b64encode(zlib.compress(text.encode(), 9)).decode()


def unpack(bundle: str) -> Sources:
    return json.loads(zlib.decompress(base64.b64decode(bundle)))


def install(bundles: Sequence[str], folder: Path) -> None:
    """Makes the modules importable, here and in Beam's worker processes."""
    if not bundles:
        return
    for bundle in bundles:
        for name, source in unpack(bundle).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(source, encoding="utf-8")
    sys.path.insert(0, str(folder))
    paths = filter(None, [str(folder), os.environ.get("PYTHONPATH")])
    os.environ["PYTHONPATH"] = os.pathsep.join(paths)
