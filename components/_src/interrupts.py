"""Turns SIGTERM into an exception, so that it can be handled in the same way as Ctrl-C."""

import contextlib
import signal
import threading
from collections.abc import Iterator


class Terminated(KeyboardInterrupt):
    """The process received SIGTERM."""


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """Makes SIGTERM raise `Terminated`, unless the program handles or ignores that signal."""

    def raise_terminated(*_: object) -> None:
        raise Terminated

    in_main_thread = threading.current_thread() is threading.main_thread()
    with contextlib.ExitStack() as stack:
        if in_main_thread and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, raise_terminated)
            stack.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL)
        yield


def exit_status(interrupt: KeyboardInterrupt) -> int:
    """Returns the status that a shell reports for a process that this signal has ended."""
    return 128 + (signal.SIGTERM if isinstance(interrupt, Terminated) else signal.SIGINT)
