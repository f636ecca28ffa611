"""Running an operation from the command line, outside any TFX pipeline."""

import tempfile
from collections.abc import Mapping, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from tfx_sequences._src.engine.beam import beam_flags
from tfx_sequences._src.engine.job import run_job
from tfx_sequences._src.engine.operation import Operation
from tfx_sequences._src.records import examples_folder


def run_here(
    operation: Operation, files: Sequence[Any], root: str
) -> tuple[list[Any], Mapping[str, Any]]:
    """Runs on the one split of `files`. Returns the files written under `root`, and the report."""
    pipeline = beam.Pipeline(options=PipelineOptions(beam_flags.with_defaults([])))
    uri, split = tempfile.mkdtemp(dir=root), files[0].split
    outcome = run_job(pipeline, operation, files, [split], uri)
    return examples_folder.find_split(uri, split), outcome.report
