"""Selects the files that TableExampleGen reads."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tfx.components.example_gen import utils
from tfx.proto import example_gen_pb2, range_config_pb2
from tfx.utils import proto_utils

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.io import filesystem
from tfx_sequences._src.io.clients import StoreError
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.tables.discovery import find_tables, resolve
from tfx_sequences._src.tfx.executor import Source


class InputSelection(NamedTuple):
    """Each split's pattern below `input_base`, with the span and the version filled in."""

    patterns: dict[str, str]
    span: int = 0
    version: int = 0


def select(properties: Mapping[str, Any]) -> InputSelection:
    """Selects the newest span, or the one in `range_config`, as a stock ExampleGen would."""
    if not properties.get("input_config"):
        return InputSelection({"rows": "*"})
    base = properties["input_base"]
    config = proto_utils.json_to_proto(properties["input_config"], example_gen_pb2.Input())
    splits, chosen = list(config.splits), properties.get("range_config")
    chosen = chosen and proto_utils.json_to_proto(chosen, range_config_pb2.RangeConfig())
    filesystem.check_name(base)
    with _under_a_plain_name(resolve(base)) as folder:
        try:
            # This also writes the span and version into the patterns.
            _, span, version = utils.calculate_splits_fingerprint_span_and_version(
                folder, splits, chosen
            )
        except StoreError:  # It is a ValueError too, but a retry may succeed.
            raise
        except ValueError as error:
            if isinstance(error, UnicodeDecodeError):
                filesystem.check_name(os.fsdecode(error.object).replace(folder, base))
            raise DataError(f"under {base}: {str(error).replace(folder, base)}") from None
    return InputSelection({split.name: split.pattern for split in splits}, span or 0, version or 0)


@contextlib.contextmanager
def _under_a_plain_name(folder: str) -> Iterator[str]:
    """Yields a link to a folder whose name TFX would misread as a glob or a regular expression."""
    if not filesystem.is_local(folder) or not re.search(r"[][*?{}^$|\\]", folder):
        yield folder
        return
    with tempfile.TemporaryDirectory() as scratch:
        link = os.path.join(scratch, "input")
        os.symlink(os.path.abspath(folder), link)
        yield link


def find_inputs(properties: Mapping[str, Any], options: TableOptions) -> Source:
    """Finds the tables of each selected split."""
    patterns, span, version = select(properties)
    files, passed_over = [], {}
    for split, pattern in patterns.items():
        tables, others = find_tables(
            properties["input_base"], split, pattern, options.format_to_find, options.file_pattern
        )
        files += tables
        passed_over.update(others)
    return Source(files, list(patterns), span, version, passed_over=passed_over)
