"""Tells which of a folder's files are tables, which format they have, and what their paths say."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from urllib.parse import unquote

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.io import filesystem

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
        start = file.read(5)
    if start.startswith(filesystem.GZIP_MAGIC):
        with filesystem.reading(path, gzipped=True) as file:
            start = file.read(5)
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
