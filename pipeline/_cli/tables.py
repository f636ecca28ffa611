"""Running an operation from the command line, outside any TFX pipeline."""

import tempfile
from collections.abc import Mapping, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from tfx_sequences.beam import _arguments
from tfx_sequences.beam._job import run_job
from tfx_sequences.beam._operation import Operation
from tfx_sequences.records import _splits


def run_here(
    operation: Operation, files: Sequence[Any], root: str
) -> tuple[list[Any], Mapping[str, Any]]:
    """Runs on the one split of `files`. Returns the files written under `root`, and the report."""
    pipeline = beam.Pipeline(options=PipelineOptions(_arguments.with_defaults([])))
    uri, split = tempfile.mkdtemp(dir=root), files[0].split
    outcome = run_job(pipeline, operation, files, [split], uri)
    return _splits.find_split(uri, split), outcome.report
