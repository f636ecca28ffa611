"""A file as text, whatever its compression, encoding and line ends."""

import codecs
import contextlib
import io
import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.records import filesystem

ASSUMED_ENCODING = "cp1252"

_STEP = 1 << 20


class Section(NamedTuple):
    """Some of a file's bytes; by default, all. With them comes what the others have shown."""

    start: int = 0
    stop: int | None = None
    lines_before: int = 0
    encoding: str | None = None


WHOLE = Section()


class _Cursor(io.BufferedIOBase):
    """Reads some of a file's bytes. Other cursors may share the file, which outlives them."""

    def __init__(self, file: Any, start: int, stop: int | None) -> None:
        self._file, self._at, self._stop = file, start, stop

    def readable(self) -> bool:
        return True

    def read(self, size: int | None = -1, /) -> bytes:
        size = -1 if size is None else size
        if self._stop is not None:
            left = self._stop - self._at
            size = left if size < 0 else min(size, left)
        self._file.seek(self._at)
        data = self._file.read(size)
        self._at += len(data)
        return data

    read1 = read


class TextFile:
    """A file that is opened once and read as often as needed."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self.is_gzipped = file.read(2) == filesystem.GZIP_MAGIC

    def binary(self, start: int = 0, stop: int | None = None) -> Any:
        cursor = _Cursor(self._file, start, stop)
        return filesystem.gunzipped(cursor) if self.is_gzipped else cursor

    def announced_encoding(self) -> str | None:
        """What the first bytes say, if they say anything."""
        start = self.binary().read(4)
        if start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            raise DataError("this is a workbook or an archive. Save it as CSV.")
        announced = json.detect_encoding(start)
        return None if announced == "utf-8" else announced

    def find_encoding(self) -> str:
        """What the first bytes announce; else what the first letter beyond ASCII shows."""
        file = self.binary()
        chunks = iter(lambda: file.read(_STEP), b"")
        return self.announced_encoding() or shown_encoding(chunks) or "utf-8"

    @contextlib.contextmanager
    def text(self, encoding: str, section: Section = WHOLE) -> Iterator[io.TextIOWrapper]:
        codec = encoding.removesuffix("-sig") if section.start else encoding
        try:
            yield io.TextIOWrapper(self.binary(section.start, section.stop), codec)
        except UnicodeError:
            raise DataError(
                f"line {self._undecodable_line(encoding)} is not {encoding} text. "
                "Pass the file's encoding as encoding."
            ) from None

    def _undecodable_line(self, encoding: str) -> int:
        with contextlib.suppress(UnicodeError):
            lines = enumerate(io.TextIOWrapper(self.binary(), encoding, errors="replace"), start=1)
            return next((number for number, line in lines if "\ufffd" in line), 1)
        return 1


@contextlib.contextmanager
def opened(path: str) -> Iterator[TextFile]:
    with filesystem.reading(path) as file:
        yield TextFile(file)


def shown_encoding(chunks: Iterable[bytes]) -> str | None:
    """UTF-8 if the first letter beyond ASCII is that, else Windows-1252. None if there is none."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        for chunk in chunks:
            if chunk.isascii() and not decoder.getstate()[0]:
                continue
            if not decoder.decode(chunk).isascii():
                return "utf-8"
        decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        return ASSUMED_ENCODING if error.object[: error.start].isascii() else "utf-8"
    return None


def count_lines(data: bytes) -> int:
    """The line ends, of which a carriage return may be one."""
    codes = np.frombuffer(data, np.uint8)
    feeds = codes == ord("\n")
    count = np.count_nonzero(feeds)
    if b"\r" in data:
        returns = codes == ord("\r")
        count += np.count_nonzero(returns) - np.count_nonzero(returns[:-1] & feeds[1:])
    return int(count)
