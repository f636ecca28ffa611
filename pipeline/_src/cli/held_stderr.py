"""Holds back what libraries write to stderr, and shows it if the command crashes."""

import contextlib
import faulthandler
import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from typing import IO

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
