"""Handles SIGTERM in the same way as Ctrl-C.

Only the first SIGTERM counts, since `timeout` sends one to a process and another to its group.
"""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator


class Terminated(KeyboardInterrupt):
    """The process received SIGTERM."""


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """Makes SIGTERM raise `Terminated`, unless the program handles or ignores that signal."""

    def raise_terminated(*_: object) -> None:
        signal.signal(signal.SIGTERM, lambda *_: None)  # Children would inherit SIG_IGN.
        raise Terminated

    in_main_thread = threading.current_thread() is threading.main_thread()
    with contextlib.ExitStack() as stack:
        if in_main_thread and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, raise_terminated)
            stack.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL)
        yield


@contextlib.contextmanager
def stopped_by(stop: Callable[[], object]) -> Iterator[None]:
    """Calls `stop` at SIGTERM or Ctrl-C. The process then ignores both until it has exited."""
    numbers = (signal.SIGTERM, signal.SIGINT)

    def handle(*_: object) -> None:
        for number in numbers:
            signal.signal(number, signal.SIG_IGN)
        stop()

    before = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            if signal.getsignal(number) is handle:
                signal.signal(number, handler)


def exit_status(interrupt: KeyboardInterrupt) -> int:
    """Returns the status that a shell reports for a process that this signal has ended."""
    return 128 + (signal.SIGTERM if isinstance(interrupt, Terminated) else signal.SIGINT)
