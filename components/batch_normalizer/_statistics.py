"""Reads the statistics in the report of an earlier BatchNormalizer."""

import json
import os
from collections.abc import Sequence
from typing import Any

from tfx_sequences._src.errors import DataError, listed, prefixed
from tfx_sequences._src.io import filesystem
from tfx_sequences._src.options.normalize import NormalizeOptions
from tfx_sequences._src.report import document
from tfx_sequences._src.tf_ops import fitted_statistics

# The options that decide what the numbers in statistics.json stand for.
_MUST_MATCH = ("center", "scale", "op", "min_scale")
_WHICH_REPORT = 'Pass the report of a BatchNormalizer with scope="batch".'


def read_statistics(uris: Sequence[str], options: NormalizeOptions) -> dict[str, Any]:
    """Returns the `statistics.json` that these reports agree on, if it fits `options`."""
    first, *others = (_read(uri, options) for uri in uris)
    if any(other != first for other in others):
        raise DataError(f"statistics: the reports in {listed(uris)} differ. Pass one of them.")
    return first


def _read(uri: str, options: NormalizeOptions) -> dict[str, Any]:
    with prefixed("statistics"):
        try:
            _check_made_alike(uri, document.read_report(uri), options)
            return json.loads(filesystem.read(os.path.join(uri, fitted_statistics.FILE_NAME)))
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError):
            raise DataError(f"the report in {uri} is damaged. {_WHICH_REPORT}") from None


def _check_made_alike(uri: str, report: dict[str, Any], options: NormalizeOptions) -> None:
    if report["component"] != options.SUBJECT:
        raise DataError(f"the report in {uri} is from {report['component']}. {_WHICH_REPORT}")
    earlier = report["options"]
    if earlier["scope"] != "batch":
        raise DataError(f"the report in {uri} has none, since nothing was fitted. {_WHICH_REPORT}")
    for name in _MUST_MATCH:
        if earlier[name] != getattr(options, name):
            raise DataError(
                f"those in {uri} were fitted with {name}={earlier[name]!r}, not "
                f"{getattr(options, name)!r}. Pass the same, or leave statistics out to fit anew."
            )
