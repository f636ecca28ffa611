"""Logs the progress of a long step, with the time that it has left."""

import logging
import time

from tqdm import tqdm

SECONDS_BETWEEN_REPORTS = 15.0

_FORMAT = "{desc}: {percentage:.0f}%, about {remaining} left."

_logger = logging.getLogger("tfx_sequences")


class ProgressLog:
    """Follows a step of `total` units of similar size. Its clock starts when it is created."""

    def __init__(self, name: str, total: int) -> None:
        self._name, self._total = name, total
        self._started = self._logged = time.monotonic()

    def update(self, units: int, blocks: int = 0) -> None:
        """Takes the counts so far, and logs a line if one is due.

        Until the first unit is done, as with one large gzipped file, the line counts `blocks`.
        """
        now = time.monotonic()
        if now - self._logged < SECONDS_BETWEEN_REPORTS or units >= self._total:
            return
        self._logged = now
        meter = tqdm.format_meter(
            units, self._total, now - self._started, prefix=self._name, bar_format=_FORMAT
        )
        _logger.info("%s", meter if units else f"{self._name}: {blocks} blocks so far.")
