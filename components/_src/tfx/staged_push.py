"""Makes a pushed version appear whole. TensorFlow Serving takes any numbered folder at once."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Mapping
from typing import Any

from tfx import types
from tfx.proto import pusher_pb2
from tfx.utils import proto_utils

from tfx_sequences._src.io import filesystem, object_store


@contextlib.contextmanager
def staged_push(
    properties: Mapping[str, Any], pushed_model: types.Artifact
) -> Iterator[dict[str, Any]]:
    """Yields a Pusher's properties with a hidden destination, and then moves the version out.

    A bucket cannot rename a folder. There the graph goes last, and no server loads without it.
    """
    wanted = proto_utils.json_to_proto(properties["push_destination"], pusher_pb2.PushDestination())
    serving = wanted.filesystem.base_directory
    is_local = filesystem.is_local(serving)
    filesystem.make_folder(serving)
    with tempfile.TemporaryDirectory(
        prefix=".staged-", dir=serving if is_local else None
    ) as hidden:
        wanted.filesystem.base_directory = hidden
        yield {**properties, "push_destination": proto_utils.proto_to_json(wanted)}
        for name in os.listdir(hidden):
            version = int(name)
            while filesystem.exists(target := os.path.join(serving, str(version))):
                version += 1  # Another model was pushed in the same second.
            (os.rename if is_local else object_store.upload)(os.path.join(hidden, name), target)
            pushed_model.set_string_custom_property("pushed_destination", target)
            pushed_model.set_string_custom_property("pushed_version", str(version))
