"""A sample of the windows, for the steps that would learn no more from them all."""

import os
from collections.abc import Iterable
from typing import Any, ClassVar

import apache_beam as beam
from tfx import types
from tfx.components.util import examples_utils
from tfx.dsl.components.base import base_beam_component, base_beam_executor, executor_spec
from tfx.proto import example_gen_pb2
from tfx.types import standard_artifacts
from tfx.types.component_spec import ChannelParameter

from tfx_sequences._src.columnar.encoding import encode
from tfx_sequences._src.io import examples_folder, filesystem, shards, tfrecord
from tfx_sequences._src.io.examples_folder import DataFile
from tfx_sequences._src.recipe.stored import read_recipe
from tfx_sequences._src.report.document import read_report
from tfx_sequences._src.tfx.report_artifact import Report
from tfx_sequences._version import __version__
from tfx_sequences.pipeline._src.counting import counting
from tfx_sequences.pipeline._src.dag import step_reports
from tfx_sequences.pipeline._src.dag.parallel_scan import summaries
from tfx_sequences.pipeline._src.dag.sampling import Sample

_FILES_AT_ONCE = 16  # For one worker, which reads them in threads.


class Spec(types.ComponentSpec):
    PARAMETERS = step_reports.parameters("package_version")
    INPUTS: ClassVar = {
        "examples": ChannelParameter(type=standard_artifacts.Examples),
        "report": ChannelParameter(type=Report),
    }
    OUTPUTS: ClassVar = {"sample": ChannelParameter(type=standard_artifacts.Examples)}


class Executor(base_beam_executor.BaseBeamExecutor):
    def Do(self, input_dict: Any, output_dict: Any, exec_properties: Any) -> None:
        examples, sample = input_dict["examples"][0], output_dict["sample"][0]
        totals = read_report(input_dict["report"][0].uri)["rows_out"]
        files = {split: examples_folder.find_split(examples.uri, split) for split in totals}
        progress = counting("WindowSample", sum(map(len, files.values())))
        with progress, self._make_beam_pipeline() as pipeline:
            for split, total in totals.items():
                folder = examples_folder.split_folder(sample.uri, split)
                filesystem.make_folder(folder)
                _ = (
                    pipeline
                    | f"List[{split}]" >> beam.Create(_in_groups(files[split]))
                    | f"Draw[{split}]" >> beam.Map(_draw, total)
                    | f"Join[{split}]" >> beam.CombineGlobally(_joined).without_defaults()
                    | f"Write[{split}]" >> beam.Map(_write, folder)
                )
        if recipe := read_recipe(examples.uri):
            recipe.write(sample.uri)
        sample.split_names = examples.split_names
        examples_utils.set_payload_format(sample, example_gen_pb2.FORMAT_TF_EXAMPLE)
        examples_utils.set_file_format(sample, "tfrecords_gzip")
        sample.span, sample.version = examples.span, examples.version
        sample.set_int_custom_property("span", examples.span)
        sample.set_int_custom_property("version", examples.version)


def _in_groups(files: list[DataFile]) -> list[list[DataFile]]:
    return [files[at : at + _FILES_AT_ONCE] for at in range(0, len(files), _FILES_AT_ONCE)]


def _draw(files: list[DataFile], total: int) -> Sample:
    return _joined(summaries(files, lambda windows: Sample.of(windows, total)))


def _joined(samples: Iterable[Sample]) -> Sample:
    return Sample.joined(list(samples))


def _write(sample: Sample, folder: str) -> None:
    table = sample.table()
    records = encode(table) if table.rows else []
    tfrecord.write_records(os.path.join(folder, shards.shard_name(0, 1)), records)


class WindowSample(base_beam_component.BaseBeamComponent):
    """Samples each split of what one of this package's components, `step`, has written."""

    SPEC_CLASS = Spec
    EXECUTOR_SPEC = executor_spec.BeamExecutorSpec(Executor)

    def __init__(self, step: Any) -> None:
        super().__init__(
            Spec(
                examples=step.outputs["examples"],
                report=step.outputs["report"],
                package_version=__version__,
                sample=types.Channel(type=standard_artifacts.Examples),
            )
        )
