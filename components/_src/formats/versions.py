"""The newest version of each stored format, and the one check that a file is not newer."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from tfx_sequences._src.errors import DataError, Error


class Format(NamedTuple):
    """A kind of JSON or YAML document that holds its version under the key `format_version`."""

    version: int

    def check(self, document: Any, subject: str, error: type[Error] = DataError) -> None:
        """Refuses a document that a later release wrote. Any other fault is left to its reader."""
        version = document.get("format_version") if isinstance(document, Mapping) else None
        if isinstance(version, int) and version > self.version:
            raise error(
                f"{subject} has format_version {version}, so it is from a newer tfx-sequences. "
                "Upgrade to read it."
            )


CONFIG = Format(1)
JOURNAL = Format(2)  # Version 2 added deletions. A journal without any is written as version 1.
PACKED = Format(1)  # The header of a file of packed windows.
PREDICTIONS = Format(1)  # In the metadata of each of BulkPredictor's Parquet files.
PUSHED = Format(1)
RECIPE = Format(2)
REPORT = Format(1)
STATISTICS = Format(1)
TRAINING = Format(1)  # The record that the configured pipeline keeps in a model.
