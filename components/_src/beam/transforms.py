"""The components' work as PTransforms over blocks."""

from __future__ import annotations

import copy
import datetime
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import apache_beam as beam
from tensorflow_metadata.proto.v0 import schema_pb2

from tfx_sequences._src.columnar.schema import Schema
from tfx_sequences._src.engine.beam.plain import apply_operation
from tfx_sequences._src.engine.operation import Operation, OptionsT
from tfx_sequences._src.errors import OptionError, prefixed
from tfx_sequences._src.options.filter_map import MapOptions
from tfx_sequences._src.options.normalize import NormalizeOptions
from tfx_sequences._src.options.regrid import RegridOptions
from tfx_sequences._src.options.resample import ResampleOptions
from tfx_sequences._src.options.signatures import (
    explains_wrong_calls,
    options_among,
)
from tfx_sequences._src.options.window import CalendarPart, WindowOptions
from tfx_sequences._src.transforms.filter import FilterMapping
from tfx_sequences._src.transforms.normalize import Normalizing
from tfx_sequences._src.transforms.regrid.operation import Regridding
from tfx_sequences._src.transforms.resample import resampling
from tfx_sequences._src.transforms.window.operation import Windowing


class Reported(NamedTuple):
    """What a transform gives after `with_report()`: blocks, and one dict as in `report.json`."""

    blocks: beam.PCollection
    report: beam.PCollection


class _OperationTransform(beam.PTransform):
    def __init__(self, operation: Operation) -> None:
        super().__init__()
        self._operation = operation
        self._reports = False

    def with_report(self) -> _OperationTransform:
        """Makes the transform return `Reported(blocks, report)`."""
        reporting = copy.copy(self)
        reporting._reports = True
        return reporting

    def expand(self, blocks: beam.PCollection) -> Any:
        output, report = apply_operation(self._operation, blocks)
        return Reported(output, report) if self._reports else output


class Regrid(_OperationTransform):
    """Turns blocks of rows at any times into a row for each step, as Regridder does.

    Args:
        order_by: The feature that holds the time. It becomes each step's first time. Or a list,
            whose later features break ties for `first` and `last`.
        step: A row at time t stands for [t, t + step). A number in `order_by`'s unit; for text
            times a duration, such as `"15m"`, `"1d"`, `"1bd"` or `"1mo"`.
        sequence_key: The features that tell sequences apart. Without one, all rows are one
            sequence.
        timezone: An IANA name, such as `"Europe/Berlin"`. Steps then begin at its hours and
            midnights. By default the zone of an earlier step, or else UTC.
        aggregate: `mean`, `sum`, `min`, `max`, `first`, `last` or `count`; text takes `last` in
            place of the first four. Or a dict with one for each feature, which also selects the
            features. Missing values are ignored.
        min_coverage: If the rows are regular readings, a `sum` is missing in a step that has less
            than this share of its readings. With 0, an absent reading counts as 0.
        ties: For rows at one time. `"keep"` aggregates them all. With `"dedupe"`, rows that are
            equal in every feature count once.
        max_fill: A stretch of up to this many empty steps gets rows, with 0 for `count` and for a
            `sum` of events, and no value for the rest. Longer ones stay gaps.
        count_feature: Adds the number of input rows in each step, under this name.
        max_output_bytes: A larger output, as estimated before compression, is refused before any is
            written.
        schema: A Schema proto, which keeps types and widths the same from run to run.
        allow_empty: Accept a split that comes out empty. Otherwise that is an error that says why.
        max_record_bytes: A longer record or table row is refused, without being read whole.
    """

    @explains_wrong_calls("Regridder")
    def __init__(
        self,
        *,
        order_by: str | Sequence[str],
        step: float | str,
        sequence_key: str | Sequence[str] | None = (),
        timezone: str | None = None,
        aggregate: Literal["mean", "sum", "min", "max", "first", "last", "count"]
        | Mapping[str, Literal["mean", "sum", "min", "max", "first", "last", "count"]] = "mean",
        min_coverage: float = 0.9,
        ties: Literal["keep", "dedupe"] = "keep",
        max_fill: int = 0,
        count_feature: str | None = None,
        max_output_bytes: int = 10**12,
        schema: schema_pb2.Schema | None = None,
        allow_empty: bool = False,
        max_record_bytes: int = 268_435_456,
    ) -> None:
        super().__init__(Regridding(_checked(RegridOptions, locals()), _layout(schema)))


