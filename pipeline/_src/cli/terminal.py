"""Writes text, tables and CSV to the terminal safely, and holds back what libraries write there."""

import contextlib
import csv
import faulthandler
import io
import logging
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any

from tfx_sequences._src.errors import OptionError

# Python holds each byte of a file name that is not UTF-8 as a surrogate, from U+DC80 on.
_STRAY_BYTE = re.compile(r"[\udc80-\udcff]")
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_BETWEEN_TABS = re.compile(r"[^\t]+")
# A spreadsheet would run these. Leading quotes match too, so that adding one can be undone.
_FORMULA = re.compile(r"'*\s*[=+@-]|'*\t")
_SIGNED_NUMBER = re.compile(r"[+-](\d+\.?\d*|\.\d+)")


def printable(text: str) -> str:
    """Escapes stray bytes, and the control characters that a terminal would obey."""
    text = _STRAY_BYTE.sub(lambda match: f"\\x{ord(match[0]) & 0xFF:02x}", text)
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def say(text: str = "") -> None:
    _print(printable(text))


def _print(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def say_csv(header: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
    """Prints CSV. Tabs are kept, and text that looks like a formula gets a leading `'`."""
    lines = io.StringIO()
    csv.writer(lines, lineterminator="\n").writerows(map(_cell, row) for row in [header, *rows])
    _print(lines.getvalue().removesuffix("\n"))


def _cell(value: Any) -> str:
    if not isinstance(value, str):
        return "" if value is None else str(value)
    is_formula = _FORMULA.match(value) and not _SIGNED_NUMBER.fullmatch(value)
    return "'" * bool(is_formula) + _BETWEEN_TABS.sub(lambda part: printable(part[0]), value)


def say_table(rows: Iterable[Sequence[Any]]) -> None:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say("  " + "  ".join(c.ljust(w) for c, w in zip(row, widths, strict=True)).rstrip())


def pairs(flag: str, given: Sequence[str]) -> dict[str, str]:
    for pair in given:
        if "=" not in pair:
            raise OptionError(f"{flag} should be KEY=VALUE, not {pair!r}.")
    return dict(pair.split("=", 1) for pair in given)


_STDERR = 2

# A process that aborts can print nothing more, so a second process stands by. When the command
# closes its stdin or dies, it copies the held text to the terminal.
_STAND_BY = """
import shutil, sys

sys.stdin.read()
with open(int(sys.argv[1]), "rb") as held:
    held.seek(0)
    shutil.copyfileobj(held, sys.stderr.buffer)
"""


@contextlib.contextmanager
def hold_stderr(expected: tuple[type[BaseException], ...]) -> Iterator[None]:
    """Keeps everything but this package's warnings off stderr.

    What was held is dropped if the block succeeds or raises one of `expected`. After any other
    exception, and after an abort or a segmentation fault, it is shown.
    """
    if not faulthandler.is_enabled():
        faulthandler.enable(_STDERR)
    with tempfile.TemporaryFile() as held, _stand_by(held) as reporter:
        try:
            with _redirected(held):
                yield
        except expected:
            reporter.kill()
            raise
        reporter.kill()


def _stand_by(held: IO[bytes]) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", _STAND_BY, str(held.fileno())],
        stdin=subprocess.PIPE,
        pass_fds=[held.fileno()],
        start_new_session=True,  # Ctrl-C is for the command alone.
    )


@contextlib.contextmanager
def _redirected(held: IO[bytes]) -> Iterator[None]:
    """Redirects the file descriptor itself, since TensorFlow writes to it from C++."""
    sys.stderr.flush()
    with os.fdopen(os.dup(_STDERR), "w", errors="backslashreplace") as terminal:
        handler = logging.StreamHandler(terminal)
        handler.setLevel(logging.WARNING)
        logger = logging.getLogger("tfx_sequences")
        logger.addHandler(handler)
        os.dup2(held.fileno(), _STDERR)
        try:
            yield
        finally:
            sys.stderr.flush()
            os.dup2(terminal.fileno(), _STDERR)
            logger.removeHandler(handler)
