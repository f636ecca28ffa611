"""A file as text, whatever its compression, encoding and line ends."""

import codecs
import contextlib
import io
import json
from collections.abc import Iterator
from typing import Any

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.records import filesystem

ASSUMED_ENCODING = "cp1252"


def _bytes(path: str) -> Any:
    with filesystem.reading(path) as file:
        return filesystem.reading(path, gzipped=file.read(2) == filesystem.GZIP_MAGIC)


def find_encoding(path: str) -> str:
    """What the first bytes announce; else UTF-8 if it is that throughout; else Windows-1252."""
    with _bytes(path) as file:
        chunk = file.read(1 << 20)
        if chunk.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            raise DataError("this is a workbook or an archive. Save it as CSV.")
        if (announced := json.detect_encoding(chunk[:4])) != "utf-8":
            return announced
        decoder, plain = codecs.getincrementaldecoder("utf-8")(), True
        try:
            while chunk:
                plain &= decoder.decode(chunk).isascii()
                chunk = file.read(1 << 20)
            decoder.decode(b"", final=True)
        except UnicodeDecodeError as error:
            if plain and error.object[: error.start].isascii():
                return ASSUMED_ENCODING
    return "utf-8"


@contextlib.contextmanager
def open_text(path: str, encoding: str) -> Iterator[io.TextIOWrapper]:
    with _bytes(path) as file:
        try:
            yield io.TextIOWrapper(file, encoding)
        except UnicodeError:
            raise DataError(
                f"line {_undecodable_line(path, encoding)} is not {encoding} text. "
                "Pass the file's encoding as encoding."
            ) from None


def _undecodable_line(path: str, encoding: str) -> int:
    with _bytes(path) as file, contextlib.suppress(UnicodeError):
        lines = enumerate(io.TextIOWrapper(file, encoding, errors="replace"), start=1)
        return next((number for number, line in lines if "\ufffd" in line), 1)
    return 1