class Window(_OperationTransform):
    """Turns blocks of rows into blocks of windows, as SequenceWindower does.

    Args:
        length: History rows in a window.
        order_by: The feature that holds the time; or a list, whose later features break ties.
        sequence_key: The features that tell sequences apart. Without one, all rows are one
            sequence.
        shift: Rows from one window to the next.
        dilation: Rows from one history row to the next.
        align: `"start"`: a run's first window holds its first row. `"end"`: its last window holds
            its last row. `"clock"`: a window's last history row lies at a multiple of `shift` x
            `max_gap`, counted as Regridder does.
        max_gap: A larger step ends a run. A number in `order_by`'s unit; for text times a duration
            in `ms`, `s`, `m`, `h`, `d`, `w`, `bd` (business days), `mo`, `q` or `y`, such as
            `"15m"`. `"none"` crosses all gaps. Without it, a hole in regular readings is an error.
        timezone: An IANA name, such as `"Europe/Berlin"`. Steps then follow its clock and calendar,
            and so do boundaries without an offset. By default that of an earlier step, or else UTC.
        max_windows: Keep each sequence's newest n of the windows that remain. With `align="end"`
            and no horizon, 1 gives the input for a forecast.
        features: Written as flat lists, oldest first. k values a row give `length * k`. By default
            all but the keys, `order_by`, `static_features` and `label`.
        static_features: Written once, from the last history row. Keys always are.
        known_future: Features that are known ahead, such as prices. Their values in the horizon are
            written as `known_<name>`: an input, never an answer. They need not be in `features`.
        calendar: Any of `hour`, `day_of_week` (Monday is 0), `day_of_month`, `day_of_year` and
            `month`, in `timezone`. Written as `calendar_<name>`, and over the horizon as
            `known_calendar_<name>`.
        targets: Their values in the horizon are written as `future_<name>`.
        horizon: Consecutive rows after the history that the answers come from. It needs `targets`
            or `label`.
        lead: Rows skipped between the history and the horizon.
        label: A feature that is reduced over the horizon, or without one over the history.
        label_reduce: `last`, `any` (int64, 0 or 1), `min`, `max`, `sum` or `mean`. Text takes only
            `last`.
        label_name: The name that the label is written under.
        short: For a run that is too short. `"pad"`: if it has one history row and the whole
            horizon, it gives one window padded on the left with NaN, 0 or empty text. Every window
            then has `window_mask`, 1 for real rows.
        ties: For rows with equal key and order. `"dedupe"` merges rows that are equal in every
            feature; others remain an error. `"latest"` also lets a row of a newer span or version
            replace the others. `"keep"` keeps all, ordered by a hash of their values.
        missing: For a missing value in the inputs: `"keep"` it, `"ffill"` it from the run's
            previous value, `"drop"` the window, or stop with an `"error"`.
        missing_targets: The same for targets and labels: `"drop"`, `"keep"` or `"error"`. Answers
            are never filled in.
        split_at: The time at which each new split starts, such as `{"eval": "2024-09-01"}`, or
            `{"eval": "-14d"}` to count back from the newest row. `train` lies before the first.
        split_by_sequence: Instead deals out whole sequences by weight, such as `{"train": 4,
            "eval": 1}`.
        split_each_sequence: Boundaries such as `"-14d"` count back from each sequence's own newest
            row.
        shuffle: Mixes the windows across all shards, which sends them through a second shuffle.
            Within a shard they always are mixed.
        max_window_values: A larger window is refused.
        max_output_bytes: A larger output, as estimated before compression, is refused before any is
            written.
        schema: A Schema proto, which keeps types and widths the same from run to run.
        allow_empty: Accept a split that comes out empty. Otherwise that is an error that says why.
        max_record_bytes: A longer record or table row is refused, without being read whole.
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
        align: Literal["start", "end", "clock"] = "start",
        max_gap: float | str | None = None,
        timezone: str | None = None,
        max_windows: int | None = None,
        features: str | Sequence[str] | None = None,
        static_features: str | Sequence[str] | None = (),
        known_future: str | Sequence[str] | None = (),
        calendar: CalendarPart | Sequence[CalendarPart] | None = (),
        targets: str | Sequence[str] | None = (),
        horizon: int = 0,
        lead: int = 0,
        label: str | None = None,
        label_reduce: Literal["last", "any", "min", "max", "sum", "mean"] = "last",
        label_name: str = "label",
        short: Literal["drop", "pad"] = "drop",
        ties: Literal["error", "dedupe", "latest", "keep"] = "error",
        missing: Literal["keep", "ffill", "drop", "error"] = "keep",
        missing_targets: Literal["drop", "keep", "error"] = "drop",
        split_at: Mapping[str, float | str | datetime.date] | None = None,
        split_by_sequence: Mapping[str, int] | None = None,
        split_each_sequence: bool = False,
        shuffle: bool = False,
        max_window_values: int = 10_000_000,
        max_output_bytes: int = 10**12,
        schema: schema_pb2.Schema | None = None,
        allow_empty: bool = False,
        max_record_bytes: int = 268_435_456,
    ) -> None:
        super().__init__(Windowing(_checked(WindowOptions, locals()), _layout(schema)))


class Normalize(_OperationTransform):
    """Normalises blocks of windows, as BatchNormalizer does.

    Args:
        features: The features to normalise: lists of numbers. All of a list's values count
            together.
        reference: Take the statistics from this feature, and apply them to all.
        known_future: Those of `features` whose `known_<name>` holds their future, and gets their
            statistics. Only for windows without a recipe that says so.
        statistics: With `scope="batch"`, a `statistics.json`, loaded, to apply instead of fitting.
        center: `mean`, `median`, `min`, `max`, `first`, `last` or None.
        scale: `std` (ddof 0), `range`, `iqr`, `mad` (unscaled), `mean_abs`, `max_abs` or None. Of
            the raw values; quantiles as NumPy's default.
        op: `"add"` adds the centre instead of subtracting it.
        scope: `"window"`: each window has its own statistics. `"batch"`: a whole split shares them,
            or for tensors the batch at hand.
        min_scale: A floor on the scale, for windows that are nearly flat.
        fill_missing: Replaces NaN in the history and in known values after normalising.
        fit_split: With `scope="batch"`, the split to take the statistics from.
        batch_key: With `scope="batch"`, examples that share these features share statistics.
        max_batch_keys: More distinct keys are refused.
        schema: A Schema proto, which keeps types and widths the same from run to run.
        allow_empty: Accept a split that comes out empty. Otherwise that is an error that says why.
        max_record_bytes: A longer record or table row is refused, without being read whole.
    """

    @explains_wrong_calls("BatchNormalizer")
    def __init__(
        self,
        *,
        features: str | Sequence[str],
        reference: str | None = None,
        known_future: str | Sequence[str] | None = (),
        statistics: Mapping[str, Any] | None = None,
        center: Literal["mean", "median", "min", "max", "first", "last"] | None = "mean",
        scale: Literal["std", "range", "iqr", "mad", "mean_abs", "max_abs"] | None = "std",
        op: Literal["subtract", "add"] = "subtract",
        scope: Literal["window", "batch"] = "window",
        min_scale: float = 0.0,
        fill_missing: float | None = None,
        fit_split: str = "train",
        batch_key: str | Sequence[str] | None = (),
        max_batch_keys: int = 100_000,
        schema: schema_pb2.Schema | None = None,
        allow_empty: bool = False,
        max_record_bytes: int = 268_435_456,
    ) -> None:
        options = _checked(NormalizeOptions, locals())
        with prefixed(options.SUBJECT):
            super().__init__(Normalizing(options, _layout(schema), statistics))


class Oversample(_OperationTransform):
    """Adds or drops examples, as Oversampler does.

    Args:
        label: The class feature: integers, text or whole floats. Examples without one pass through
            once.
        ratio: In (0, 1]. Every class is raised to at least `ratio` times the largest, rounded to
            nearest, halves up.
        undersample: Instead cut every class to at most the smallest divided by `ratio`, rounded
            likewise.
        counts: Instead `{class: final count}`, up or down. Other classes are unchanged.
        repeats: In place of `label`, a feature with each example's number of copies. 0 drops it,
            and a fraction is a seeded chance of one more. Negative or missing is an error.
        method: How examples are added. `"smote"`: a seeded point between an example and one of its
            nearest neighbours in its class. `"jitter"`: a copy with Gaussian noise. With both,
            originals are kept once.
        features: The floats that SMOTE and jitter measure and change. By default all that are
            inputs. Whole numbers stay whole, and padding and NaN stay. With SMOTE, numeric answers
            move along. The rest comes from the first example.
        neighbors: How many nearest neighbours SMOTE chooses among. Distances are in units of each
            feature's standard deviation in the class.
        noise: The standard deviation of jitter, in the same units.
        weight_feature: Adds a weight that undoes the resampling: the class's count before over
            after, or 1 / `repeats`. An existing feature is multiplied by it. In other splits it is
            1.
        splits: Each is resampled alone. The others pass through.
        seed: Decides every random choice, and the order.
        max_classes: More classes are refused.
        max_copies: More copies of one example are refused.
        max_output_bytes: A larger output, before compression, is refused before any is written.
        schema: A Schema proto, which keeps types and widths the same from run to run.
        allow_empty: Accept a split that comes out empty. Otherwise that is an error that says why.
        max_record_bytes: A longer record or table row is refused, without being read whole.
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
        method: Literal["copy", "smote", "jitter"] = "copy",
        features: str | Sequence[str] | None = None,
        neighbors: int = 5,
        noise: float = 0.05,
        weight_feature: str | None = None,
        splits: str | Sequence[str] = ("train",),
        seed: int = 0,
        max_classes: int = 10_000,
        max_copies: int = 1_000_000,
        max_output_bytes: int = 10**12,
        schema: schema_pb2.Schema | None = None,
        allow_empty: bool = False,
        max_record_bytes: int = 268_435_456,
    ) -> None:
        super().__init__(resampling(_checked(ResampleOptions, locals()), _layout(schema)))


