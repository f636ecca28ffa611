"""FilterMapper's work. The schema is found first, so that every batch has the same form."""

import dataclasses
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import numpy as np

from tfx_sequences._src.columnar import python_values
from tfx_sequences._src.columnar.block import Block, table_of
from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.columnar.schema import Schema
from tfx_sequences._src.columnar.tensors import to_column, to_tensors
from tfx_sequences._src.engine.counters import Counters
from tfx_sequences._src.engine.operation import (
    NO_UPSTREAM,
    WITH_SCHEMA,
    Operation,
    Summary,
    Upstream,
)
from tfx_sequences._src.engine.stages import Each, Pinned, Stage
from tfx_sequences._src.errors import DataError, listed, prefixed, unknown
from tfx_sequences._src.io import filesystem
from tfx_sequences._src.options.filter_map import FilterMapOptions, MapOptions
from tfx_sequences._src.packed.block import unpacked
from tfx_sequences._src.recipe.inheritance import check_not_categorical
from tfx_sequences._src.recipe.stored import INPUT_ROLES, Code, FeatureRole, role_by_name
from tfx_sequences._src.transforms.leak_probe import Leaks, Mapped, differing_rows, find_leaks
from tfx_sequences._src.user_code import user_functions

MODULE_FUNCTION = "filter_map_fn"
_MOST_PROBED = 2000  # The examples of a block on which a per-example function is probed.
_INPUT_LOST = (
    "it changes {} using the labels, so that is no longer an input. If those values are known "
    "ahead, list their column in known_future instead of targets."
)


@dataclasses.dataclass(frozen=True)
class UserFunction:
    """A function given by import path or as a module's text, and found again on each worker.

    Attributes:
        folder: The config's folder, in which its modules are looked for first, if there is one.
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
    TAKES_PACKS = True  # They stay packed while they wait for the schema. The output is plain.

    def __init__(
        self,
        options: MapOptions,
        schema: Schema | None,
        function: Callable[..., Any],
        upstream: Upstream = NO_UPSTREAM,
    ) -> None:
        super().__init__(options, schema, upstream)
        self._function = function

    def _stages(self) -> list[Stage]:
        return [*WITH_SCHEMA, Each(self._unpack), Each(Pinned(self._map))]

    def _unpack(self, element: tuple[Block, Schema]) -> Iterator[tuple[Block, Schema]]:
        block, schema = element
        return ((part, schema) for part in unpacked(block, self.sizes.block))

    def _map(self, element: tuple[Block, Schema]) -> Iterator[Block | Counters]:
        block, schema = element
        table = table_of(block)
        mapped, keep = self.apply(table, schema)
        kept = mapped if keep.all() else mapped.take(np.flatnonzero(keep))
        counters = Counters().add("rows_handled", count=len(block))
        changed = [n for n in mapped.features if (differing_rows(table[n], mapped[n]) & keep).any()]
        check_not_categorical(self.upstream.recipe, changed, "changed")
        found = self._leaks(table, Mapped(mapped, keep), changed, schema)
        for fact, names in {"changed": changed, **found._asdict()}.items():
            counters.facts.update({(fact, name): True for name in names})
        yield counters.add("dropped", "examples_filtered_out", count=len(block) - kept.rows)
        yield Block(block.split, kept)

    def apply(self, table: Table, schema: Schema) -> Mapped:
        function = self._function
        function = function.load() if isinstance(function, UserFunction) else function
        if self.options.per_example:
            examples = table.select(sorted(schema.features)).to_dicts()
            results = [_call(function, example, schema) for example in examples]
            with prefixed("the function's result"):
                mapped = python_values.to_table([{} if r is None else r for r in results])
            return Mapped(mapped, np.array([result is not None for result in results]))
        result = _call(function, to_tensors(table, schema), schema)
        with prefixed("the function's result"):
            return _from_batch(result, table.rows)

    def _leaks(self, table: Table, result: Mapped, changed: list[str], schema: Schema) -> Leaks:
        """Finds which of the added features and the changed inputs depend on the labels."""
        recipe, before = self.upstream.recipe, self.upstream.recipe.features
        labels = [name for name in recipe.with_role("answer") if name in table.columns]
        names = [name for name in result.table.features if name not in schema.features]
        names += [name for name in changed if name in before and before[name].role in INPUT_ROLES]
        if not labels or not names:
            return Leaks([], [])
        if self.options.per_example and table.rows > _MOST_PROBED:
            some = np.linspace(0, table.rows - 1, _MOST_PROBED).astype(np.int64)
            table, result = table.take(some), Mapped(result.table.take(some), result.keep[some])
        return find_leaks(lambda other: self.apply(other, schema), table, result, labels, names)

    def _roles(self, schema: Schema, leaking: Collection[str]) -> dict[str, FeatureRole]:
        """Assigns roles to the features that the function adds to windows, or changes in them."""
        before, windows = self.upstream.recipe.features, self.upstream.recipe.window_options
        if windows is None:
            return {}
        features = schema.features
        added = sorted(features.keys() - before.keys())
        roles = {n: role_by_name(n) for n in added if role_by_name(n).role == "answer"}
        derived = [name for name in added if name in leaking and name not in roles]
        # A function that leaves no label has replaced the labels by what it derived from them.
        has_label = roles or features.keys() & self.upstream.recipe.with_role("answer")
        if windows.label_name in derived:
            roles[windows.label_name] = FeatureRole("answer")
        elif not has_label:
            roles.update(dict.fromkeys(derived, FeatureRole("answer")))
        for name in sorted(features.keys() - roles.keys()):
            width = features[name].width or 0
            if name in leaking:
                roles[name] = FeatureRole("ignored")
            elif name in before:
                rows = {"history": windows.length, "known": windows.horizon_rows}.get(
                    before[name].role
                )
                if rows and width % rows:
                    roles[name] = FeatureRole("static")
            elif width == windows.length > 1:
                roles[name] = FeatureRole("history")
        return roles

    def summarize(self, counters: Counters) -> Summary:
        before = counters.input_schema.features.keys()
        after = counters.output_schema.features.keys()
        leaking = counters.facts_under("leaking").keys()
        fitted = {"changed": list(counters.facts_under("changed"))}
        if random := counters.facts_under("random").keys() - leaking:
            fitted["random"] = sorted(random)
        lost = sorted(before & leaking)
        return Summary(
            {"features_added": sorted(after - before), "features_removed": sorted(before - after)},
            warnings=[_INPUT_LOST.format(listed(lost))] if lost else [],
            roles=self._roles(counters.output_schema, leaking),
            fitted=fitted,
            code=self._function.code if isinstance(self._function, UserFunction) else None,
        )


def _call(function: Callable[..., Any], features: dict[str, Any], schema: Schema) -> Any:
    try:
        return function(features)
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[:2][-1]
        what = f"{type(error).__name__}: {error}"
        if isinstance(error, KeyError) and error.args and error.args[0] not in schema.features:
            what += "; " + unknown("feature", str(error.args[0]), schema.features)
        raise DataError(
            f"{place.name} failed at {place.filename}, line {place.lineno}, with {what}"
        ) from error


def _from_batch(result: Any, rows: int) -> Mapped:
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
    return Mapped(Table(rows, columns), np.broadcast_to(keep.ravel(), rows))
