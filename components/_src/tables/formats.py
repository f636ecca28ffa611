"""Which format a file has, and which of a folder's files are its data."""

import os
import re
from collections.abc import Callable, Sequence

from tfx_sequences._src.io import filesystem

_TABLES = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv"), "csv"),
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
}
# Beside real tables these are usually notes, or what the tables were saved from.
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


def format_of(path: str) -> str:
    """What the extension says, or else the first bytes. Some programs save text as `.xls`."""
    if known := {**_TABLES, **_TEXTS}.get(_extension(path)):
        return known
    with filesystem.reading(path) as file:
        start = file.read(5)
    if start.startswith(filesystem.GZIP_MAGIC):
        with filesystem.reading(path, gzipped=True) as file:
            start = file.read(5)
    return next((name for magic, name in _FIRST_BYTES.items() if start.startswith(magic)), "csv")


def is_marker(name: str) -> bool:
    """Such as `_SUCCESS` and `_metadata`, which Hadoop's kin leave beside their data."""
    return bool(re.fullmatch(r"_[^./]*", name))


def tables_among(paths: Sequence[str], file_format: str | None) -> list[str]:
    """The files of the likeliest kind that there is."""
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
    """Whether it is a file without an extension, and not a link that leads nowhere."""
    return not (_extension(path) or _is_note(path)) and ("://" in path or os.path.isfile(path))


def _extension(path: str) -> str:
    return os.path.splitext(path.lower().removesuffix(".gz"))[1]
