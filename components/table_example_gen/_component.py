"""The TableExampleGen component and its executor."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

from google.protobuf import json_format
from tfx.dsl.components.base import executor_spec
from tfx.orchestration import data_types
from tfx.proto import example_gen_pb2, range_config_pb2
from tfx.utils import proto_utils

from tfx_sequences._src.errors import OptionError, prefixed
from tfx_sequences._src.io.checksums import content_version
from tfx_sequences._src.io.parallel import in_parallel
from tfx_sequences._src.options.base import MAX_RECORD_BYTES, SplitNames
from tfx_sequences._src.options.signatures import RuntimeParameter, explains_wrong_calls
from tfx_sequences._src.options.table import AmbiguousTimes, ColumnType, FileFormat, TableOptions
from tfx_sequences._src.tables.reader import check_columns
from tfx_sequences._src.tfx import component, executor
from tfx_sequences._src.tfx.table_inputs import find_inputs
from tfx_sequences._src.transforms.read import TableReading


class Spec(component.Spec):
    INPUTS: ClassVar[dict[str, Any]] = {}


class Executor(executor.Executor):
    OPTIONS = TableOptions

    def source(self, request: executor.Request) -> executor.Source:
        return find_inputs(request.properties, request.options)

    def operation(self, request: executor.Request, source: executor.Source) -> TableReading:
        check_columns(source.files, request.options)
        return TableReading(request.options, source.passed_over)


class Driver(executor.FingerprintDriver):
    """Puts a fingerprint of the files into the cache key. The executor does not depend on it."""

    OPTIONS = TableOptions
    PROPERTY = "input_fingerprint"

    def fingerprint(self, options: TableOptions, properties: Mapping[str, Any]) -> str:
        """Hashes every file's name and content. TFX's own fingerprint has only sizes and times."""
        files = find_inputs(properties, options).files
        versions = in_parallel(lambda file: (file, content_version(file.path)), files)
        return hashlib.sha256(repr(versions).encode()).hexdigest()


class TableExampleGen(component.Component):
    """Reads CSV, JSON Lines, Parquet and workbooks, by default into one split named `rows`.

    Each column gets one type across all files. Times become ISO 8601 text in UTC, and integers and
    ids are never rounded. Anything ambiguous is an error that names the option to settle it.

    Args:
        input_base: A file, or a folder that is searched to any depth. `package://NAME/PATH` names a
            file of an installed package.
        input_config: ExampleGen's `Input` proto, or its dict, which defines splits by file patterns
            that may hold `{SPAN}`, `{VERSION}` and dates.
        range_config: A `RangeConfig`, or its dict, which selects a span other than the newest.
        file_pattern: A glob below `input_base`, such as `"*.log"` or `"**/part-*"`. Files that
            match are read whatever their extension.
        columns: The columns to read, by default all. A column that is left out cannot cause an
            error.
        column_types: The types of some columns: `"int"`, `"float"`, `"bool"`, `"text"` or `"time"`.
            `"epoch_s"`, `"epoch_ms"`, `"epoch_us"` and `"epoch_ns"` turn numbers into times. The
            other columns' types are detected.
        column_names: The names of the columns, for files without a header.
        file_name_feature: The name of a feature to add, which holds each file's path below
            `input_base` or below the pattern's fixed folders. It serves as the key where each file
            is a sequence.
        row_number_feature: The name of a feature to add, which numbers each file's rows from 0. It
            can break ties in `order_by`, or stand for the time.
        file_format: `"csv"`, `"jsonl"`, `"parquet"` or `"workbook"`, which overrides the extension.
        sheet: The name of a workbook's sheet. The default is the only one that has cells.
        encoding: Any encoding that Python knows. By default it is detected.
        delimiter: One character, or `"whitespace"` for any run of blanks. By default it is
            detected.
        comment: The text that starts a comment line. Such lines are skipped and counted anywhere.
        skip_rows: The number of lines above the header. By default it is detected.
        decimal: The decimal mark, `"."` or `","`, where the numbers do not show it. JSON and
            Parquet always have a point.
        day_first: Whether `03/04/2024` is in April, where no other date shows it.
        missing_values: The cells that are missing in every column. They replace the usual words
            such as `NA`, which are missing except in text. `-999` also matches `-999.0`. An empty
            cell is always missing.
        also_missing: More words, such as `":"`, that are missing among numbers, times and booleans.
        number_marks: Marks to remove before or after numbers, such as `"$"`, `"kWh"` or a flag
            `"p"`. A column of text keeps them.
        fill_missing: The text to put in the missing cells of some columns, such as `{"province":
            "none"}` for a part of a key.
        drop_if_missing: Columns, such as the time, without which a row is dropped and counted.
        time_columns: Times to build from several columns, which they replace, such as `{"time":
            ["Date", "Clock"]}` or `{"time": ["year", "month", "day", "hour"]}`.
        time_formats: The `strptime` format of some columns, such as `"%d.%m.%y %H.%M"`.
        timezone: The IANA zone of times without an offset, such as `"Europe/Berlin"`. The default
            is UTC.
        ambiguous_times: What to do with a time that `timezone` repeats or skips: raise an
            `"error"`, `"infer"` it from the order of the rows, take the `"earlier"` or the
            `"later"`, or `"drop"` its row.
        unpivot: Turns all columns but those in `keep` into rows, as in `{"keep": ["date"],
            "names_to": "series", "values_to": "value"}`. `position_to` also numbers those columns
            from 0, for tables with one series in each row.
        max_columns: The number of columns above which a table is refused: by default 20,000, or
            1,000 for JSON Lines. In JSON Lines and Parquet only those in `columns` count, if it is
            given.
        allow_empty: Whether to accept an empty output split, which is otherwise an error.
        max_record_bytes: The size above which a record or table row is refused, without being read
            whole.
    """

    SPEC_CLASS = Spec
    EXECUTOR_SPEC = executor_spec.BeamExecutorSpec(Executor)
    DRIVER_CLASS = Driver

    @explains_wrong_calls("TableExampleGen")
    def __init__(
        self,
        *,
        input_base: str | os.PathLike[str] | RuntimeParameter,
        input_config: example_gen_pb2.Input | Mapping[str, Any] | RuntimeParameter | None = None,
        range_config: range_config_pb2.RangeConfig
        | Mapping[str, Any]
        | RuntimeParameter
        | None = None,
        file_pattern: str | RuntimeParameter | None = None,
        columns: str | Sequence[str] | RuntimeParameter | None = (),
        column_types: Mapping[str, ColumnType] = {},
        column_names: str | Sequence[str] | RuntimeParameter | None = (),
        file_name_feature: str | RuntimeParameter | None = None,
        row_number_feature: str | RuntimeParameter | None = None,
        file_format: FileFormat | RuntimeParameter | None = None,
        sheet: str | RuntimeParameter | None = None,
        encoding: str | RuntimeParameter | None = None,
        delimiter: str | RuntimeParameter | None = None,
        comment: str | RuntimeParameter | None = None,
        skip_rows: int | RuntimeParameter | None = None,
        decimal: Literal[".", ","] | RuntimeParameter | None = None,
        day_first: bool | RuntimeParameter | None = None,
        missing_values: Sequence[str | float] | None = None,
        also_missing: Sequence[str] = (),
        number_marks: str | Sequence[str] | RuntimeParameter | None = (),
        fill_missing: Mapping[str, str | float] = {},
        drop_if_missing: str | Sequence[str] | RuntimeParameter | None = (),
        time_columns: Mapping[str, Sequence[str]] = {},
        time_formats: Mapping[str, str] = {},
        timezone: str | RuntimeParameter | None = None,
        ambiguous_times: AmbiguousTimes | RuntimeParameter = "error",
        unpivot: Mapping[str, str | Sequence[str] | None] | None = None,
        max_columns: int | RuntimeParameter | None = None,
        allow_empty: bool | RuntimeParameter = False,
        max_record_bytes: int | RuntimeParameter = MAX_RECORD_BYTES,
    ) -> None:
        with prefixed(TableOptions.SUBJECT):
            base = os.fspath(input_base) if isinstance(input_base, os.PathLike) else input_base
            if not (base and isinstance(base, str | data_types.RuntimeParameter)):
                raise OptionError(f"input_base={input_base!r}: should be a path.")
            if range_config is not None and input_config is None:
                raise OptionError("range_config has an effect only with input_config.")
            splits = _as_json("input_config", input_config, example_gen_pb2.Input)
            spans = _as_json("range_config", range_config, range_config_pb2.RangeConfig)
        self._set_up(locals(), input_base=base, input_config=splits, range_config=spans)


def _as_json(name: str, value: Any, message: Any) -> Any:
    if value is None or isinstance(value, data_types.RuntimeParameter):
        return value
    try:
        proto = value if isinstance(value, message) else json_format.ParseDict(value, message())
    except (json_format.ParseError, TypeError) as error:
        raise OptionError(f"{name} should be a {message.__name__} proto or dict: {error}") from None
    if message is example_gen_pb2.Input:
        SplitNames.parse({"splits": [split.name for split in proto.splits]})
    return proto_utils.proto_to_json(proto)
