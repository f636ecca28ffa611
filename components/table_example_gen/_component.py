from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

from google.protobuf import json_format
from tfx.dsl.components.base import executor_spec
from tfx.orchestration import data_types
from tfx.proto import example_gen_pb2, range_config_pb2
from tfx.utils import proto_utils

from tfx_sequences._src.errors import OptionError, prefixed
from tfx_sequences._src.options.base import SplitNames
from tfx_sequences._src.options.signatures import RuntimeParameter, explains_wrong_calls
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.tables.sources import check_columns
from tfx_sequences._src.tfx import component, executor
from tfx_sequences._src.tfx.table_inputs import find_inputs, fingerprint
from tfx_sequences._src.transforms.read import TableReading


class Spec(component.Spec):
    INPUTS: ClassVar[dict[str, Any]] = {}
    PARAMETERS = component.parameters(TableOptions, "input_base", "input_config", "range_config")


class Executor(executor.Executor):
    OPTIONS = TableOptions

    def job(self, request: executor.Request) -> executor.Job:
        source, passed_over = find_inputs(request.properties, request.options)
        check_columns(source.files, request.options)
        reading = TableReading(request.options, passed_over)
        return executor.Job(reading, source, reader=reading)


class Driver(executor.FingerprintDriver):
    """Puts a fingerprint of the files into the cache key. The executor does not depend on it."""

    OPTIONS = TableOptions
    PROPERTY = "input_fingerprint"

    def fingerprint(self, options: TableOptions, properties: Mapping[str, Any]) -> str:
        source, _ = find_inputs(properties, options)
        return fingerprint(source)


class TableExampleGen(component.Component):
    """Reads CSV, JSON Lines, Parquet and workbooks, as people save them, into one split, `rows`.

    Each column gets one type over all files. Times become ISO 8601 UTC text, integers and ids are
    never rounded, and what is ambiguous is an error that names the option to settle it.

    Args:
        input_base: A file, or a folder that is searched to any depth. `package://NAME/PATH` is a
            file of an installed package.
        input_config: ExampleGen's `Input` proto, or its dict: splits by file pattern, with
            `{SPAN}`, `{VERSION}` and dates.
        range_config: A `RangeConfig`, or its dict, to read another span than the newest.
        file_pattern: A glob below `input_base`, such as `"*.log"` or `"**/part-*"`. Files that
            match are read whatever their extension.
        columns: Read only these, so that one unreadable column blocks nothing. By default, all.
        column_types: By column: `int`, `float`, `bool`, `text`, `time`, or `epoch_s`, `epoch_ms`,
            `epoch_us` and `epoch_ns` for numbers that are to become times. Other columns' types are
            detected.
        column_names: For files without a header.
        file_name_feature: Adds each file's path below `input_base`, or below the pattern's fixed
            folders: a key for one file per sequence.
        file_format: `csv`, `jsonl`, `parquet` or `workbook`, whatever the extension says.
        sheet: The name of a workbook's sheet. By default, the only one that has cells.
        encoding: Any that Python knows. By default it is detected.
        delimiter: One character, or `"whitespace"` for any run of blanks. By default it is
            detected.
        comment: Lines that begin with this text are skipped and counted, wherever they are.
        skip_rows: The lines above the header. By default they are detected.
        decimal: `"."` or `","`, where the numbers do not show it. JSON and Parquet always have a
            point.
        day_first: How to read `03/04/2024`, where no other date shows it.
        missing_values: What is missing in every column, in place of the usual words such as `NA`,
            which are missing except in text. `-999` also matches `-999.0`. An empty cell always is.
        also_missing: More words, such as `":"`, that are missing among numbers, times and booleans.
        number_marks: Marks to remove before or after numbers, such as `"$"`, `"kWh"` or a flag
            `"p"`. A column of text keeps them.
        fill_missing: By column, the text to put in its cells that have no value, such as
            `{"province": "none"}` for a part of a key.
        drop_if_missing: Rows without a value in one of these columns, such as the time, are dropped
            and counted.
        time_columns: One time from several columns, which it replaces: `{"time": ["year", "month",
            "day", "hour"]}` or `{"time": ["Date", "Clock"]}`.
        time_formats: By column: a `strptime` format, such as `"%d.%m.%y %H.%M"`.
        timezone: An IANA name such as `"Europe/Berlin"`, for times without an offset. By default
            they are in UTC.
        ambiguous_times: For a time that `timezone` repeats or skips: `"error"`, `"infer"` it from
            the order of the rows, `"earlier"`, `"later"`, or `"drop"` its row.
        unpivot: Makes rows of all columns but those in `keep`: `{"keep": ["date"], "names_to":
            "series", "values_to": "value"}`. `position_to` also numbers those columns from 0, for
            tables with one series to a row.
        max_columns: A table with more columns is refused. By default 20,000, or for JSON Lines
            1,000. In JSON Lines and Parquet, only those count that `columns` names, if it is given.
        allow_empty: Accept a split that comes out empty. Otherwise that is an error that says why.
        max_record_bytes: A longer record or table row is refused, without being read whole.
    """

    SPEC_CLASS = Spec
    EXECUTOR_SPEC = executor_spec.BeamExecutorSpec(Executor)
    DRIVER_CLASS = Driver
    _OPTIONS_CLASS = TableOptions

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
        column_types: Mapping[
            str,
            Literal[
                "int",
                "float",
                "bool",
                "time",
                "text",
                "epoch_s",
                "epoch_ms",
                "epoch_us",
                "epoch_ns",
            ],
        ] = {},
        column_names: str | Sequence[str] | RuntimeParameter | None = (),
        file_name_feature: str | RuntimeParameter | None = None,
        file_format: Literal["csv", "jsonl", "parquet", "workbook"]
        | RuntimeParameter
        | None = None,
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
        ambiguous_times: Literal["error", "infer", "earlier", "later", "drop"]
        | RuntimeParameter = "error",
        unpivot: Mapping[str, str | Sequence[str] | None] | None = None,
        max_columns: int | RuntimeParameter | None = None,
        allow_empty: bool | RuntimeParameter = False,
        max_record_bytes: int | RuntimeParameter = 268_435_456,
    ) -> None:
        with prefixed(TableOptions.SUBJECT):
            base = os.fspath(input_base) if isinstance(input_base, os.PathLike) else input_base
            if not (base and isinstance(base, str | data_types.RuntimeParameter)):
                raise OptionError(f"input_base={input_base!r}: should be a path.")
            if range_config is not None and input_config is None:
                raise OptionError("range_config has an effect only with input_config.")
            inputs = {
                "input_base": base,
                "input_config": _as_json("input_config", input_config, example_gen_pb2.Input),
                "range_config": _as_json(
                    "range_config", range_config, range_config_pb2.RangeConfig
                ),
            }
        self._set_up(locals(), **inputs)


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
