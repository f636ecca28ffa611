"""The PreviousModel component, which fetches the last pushed model from where Pusher writes."""

import hashlib
import os
from typing import Any

from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component
from tfx.dsl.components.base import base_driver
from tfx.orchestration.portable import base_driver as portable_driver
from tfx.proto.orchestration import driver_output_pb2
from tfx.types.standard_artifacts import Model
from tfx.utils import io_utils, path_utils

from tfx_sequences._src.io import filesystem, object_store
from tfx_sequences._src.serving.loaded_model import DamagedModel, version_folders
from tfx_sequences.pipeline._src.training_record import read_record

PUSHED_VERSION = "pushed_version"  # A custom property, unless there is no such model.
_FINGERPRINT = "previous_fingerprint"
_GRAPH = "saved_model.pb"  # Pusher copies it last.
_IDENTIFYING_FILES = (_GRAPH, "variables/variables.index")  # The index has the weights' checksums.


def _versions(serving: str) -> list[str]:
    """Returns the folders of the completely pushed models, the newest first."""
    return [path for path in version_folders(serving) if filesystem.exists(f"{path}/{_GRAPH}")]


def model_digest(model: str) -> str:
    digest = hashlib.sha256()
    for path in (os.path.join(model, name) for name in _IDENTIFYING_FILES):
        digest.update(filesystem.read_if_present(path) or b"")
    return digest.hexdigest()


def _is_copy(path: str, model: str) -> bool:
    """Tells whether `path` is a copy of `model`, even if its files have since been truncated."""
    return all(
        (filesystem.read_if_present(os.path.join(model, name)) or b"").startswith(
            filesystem.read_if_present(os.path.join(path, name)) or b""
        )
        for name in _IDENTIFYING_FILES
    )


def _is_refit(path: str, model: str) -> bool:
    try:
        refit = read_record(path).refit
    except DamagedModel:  # The Evaluator decides what that means.
        return False
    return refit is not None and refit.of == model_digest(model)


def _previous(serving: str, candidate: Model) -> str | None:
    """Finds the newest model but for the candidate, so that a repeated run has the same verdict."""
    own = path_utils.serving_model_path(candidate.uri)
    others = (path for path in _versions(serving) if not _is_copy(path, own))
    return next((path for path in others if not _is_refit(path, own)), None)


def copy_model(source: str, destination: str) -> None:
    with object_store.for_writing(destination) as folder:
        copy = object_store.download if object_store.is_remote(source) else io_utils.copy_dir
        copy(source, folder)


@component
def PreviousModel(
    candidate: InputArtifact[Model],
    previous: OutputArtifact[Model],
    serving: Parameter[str],
    package_version: Parameter[str],
) -> None:
    """Fetches the last pushed model. Its output is empty until there is one in `serving`."""
    filesystem.make_folder(previous.uri)
    if found := _previous(serving, candidate):
        copy_model(found, path_utils.serving_model_dir(previous.uri))
        previous.set_string_custom_property(PUSHED_VERSION, os.path.basename(found))


class Driver(base_driver.BaseDriver, portable_driver.BaseDriver):
    """Puts the last pushed model into the cache key."""

    def resolve_exec_properties(self, exec_properties: Any, *_: Any, **__: Any) -> dict[str, Any]:
        """Serves notebooks, which do not tell the driver the candidate here."""
        return {**exec_properties, _FINGERPRINT: " ".join(_versions(exec_properties["serving"]))}

    def run(self, execution_info: Any) -> driver_output_pb2.DriverOutput:
        serving, inputs = execution_info.exec_properties["serving"], execution_info.input_dict
        found = _previous(serving, inputs["candidate"][0])
        output = driver_output_pb2.DriverOutput()
        output.exec_properties[_FINGERPRINT].string_value = (
            f"{found} {model_digest(found)}" if found else "none"
        )
        return output


PreviousModel.DRIVER_CLASS = Driver
