"""What both Beam drivers share: metrics, waiting for a job, and cancelling it on an interrupt."""

import contextlib
import logging
import os
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics

from tfx_sequences._src.engine.counters import Counters
from tfx_sequences._src.engine.scratch import Scratch
from tfx_sequences._src.engine.stages import Finished
from tfx_sequences._src.errors import DataError
from tfx_sequences._src.interrupts import interruptible

NAMESPACE = "tfx_sequences"
RESULT = "result"  # The name under which a pipeline's last step publishes its `Finished`.

_SHOWN = ("files", "rows_in", "rows_out", "dropped")

_logger = logging.getLogger("tfx_sequences")


def count(counters: Counters) -> None:
    """Adds to counters such as `rows_in_train` and `dropped_duplicate_rows`."""
    for path, amount in counters.counts.items():
        if path[0] in _SHOWN:
            Metrics.counter(NAMESPACE, "_".join(path)).inc(amount)


def run_for_result(pipeline: beam.Pipeline, scratch: Scratch) -> Finished:
    """Runs the pipeline to its end. If a worker has published an error, that error is raised."""
    try:
        pipeline.result = job = pipeline.run()
        client = getattr(job, "client", contextlib.nullcontext())  # Dask's runner leaves it open.
        with client, _cancelling_on_interrupt(pipeline):
            job.wait_until_finish()
    except Exception:
        if (error := scratch.published_error()) is not None:
            raise error from None
        raise
    if (finished := scratch.published(RESULT)) is None:
        raise scratch.published_error() or DataError(
            "the Beam runner stopped without a result. "
            f"Can every worker write to {os.path.dirname(scratch.folder)}?"
        )
    return finished


class CancellablePipeline(beam.Pipeline):
    """A pipeline whose `with` block cancels the job if the wait for it is interrupted."""

    def __exit__(self, *exception: Any) -> None:
        with _cancelling_on_interrupt(self):
            super().__exit__(*exception)


@contextlib.contextmanager
def _cancelling_on_interrupt(pipeline: beam.Pipeline) -> Iterator[None]:
    """Cancels the pipeline's job on Ctrl-C or SIGTERM, if it has been submitted by then."""
    with interruptible():
        try:
            yield
        except KeyboardInterrupt:
            try:
                if hasattr(pipeline, "result"):
                    pipeline.result.cancel()
                    _logger.warning("The Beam job is cancelled.")
            except NotImplementedError:  # The runner works in this process, and ends with it.
                pass
            except Exception as error:
                _logger.warning("The Beam job could not be cancelled, and may go on: %s", error)
            raise
