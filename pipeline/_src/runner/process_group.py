"""Starts a child process that, with all of its descendants, does not outlive this process.

The child gets its own process group, since on Ctrl-C TFX's command line would kill the pipeline
before that could cancel its jobs. A killed process cannot clean up, so a guard process ends the
group. The guard is this file, run as a program. It acts when its parent closes its stdin or dies.
"""

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import IO

import psutil

GRACE_SECONDS = 30.0  # From SIGTERM to SIGKILL.
_POLL_SECONDS = 0.05
# `-m` would import the whole package, and a bare path would let this folder hide other modules.
_RUN_AS_PROGRAM = "import runpy, sys; runpy.run_path(sys.argv[1], run_name='__main__')"


@contextlib.contextmanager
def guarded(
    command: Sequence[str],
    environment: Mapping[str, str],
    log: IO[str],
    lock: int,
    grace: float = GRACE_SECONDS,
) -> Iterator[subprocess.Popen[bytes]]:
    """Starts `command`, and ends its process group on exit. A second interrupt kills it at once.

    Args:
        lock: A file descriptor that stays open until the whole group has ended.
    """
    with subprocess.Popen(
        # The guard comes first, so that no child is ever long without one.
        [sys.executable, "-c", _RUN_AS_PROGRAM, __file__],
        stdin=subprocess.PIPE,
        pass_fds=[lock],
        cwd="/",
        start_new_session=True,
    ) as guard:
        assert guard.stdin
        child = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            os.write(guard.stdin.fileno(), f"{child.pid} {grace}".encode())
            with _forwarding_pauses(child.pid):
                yield child
        finally:
            try:
                guard.communicate()
            except KeyboardInterrupt:
                _send(child.pid, signal.SIGKILL)
                guard.wait()
                raise
            finally:
                child.wait()


@contextlib.contextmanager
def _forwarding_pauses(group: int) -> Iterator[None]:
    """Forwards Ctrl-Z to the group, since a terminal sends it only to its own."""

    def pause(*_: object) -> None:
        _send(group, signal.SIGSTOP)
        os.kill(os.getpid(), signal.SIGSTOP)
        _send(group, signal.SIGCONT)

    with contextlib.ExitStack() as stack:
        with contextlib.suppress(ValueError):  # Only the main thread can handle signals.
            stack.callback(signal.signal, signal.SIGTSTP, signal.signal(signal.SIGTSTP, pause))
        yield


def _send(group: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):  # macOS, if all are zombies.
        os.killpg(group, number)


def _is_alive(group: int) -> bool:
    """Returns whether the group has a process other than zombies, which a container may keep."""
    for process in psutil.process_iter():
        with contextlib.suppress(OSError, psutil.Error):
            if os.getpgid(process.pid) == group and process.status() != psutil.STATUS_ZOMBIE:
                return True
    return False


def _end(group: int, grace: float) -> None:
    _send(group, signal.SIGTERM)
    _send(group, signal.SIGCONT)
    deadline = time.monotonic() + grace
    while _is_alive(group):
        if time.monotonic() > deadline:
            _send(group, signal.SIGKILL)
        time.sleep(_POLL_SECONDS)


if __name__ == "__main__" and (orders := sys.stdin.read().split()):
    _end(int(orders[0]), float(orders[1]))
