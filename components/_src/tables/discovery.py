"""Finds the files under a folder that are tables."""

import os
import re
from collections.abc import Mapping, Sequence
from importlib import metadata
from typing import NamedTuple

from tfx_sequences._src.errors import DataError, listed
from tfx_sequences._src.io import filesystem, globs
from tfx_sequences._src.tables import file_formats
from tfx_sequences._src.tables.file_formats import Partitions, partitions_of, refuse_logged_tables

_HIDDEN = re.compile(r"(^|/)(\.|~\$|_[^/=]*/)")


class TableFile(NamedTuple):
    """A table's file. `name` is its path below the pattern's fixed folders, alike in all spans."""

    path: str
    split: str
    name: str
    format: str
    partitions: Partitions = ()


def find_tables(
    base: str,
    split: str,
    pattern: str = "*",
    file_format: str | None = None,
    file_pattern: str | None = None,
) -> tuple[list[TableFile], dict[str, str]]:
    """Returns the tables that `pattern` matches, and the skipped files, each with the reason."""
    base = resolve(base)
    paths = matching_files(base, pattern)
    if paths == [base]:
        found = file_format or file_formats.format_of(base)
        return [TableFile(base, split, os.path.basename(base), found)], {}

    if file_pattern and pattern == "*":  # Its folders may be links, which the search left out.
        paths = sorted({*paths, *filesystem.files_under(_fixed_folder(base, file_pattern))})
    fixed = _fixed_folder(base, pattern)
    names = {path: os.path.relpath(path, fixed) for path in paths}
    reasons = {path: "hidden" if _HIDDEN.search(names[path]) else "not a table" for path in paths}
    visible = [path for path in paths if reasons[path] != "hidden"]
    if file_pattern:
        chosen = _chosen_by(file_pattern, base, names)
        reasons.update(dict.fromkeys(visible, "not in file_pattern"))
    elif not (chosen := file_formats.tables_among(visible, file_format)):
        raise DataError(
            f"{os.path.join(base, pattern)} matches no CSV, TSV, JSON Lines or Parquet file, and "
            f"no workbook. It matches: {_listed(names)}. For other extensions, pass file_pattern.",
            remedies={"file_pattern": []},
        )
    refuse_logged_tables(chosen, paths)
    reasons.update(dict.fromkeys(chosen, "read under another name"))
    tables = []
    for path in _each_once(chosen, base):
        filesystem.check_name(path)
        if filesystem.is_local(path) and not os.path.exists(path):
            raise DataError(f"{path}: the link leads to no file. Correct or remove it.")
        found = file_format or file_formats.format_of(path)
        tables.append(TableFile(path, split, names[path], found, partitions_of(path, base)))
        del reasons[path]
    return tables, {filesystem.printable(names[path]): why for path, why in reasons.items()}


def matching_files(base: str, pattern: str) -> list[str]:
    """Lists every file that `pattern` matches, table or not. With `*`, `base` may be a file."""
    filesystem.check_name(base)
    if not filesystem.exists(base):
        raise DataError(f"there is no file or folder {base!r}.")
    return filesystem.files_under(base) if pattern == "*" else filesystem.matching(base, pattern)


def resolve(location: str) -> str:
    """Resolves `package://NAME/PATH` to a file of an installed package, without importing it."""
    if not location.startswith("package://"):
        return location
    path = location.removeprefix("package://")
    name = path.partition("/")[0]
    try:
        return str(metadata.distribution(name).locate_file(path))
    except metadata.PackageNotFoundError:
        raise DataError(f"{location} needs the package {name!r}: pip install {name}") from None


def _fixed_folder(base: str, pattern: str) -> str:
    return os.path.join(base, globs.fixed_prefix(pattern), "")


def _listed(names: Mapping[str, str]) -> str:
    return listed(map(filesystem.printable, names.values()), 10)


def _chosen_by(file_pattern: str, base: str, names: Mapping[str, str]) -> list[str]:
    """Selects by `file_pattern`, which may begin at `base` or at a split's fixed folders."""
    pattern = os.path.normpath(file_pattern)
    chosen = [
        path
        for path, name in names.items()
        if globs.matches_as_in_shell(pattern, name, _is_hidden)
        or globs.matches_as_in_shell(pattern, os.path.relpath(path, base), _is_hidden)
    ]
    if not chosen:
        raise DataError(
            f"file_pattern={file_pattern!r} matches no file below {base}. There are: "
            f'{_listed(names)}. "*" stays within a folder, and "**/" stands for any folders.'
        )
    return chosen


def _is_hidden(name: str) -> bool:
    return bool(_HIDDEN.match(name)) or file_formats.is_marker(name)


def _each_once(paths: Sequence[str], base: str) -> list[str]:
    """Keeps one path for each file, and prefers the file's own to a link's."""
    real_base, kept = filesystem.real_path(base), dict[str, str]()
    for path in paths:
        real = filesystem.real_path(path)
        if real not in kept or real == os.path.join(real_base, os.path.relpath(path, base)):
            kept[real] = path
    return sorted(kept.values())
