"""The components' work as PTransforms over blocks."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import apache_beam as beam

from tfx_sequences._src.engine.beam.side_inputs import apply_operation
from tfx_sequences._src.engine.operation import Operation
from tfx_sequences._src.errors import OptionError, prefixed
from tfx_sequences._src.operations.filtering import FilterMapping
from tfx_sequences._src.operations.normalizing import Normalizing
from tfx_sequences._src.operations.resampling import Resampling
from tfx_sequences._src.operations.windowing.operation import Windowing
from tfx_sequences._src.options.filter_map import MapOptions
from tfx_sequences._src.options.normalize import NormalizeOptions
from tfx_sequences._src.options.resample import ResampleOptions
from tfx_sequences._src.options.window import WindowOptions
from tfx_sequences._src.records.layout import Layout


class Reported(NamedTuple):
    """What a transform gives after `with_report()`: blocks, and one dict as in `report.json`."""

    blocks: beam.PCollection
    report: beam.PCollection


class _OperationTransform(beam.PTransform):
    """Checks its options when it is made."""

    def __init__(self, kind: Any, options: Any, values: dict[str, Any], *more: Any) -> None:
        super().__init__()
        schema = values.pop("schema", None)
        with prefixed(options.SUBJECT):
            layout = None if schema is None else Layout.from_schema(schema)
            self._operation: Operation = kind(options.parse(values), layout, *more)
        self._reports = False

    def with_report(self) -> "_OperationTransform":
        """Makes the transform return `Reported(blocks, report)`."""
        reporting = copy.copy(self)
        reporting._reports = True
        return reporting

    def expand(self, blocks: beam.PCollection) -> Any:
        output, report = apply_operation(self._operation, blocks)
        return Reported(output, report) if self._reports else output


class Window(_OperationTransform):
    """Turns rows into windows. Takes SequenceWindower's options; `schema` is a Schema proto."""

    def __init__(self, **options: Any) -> None:
        super().__init__(Windowing, WindowOptions, options)


class Normalize(_OperationTransform):
    """Normalises windows. Takes BatchNormalizer's options; `schema` is a Schema proto."""

    def __init__(self, **options: Any) -> None:
        super().__init__(Normalizing, NormalizeOptions, options)


class Oversample(_OperationTransform):
    """Repeats or drops examples. Takes Oversampler's options; `schema` is a Schema proto."""

    def __init__(self, **options: Any) -> None:
        super().__init__(Resampling, ResampleOptions, options)


class FilterMap(_OperationTransform):
    """Changes and drops examples, as FilterMapper does, with `fn` given as the function itself."""

    def __init__(self, fn: Callable[..., Any], **options: Any) -> None:
        if not callable(fn):
            raise OptionError(f"FilterMap: fn should be a function, not {fn!r}.")
        super().__init__(FilterMapping, MapOptions, options, fn)
