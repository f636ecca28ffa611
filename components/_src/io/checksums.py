"""Computes checksums, to notice when the content of a file or of a model's assets has changed."""

import hashlib
import json
import os

from tfx_sequences._src.io import filesystem

_CHUNK_BYTES = 1 << 20
_CHECKSUMS = "assets.extra/checksums.json"


def checksum(path: str) -> str:
    digest = hashlib.sha256()
    with filesystem.reading(path) as file:
        while chunk := file.read(_CHUNK_BYTES):
            digest.update(chunk)
    return digest.hexdigest()


def content_version(path: str) -> str:
    """Returns text that changes with the content. On a disk, size and time do not suffice."""
    return checksum(path) if filesystem.is_local(path) else filesystem.version(path)


def checksums_under(folder: str) -> dict[str, str]:
    """Returns the checksum of each file below a folder, by its relative path."""
    paths = filesystem.files_under(folder)
    return {os.path.relpath(path, folder): checksum(path) for path in paths}


def write_checksums(model: str) -> None:
    """Records a SavedModel's assets. TensorFlow checks weights, but loads half a vocabulary."""
    if assets := checksums_under(os.path.join(model, "assets")):
        path = os.path.join(model, _CHECKSUMS)
        filesystem.make_folder(os.path.dirname(path))
        filesystem.write(path, json.dumps(assets))


def has_its_assets(model: str) -> bool:
    """Tells whether the assets are as `write_checksums` recorded them, if it ever did."""
    noted = filesystem.read_if_present(os.path.join(model, _CHECKSUMS))
    if noted is None:
        return True
    return json.loads(noted).items() <= checksums_under(os.path.join(model, "assets")).items()
