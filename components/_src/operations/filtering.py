"""FilterMapper's work. The data is seen whole first, so every batch has the same form."""

import dataclasses
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from tfx_sequences._src import user_functions
from tfx_sequences._src.engine.operation import WITH_LAYOUT, Operation
from tfx_sequences._src.engine.stages import Each, Pinned, Stage
from tfx_sequences._src.engine.tally import Tally
from tfx_sequences._src.errors import DataError, prefixed, unknown
from tfx_sequences._src.options.filter_map import FilterMapOptions, MapOptions
from tfx_sequences._src.recipe.code import Code
from tfx_sequences._src.recipe.roles import Part, part_by_name
from tfx_sequences._src.records import filesystem, python_values
from tfx_sequences._src.records.block import Block, table_of
from tfx_sequences._src.records.columns import Column, Table
from tfx_sequences._src.records.layout import Layout
from tfx_sequences._src.records.tensors import to_column, to_tensors

MODULE_FUNCTION = "filter_map_fn"
_MOST_CALLS_AGAIN = 2000  # In each block, of a function of single examples.


@dataclasses.dataclass(frozen=True)
class UserFunction:
    """A function given by import path or as a module's text, and found again on each worker.

    Attributes:
        folder: that of the config beside which its modules lie, if there is one.
    """

    path: str | None
    code: Code
    folder: str | None

    @classmethod
    def of(cls, options: FilterMapOptions, source: str | None = None) -> "UserFunction":
        """Reads `module_file` unless its `source` is known, and checks that the function loads."""
        if options.module_file:
            source = source or filesystem.read(options.module_file).decode("utf-8-sig")
            code = user_functions.code_in(source, MODULE_FUNCTION)
        else:
            code = user_functions.code_at(options.fn or "")
        return cls(options.fn, code, user_functions.folder_in_use())

    def load(self) -> Callable[..., Any]:
        user_functions.use_folder(self.folder)
        if self.path:
            return user_functions.import_function(self.path)
        return user_functions.function_in_source(self.code.source or "", MODULE_FUNCTION)

    def __call__(self, features: Any) -> Any:
        return self.load()(features)


class FilterMapping(Operation[MapOptions]):
    def __init__(
        self, options: MapOptions, schema: Layout | None, function: Callable[..., Any]
    ) -> None:
        super().__init__(options, schema)
        self._function = function

    def _stages(self) -> list[Stage]:
        return [*WITH_LAYOUT, Each(Pinned(self._map))]

    def _map(self, element: tuple[Block, Layout]) -> Iterator[Block | Tally]:
        block, layout = element
        table = table_of(block)
        mapped, keep = self.apply(table, layout)
        kept = mapped if keep.all() else mapped.take(np.flatnonzero(keep))
        tally = Tally().add("rows_handled", count=len(block))
        for name in _differing(table, mapped, keep, mapped.features):
            tally.facts["changed", name] = True
        for name in self._made_from_answers(table, mapped, keep, layout):
            tally.facts["from_answers", name] = True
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

    def _made_from_answers(
        self, table: Table, mapped: Table, keep: np.ndarray, layout: Layout
    ) -> list[str]:
        """The added features that change when the examples trade their answers."""
        answers = [name for name in self.input_recipe.with_role("answer") if name in table.columns]
        added = [name for name in mapped.features if name not in layout.features]
        if not answers or not added:
            return []
        if self.options.per_example and table.rows > _MOST_CALLS_AGAIN:
            some = np.linspace(0, table.rows - 1, _MOST_CALLS_AGAIN).astype(np.int64)
            table, mapped, keep = table.take(some), mapped.take(some), keep[some]
        traded = table.select(answers).take(np.random.default_rng(0).permutation(table.rows))
        try:
            again, keep_again = self.apply(table.with_columns(traded.columns), layout)
        except DataError:  # It insists on the true answers, so anything may come of them.
            return added
        return _differing(mapped, again, keep & keep_again, added)

    def parts(self, tally: Tally) -> dict[str, Part]:
        before, windows = self.input_recipe.features, self.input_recipe.window_options
        if windows is None:
            return {}
        parts = {}
        for name, feature in sorted(tally.output_layout.features.items()):
            if name in before:
                rows = {"history": windows.length, "known": windows.horizon}.get(before[name].role)
                if rows and (feature.width or 0) % rows:
                    parts[name] = Part("static")
            elif part_by_name(name).role == "answer":
                parts[name] = part_by_name(name)
            elif ("from_answers", name) in tally.facts:
                parts[name] = Part("answer")
            elif feature.width == windows.length > 1:
                parts[name] = Part("history")
        return parts

    def learnt(self, tally: Tally) -> dict[str, Any]:
        return {"changed": list(tally.facts_under("changed"))}

    def code(self) -> Code | None:
        return self._function.code if isinstance(self._function, UserFunction) else None

    def figures(self, tally: Tally) -> dict[str, Any]:
        before, after = tally.input_layout.features.keys(), tally.output_layout.features.keys()
        return {
            "features_added": sorted(after - before),
            "features_removed": sorted(before - after),
        }


def _differing(first: Table, second: Table, rows: np.ndarray, names: Iterable[str]) -> list[str]:
    """The features that differ between two tables, in the chosen rows."""
    names, places = list(names), np.flatnonzero(rows)
    if not rows.all():
        first, second = first.select(names).take(places), second.select(names).take(places)
    return [name for name in names if not _equal(first[name], second[name])]


def _equal(first: Column, second: Column) -> bool:
    if not np.array_equal(first.lengths, second.lengths):
        return False
    if first.kind == second.kind == "float":
        return np.array_equal(first.numpy(), second.numpy(), equal_nan=True)
    return not len(first.values) or first.values.equals(second.values)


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
