"""The WindowSample component, whose sample has the schema of the whole split."""

import apache_beam as beam
from tfx.components.util import examples_utils
from tfx.dsl.component.experimental.annotations import (
    BeamComponentParameter,
    InputArtifact,
    OutputArtifact,
    Parameter,
)
from tfx.dsl.component.experimental.decorators import component
from tfx.proto import example_gen_pb2
from tfx.types.standard_artifacts import Examples

from tfx_sequences._src.columnar.encoding import encode_to_arrow
from tfx_sequences._src.io import examples_folder
from tfx_sequences._src.recipe.stored import StoredRecipe, read_recipe
from tfx_sequences._src.report.document import read_report
from tfx_sequences._src.tfx.report_artifact import Report
from tfx_sequences.pipeline._src.counting import counting
from tfx_sequences.pipeline._src.sampling import Sample, Sampler, identity_of

WINDOWS = 20_000  # Of each split.
_BYTES, _FEWEST_WINDOWS = 4 << 20, 1000  # StatisticsGen takes a second for every 8 MB.
_TEXTS = 101  # A schema lists up to 100 values of a text. One more shows that there are too many.
_FILES_AT_ONCE = 16  # For one worker, which reads them in threads.


def sampler_for(recipe: StoredRecipe, total: int) -> Sampler:
    texts = {name: _TEXTS for name, feature in recipe.features.items() if feature.type == "text"}
    return Sampler(total, WINDOWS, _BYTES, _FEWEST_WINDOWS, texts, identity_of(recipe))


@component(use_beam=True)
def WindowSample(
    examples: InputArtifact[Examples],
    report: InputArtifact[Report],
    sample: OutputArtifact[Examples],
    package_version: Parameter[str],
    pipeline: BeamComponentParameter[beam.Pipeline] = None,
) -> None:
    """Samples each split of what one of this package's components has written."""
    totals = read_report(report.uri)["rows_out"]
    recipe = read_recipe(examples.uri) or StoredRecipe()
    files = {split: examples_folder.find_split(examples.uri, split) for split in totals}
    with counting("WindowSample", sum(map(len, files.values()))), pipeline:
        for split, some in files.items():
            groups = [some[at : at + _FILES_AT_ONCE] for at in range(0, len(some), _FILES_AT_ONCE)]
            sampler = sampler_for(recipe, totals[split])
            _ = (
                pipeline
                | f"List[{split}]" >> beam.Create(groups)
                | f"Draw[{split}]" >> beam.Map(sampler.of_files)
                | f"Join[{split}]" >> beam.CombineGlobally(sampler.joined).without_defaults()
                | f"Write[{split}]" >> beam.Map(_write, sample.uri, split)
            )
    recipe.write(sample.uri)
    sample.split_names = examples.split_names
    examples_utils.set_payload_format(sample, example_gen_pb2.FORMAT_TF_EXAMPLE)
    examples_utils.set_file_format(sample, "tfrecords_gzip")
    sample.span, sample.version = examples.span, examples.version
    sample.set_int_custom_property("span", examples.span)
    sample.set_int_custom_property("version", examples.version)


def _write(sample: Sample, uri: str, split: str) -> None:
    examples_folder.write_split(uri, split, encode_to_arrow(sample.table()))
