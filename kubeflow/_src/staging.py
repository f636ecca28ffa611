"""Copies an ExampleGen's input from an object store, and a Pusher's model to one.

TFX can neither read nor write `minio://` and `s3://`, so both work on a folder inside the pod.
"""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfx import types
from tfx.proto import pusher_pb2
from tfx.utils import proto_utils

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.io import object_store
from tfx_sequences._src.io.checksums import content_version
from tfx_sequences._src.io.parallel import in_parallel
from tfx_sequences._src.tables.discovery import matching_files, resolve
from tfx_sequences._src.tfx.table_inputs import select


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
        for name in object_store.names_under(self.location):
            path = object_store.local_path(self.base, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
            self._names[str(path)] = name

    def _version(self, path: str) -> str:
        if self._names:
            path = object_store.uri_of(self.location, self._names[path])
        return content_version(path)


class StagedPush:
    """Lets the Pusher push to a folder in `scratch`, which `finish` then uploads.

    Attributes:
        destination: The `push_destination` to give the Pusher.
    """

    def __init__(self, destination: str, scratch: Path) -> None:
        parsed = proto_utils.json_to_proto(destination, pusher_pb2.PushDestination())
        self._uri, self._folder = parsed.filesystem.base_directory, scratch / "pushed"
        if object_store.is_remote(self._uri):
            parsed.filesystem.base_directory = str(self._folder)
        self.destination: str = proto_utils.proto_to_json(parsed)

    def finish(self, pushed_model: types.Artifact) -> None:
        for version in self._folder.glob("*"):
            uri = os.path.join(self._uri, version.name)
            object_store.upload(str(version), uri)
            pushed_model.set_string_custom_property("pushed_destination", uri)
