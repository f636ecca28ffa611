"""PTransforms that apply the components' operations to blocks of examples."""

from __future__ import annotations

import copy
import datetime
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import apache_beam as beam
from tensorflow_metadata.proto.v0 import schema_pb2

from tfx_sequences._src.columnar.schema import Schema
from tfx_sequences._src.engine.beam.plain import apply_operation
from tfx_sequences._src.engine.operation import Operation, OptionsT
from tfx_sequences._src.errors import OptionError, prefixed
from tfx_sequences._src.options.base import MAX_OUTPUT_BYTES, MAX_RECORD_BYTES
from tfx_sequences._src.options.filter_map import MapOptions
from tfx_sequences._src.options.join import JoinOptions
from tfx_sequences._src.options.normalize import Center, CenterOp, NormalizeOptions, Scale, Scope
from tfx_sequences._src.options.regrid import Aggregate, RegridOptions, RegridTies
from tfx_sequences._src.options.resample import ResampleMethod, ResampleOptions
from tfx_sequences._src.options.signatures import explains_wrong_calls
from tfx_sequences._src.options.window import (
    MAX_VOCABULARY,
    Align,
    CalendarPart,
    LabelReduce,
    Missing,
    MissingTargets,
    Short,
    Ties,
    WindowOptions,
)
from tfx_sequences._src.transforms.filter import FilterMapping
from tfx_sequences._src.transforms.join.operation import Joining, as_other
from tfx_sequences._src.transforms.normalize import Normalizing
from tfx_sequences._src.transforms.regrid.operation import Regridding
from tfx_sequences._src.transforms.resample import resampling
from tfx_sequences._src.transforms.window.operation import Windowing


class Reported(NamedTuple):
    """The result of a transform after `with_report()`.

    Attributes:
        blocks: The output blocks.
        report: One dict, with the content of a component's `report.json`.
    """

    blocks: beam.PCollection
    report: beam.PCollection


class _OperationTransform(beam.PTransform):
    """Expands to the same Beam steps that the operation's component runs."""

    def __init__(self, operation: Operation) -> None:
        super().__init__()
        self._operation = operation
        self._reports = False

    def with_report(self) -> _OperationTransform:
        """Returns a copy of the transform whose result is `Reported(blocks, report)`."""
        reporting = copy.copy(self)
        reporting._reports = True
        return reporting

    def expand(self, blocks: beam.PCollection) -> Any:
        output, report = apply_operation(self._operation, blocks)
        return Reported(output, report) if self._reports else output


class Join(_OperationTransform):
    """Adds features to blocks of rows from those of a second table: `(rows, other) | Join(...)`.

    It takes the options of [`Joiner`][tfx_sequences.Joiner].

    Args:
        schema: A Schema proto for the rows, in place of the component's channel.
    """

    @explains_wrong_calls("Joiner")
    def __init__(
        self,
        *,
        on: str | Sequence[str] | None = (),
        order_by: str | Sequence[str] | None = (),
        other_on: str | Sequence[str] | None = (),
        other_order_by: str | None = None,
        max_age: float | str | None = None,
        timezone: str | None = None,
        features: str | Sequence[str] | None = None,
        count_feature: str | None = None,
        schema: schema_pb2.Schema | None = None,
        allow_empty: bool = False,
        max_record_bytes: int = MAX_RECORD_BYTES,
    ) -> None:
        super().__init__(Joining(_parse_options(JoinOptions, locals()), _read_schema(schema)))

    def expand(self, blocks: Any) -> Any:
        if not (isinstance(blocks, tuple | list) and len(blocks) == 2):
            raise OptionError("Join takes two PCollections of blocks: (rows, other) | Join(...).")
        rows, other = blocks
        return super().expand((rows, other | beam.Map(as_other)) | beam.Flatten())


class Regrid(_OperationTransform):
    """Turns blocks of rows at any times into blocks with one row for each time step.

    It takes the options of [`Regridder`][tfx_sequences.Regridder].

    Args:
        schema: A Schema proto, in place of the component's channel.
    """

    @explains_wrong_calls("Regridder")
    def __init__(
        self,
        *,
        order_by: str | Sequence[str],
        step: float | str,
        sequence_key: str | Sequence[str] | None = (),
        timezone: str | None = None,
        aggregate: Aggregate | Mapping[str, Aggregate] = "mean",
        min_coverage: float = 0.9,
        ties: RegridTies = "keep",
        max_fill: int = 0,
        count_feature: str | None = None,
        max_output_bytes: int = MAX_OUTPUT_BYTES,
        schema: schema_pb2.Schema | None = None,
        allow_empty: bool = False,
        max_record_bytes: int = MAX_RECORD_BYTES,
    ) -> None:
        super().__init__(Regridding(_parse_options(RegridOptions, locals()), _read_schema(schema)))


