"""A line for each step of a run, and word of the step that is running."""

import shutil
import sys
import time
from collections.abc import Callable

from tfx_sequences.pipeline._src.cli.terminal import printable, say
from tfx_sequences.pipeline._src.runner import events

_INDENT = " " * 8
_CLEAR = "\r\x1b[K"
# Between two lines of progress that stay. A terminal has the newest in its last line anyway.
_SECONDS_APART, _SECONDS_APART_ON_A_TERMINAL = 10, 60


class StepLines:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._is_terminal = sys.stdout.isatty()
        self._apart = _SECONDS_APART_ON_A_TERMINAL if self._is_terminal else _SECONDS_APART
        self._node = self._title = ""
        self._last_line = clock()

    def show(self, event: events.Event) -> None:
        match event:
            case events.StepStarted():
                self._node, self._title = event.node, _title(event)
                self._last_line = self._clock()
                self.status(f"{self._title} ...")
            case events.Note():
                self._say(_INDENT + event.message)
                self.status(self._title and f"{self._title} ...")
            case events.Progress():
                if self._clock() - self._last_line >= self._apart:
                    self._last_line = self._clock()
                    self._say(_INDENT + event.message)
                news = event.message.removeprefix(f"{self._node}: ")
                self.status(f"{self._title}  {news}")
            case events.StepFinished():
                took = "cached" if event.cached else f"{event.seconds:.1f} s"
                self._say(f"{_title(event):<30} {took:>8}")

    def status(self, text: str) -> None:
        """Rewrites a terminal's last line. Too long a text loses its middle, not the time left."""
        if not self._is_terminal:
            return
        text = printable(text).replace("\n", " ").encode("ascii", "backslashreplace").decode()
        width = max(shutil.get_terminal_size().columns - 1, 8)
        if len(text) > width:
            end = width // 3
            text = f"{text[: width - end - 5]} ... {text[-end:]}"
        print(_CLEAR + text, end="", flush=True)

    def _say(self, text: str) -> None:
        self.status("")
        say(text)


def _title(step: events.StepStarted | events.StepFinished) -> str:
    return f"[{step.number:>2}/{step.total}] {step.node}"
