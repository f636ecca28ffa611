"""Copies what each option means from a component's docstring to wherever else it is shown.

Editors read docstrings without running any code, so the copies must stand in the files.
`make docs` writes them, and tests/test_signatures.py fails if one is out of date.
"""

import ast
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import docstring_parser

ROOT = Path(__file__).parent.parent
WIDTH = 100


class Definition(NamedTuple):
    """A class or a function, in a file below `components`."""

    file: str
    name: str

    @property
    def path(self) -> Path:
        return ROOT / "components" / self.file


class Copy(NamedTuple):
    """`target` takes the meanings of the options that it shares with `source`, but for `own`."""

    source: Definition
    target: Definition
    own: tuple[str, ...] = ()


WINDOWER = Definition("sequence_windower/_component.py", "SequenceWindower")
NORMALIZER = Definition("batch_normalizer/_component.py", "BatchNormalizer")
OVERSAMPLER = Definition("oversampler/_component.py", "Oversampler")
MAPPER = Definition("filter_mapper/_component.py", "FilterMapper")
READER = Definition("table_example_gen/_component.py", "TableExampleGen")
REGRIDDER = Definition("regridder/_component.py", "Regridder")
COMPONENTS = (WINDOWER, REGRIDDER, NORMALIZER, OVERSAMPLER, MAPPER, READER)

# What every component takes is explained by SequenceWindower.
SHARED = ("examples", "schema", "allow_empty", "max_record_bytes")

COPIES = (
    Copy(WINDOWER, Definition("_src/beam/transforms.py", "Window"), ("schema",)),
    Copy(WINDOWER, Definition("_src/beam/io.py", "ReadExamples")),
    Copy(WINDOWER, Definition("_src/data/window.py", "window"), ("max_gap", "horizon")),
    Copy(WINDOWER, Definition("_src/data/examples.py", "read_examples")),
    Copy(NORMALIZER, Definition("_src/beam/transforms.py", "Normalize"), ("schema", "statistics")),
    Copy(
        NORMALIZER,
        Definition("_src/data/normalize.py", "normalize"),
        ("features", "reference", "statistics"),
    ),
    Copy(NORMALIZER, Definition("_src/ops/normalize.py", "normalize"), ("reference",)),
    Copy(NORMALIZER, Definition("_src/ops/features.py", "normalize_features"), ("statistics",)),
    Copy(NORMALIZER, Definition("layers.py", "Normalize"), ("features", "reference", "statistics")),
    Copy(OVERSAMPLER, Definition("_src/beam/transforms.py", "Oversample"), ("schema",)),
    Copy(OVERSAMPLER, Definition("_src/data/rebalance.py", "rebalance"), ("label",)),
    Copy(REGRIDDER, Definition("_src/beam/transforms.py", "Regrid"), ("schema",)),
    Copy(MAPPER, Definition("_src/beam/transforms.py", "FilterMap"), ("fn", "schema")),
)


def updated_files() -> dict[Path, str]:
    """The text that each file with a copy should have."""
    files: dict[Path, str] = {}
    for copy in (*(Copy(component, component) for component in COMPONENTS), *COPIES):
        meanings = {k: v for k, v in _meanings(copy.source).items() if k not in copy.own}
        path = copy.target.path
        files[path] = _with_meanings(files.get(path) or path.read_text(), copy.target, meanings)
    for component in COMPONENTS:
        page = ROOT / "docs" / f"{component.path.parent.name.replace('_', '-')}.md"
        own = [name for name in _meanings(component) if name not in SHARED]
        files[page] = _with_table(page.read_text(), component, own)
    page = ROOT / "docs" / "components.md"
    files[page] = _with_table(page.read_text(), WINDOWER, list(SHARED))
    return files


def _find(source: str, definition: Definition) -> ast.ClassDef | ast.FunctionDef:
    nodes = (n for n in ast.parse(source).body if isinstance(n, ast.ClassDef | ast.FunctionDef))
    return next(node for node in nodes if node.name == definition.name)


def _written(source: str, definition: Definition) -> dict[str, str]:
    """The `Args` of a docstring, each on one line."""
    docstring = ast.get_docstring(_find(source, definition))
    parsed = docstring_parser.parse(docstring, docstring_parser.Style.GOOGLE)
    return {p.arg_name: " ".join((p.description or "").split()) for p in parsed.params}


def _meanings(component: Definition) -> dict[str, str]:
    shared = _written(WINDOWER.path.read_text(), WINDOWER)
    own = _written(component.path.read_text(), component)
    return {name: shared[name] if name in SHARED else text for name, text in own.items()}


def _with_meanings(source: str, target: Definition, meanings: dict[str, str]) -> str:
    entries = [
        textwrap.fill(
            f"{name}: {meanings.get(name, text)}",
            WIDTH,
            initial_indent=" " * 8,
            subsequent_indent=" " * 12,
            break_on_hyphens=False,
        )
        for name, text in _written(source, target).items()
    ]
    old = ast.get_docstring(_find(source, target), clean=False) or ""
    new = re.sub(r"(?<=Args:\n)( {8}.*\n)+", lambda _: "\n".join(entries) + "\n", old)
    return source.replace(old, new)


def _defaults(component: Definition) -> Iterator[tuple[str, str]]:
    source = component.path.read_text()
    methods = (n for n in _find(source, component).body if isinstance(n, ast.FunctionDef))
    signature = next(method for method in methods if method.name == "__init__").args
    for argument, default in zip(signature.kwonlyargs, signature.kw_defaults, strict=True):
        spelt = default and ast.get_source_segment(source, default)
        yield argument.arg, f"`{spelt}`" if spelt else "required"


def _with_table(page: str, component: Definition, names: list[str]) -> str:
    meanings, defaults = _meanings(component), dict(_defaults(component))
    rows = "".join(f"| `{name}` | {defaults[name]} | {meanings[name]} |\n" for name in names)
    header = "| Option | Default | Meaning |\n|---|---|---|\n"
    if header not in page:
        raise ValueError(f"{component.name}'s page needs this header for its options:\n{header}")
    table = re.escape(header) + r"(\|.*\n)*"
    return re.sub(table, lambda _: header + rows, page, count=1)


if __name__ == "__main__":
    for file, content in updated_files().items():
        file.write_text(content)
