"""Has TFX's own compiler make a first spec, of a pipeline that is adapted for the while."""

import contextlib
import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import yaml
from google.protobuf import message
from tfx import types
from tfx.components.util import udf_utils
from tfx.orchestration.kubeflow.v2 import compiler_utils, kubeflow_v2_dag_runner
from tfx.utils import json_utils

from tfx_sequences._src.errors import OptionError
from tfx_sequences.kubeflow._src import user_modules


@dataclasses.dataclass
class Adapted:
    """What was changed in a node: the parameters now JSON text, and the modules taken out."""

    encoded: list[str] = dataclasses.field(default_factory=list)
    sources: dict[str, str] = dataclasses.field(default_factory=dict)


def compile_with_tfx(
    pipeline: Any, exit_handler: Any, nodes: Sequence[Any], image: str
) -> tuple[dict[str, Any], dict[str, Adapted]]:
    """The spec, and each node's adaptation. The pipeline is left as it was."""
    config = kubeflow_v2_dag_runner.KubeflowV2DagRunnerConfig(
        default_image=image, use_pipeline_spec_2_1=True
    )
    runner = kubeflow_v2_dag_runner.KubeflowV2DagRunner(config)
    if exit_handler:
        runner.set_exit_handler(exit_handler)
    info = pipeline.pipeline_info
    name = re.sub(r"[^a-z0-9]+", "-", info.pipeline_name.lower()).strip("-")
    with contextlib.ExitStack() as stack:
        adapted = {node.id: stack.enter_context(_adapting(node)) for node in nodes}
        stack.enter_context(mock.patch.object(info, "pipeline_name", name))
        stack.enter_context(mock.patch.object(info, "pipeline_root", ""))
        stack.enter_context(mock.patch.object(compiler_utils, "get_artifact_schema", _schema))
        try:
            return runner.run(pipeline, write_out=False)["pipelineSpec"], adapted
        except (RuntimeError, TypeError, ValueError) as error:
            raise OptionError(f"TFX cannot compile this pipeline: {error}") from error


@contextlib.contextmanager
def _adapting(node: Any) -> Iterator[Adapted]:
    adapted, changes = Adapted(), {}
    if hasattr(node, "spec"):
        for name, value in node.exec_properties.items():
            large = isinstance(value, int) and abs(value) > 2**53
            if large or isinstance(value, bool | list | dict | message.Message):
                changes[name] = json_utils.dumps(value)
                adapted.encoded.append(name)
    for dependency in getattr(node, "_pip_dependencies", ()):
        if isinstance(dependency, udf_utils.UserModuleFilePipDependency):
            file = node.exec_properties[dependency.module_file_key]
            if isinstance(file, str) and "://" not in file:
                adapted.sources.update(user_modules.collect(Path(file).absolute()))
                changes.update({dependency.module_file_key: None})
                changes.update({dependency.module_path_key: Path(file).stem})
        elif isinstance(dependency, str):
            raise OptionError(
                f"{node.id} has been compiled or run before, and now points at {dependency}. "
                "Build the pipeline anew."
            )
    with (
        mock.patch.dict(node.exec_properties, changes),
        mock.patch.object(node, "_pip_dependencies", [], create=True),
    ):
        yield adapted


_stock_schema = compiler_utils.get_artifact_schema


def _schema(artifact_type: type[types.Artifact]) -> Any:
    """TFX refuses a type of the user's if it has properties, or a name without a namespace."""
    if f"tfx.{artifact_type.__qualname__}" in compiler_utils.TITLE_TO_CLASS_PATH:
        return _stock_schema(artifact_type)
    kinds: Mapping[str, str] = {"INT": "int", "FLOAT": "double"}
    properties = {
        name: {
            "type": kinds.get(
                declared.type.name, "string" if declared.type.name == "STRING" else "object"
            )
        }
        for name, declared in (artifact_type.PROPERTIES or {}).items()
    }
    title = f"custom.{artifact_type.__name__}"
    return yaml.dump({"title": title, "type": "object", "properties": properties})
