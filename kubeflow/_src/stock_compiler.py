"""Makes a first spec with TFX's own builder, from adapted copies of a pipeline's nodes."""

import contextlib
import copy
import dataclasses
import re
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from google.protobuf import json_format, message
from tfx import types, version
from tfx.components.util import udf_utils
from tfx.dsl.components.base import base_component
from tfx.orchestration import data_types
from tfx.orchestration.kubeflow.utils import TFX_DAG_NAME
from tfx.orchestration.kubeflow.v2 import compiler_utils, pipeline_builder
from tfx.utils import json_utils

from tfx_sequences._src.errors import OptionError
from tfx_sequences._src.io.filesystem import is_local
from tfx_sequences._src.tfx.component import MODULE_FOLDER
from tfx_sequences.kubeflow._src import user_modules
from tfx_sequences.kubeflow._src.node_description import escaped, has_placeholder
from tfx_sequences.kubeflow._src.specs import Spec

_SCHEMA_VERSION = "2.1.0"
_PROPERTY_TYPES = {"INT": "int", "FLOAT": "double", "STRING": "string"}

_schema_lock = threading.Lock()


@dataclasses.dataclass
class AdaptedNode:
    """A copy of a node, changed so that a compiled file can hold it.

    Attributes:
        encoded: The parameters that are now JSON text.
        sources: The text of the modules that its parameters named, by file name.
    """

    node: Any
    encoded: list[str] = dataclasses.field(default_factory=list)
    sources: dict[str, str] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass
class _AdaptedPipeline:
    """The attributes of a pipeline that `PipelineBuilder` reads.

    A second `Pipeline` would link the nodes again, and give each its Beam arguments twice.
    """

    pipeline_info: data_types.PipelineInfo
    components: list[Any]
    dsl_context_registry: Any
    beam_pipeline_args: list[Any]
    enable_cache: bool

    def finalize(self) -> None:
        self.dsl_context_registry.finalize()


def compile_with_tfx(
    pipeline: Any, exit_handler: Any, image: str
) -> tuple[Spec, dict[str, AdaptedNode]]:
    """Returns the spec, and the adapted nodes by id. The pipeline is left as it was."""
    nodes = [*pipeline.components, *filter(None, [exit_handler])]
    adapted = {node.id: _adapt(node) for node in nodes}
    if len(adapted) < len(nodes) or (exit_handler and TFX_DAG_NAME in adapted):
        raise OptionError(
            f"with an exit handler, no other node may be called {exit_handler.id!r}, and none "
            f"{TFX_DAG_NAME!r}. Rename it by with_id()."
        )
    try:
        builder = pipeline_builder.PipelineBuilder(
            _adapt_pipeline(pipeline, adapted),
            default_image=image,
            exit_handler=adapted[exit_handler.id].node if exit_handler else None,
            use_pipeline_spec_2_1=True,
        )
        with _custom_artifact_schemas():
            spec = builder.build()
    except (RuntimeError, TypeError, ValueError) as error:
        raise OptionError(f"TFX cannot compile this pipeline: {error}") from error
    spec.sdk_version = f"tfx-{version.__version__}"
    spec.schema_version = _SCHEMA_VERSION
    return json_format.MessageToDict(spec), adapted


def _adapt_pipeline(pipeline: Any, adapted: dict[str, AdaptedNode]) -> _AdaptedPipeline:
    registry = copy.copy(pipeline.dsl_context_registry)  # It knows each node's conditions.
    for node in pipeline.components:
        registry.replace_node(node, adapted[node.id].node)
    name = re.sub(r"[^a-z0-9]+", "-", pipeline.pipeline_info.pipeline_name.lower()).strip("-")
    return _AdaptedPipeline(
        pipeline_info=data_types.PipelineInfo(name, pipeline_root=""),
        components=[adapted[node.id].node for node in pipeline.components],
        dsl_context_registry=registry,
        beam_pipeline_args=pipeline.beam_pipeline_args,
        enable_cache=pipeline.enable_cache,
    )


def _adapt(node: Any) -> AdaptedNode:
    adapted = AdaptedNode(copy.copy(node))
    if isinstance(node, base_component.BaseComponent):
        adapted.node.spec = copy.copy(node.spec)
        adapted.node.spec.exec_properties = dict(node.exec_properties)
        _encode_parameters(adapted)
        _take_out_modules(adapted)
    return adapted


def _encode_parameters(adapted: AdaptedNode) -> None:
    """Encodes as JSON whatever is not plain text or a number that fits a float."""
    parameters = adapted.node.exec_properties
    for name, value in parameters.items():
        large = isinstance(value, int) and abs(value) > 2**53
        composite = isinstance(value, bool | list | dict | message.Message)
        if large or composite or has_placeholder(value):
            parameters[name] = escaped(json_utils.dumps(value))
            adapted.encoded.append(name)


def _take_out_modules(adapted: AdaptedNode) -> None:
    """Names each local module by its import path, since its text travels in the compiled file."""
    parameters = adapted.node.exec_properties
    parameters.pop(MODULE_FOLDER, None)
    # Only this private attribute says which parameters name modules.
    for dependency in adapted.node._pip_dependencies:
        if isinstance(dependency, udf_utils.UserModuleFilePipDependency):
            file = parameters[dependency.module_file_key]
            if isinstance(file, str) and is_local(file):
                adapted.sources.update(user_modules.collect(Path(file).absolute()))
                parameters[dependency.module_file_key] = None
                parameters[dependency.module_path_key] = Path(file).stem
        elif isinstance(dependency, str):
            raise OptionError(
                f"{adapted.node.id} has been compiled or run before, and now points at "
                f"{dependency}. Build the pipeline anew."
            )


@contextlib.contextmanager
def _custom_artifact_schemas() -> Iterator[None]:
    """Gives TFX's builders a schema for each artifact type that is not TFX's own.

    TFX refuses such a type if it has properties, or a name without a namespace. It gets every
    schema from one function of a module, which no argument or subclass of a builder can replace.
    """

    def schema(artifact_type: type[types.Artifact]) -> str:
        if f"tfx.{artifact_type.__qualname__}" in compiler_utils.TITLE_TO_CLASS_PATH:
            return stock_schema(artifact_type)
        properties = {
            name: {"type": _PROPERTY_TYPES.get(declared.type.name, "object")}
            for name, declared in (artifact_type.PROPERTIES or {}).items()
        }
        title = f"custom.{artifact_type.__name__}"
        return yaml.dump({"title": title, "type": "object", "properties": properties})

    with _schema_lock:
        stock_schema = compiler_utils.get_artifact_schema
        compiler_utils.get_artifact_schema = schema
        try:
            yield
        finally:
            compiler_utils.get_artifact_schema = stock_schema
