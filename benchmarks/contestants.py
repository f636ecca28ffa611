"""The kinds of thing that are timed."""

import dataclasses
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from isal import igzip

from benchmarks import streams
from tfx_sequences._src.engine.beam.beam_flags import with_defaults


@dataclasses.dataclass(kw_only=True)
class Contestant:
    runs: int

    def warm_up(self):
        """Untimed. Imports whatever is imported on first use."""

    def clear(self):
        """Untimed, before each run."""

    def close(self):
        """Untimed, after the last."""


@dataclasses.dataclass
class Job(Contestant):
    """A Beam job, from files to files."""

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
class Floor(Contestant):
    """Inflates a job's input and deflates its output, and does nothing else."""

    job: Job

    def warm_up(self):
        self.inputs = [p for p in self.job.source.rglob("*") if p.suffix in (".gz", ".csv")]
        self.outputs = [igzip.decompress(p.read_bytes()) for p in self.job.output.rglob("*.gz")]

    def run(self):
        for path in self.inputs:
            (igzip.decompress if path.suffix == ".gz" else len)(path.read_bytes())
        for data in self.outputs:
            igzip.compress(data, 1)


@dataclasses.dataclass
class Stream(Contestant):
    """A dataset, from tracing it to its last element."""

    make: Callable
    rows: int
    output: Path

    def warm_up(self):
        streams.drain(self.make(34_000))

    def run(self):
        self.values = streams.drain(self.make(self.rows))

    def close(self):
        np.save(self.output, self.values)