class Window(_OperationTransform):
    """Turns blocks of rows, in any order, into blocks of windows.

    It takes the options of [`SequenceWindower`][tfx_sequences.SequenceWindower], except `history`.
    It writes no recipe, so the vocabularies are in the report, under `attachments`.

    Args:
        schema: A Schema proto, in place of the component's channel.
    """

    @explains_wrong_calls("SequenceWindower")
    def __init__(
        self,
        *,
        length: int,
        order_by: str | Sequence[str],
        sequence_key: str | Sequence[str] | None = (),
        shift: int = 1,
        dilation: int = 1,
        align: Align = "start",
        max_gap: float | str | None = None,
        timezone: str | None = None,
        max_windows: int | None = None,
        features: str | Sequence[str] | None = None,
        static_features: str | Sequence[str] | None = (),
        known_future: str | Sequence[str] | None = (),
        categorical: str | Sequence[str] | None = (),
        max_vocabulary: int = MAX_VOCABULARY,
        calendar: CalendarPart | Sequence[CalendarPart] | None = (),
        targets: str | Sequence[str] | None = (),
        horizon: int | str = 0,
        lead: int = 0,
        label: str | None = None,
        end_is_event: bool = False,
        label_reduce: LabelReduce = "last",
        label_name: str = "label",
        short: Short = "drop",
        min_length: int = 1,
        lookback: float | str | None = None,
        time_deltas: bool = False,
        ties: Ties = "error",
        missing: Missing = "keep",
        missing_targets: MissingTargets = "drop",
        split_at: Mapping[str, float | str | datetime.date] | None = None,
        split_by_sequence: Mapping[str, int] | None = None,
        split_last: Mapping[str, int] | None = None,
        split_each_sequence: bool = False,
        shuffle: bool = False,
        packed: bool = False,
        max_window_values: int = 10_000_000,
        max_output_bytes: int = MAX_OUTPUT_BYTES,
        schema: schema_pb2.Schema | None = None,
        allow_empty: bool = False,
        max_record_bytes: int = MAX_RECORD_BYTES,
    ) -> None:
        super().__init__(Windowing(_parse_options(WindowOptions, locals()), _read_schema(schema)))


class Normalize(_OperationTransform):
    """Replaces features in blocks of windows by `(x - center) / scale`.

    It takes the options of [`BatchNormalizer`][tfx_sequences.BatchNormalizer]. Statistics that it
    fits are in the report, under `attachments`.

    Args:
        statistics: With `scope="batch"`, a loaded `statistics.json` to apply instead of fitting.
        schema: A Schema proto, in place of the component's channel.
    """

    @explains_wrong_calls("BatchNormalizer")
    def __init__(
        self,
        *,
        features: str | Sequence[str],
        reference: str | None = None,
        known_future: str | Sequence[str] | None = (),
        statistics: Mapping[str, Any] | None = None,
        center: Center | None = "mean",
        scale: Scale | None = "std",
        op: CenterOp = "subtract",
        scope: Scope = "window",
        min_scale: float = 0.0,
        fill_missing: float | None = None,
        fit_split: str = "train",
        batch_key: str | Sequence[str] | None = (),
        max_batch_keys: int = 100_000,
        schema: schema_pb2.Schema | None = None,
        allow_empty: bool = False,
        max_record_bytes: int = MAX_RECORD_BYTES,
    ) -> None:
        options = _parse_options(NormalizeOptions, locals())
        with prefixed(options.SUBJECT):
            super().__init__(Normalizing(options, _read_schema(schema), statistics))


class Oversample(_OperationTransform):
    """Adds or drops examples, to reach exact class counts or as a `repeats` feature says.

    It takes the options of [`Oversampler`][tfx_sequences.Oversampler].

    Args:
        schema: A Schema proto, in place of the component's channel.
    """

    @explains_wrong_calls("Oversampler")
    def __init__(
        self,
        *,
        label: str | None = None,
        ratio: float = 1.0,
        undersample: bool = False,
        counts: Mapping[Any, int] | None = None,
        repeats: str | None = None,
        method: ResampleMethod = "copy",
        features: str | Sequence[str] | None = None,
        neighbors: int = 5,
        noise: float = 0.05,
        weight_feature: str | None = None,
        splits: str | Sequence[str] = ("train",),
        seed: int = 0,
        max_classes: int = 10_000,
        max_copies: int = 1_000_000,
        max_output_bytes: int = MAX_OUTPUT_BYTES,
        schema: schema_pb2.Schema | None = None,
        allow_empty: bool = False,
        max_record_bytes: int = MAX_RECORD_BYTES,
    ) -> None:
        options = _parse_options(ResampleOptions, locals())
        super().__init__(resampling(options, _read_schema(schema)))


class FilterMap(_OperationTransform):
    """Changes and drops examples with a function.

    It takes the options of [`FilterMapper`][tfx_sequences.FilterMapper], except `module_file`.

    Args:
        fn: The function itself, in place of its import path. Beam must be able to pickle it.
        schema: A Schema proto, in place of the component's channel.
    """

    @explains_wrong_calls("FilterMapper")
    def __init__(
        self,
        fn: Callable[..., Any],
        *,
        per_example: bool = False,
        schema: schema_pb2.Schema | None = None,
        allow_empty: bool = False,
        max_record_bytes: int = MAX_RECORD_BYTES,
    ) -> None:
        if not callable(fn):
            raise OptionError(f"FilterMap: fn should be a function, not {fn!r}.")
        options = _parse_options(MapOptions, locals())
        super().__init__(FilterMapping(options, _read_schema(schema), fn))


def _parse_options(model: type[OptionsT], arguments: Mapping[str, Any]) -> OptionsT:
    with prefixed(model.SUBJECT):
        return model.from_arguments(arguments)


def _read_schema(schema: schema_pb2.Schema | None) -> Schema | None:
    if schema is None:
        return None
    if not isinstance(schema, schema_pb2.Schema):
        raise OptionError(
            f"schema should be a Schema proto, not {type(schema).__name__}. "
            "tfdv.load_schema_text reads one from a file."
        )
    return Schema.from_proto(schema)
