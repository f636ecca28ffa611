"""FilterMapper's work. The data is seen whole first, so every batch has the same form."""

import dataclasses
import traceback
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from tfx_sequences._src.engine.operation import WITH_LAYOUT, Operation
from tfx_sequences._src.engine.stages import Each, Stage
from tfx_sequences._src.engine.tally import Tally
from tfx_sequences._src.errors import DataError, prefixed, unknown
from tfx_sequences._src.options.filter_map import FilterMapOptions, MapOptions
from tfx_sequences._src.records import filesystem, python_values
from tfx_sequences._src.records.block import Block, table_of
from tfx_sequences._src.records.columns import Table
from tfx_sequences._src.records.layout import Layout
from tfx_sequences._src.records.tensors import to_column, to_tensors
from tfx_sequences._src.user_functions import function_in_source, import_function

MODULE_FUNCTION = "filter_map_fn"


@dataclasses.dataclass(frozen=True)
class UserFunction:
    """A function given by import path or as a module's text, and found again on each worker."""

    path: str | None
    source: str | None

    @classmethod
    def of(cls, options: FilterMapOptions, source: str | None = None) -> "UserFunction":
        """Reads `module_file` unless its `source` is known, and checks that the function loads."""
        if options.module_file and not source:
            source = filesystem.read(options.module_file).decode("utf-8-sig")
        function = cls(options.fn, source)
        function.load()
        return function

    def load(self) -> Callable[..., Any]:
        if self.path:
            return import_function(self.path)
        return function_in_source(self.source or "", MODULE_FUNCTION)

    def __call__(self, features: Any) -> Any:
        return self.load()(features)


class FilterMapping(Operation[MapOptions]):
    def __init__(
        self, options: MapOptions, schema: Layout | None, function: Callable[..., Any]
    ) -> None:
        super().__init__(options, schema)
        self._function = function

    def _stages(self) -> list[Stage]:
        return [*WITH_LAYOUT, Each(self._map)]

    def _map(self, element: tuple[Block, Layout]) -> Iterator[Block | Tally]:
        block, layout = element
        mapped, keep = self.apply(table_of(block), layout)
        kept = mapped if keep.all() else mapped.take(np.flatnonzero(keep))
        tally = Tally(output_layout=Layout.of(kept)).add("rows_handled", count=len(block))
        yield tally.add("dropped", "examples_filtered_out", count=len(block) - kept.rows)
        yield Block(block.split, kept)

    def apply(self, table: Table, layout: Layout) -> tuple[Table, np.ndarray]:
        """What the function makes of each example, and which it keeps."""
        function = self._function
        function = function.load() if isinstance(function, UserFunction) else function
        if self.options.per_example:
            examples = table.select(sorted(layout.features)).to_dicts()
            results = [_call(function, example, layout) for example in examples]
            with prefixed("the function's result"):
                mapped = python_values.to_table([{} if r is None else r for r in results])
            return mapped, np.array([result is not None for result in results])
        result = _call(function, to_tensors(table, layout), layout)
        with prefixed("the function's result"):
            return _from_batch(result, table.rows)

    def figures(self, tally: Tally) -> dict[str, Any]:
        before, after = tally.input_layout.features.keys(), tally.output_layout.features.keys()
        return {
            "features_added": sorted(after - before),
            "features_removed": sorted(before - after),
        }


def _call(function: Callable[..., Any], features: dict[str, Any], layout: Layout) -> Any:
    try:
        return function(features)
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[:2][-1]
        what = f"{type(error).__name__}: {error}"
        if isinstance(error, KeyError) and error.args and error.args[0] not in layout.features:
            what += "; " + unknown("feature", str(error.args[0]), layout.features)
        raise DataError(
            f"{place.name} failed at {place.filename}, line {place.lineno}, with {what}"
        ) from error


def _from_batch(result: Any, rows: int) -> tuple[Table, np.ndarray]:
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[0], Mapping)):
        raise DataError(
            f"expected (features, keep), got {type(result).__name__}. "
            "For a function of single examples, pass per_example=True."
        )
    features, keep = result[0], np.asarray(result[1])
    if keep.dtype != bool or keep.shape not in ((), (rows,), (rows, 1)):
        raise DataError(
            f"keep should be one bool for each of the {rows} examples, "
            f"but is {keep.dtype} of shape {keep.shape}."
        )
    columns = {str(name): to_column(name, tensor, rows) for name, tensor in features.items()}
    return Table(rows, columns), np.broadcast_to(keep.ravel(), rows)
