"""What the five executors share: artifacts in, a Beam job, artifacts out."""

import abc
import copy
import json
import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from tensorflow_metadata.proto.v0 import schema_pb2
from tfx import types
from tfx.components.util import examples_utils
from tfx.dsl.components.base import base_beam_executor
from tfx.proto import example_gen_pb2
from tfx.types import artifact_utils
from tfx.utils import io_utils

from tfx_sequences._src.columnar.schema import Schema
from tfx_sequences._src.engine.beam import beam_flags
from tfx_sequences._src.engine.beam.chain import ChainDriver
from tfx_sequences._src.engine.beam.plain import PlainDriver
from tfx_sequences._src.engine.driver import Driver
from tfx_sequences._src.engine.job import run_job
from tfx_sequences._src.engine.operation import Operation
from tfx_sequences._src.engine.threads import usable_cores
from tfx_sequences._src.errors import DataError, prefixed
from tfx_sequences._src.io import examples_folder
from tfx_sequences._src.options.base import ComponentOptions
from tfx_sequences._src.recipe.stored import StoredRecipe
from tfx_sequences._src.report import document
from tfx_sequences._src.tfx import input_artifacts
from tfx_sequences._src.tfx.component import read_options
from tfx_sequences._src.tfx.input_recipes import recipe_of

Artifacts = Mapping[str, Sequence[types.Artifact]]

# A custom property, and TableExampleGen's figure: see `Operation.merged_values`.
_MERGED_VALUES = "merged_values"

_logger = logging.getLogger("tfx_sequences")


class Source(NamedTuple):
    """The data that an executor reads."""

    files: Sequence[Any]
    splits: Sequence[str]
    span: int
    version: int
    payload: str = examples_folder.EXAMPLE
    merged_values: Mapping[str, str] = {}
    recipe: StoredRecipe = StoredRecipe()


class Executor(base_beam_executor.BaseBeamExecutor):
    OPTIONS: ClassVar[type[ComponentOptions]]
    PAYLOADS: ClassVar[tuple[str, ...]] = (examples_folder.EXAMPLE, examples_folder.PARQUET)

    def __init__(self, context: Any = None) -> None:
        arguments = beam_flags.with_defaults(getattr(context, "beam_pipeline_args", None) or [])
        if beam_flags.ships_code(arguments):
            super().__init__(context)
            return
        # Given any arguments, TFX builds a package of itself, which this runner would not use.
        context = copy.copy(context)
        if context is not None:
            context.beam_pipeline_args = None
        super().__init__(context)
        self._beam_pipeline_args = arguments

    @abc.abstractmethod
    def operation(
        self, options: Any, schema: Schema | None, properties: Mapping[str, Any]
    ) -> Operation:
        """The work to do."""

    def driver(self) -> Driver:
        # TFX has no public way to the pipeline that its Beam arguments describe.
        pipeline, arguments = self._make_beam_pipeline(), self._beam_pipeline_args
        if beam_flags.ships_code(arguments):
            return PlainDriver(pipeline)
        threads = beam_flags.threads(arguments, usable_cores())
        return ChainDriver(pipeline, threads, by_group=beam_flags.is_dask(arguments))

    def source(self, operation: Any, inputs: Artifacts, properties: Mapping[str, Any]) -> Source:
        """Of each span the newest version, read as one data set."""
        given = inputs.get("input_examples") or []
        if not given:
            raise DataError("there is no input artifact.")
        current = input_artifacts.newest(given)
        history = input_artifacts.other_spans(inputs.get("history") or [], current)
        chosen = [*current, *history]
        deliveries = input_artifacts.deliveries(current, history)

        payloads = {artifact.uri: self._payload(artifact) for artifact in chosen}
        if (
            examples_folder.SEQUENCE_EXAMPLE in payloads.values()
            and len(set(payloads.values())) > 1
        ):
            raise DataError("some inputs hold SequenceExample and some do not.")
        files = []
        splits: dict[str, None] = {}
        for artifact in chosen:
            for split in artifact_utils.decode_split_names(artifact.split_names):
                splits[split] = None
                paths = input_artifacts.split_files(artifact, split)
                kind, delivery = payloads[artifact.uri], deliveries[artifact.uri]
                files += [examples_folder.DataFile(path, split, kind, delivery) for path in paths]
        if not splits:
            raise DataError("the input artifact names no splits.")
        sequential = examples_folder.SEQUENCE_EXAMPLE in payloads.values()
        payload = examples_folder.SEQUENCE_EXAMPLE if sequential else examples_folder.EXAMPLE
        span, version = max(map(input_artifacts.span_and_version, current))
        merged, recipe = _merged_values(chosen), recipe_of(chosen)
        return Source(files, list(splits), span, version, payload, merged, recipe)

    def _payload(self, artifact: types.Artifact) -> str:
        payload = artifact.get_string_custom_property("payload_format") or examples_folder.EXAMPLE
        if payload not in self.PAYLOADS:
            name = "SequenceExample" if payload == examples_folder.SEQUENCE_EXAMPLE else payload
            raise DataError(f"{artifact.uri} holds {name}, but tf.Example is needed.")
        return payload

    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: Any) -> None:
        examples, report = (output_dict[key][0] for key in ("examples", "report"))
        with prefixed(self.OPTIONS.SUBJECT):
            options = read_options(self.OPTIONS, exec_properties)
            operation = self.operation(options, _schema(input_dict), exec_properties)
            source = self.source(operation, input_dict, exec_properties)
            operation.merged_values = source.merged_values
            operation.follow(source.recipe)
            outcome = run_job(self.driver(), operation, source.files, source.splits, examples.uri)

        examples.split_names = artifact_utils.encode_split_names(list(outcome.report["rows_out"]))
        examples_utils.set_payload_format(
            examples, example_gen_pb2.PayloadFormat.Value(source.payload)
        )
        examples_utils.set_file_format(examples, "tfrecords_gzip")
        # ExampleGen writes these as custom properties; resolvers read one kind or the other.
        examples.span, examples.version = source.span, source.version
        examples.set_int_custom_property("span", source.span)
        examples.set_int_custom_property("version", source.version)
        merged = {**source.merged_values, **outcome.report["figures"].get(_MERGED_VALUES, {})}
        if merged:
            examples.set_string_custom_property(_MERGED_VALUES, json.dumps(merged))
        document.write_report(report.uri, outcome.report, outcome.attachments)
        _logger.info("%s: %s.", operation.name, document.summary(outcome.report))


def _merged_values(artifacts: Iterable[types.Artifact]) -> dict[str, str]:
    merged: dict[str, str] = {}
    for artifact in sorted(artifacts, key=lambda artifact: artifact.uri):
        merged.update(json.loads(artifact.get_string_custom_property(_MERGED_VALUES) or "{}"))
    return merged


def _schema(inputs: Artifacts) -> Schema | None:
    if not inputs.get("schema"):
        return None
    path = io_utils.get_only_uri_in_dir(artifact_utils.get_single_uri(list(inputs["schema"])))
    return Schema.from_proto(io_utils.parse_pbtxt_file(path, schema_pb2.Schema()))
