"""Prints a line for each finished step of a run, and the progress of the running one."""

import shutil
import sys
import time

from tqdm import tqdm

from tfx_sequences.pipeline._src.cli.terminal import printable, say
from tfx_sequences.pipeline._src.runner import events

_INDENT = " " * 8
# The seconds between printed lines of progress. A terminal shows the newest in its status line.
_PRINT_INTERVAL, _PRINT_INTERVAL_ON_A_TERMINAL = 10, 60


class StepLines:
    """Shows a run's events. On a terminal, tqdm keeps a status line below the printed ones."""

    def __init__(self) -> None:
        tqdm.monitor_interval = 0  # Every change is drawn at once, so no thread need watch it.
        self.node = self._title = ""
        self._printed_at = time.monotonic()
        self._status = tqdm(
            desc="Starting TFX ...", bar_format="{desc}", file=sys.stdout, leave=False, disable=None
        )

    def show(self, event: events.Event) -> None:
        match event:
            case events.NodeStarted(node, number, total):
                self.node, self._title = node, f"[{number:>2}/{total}] {node}"
                self._printed_at = time.monotonic()
                self._set_status(f"{self._title} ...")
            case events.Logged(message, is_warning=True):
                self._print(_INDENT + message)
            case events.Logged(message):
                self._set_status(f"{self._title}  {message.removeprefix(f'{self.node}: ')}")
                interval = (
                    _PRINT_INTERVAL if self._status.disable else _PRINT_INTERVAL_ON_A_TERMINAL
                )
                if time.monotonic() - self._printed_at >= interval:
                    self._printed_at = time.monotonic()
                    self._print(_INDENT + message)
            case events.NodeFinished(cached, seconds):
                self._set_status("")
                self._print(f"{self._title:<30} {'cached' if cached else f'{seconds:.1f} s':>8}")

    def close(self) -> None:
        self._status.close()

    def _set_status(self, text: str) -> None:
        """Shortens a long text in the middle, since its end tells the time left."""
        text = printable(text).replace("\n", " ").encode("ascii", "backslashreplace").decode()
        if len(text) > (width := max(shutil.get_terminal_size().columns - 1, 8)):
            text = f"{text[: width - width // 3 - 5]} ... {text[-(width // 3) :]}"
        self._status.set_description_str(text)

    def _print(self, text: str) -> None:
        self._status.clear()
        say(text)
        self._status.refresh()
