"""Opens a file as text, whatever its compression, encoding and line breaks."""

import codecs
import contextlib
import io
import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import charset_normalizer
import numpy as np

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.io import filesystem

_STEP = 1 << 20
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_PIECE_BYTES = 16
_SAMPLE_PIECES = 160  # charset_normalizer looks at no more than this.


class Section(NamedTuple):
    """A range of a file's bytes, with what the rest of the file has shown about it."""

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
        if self._stop is not None:
            left = self._stop - self._at
            size = left if size is None or size < 0 else min(size, left)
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

    def find_encoding(self) -> str:
        file = self.binary()
        return detect_encoding(iter(lambda: file.read(_STEP), b"")) or "utf-8"

    @contextlib.contextmanager
    def text(self, encoding: str, section: Section = WHOLE) -> Iterator[io.TextIOWrapper]:
        codec = encoding.removesuffix("-sig") if section.start else encoding
        try:
            yield io.TextIOWrapper(self.binary(section.start, section.stop), codec)
        except UnicodeError:
            raise DataError(
                f"line {self._undecodable_line(encoding)} is not {encoding} text. "
                "Pass the file's encoding as encoding.",
                remedies={"encoding": []},
            ) from None

    def _undecodable_line(self, encoding: str) -> int:
        with contextlib.suppress(UnicodeError):
            lines = enumerate(io.TextIOWrapper(self.binary(), encoding, errors="replace"), start=1)
            return next((number for number, line in lines if "\ufffd" in line), 1)
        return 1


@contextlib.contextmanager
def open_text(path: str) -> Iterator[TextFile]:
    with filesystem.reading(path) as file:
        yield TextFile(file)


def detect_encoding(chunks: Iterable[bytes]) -> str | None:
    """Returns the encoding that the first non-ASCII characters show, or None if there are none.

    UTF-8 is tried first, because charset_normalizer can mistake it for Windows-1252.
    """
    decoder = codecs.getincrementaldecoder("utf-8")()
    for number, chunk in enumerate(itertools.chain(chunks, [b""])):
        if not number and chunk.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            raise DataError("this is a workbook or an archive. Save it as CSV.")
        if chunk.isascii() and not decoder.getstate()[0]:
            continue
        try:
            if not (text := decoder.decode(chunk, final=not chunk)).isascii():
                return "utf-8-sig" if not number and text.startswith("\ufeff") else "utf-8"
        except UnicodeDecodeError as error:
            return _detected(error.object) if error.object[: error.start].isascii() else "utf-8"
    return None


def _detected(data: bytes) -> str:
    """Asks charset_normalizer about the non-ASCII bytes only, so that numbers do not drown them."""
    pieces = np.flatnonzero(np.frombuffer(data, np.uint8) > 127)[:_STEP] // _PIECE_BYTES
    starts = np.unique(np.unique(pieces)[:, None] + [-1, 0, 1]) * _PIECE_BYTES
    sample = b"".join(data[at : at + _PIECE_BYTES] for at in starts[starts >= 0][:_SAMPLE_PIECES])
    if (found := charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS).best()) is None:
        raise DataError(
            "this file is not UTF-8, and its encoding cannot be detected. Pass encoding, such as "
            'encoding="cp1252" for Western European languages or encoding="cp1251" for Cyrillic.',
            remedies={"encoding": ["cp1252", "cp1251"]},
        )
    return codecs.lookup(found.encoding).name


def count_lines(data: bytes) -> int:
    """Counts the line breaks, including lone carriage returns."""
    codes = np.frombuffer(data, np.uint8)
    feeds = codes == ord("\n")
    count = np.count_nonzero(feeds)
    if b"\r" in data:
        returns = codes == ord("\r")
        count += np.count_nonzero(returns) - np.count_nonzero(returns[:-1] & feeds[1:])
    return int(count)
