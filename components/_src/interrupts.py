"""Ctrl-C and SIGTERM as exceptions, so that either lets work be ended in good order."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType


class Terminated(KeyboardInterrupt):
    """The process got SIGTERM."""


@contextlib.contextmanager
def interruptible(first: Callable[[FrameType | None], None] | None = None) -> Iterator[None]:
    """Makes SIGTERM raise `Terminated`. A signal that a program handles or ignores is left to it.

    Args:
        first: called on either signal, with the frame that was running, before anything unwinds.
    """

    def interrupt(number: int, frame: FrameType | None) -> None:
        if first:
            first(frame)
        raise Terminated if number == signal.SIGTERM else KeyboardInterrupt

    defaults = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: signal.SIG_DFL}
    with contextlib.ExitStack() as stack:
        for number, default in defaults.items():
            is_allowed = threading.current_thread() is threading.main_thread()
            if is_allowed and signal.getsignal(number) == default:
                stack.callback(signal.signal, number, signal.signal(number, interrupt))
        yield


def exit_status(interrupt: KeyboardInterrupt) -> int:
    """As a shell reports a process that the signal has ended."""
    return 128 + (signal.SIGTERM if isinstance(interrupt, Terminated) else signal.SIGINT)
