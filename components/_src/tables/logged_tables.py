"""Delta, Iceberg and Hudi tables, whose folders keep files that are no longer part of them."""

import os
import re
from collections.abc import Iterator, Sequence

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.io import filesystem

_LOG_FILES = {
    "a Delta": re.compile(r"(.*/)_delta_log/"),
    "a Hudi": re.compile(r"(.*/)\.hoodie/"),
    "an Iceberg": re.compile(r"(.*/)metadata/(v\d+|\d+-[^/]+)(\.gz)?\.metadata\.json(\.gz)?$"),
}


def refuse_logged_tables(tables: Sequence[str], listed: Sequence[str]) -> None:
    """Looks for a log among the `listed` files, and above the partitions of `tables`."""
    tables = [_absolute(path) for path in tables]
    for path in (*map(_absolute, listed), *_beside_partitions(tables)):
        for kind, log_file in _LOG_FILES.items():
            if (log := log_file.match(path)) and any(t.startswith(log[1]) for t in tables):
                raise DataError(
                    f"{log[1]} is {kind} table. Only its log says which of its files still "
                    "count, and that is not read. Export the table as plain Parquet, and read that."
                )


def _beside_partitions(tables: Sequence[str]) -> Iterator[str]:
    folders = {re.sub(r"(/[^/]+=[^/]*)+$", "", os.path.dirname(path)) for path in tables}
    for root in sorted(folders | {folder.removesuffix("/data") for folder in folders}):
        logs = (os.path.join(root, name) for name in ("_delta_log", ".hoodie"))
        yield from (f"{log}/" for log in logs if filesystem.exists(log))
        if filesystem.exists(metadata := os.path.join(root, "metadata")):
            yield from filesystem.matching(metadata, "*.metadata.json*")


def _absolute(path: str) -> str:
    return path if "://" in path else os.path.abspath(path)
