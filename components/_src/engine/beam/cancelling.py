"""Ends a Beam job, which may be far away, when the process that waits for it is interrupted."""

import contextlib
import logging
import traceback
from types import FrameType

from apache_beam.runners.runner import PipelineResult

from tfx_sequences._src.interrupts import interruptible

_logger = logging.getLogger("tfx_sequences")


def cancelling_on_interrupt() -> contextlib.AbstractContextManager[None]:
    """On Ctrl-C or SIGTERM, cancels the job that is being waited for, and then raises."""
    return interruptible(_cancel_awaited)


def _cancel_awaited(frame: FrameType | None) -> None:
    """TFX's stock components hand their job to no one, so it is looked for on the stack."""
    for waiting, _ in traceback.walk_stack(frame):
        if isinstance(job := waiting.f_locals.get("self"), PipelineResult):
            try:
                job.cancel()
            except NotImplementedError:  # The runner works in this process, and ends with it.
                pass
            except Exception as error:
                _logger.warning("The Beam job could not be cancelled, and may go on: %s", error)
            else:
                _logger.warning("The Beam job is cancelled.")
            return
