"""Brings a pod's artifacts and input data into the forms and places that TFX takes.

TFX can read neither `minio://` nor `s3://`, so an ExampleGen works on a folder inside the pod.
"""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from google.protobuf import json_format
from kfp.pipeline_spec import pipeline_spec_pb2
from tfx import types
from tfx.orchestration.kubeflow.v2.container import kubeflow_v2_entrypoint_utils as stock
from tfx.types import standard_artifacts, value_artifact

from tfx_sequences._src.errors import DataError, Error
from tfx_sequences._src.io import filesystem, object_store
from tfx_sequences._src.io.checksums import content_version
from tfx_sequences._src.io.parallel import in_parallel
from tfx_sequences._src.tables.discovery import matching_files, resolve
from tfx_sequences._src.tfx.table_inputs import select
from tfx_sequences.kubeflow._src.node_description import escaped, has_placeholder

_FOLDERS = {"minio": "minio", "s3": "s3", "gs": "gcs"}
_JSON_KEYS = "tfx_json_properties"


class ArtifactPaths:
    """Maps an artifact's URI to the path at which this pod finds its files, and back.

    KFP's launcher downloads inputs to, and uploads outputs from, folders such as `/minio/<bucket>`.
    Beam workers on other machines cannot see those, and must be given the bucket itself.
    """

    def __init__(self, output_file: str, *, staged: bool, remote_workers: bool) -> None:
        self._staged, self._remote_workers = staged, remote_workers
        # The launcher puts its output file among those folders, which shows where they are.
        found = re.match(rf"(.*?)/({'|'.join(_FOLDERS.values())})/", output_file)
        self._root = found[1] if found else ""

    def path(self, uri: str) -> str:
        scheme, _, rest = uri.partition("://")
        if not self._staged or scheme not in _FOLDERS or (self._remote_workers and scheme == "gs"):
            return uri
        if self._remote_workers:
            raise Error(
                f"Beam workers outside this pod cannot reach {uri}, since TensorFlow does not read "
                f"{scheme}://. Give the run a gs:// pipeline root, or use a local Beam runner."
            )
        return f"{self._root}/{_FOLDERS[scheme]}/{rest}"

    def uri(self, path: str) -> str:
        for scheme, folder in _FOLDERS.items():
            if self._staged and path.startswith(prefix := f"{self._root}/{folder}/"):
                return f"{scheme}://{path.removeprefix(prefix)}"
        return path


class ArtifactTranslator:
    """Translates the inputs and outputs of one execution, whose names it remembers."""

    def __init__(self, paths: ArtifactPaths) -> None:
        self._paths = paths
        self._names: dict[int, str] = {}

    def to_tfx(
        self, described: Mapping[str, Any], classes: Mapping[str, str], *, are_outputs: bool
    ) -> dict[str, list[types.Artifact]]:
        """Returns the artifacts in `classes`. The backend adds others, such as `executor-logs`."""
        lists = {}
        for key in classes.keys() & described.keys():
            # KFP lists by prefix, and some versions take `model_run` for a part of `model`.
            nested = are_outputs and any(k != key and k.startswith(key) for k in described)
            artifacts = [
                {
                    "name": artifact.get("name", ""),
                    "uri": self._paths.path(artifact["uri"] + "/artifact" * nested),
                    "type": {"schemaTitle": classes[key]},
                    "metadata": _decoded(artifact.get("metadata", {})),
                }
                for artifact in described[key].get("artifacts", ())
            ]
            lists[key] = json_format.ParseDict(
                {"artifacts": artifacts}, pipeline_spec_pb2.ArtifactList()
            )
        parsed = stock.parse_raw_artifact_dict(lists, self._names)
        for artifact in (artifact for artifacts in parsed.values() for artifact in artifacts):
            if are_outputs and not isinstance(artifact, standard_artifacts.ModelRun):
                filesystem.remove(artifact.uri)  # An attempt that crashed may have left files.
            if not isinstance(artifact, value_artifact.ValueArtifact):
                filesystem.make_folder(artifact.uri)  # A bucket has no empty folders.
            elif are_outputs:
                filesystem.make_folder(os.path.dirname(artifact.uri))
                filesystem.write(artifact.uri, b"")
            else:
                artifact.read()
        return parsed

    def to_backend(self, outputs: Mapping[str, list[types.Artifact]]) -> dict[str, Any]:
        for artifact in (artifact for artifacts in outputs.values() for artifact in artifacts):
            if isinstance(artifact, standard_artifacts.ModelBlessing):
                stock.refactor_model_blessing(artifact, self._names)
        lists = stock.translate_executor_output(outputs, self._names)
        described = {key: json_format.MessageToDict(value) for key, value in lists.items()}
        for artifact in (a for value in described.values() for a in value["artifacts"]):
            artifact["uri"] = self._paths.uri(artifact["uri"])
            artifact["metadata"] = self._encoded(artifact.get("metadata", {}))
        return described

    def _encoded(self, metadata: Mapping[str, Any]) -> dict[str, Any]:
        """Encodes as JSON the values that KFP would change, such as lists, dicts and bools."""
        others = [
            key
            for key, value in metadata.items()
            if isinstance(value, bool | list | dict | None) or has_placeholder(value)
        ]
        return {
            **{k: self._paths.uri(v) if isinstance(v, str) else v for k, v in metadata.items()},
            **{key: escaped(json.dumps(metadata[key])) for key in others},
            **({_JSON_KEYS: json.dumps(others)} if others else {}),
        }


def _decoded(metadata: Mapping[str, Any]) -> dict[str, Any]:
    encoded = json.loads(metadata.get(_JSON_KEYS, "[]"))
    return {k: json.loads(v) if k in encoded else v for k, v in metadata.items() if k != _JSON_KEYS}


class InputData:
    """The files that `input_base`, `input_config` and `range_config` select.

    TFX finds spans by looking at folders, and stock ExampleGens read only a copy. So each object
    first gets an empty file in `scratch`, and only those that are then selected are downloaded.

    Attributes:
        location: `input_base`, as it was given.
        base: Where this pod finds it.
    """

    def __init__(self, properties: Mapping[str, Any], scratch: Path) -> None:
        self.location: str = properties["input_base"]
        self.base = resolve(self.location)
        self._names: dict[str, str] = {}  # Each object's name, by the path of its copy.
        if object_store.is_remote(self.location):
            self.base = str(scratch / "input" / os.path.basename(self.location.rstrip("/")))
            self._create_empty_files()
        try:
            patterns = select({**properties, "input_base": self.base}).patterns.values()
            self._files = sorted({f for p in patterns for f in matching_files(self.base, p)})
        except DataError as error:
            raise DataError(self.with_uris(str(error))) from None

    def fingerprint(self) -> str:
        """Returns a hash that changes whenever a selected file is added, removed or changed."""
        versions = in_parallel(
            lambda path: (path.removeprefix(self.base), self._version(path)), self._files
        )
        return hashlib.sha256(repr(versions).encode()).hexdigest()

    def download(self) -> None:
        if self._names:
            names = [self._names[path] for path in self._files]
            object_store.download(self.location, self.base, names)

    def with_uris(self, text: str) -> str:
        """Rewrites a message about a local copy so that it names the object instead."""
        return text.replace(self.base, self.location.rstrip("/"))

    def _create_empty_files(self) -> None:
        names = object_store.names_under(self.location)
        for name, path in zip(names, object_store.local_paths(self.base, names), strict=True):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
            self._names[str(path)] = name

    def _version(self, path: str) -> str:
        if self._names:
            path = object_store.uri_of(self.location, self._names[path])
        return content_version(path)