class FilterMap(_OperationTransform):
    """Changes and drops examples, as FilterMapper does.

    Args:
        fn: Takes a dict of `[batch, n]` tensors and returns `(features, keep)`. With `per_example`
            it takes a dict of lists, and returns a dict or None.
        per_example: Call the function for each example, in plain Python. This is much slower.
        schema: A Schema proto, which keeps types and widths the same from run to run.
        allow_empty: Accept a split that comes out empty. Otherwise that is an error that says why.
        max_record_bytes: A longer record or table row is refused, without being read whole.
    """

    @explains_wrong_calls("FilterMapper")
    def __init__(
        self,
        fn: Callable[..., Any],
        *,
        per_example: bool = False,
        schema: schema_pb2.Schema | None = None,
        allow_empty: bool = False,
        max_record_bytes: int = 268_435_456,
    ) -> None:
        if not callable(fn):
            raise OptionError(f"FilterMap: fn should be a function, not {fn!r}.")
        super().__init__(FilterMapping(_checked(MapOptions, locals()), _layout(schema), fn))


def _checked(model: type[OptionsT], arguments: Mapping[str, Any]) -> OptionsT:
    with prefixed(model.SUBJECT):
        return model.parse(options_among(model, arguments))


def _layout(schema: schema_pb2.Schema | None) -> Schema | None:
    if schema is None:
        return None
    if not isinstance(schema, schema_pb2.Schema):
        raise OptionError(
            f"schema should be a Schema proto, not {type(schema).__name__}. "
            "tfdv.load_schema_text reads one from a file."
        )
    return Schema.from_proto(schema)
