"""Keeps the terminal for what the user should read."""

import contextlib
import logging
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tfx_sequences._src.errors import OptionError


def printable(text: str) -> str:
    """Users' values may hold control characters, which a terminal would obey."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def say(text: str = "") -> None:
    print(printable(text), flush=True)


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


@contextlib.contextmanager
def quiet_libraries() -> Iterator[None]:
    """Silences stderr, where TensorFlow writes from C++, but for this package's warnings."""
    os.environ.setdefault("NO_GCE_CHECK", "true")
    sys.stderr.flush()
    with os.fdopen(os.dup(2), "w") as terminal, open(os.devnull, "w") as nothing:
        handler, logger = logging.StreamHandler(terminal), logging.getLogger("tfx_sequences")
        handler.setLevel(logging.WARNING)
        logger.addHandler(handler)
        os.dup2(nothing.fileno(), 2)
        try:
            yield
        finally:
            sys.stderr.flush()
            os.dup2(terminal.fileno(), 2)
            logger.removeHandler(handler)
