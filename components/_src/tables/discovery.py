"""Finds the files under a folder that are tables, their formats, and their partition columns."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib import metadata
from typing import NamedTuple
from urllib.parse import unquote

from tfx_sequences._src.errors import DataError, listed
from tfx_sequences._src.io import filesystem, globs

_TABLES = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv"), "csv"),
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
}
# Beside real tables, these are usually notes, or the files that the tables were saved from.
_TEXTS = {".txt": "csv", ".dat": "csv", ".json": "jsonl"}
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

_FIRST_BYTES = {
    b"PAR1\x15": "parquet",
    b"PK\x03\x04": "workbook",
    b"\xd0\xcf\x11\xe0": "workbook",
    b'{"': "jsonl",
}
_NOTES = re.compile(
    r"(?i)(read_?me([-_ ].*)?|licen[cs]e|copying|notice|notes|authors|citation|changelog|changes"
    r"|manifest|makefile|version|(md5|sha\d+|check)sums?)(\..*)?"
)

_LOG_FILES = {
    "a Delta": re.compile(r"(.*/)_delta_log/"),
    "a Hudi": re.compile(r"(.*/)\.hoodie/"),
    "an Iceberg": re.compile(r"(.*/)metadata/(v\d+|\d+-[^/]+)(\.gz)?\.metadata\.json(\.gz)?$"),
}

Partitions = tuple[tuple[str, str], ...]  # Each name with its value, which is empty if missing.

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def format_of(path: str) -> str:
    """Returns the format that a file's extension shows, or else its first bytes."""
    if known := {**_TABLES, **_TEXTS}.get(_extension(path)):
        return known
    with filesystem.reading(path) as file:
        is_gzipped = file.peek(2).startswith(filesystem.GZIP_MAGIC)
        start = (filesystem.gunzipped(file) if is_gzipped else file).read(5)
    return next((name for magic, name in _FIRST_BYTES.items() if start.startswith(magic)), "csv")


def is_marker(name: str) -> bool:
    """Returns whether a name is like `_SUCCESS` or `_metadata`, which Spark leaves beside data."""
    return bool(re.fullmatch(r"_[^./]*", name))


def tables_among(paths: Sequence[str], file_format: str | None) -> list[str]:
    """Returns the files of the kind that is most likely to be the data."""
    kinds: list[Callable[[str], bool]] = [
        lambda path: file_format == "workbook" and _extension(path) in _WORKBOOKS,
        lambda path: _extension(path) in _TABLES,
        lambda path: _is_bare(path) and format_of(path) == "parquet",
        lambda path: _extension(path) in _TEXTS and not _is_note(path),
        lambda path: _extension(path) in _WORKBOOKS and file_format is None,
        lambda path: _is_bare(path) if file_format is None else not _is_note(path),
        lambda path: _extension(path) in _TEXTS,
    ]
    for is_table in kinds:
        if tables := list(filter(is_table, paths)):
            return tables
    return []


def _is_note(path: str) -> bool:
    name = os.path.basename(path)
    return is_marker(name) or bool(_NOTES.fullmatch(name))


def _is_bare(path: str) -> bool:
    """Returns whether a path is a file without an extension, and is not a broken link."""
    return not (_extension(path) or _is_note(path)) and (
        not filesystem.is_local(path) or os.path.isfile(path)
    )


def _extension(path: str) -> str:
    return os.path.splitext(path.lower().removesuffix(".gz"))[1]


def refuse_logged_tables(tables: Sequence[str], listed: Sequence[str]) -> None:
    """Refuses Delta, Iceberg and Hudi tables, whose folders keep files that no longer count."""
    tables = [_absolute(path) for path in tables]
    for path in (*map(_absolute, listed), *_beside_partitions(tables)):
        for kind, log_file in _LOG_FILES.items():
            if (log := log_file.match(path)) and any(t.startswith(log[1]) for t in tables):
                raise DataError(
                    f"{log[1]} is {kind} table. Only its log says which files are current, and "
                    "logs are not supported. Export the table as plain Parquet, and read that."
                )


def _beside_partitions(tables: Sequence[str]) -> Iterator[str]:
    folders = {re.sub(r"(/[^/]+=[^/]*)+$", "", os.path.dirname(path)) for path in tables}
    for root in sorted(folders | {folder.removesuffix("/data") for folder in folders}):
        logs = (os.path.join(root, name) for name in ("_delta_log", ".hoodie"))
        yield from (f"{log}/" for log in logs if filesystem.exists(log))
        if filesystem.exists(metadata := os.path.join(root, "metadata")):
            yield from filesystem.matching(metadata, "*.metadata.json*")


def _absolute(path: str) -> str:
    return os.path.abspath(path) if filesystem.is_local(path) else path


def partitions_of(path: str, base: str) -> Partitions:
    """Returns the names and values of the `name=value` folders between `base` and a file."""
    found: dict[str, str] = {}
    for folder in path.removeprefix(base).split("/")[:-1]:
        name, equals, value = (unquote(p, errors="backslashreplace") for p in folder.partition("="))
        value = "" if value == _HIVE_NULL else value
        if name and equals and found.setdefault(name, value) != value:
            raise DataError(f"{path}: its folders give {name!r} two values. Rename one of them.")
    return tuple(found.items())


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
        found = file_format or format_of(base)
        return [TableFile(base, split, os.path.basename(base), found)], {}

    if file_pattern and pattern == "*":  # Its folders may be links, which the search left out.
        folder = _fixed_folder(base, os.path.normpath(file_pattern))
        paths = sorted({*paths, *filesystem.files_under(folder)})
    fixed = _fixed_folder(base, pattern)
    names = {path: os.path.relpath(path, fixed) for path in paths}
    reasons = {path: "hidden" if _HIDDEN.search(names[path]) else "not a table" for path in paths}
    visible = [path for path in paths if reasons[path] != "hidden"]
    if file_pattern:
        chosen = _chosen_by(file_pattern, base, names)
        reasons.update(dict.fromkeys(visible, "not in file_pattern"))
    elif not (chosen := tables_among(visible, file_format)):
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
        found = file_format or format_of(path)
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
    return bool(_HIDDEN.match(name)) or is_marker(name)


def _each_once(paths: Sequence[str], base: str) -> list[str]:
    """Keeps one path for each file, and prefers the file's own to a link's."""
    real_base, kept = filesystem.real_path(base), dict[str, str]()
    for path in paths:
        real = filesystem.real_path(path)
        if real not in kept or real == os.path.join(real_base, os.path.relpath(path, base)):
            kept[real] = path
    return sorted(kept.values())
