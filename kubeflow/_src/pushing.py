"""Lets the stock Pusher push to an object store, which TFX cannot write to."""

import os
from pathlib import Path

from tfx import types
from tfx.proto import pusher_pb2
from tfx.utils import proto_utils

from tfx_sequences._src.io import object_store


class StagedPush:
    """The Pusher pushes to a folder in `scratch`, and `finish` uploads what it put there.

    Attributes:
        destination: the `push_destination` to give it.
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
