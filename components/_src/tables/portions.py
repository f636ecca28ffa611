"""A large file as portions that different workers read. Only its head is looked at here."""

import contextlib
import io
import itertools
import math
import re
import socket
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.io import filesystem, parquet
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.tables.delimited import read_head
from tfx_sequences._src.tables.dialect import Dialect
from tfx_sequences._src.tables.discovery import TableFile
from tfx_sequences._src.tables.text import Section, TextFile, opened

# In these a byte that looks like a line end is one, and no letter depends on those before it.
_CUTTABLE_ENCODINGS = re.compile(r"utf-8(-sig)?|ascii|iso8859-\d+|cp(125\d|437|85\d)|koi8-.|mac-.+")
_HEAD_BYTES = 1 << 20


class Version(NamedTuple):
    """A file as it was when it was divided. Its `state` means something only on that host."""

    version: str
    host: str
    state: str | None

    @classmethod
    def of(cls, path: str) -> "Version":
        return cls(filesystem.version(path), socket.gethostname(), filesystem.state(path))

    @contextlib.contextmanager
    def kept_by(self, path: str) -> Iterator[None]:
        """Refuses a file that has changed since, or that changes meanwhile."""
        with filesystem.unchanged(path):
            now = Version.of(path) if filesystem.exists(path) else None
            if not now or (now != self if now.host == self.host else now.version != self.version):
                raise filesystem.changed(path)
            yield


class Syntax(NamedTuple):
    """What it takes to tell where the rows of a text file end.

    Attributes:
        encoding: None if it depends on bytes that have not been seen.
        dialect: None for JSON Lines, in which every line end is a row's.
    """

    encoding: str | None
    dialect: Dialect | None = None


class Portion(NamedTuple):
    """One of the consecutive parts of a file.

    Attributes:
        extent: a Parquet file's row groups, or a text file's bytes. None if there are none.
        syntax: is there as long as the ends of `extent` are not yet those of rows.
    """

    file: TableFile
    version: Version
    number: int
    extent: range | Section | None
    syntax: Syntax | None = None

    @property
    def split(self) -> str:
        return self.file.split


def portions_of(file: TableFile, size: int, options: TableOptions, most: int) -> list[Portion]:
    """Portions of up to about `most` bytes, unless the file is small or cannot be divided."""
    if size <= most or file.format == "workbook":
        return []
    count, version, syntax = math.ceil(size / most), Version.of(file.path), None
    extents: Sequence[range | Section] = []
    with contextlib.suppress(DataError):  # Its reader will say what is wrong with it.
        if file.format == "parquet":
            groups = parquet.count_row_groups(file.path)
            extents = [range(*ends) for ends in _divided(0, groups, count)]
        else:
            with opened(file.path) as text:
                if syntax := _syntax(file, text, options):
                    extents = _sections(text, size, syntax, count)
    if len(extents) < 2:
        return []
    return [Portion(file, version, n, extent, syntax) for n, extent in enumerate(extents)]


def _divided(start: int, stop: int, count: int) -> list[tuple[int, int]]:
    ends = {start + (stop - start) * i // count for i in range(count + 1)}
    return list(itertools.pairwise(sorted(ends)))


def _syntax(file: TableFile, text: TextFile, options: TableOptions) -> Syntax | None:
    """None for a file that has to be read from its start."""
    if text.is_gzipped:
        return None
    head = text.binary(0, _HEAD_BYTES).read()
    encoding = options.encoding or (None if head.isascii() else text.find_encoding())
    if encoding and not _CUTTABLE_ENCODINGS.fullmatch(encoding):
        return None
    # `unpivot` numbers the columns that no header names in the order in which they turn up.
    if file.format == "jsonl":
        return None if options.unpivot else Syntax(encoding)
    dialect, _ = read_head(file.path, text, encoding or "utf-8", options)
    if dialect is None or (options.unpivot and "" in dialect.header):
        return None
    return Syntax(encoding, dialect._replace(header=[]))


def _sections(text: TextFile, size: int, syntax: Syntax, count: int) -> list[Section]:
    """The first one also holds all that stands above the rows."""
    lines = io.TextIOWrapper(text.binary(), "latin-1", newline="")
    skipped = itertools.islice(lines, syntax.dialect.lines_before if syntax.dialect else 0)
    ends = _divided(sum(map(len, skipped)), size, count)
    return [Section(start if number else 0, stop) for number, (start, stop) in enumerate(ends)]
