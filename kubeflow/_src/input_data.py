"""The files that an ExampleGen reads: on a volume, in the image, or in an object store."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.io import object_store
from tfx_sequences._src.io.checksums import content_version
from tfx_sequences._src.io.parallel import in_parallel
from tfx_sequences._src.tables.discovery import matching_files, resolve
from tfx_sequences._src.tfx.table_inputs import select


class InputData:
    """What `input_base`, `input_config` and `range_config` select.

    TFX finds spans by looking at folders, and stock ExampleGens read only a copy. So each object
    first gets an empty file in `scratch`, and only those that are then selected are downloaded.

    Attributes:
        location: `input_base`, as it was given.
        base: where this pod finds it.
    """

    def __init__(self, properties: Mapping[str, Any], scratch: Path) -> None:
        self.location: str = properties["input_base"]
        self.base = resolve(self.location)
        self._names: dict[str, str] = {}  # Of each object, by the path of its copy.
        if object_store.is_remote(self.location):
            self.base = str(scratch / "input" / os.path.basename(self.location.rstrip("/")))
            self._outline()
        try:
            patterns = select({**properties, "input_base": self.base}).patterns.values()
            self._files = sorted({f for p in patterns for f in matching_files(self.base, p)})
        except DataError as error:
            raise self.in_own_words(error) from None

    def fingerprint(self) -> str:
        """Changes whenever a selected file is added, removed or changed."""
        versions = in_parallel(
            lambda path: (path.removeprefix(self.base), self._version(path)), self._files
        )
        return hashlib.sha256(repr(versions).encode()).hexdigest()

    def download(self) -> None:
        if self._names:
            names = [self._names[path] for path in self._files]
            object_store.download(self.location, self.base, names)

    def in_own_words(self, error: DataError) -> DataError:
        """An error about a copy, which names the object instead."""
        return DataError(str(error).replace(self.base, self.location.rstrip("/")))

    def _outline(self) -> None:
        for name in object_store.names_under(self.location):
            path = object_store.local_path(self.base, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
            self._names[str(path)] = name

    def _version(self, path: str) -> str:
        if self._names:
            path = object_store.uri_of(self.location, self._names[path])
        return content_version(path)
