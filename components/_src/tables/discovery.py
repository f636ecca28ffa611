"""Which files under a folder are tables."""

import os
import re
from importlib import metadata
from typing import NamedTuple

from tfx_sequences._src.errors import DataError, listed
from tfx_sequences._src.records import filesystem

_FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv"), "csv"),
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
}
# Beside real tables these are usually notes; alone, they are the data.
_FORMATS_IF_ALONE = {".txt": "csv", ".dat": "csv", ".json": "jsonl"}


class TableFile(NamedTuple):
    """`name` is the path below the pattern's fixed folders, so it is the same in every span."""

    path: str
    split: str
    name: str
    format: str


def find_tables(
    base: str, split: str, pattern: str = "*", file_format: str | None = None
) -> tuple[list[TableFile], dict[str, str]]:
    """The tables that `pattern` matches, and the files passed over, each with the reason."""
    base = resolve(base)
    paths = matching_files(base, pattern)
    if paths == [base]:
        name = os.path.basename(base)
        found = file_format or {**_FORMATS, **_FORMATS_IF_ALONE}.get(_extension(name), "csv")
        return [TableFile(base, split, name, found)], {}

    fixed = os.path.join(base, os.path.dirname(re.split(r"[*?\[]", pattern)[0]), "")
    names = {path: os.path.relpath(path, fixed) for path in paths}
    visible = [path for path in paths if not re.search(r"(^|/)(\.|~\$|_[^/]*/)", names[path])]
    tables: list[TableFile] = []
    for formats in (_FORMATS, _FORMATS_IF_ALONE, {"": file_format} if file_format else {}):
        known = [path for path in visible if _extension(path) in formats or "" in formats]
        tables = tables or [
            TableFile(path, split, names[path], file_format or formats[_extension(path)])
            for path in known
        ]
    if not tables:
        raise DataError(
            f"{os.path.join(base, pattern)} matches no CSV, TSV, JSON Lines or Parquet file. "
            f"It matches: {listed(names.values(), 10)}. For other extensions, pass file_format."
        )
    read, shown = {table.path for table in tables}, set(visible)
    passed = {names[p]: "not a table" if p in shown else "hidden" for p in paths if p not in read}
    return tables, passed


def matching_files(base: str, pattern: str) -> list[str]:
    """Every file that `pattern` matches, table or not. With `*`, `base` may itself be a file."""
    if not filesystem.exists(base):
        raise DataError(f"there is no file or folder {base!r}.")
    return filesystem.files_under(base) if pattern == "*" else filesystem.matching(base, pattern)


def resolve(location: str) -> str:
    """`package://NAME/PATH` is a file of an installed package, which is not imported."""
    if not location.startswith("package://"):
        return location
    path = location.removeprefix("package://")
    name = path.partition("/")[0]
    try:
        return str(metadata.distribution(name).locate_file(path))
    except metadata.PackageNotFoundError:
        raise DataError(f"{location} needs the package {name!r}: pip install {name}") from None


def _extension(path: str) -> str:
    return os.path.splitext(path.lower().removesuffix(".gz"))[1]
