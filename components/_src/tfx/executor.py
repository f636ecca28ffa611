"""The components' shared executor: it reads artifacts, runs a Beam job, and writes artifacts."""

import abc
import collections
import copy
import json
import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from tensorflow_metadata.proto.v0 import schema_pb2
from tfx import types
from tfx.components.util import examples_utils
from tfx.dsl.components.base import base_beam_executor, base_driver
from tfx.orchestration.portable import base_driver as portable_driver
from tfx.proto import example_gen_pb2
from tfx.proto.orchestration import driver_output_pb2
from tfx.types import artifact_utils
from tfx.utils import io_utils

from tfx_sequences._src.columnar.schema import Schema
from tfx_sequences._src.engine.beam import beam_flags
from tfx_sequences._src.engine.beam.chain import ChainDriver
from tfx_sequences._src.engine.beam.plain import PlainDriver
from tfx_sequences._src.engine.job import Driver, run_job
from tfx_sequences._src.engine.operation import NO_UPSTREAM, Operation, Upstream
from tfx_sequences._src.engine.threads import usable_cores
from tfx_sequences._src.errors import DataError, prefixed
from tfx_sequences._src.formats.spans_without_recipe import recipes_to_compare
from tfx_sequences._src.io import examples_folder
from tfx_sequences._src.options.base import ComponentOptions
from tfx_sequences._src.recipe.agreement import agreed
from tfx_sequences._src.recipe.stored import StoredRecipe, read_recipe
from tfx_sequences._src.report import document
from tfx_sequences._src.tfx import input_artifacts
from tfx_sequences._src.tfx.component import read_options

Artifacts = Mapping[str, Sequence[types.Artifact]]

# The custom property that carries `Upstream.merged_values` from one component to the next.
_MERGED_VALUES = "merged_values"
# StatisticsGen and Transform refuse a file format that they do not know, and quote it.
_PACKED = "packed windows: for a stock component, pass packed=False to SequenceWindower"

_logger = logging.getLogger("tfx_sequences")


class Request(NamedTuple):
    """What an executor is asked to do: its checked options, its inputs and its other properties."""

    options: Any
    inputs: Artifacts
    properties: Mapping[str, Any]


class Source(NamedTuple):
    """The data that an executor reads.

    Attributes:
        passed_over: The reason for each file that is skipped.
        other: What is known of a second table, whose files are among `files`.
    """

    files: Sequence[Any]
    splits: Sequence[str]
    span: int
    version: int
    payload: str = examples_folder.EXAMPLE
    schema: Schema | None = None
    upstream: Upstream = NO_UPSTREAM
    passed_over: Mapping[str, str] = {}
    other: Upstream = NO_UPSTREAM


class FingerprintDriver(base_driver.BaseDriver, portable_driver.BaseDriver):
    """Adds a property to the cache key, under both of TFX's driver interfaces."""

    OPTIONS: ClassVar[type[ComponentOptions]]
    PROPERTY: ClassVar[str]

    @abc.abstractmethod
    def fingerprint(self, options: Any, properties: Mapping[str, Any]) -> str:
        """Returns a hash of something outside the pipeline that the result depends on."""

    def resolve_exec_properties(self, exec_properties: Any, *_: Any, **__: Any) -> dict[str, Any]:
        with prefixed(self.OPTIONS.SUBJECT):
            options = read_options(self.OPTIONS, exec_properties)
            return {**exec_properties, self.PROPERTY: self.fingerprint(options, exec_properties)}

    def run(self, execution_info: Any) -> driver_output_pb2.DriverOutput:
        properties = self.resolve_exec_properties(execution_info.exec_properties)
        output = driver_output_pb2.DriverOutput()
        output.exec_properties[self.PROPERTY].string_value = properties[self.PROPERTY]
        return output


class Executor(base_beam_executor.BaseBeamExecutor):
    """Runs a component. A subclass names its option model, and builds its `operation`."""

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
    def operation(self, request: Request, source: Source) -> Operation[Any]:
        """Builds the component's operation."""

    def driver(self) -> Driver:
        # TFX has no public way to the pipeline that its Beam arguments describe.
        pipeline, arguments = self._make_beam_pipeline(), self._beam_pipeline_args
        if beam_flags.ships_code(arguments):
            return PlainDriver(pipeline)
        threads = beam_flags.threads(arguments, usable_cores())
        return ChainDriver(pipeline, threads, by_group=beam_flags.is_dask(arguments))

    def source(self, request: Request) -> Source:
        return self._read_channel(request, "input_examples")

    def _read_channel(self, request: Request, channel: str) -> Source:
        """Selects the newest version of each span, to be read as one data set."""
        if not (given := request.inputs.get(channel)):
            raise DataError("there is no input artifact.")
        current = input_artifacts.newest(given)
        history = input_artifacts.other_spans(request.inputs.get("history") or [], current)
        chosen = [*current, *history]
        deliveries = input_artifacts.deliveries(current, history)

        payloads = {artifact.uri: self._payload(artifact) for artifact in chosen}
        sequential = examples_folder.SEQUENCE_EXAMPLE in payloads.values()
        if sequential and len(set(payloads.values())) > 1:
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
        payload = examples_folder.SEQUENCE_EXAMPLE if sequential else examples_folder.EXAMPLE
        span, version = max(map(input_artifacts.span_and_version, current))
        upstream = Upstream(_recipe_of(chosen), _merged_values(chosen))
        schema = _schema(request.inputs)
        return Source(files, list(splits), span, version, payload, schema, upstream)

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
            request = Request(options, input_dict, exec_properties)
            source = self.source(request)
            operation = self.operation(request, source)
            outcome = run_job(self.driver(), operation, source.files, source.splits, examples.uri)

        examples.split_names = artifact_utils.encode_split_names(list(outcome.report["rows_out"]))
        examples_utils.set_payload_format(
            examples, example_gen_pb2.PayloadFormat.Value(source.payload)
        )
        examples_utils.set_file_format(examples, _PACKED if outcome.is_packed else "tfrecords_gzip")
        # ExampleGen writes these as custom properties; resolvers read one kind or the other.
        examples.span, examples.version = source.span, source.version
        examples.set_int_custom_property("span", source.span)
        examples.set_int_custom_property("version", source.version)
        if merged := outcome.downstream.merged_values:
            examples.set_string_custom_property(_MERGED_VALUES, json.dumps(merged))
        document.write_report(report.uri, outcome.report, outcome.attachments)
        _logger.info("%s: %s.", operation.name, document.summary(outcome.report))


def _recipe_of(artifacts: Sequence[types.Artifact]) -> StoredRecipe:
    """Merges the recipes of the artifacts that have one.

    Spans must agree. Within a span, a pipeline may join on purpose what it made in several ways.
    """
    by_span: dict[int, dict[str, StoredRecipe]] = collections.defaultdict(dict)
    spans_by_uri = {a.uri: input_artifacts.span_and_version(a)[0] for a in artifacts}
    for uri, recipe in recipes_to_compare({uri: read_recipe(uri) for uri in spans_by_uri}).items():
        by_span[spans_by_uri[uri]][uri] = recipe
    try:
        spans = {f"span {span}": agreed(recipes) for span, recipes in sorted(by_span.items())}
    except DataError as error:
        _logger.warning("The output's recipe begins at this step, because %s", error)
        return StoredRecipe()
    return agreed(spans) if spans else StoredRecipe()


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
