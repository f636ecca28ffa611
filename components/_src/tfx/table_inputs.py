"""Which files TableExampleGen reads, and whether they have changed."""

import hashlib
import os
from collections.abc import Mapping
from typing import Any

import tensorflow as tf
from tfx.components.example_gen import utils
from tfx.proto import example_gen_pb2, range_config_pb2
from tfx.utils import proto_utils

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.tables.discovery import find_tables
from tfx_sequences._src.tfx.executor import Source


def find_inputs(
    properties: Mapping[str, Any], file_format: str | None
) -> tuple[Source, dict[str, str]]:
    """The files of the newest span, or of the one asked for; and those passed over."""
    base = properties["input_base"]
    splits = [example_gen_pb2.Input.Split(name="rows", pattern="*")]
    span = version = None
    if properties.get("input_config"):
        config = proto_utils.json_to_proto(properties["input_config"], example_gen_pb2.Input())
        splits, chosen = list(config.splits), properties.get("range_config")
        chosen = chosen and proto_utils.json_to_proto(chosen, range_config_pb2.RangeConfig())
        try:
            # This also writes the span and version into the patterns.
            _, span, version = utils.calculate_splits_fingerprint_span_and_version(
                base, splits, chosen
            )
        except ValueError as error:
            raise DataError(f"under {base}: {error}") from None

    files, passed_over = [], {}
    for split in splits:
        tables, others = find_tables(base, split.name, split.pattern, file_format)
        files += tables
        passed_over.update(others)
    return Source(files, [split.name for split in splits], span or 0, version or 0), passed_over


def fingerprint(source: Source) -> str:
    """Changes with any file's name, size or time. TFX's own misses edits within a second."""
    digest = hashlib.sha256()
    for file in source.files:
        stat = tf.io.gfile.stat(file.path)
        changed = stat.mtime_nsec if "://" in file.path else os.stat(file.path).st_mtime_ns
        digest.update(repr((file, stat.length, changed)).encode())
    return digest.hexdigest()
