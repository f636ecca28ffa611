"""The kinds of thing that are timed."""

import dataclasses
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from benchmarks import streams
from tfx_sequences._src.engine.beam.beam_flags import with_defaults


class Contestant:
    def warm_up(self):
        """Untimed. Imports whatever is imported on first use."""

    def clear(self):
        """Untimed, before each run."""

    def close(self):
        """Untimed, after the last."""


@dataclasses.dataclass
class Job(Contestant):
    """A job, from files to files."""

    function: Callable
    source: Path
    small_source: Path
    output: Path
    arguments: Sequence[str] = ()

    def warm_up(self):
        self.clear()
        self.function(self.small_source, self.output, with_defaults(self.arguments))

    def clear(self):
        shutil.rmtree(self.output, ignore_errors=True)

    def run(self):
        self.function(self.source, self.output, with_defaults(self.arguments))


@dataclasses.dataclass
class Stream(Contestant):
    """A dataset, from tracing it to its last element."""

    make: Callable
    rows: int
    output: Path

    def warm_up(self):
        streams.drain(self.make(34_000).as_numpy_iterator())

    def clear(self):
        """Letting go of an iterator may wait for tf.data's autotuner, which is no one's work."""
        self.batches = None

    def run(self):
        self.batches = self.make(self.rows).as_numpy_iterator()
        self.values = streams.drain(self.batches)

    def close(self):
        np.save(self.output, self.values)
