"""Runs a component's Beam pipeline, and fetches what its last step has left for the launcher."""

import contextlib
import os

import apache_beam as beam

from tfx_sequences._src.engine.beam.cancelling import cancelling_on_interrupt
from tfx_sequences._src.engine.driver import Finished
from tfx_sequences._src.engine.scratch import Scratch
from tfx_sequences._src.errors import DataError

_RESULT = "result"


def leave_result(scratch: Scratch, finished: Finished) -> None:
    scratch.publish(_RESULT, finished)


def run_for_result(pipeline: beam.Pipeline, scratch: Scratch) -> Finished:
    try:
        running = pipeline.run()
        client = getattr(running, "client", contextlib.nullcontext())  # Dask's is left open.
        with client, cancelling_on_interrupt():
            running.wait_until_finish()
    except Exception:
        if (error := scratch.published_error()) is not None:
            raise error from None
        raise
    if (finished := scratch.published(_RESULT)) is None:
        raise scratch.published_error() or DataError(
            "the Beam runner stopped without a result. "
            f"Can every worker write to {os.path.dirname(scratch.folder)}?"
        )
    return finished
