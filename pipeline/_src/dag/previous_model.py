"""Gives the Evaluator the last pushed model. It looks where Pusher writes, as a server would."""

import hashlib
import os
from typing import Any, ClassVar

from tfx import types
from tfx.dsl.components.base import base_component, base_driver, base_executor, executor_spec
from tfx.orchestration.portable import base_driver as portable_driver
from tfx.proto.orchestration import driver_output_pb2
from tfx.types import standard_artifacts
from tfx.types.component_spec import ChannelParameter
from tfx.utils import io_utils, path_utils

from tfx_sequences._src.io import filesystem, object_store
from tfx_sequences._src.serving.loaded_model import version_folders
from tfx_sequences.pipeline._src.dag import step_reports

PUSHED_VERSION = "pushed_version"  # A custom property, unless there is no such model.
_FINGERPRINT = "previous_fingerprint"
_GRAPH = "saved_model.pb"  # Pusher copies it last.
_TELLING_FILES = (_GRAPH, "variables/variables.index")  # The index has the weights' checksums.


def _versions(serving: str) -> list[str]:
    """The whole models' folders, the newest first."""
    return [path for path in version_folders(serving) if filesystem.exists(f"{path}/{_GRAPH}")]


def _digest(model: str) -> str:
    digest = hashlib.sha256()
    for path in (os.path.join(model, name) for name in _TELLING_FILES):
        digest.update(filesystem.read_if_present(path) or b"")
    return digest.hexdigest()


def _is_copy(path: str, model: str) -> bool:
    """Whether it is `model`, even if its files have since been cut off."""
    return all(
        (filesystem.read_if_present(os.path.join(model, name)) or b"").startswith(
            filesystem.read_if_present(os.path.join(path, name)) or b""
        )
        for name in _TELLING_FILES
    )


def _previous(serving: str, candidate: types.Artifact) -> str | None:
    """The candidate itself is passed over, so that a repeated run is judged as the first was."""
    own = path_utils.serving_model_path(candidate.uri)
    return next((path for path in _versions(serving) if not _is_copy(path, own)), None)


class Spec(types.ComponentSpec):
    PARAMETERS = step_reports.parameters("serving")
    INPUTS: ClassVar = {"candidate": ChannelParameter(type=standard_artifacts.Model)}
    OUTPUTS: ClassVar = {"previous": ChannelParameter(type=standard_artifacts.Model)}


class Executor(base_executor.BaseExecutor):
    def Do(self, input_dict: Any, output_dict: Any, exec_properties: Any) -> None:
        output = output_dict["previous"][0]
        filesystem.make_folder(output.uri)
        if found := _previous(exec_properties["serving"], input_dict["candidate"][0]):
            copy = object_store.download if object_store.is_remote(found) else io_utils.copy_dir
            copy(found, path_utils.serving_model_dir(output.uri))
            output.set_string_custom_property(PUSHED_VERSION, os.path.basename(found))


class Driver(base_driver.BaseDriver, portable_driver.BaseDriver):
    """Puts that model into the cache key."""

    def resolve_exec_properties(self, exec_properties: Any, *_: Any, **__: Any) -> dict[str, Any]:
        """For notebooks, whose drivers are not told the candidate here."""
        return {**exec_properties, _FINGERPRINT: " ".join(_versions(exec_properties["serving"]))}

    def run(self, execution_info: Any) -> driver_output_pb2.DriverOutput:
        serving, inputs = execution_info.exec_properties["serving"], execution_info.input_dict
        found = _previous(serving, inputs["candidate"][0])
        output = driver_output_pb2.DriverOutput()
        output.exec_properties[_FINGERPRINT].string_value = (
            f"{found} {_digest(found)}" if found else "none"
        )
        return output


class PreviousModel(base_component.BaseComponent):
    """Its output is empty until a model has been pushed to `serving`."""

    SPEC_CLASS = Spec
    EXECUTOR_SPEC = executor_spec.ExecutorClassSpec(Executor)
    DRIVER_CLASS = Driver

    def __init__(self, candidate: Any, serving: str) -> None:
        previous = types.Channel(type=standard_artifacts.Model)
        super().__init__(Spec(candidate=candidate, serving=serving, previous=previous))
