"""A FilterMapper's function, on examples that lack values which it always had in training.

It gets zeros in their place. It is then called with other values, and whatever changes with them
is marked as unknown.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tfx_sequences._src.columnar.columns import Column, Table
from tfx_sequences._src.columnar.schema import Feature, Schema
from tfx_sequences._src.errors import DataError, prefixed
from tfx_sequences._src.options.filter_map import FilterMapOptions
from tfx_sequences._src.recipe import stored
from tfx_sequences._src.recipe.code import Code
from tfx_sequences._src.tables.cells import emptied
from tfx_sequences._src.transforms.dependence import differing_rows
from tfx_sequences._src.transforms.filter import MODULE_FUNCTION, FilterMapping, UserFunction
from tfx_sequences._src.user_code.user_functions import function_as_it_was, stored_function

PROBES = (10**6, 1, -(10**6))

Unknown = Mapping[str, np.ndarray]  # For some features, the examples in which they are made up.


class Filtered(NamedTuple):
    """What the function made of each example.

    Attributes:
        keep: its verdicts. With `per_example`, the examples that it drops are left empty.
        keep_is_unknown: the verdicts that depend on made-up values.
    """

    table: Table
    unknown: Unknown
    keep: np.ndarray
    keep_is_unknown: np.ndarray


class Filter:
    def __init__(self, step: stored.Step) -> None:
        self.options = FilterMapOptions.parse(step.options)
        self.inputs = step.inputs
        self._after_windows = any(feature.role == "answer" for feature in step.inputs.values())
        # These differ in any two calls, and training has found that no answer goes into them.
        self._random = set(step.learnt.get("random", ()))
        # Sets of made-up features for which the first probe has shown all that the others did.
        self._one_probe_tells: set[frozenset[str]] = set()
        with prefixed(self.options.SUBJECT):
            self._mapping = FilterMapping(self.options, None, _function(self.options, step.code))

    def apply(
        self, table: Table, unknown: Unknown, answers: Mapping[str, stored.Feature]
    ) -> Filtered:
        """`answers` stands in for the step's inputs, if the recipe has not recorded those."""
        inputs = self.inputs or answers
        if self.inputs:
            table = table.select(list(inputs))
        table = conformed(table, {name: feature.type for name, feature in inputs.items()})
        holes = {name: rows for name, rows in unknown.items() if name in table.columns}
        for name, feature in inputs.items():
            lacking = table[name].lengths == 0
            if lacking.any() and (feature.is_dense or (feature.role == "answer" and lacking.all())):
                holes[name] = lacking | holes.get(name, False)
                blank = table[name].filled(feature.width or 1, feature.type or "float")
                table = table.with_columns({name: made_up(blank, lacking, 0)})
        layout = _layout(table, inputs)

        with prefixed(self.options.SUBJECT):
            mapped, keep = self._mapping.apply(table, layout)
        result = Filtered(mapped, {}, keep, np.zeros(table.rows, bool))
        if not holes:
            return result
        first = result = self._probe(result, probed(table, holes, PROBES[0]), layout)
        if frozenset(holes) not in self._one_probe_tells:
            for probe in PROBES[1:]:
                result = self._probe(result, probed(table, holes, probe), layout)
            if self._after_windows and first.unknown.keys() == result.unknown.keys():
                self._one_probe_tells.add(frozenset(holes))
        return result

    def _probe(self, found: Filtered, table: Table, layout: Schema) -> Filtered:
        """Marks as unknown whatever comes out otherwise for this table."""
        try:
            again, keep = self._mapping.apply(table, layout)
        except DataError:  # It cannot take such a value, as when it looks a class up.
            return found
        unknown = dict(found.unknown)
        both = found.keep & keep if self.options.per_example else True
        for name in found.table.features.keys() - self._random:
            if (rows := differing_rows(found.table[name], again[name]) & both).any():
                unknown[name] = rows | unknown.get(name, False)
        keep_is_unknown = found.keep_is_unknown | (found.keep != keep)
        return found._replace(unknown=unknown, keep_is_unknown=keep_is_unknown)

    def on_rows(self, table: Table) -> Table:
        """The rows that it keeps, or may keep. What is unknown in them is missing."""
        mapped, unknown, keep, keep_is_unknown = self.apply(table, {}, {})
        columns = {n: column for n, column in table.columns.items() if n not in table.features}
        for name, column in mapped.features.items():
            columns[name] = emptied(column, unknown[name]) if name in unknown else column
        keep = keep if self.options.per_example else keep | keep_is_unknown
        return Table(table.rows, columns).take(np.flatnonzero(keep))


def conformed(table: Table, kinds: Mapping[str, str | None]) -> Table:
    """An integer feature with gaps was float in training, and may have none in a few rows."""
    layout = Schema(0, {name: Feature(kind) for name, kind in kinds.items() if kind})
    with prefixed("the rows differ from those in training"):
        return layout.conform(table)


def probed(table: Table, holes: Unknown, probe: int) -> Table:
    return table.with_columns({n: made_up(table[n], rows, probe) for n, rows in holes.items()})


def made_up(column: Column, rows: np.ndarray, probe: int) -> Column:
    """The column with other values in these rows: zeros or empty text if `probe` is 0."""
    chosen = np.repeat(rows, column.lengths)
    values = np.array(column.numpy())
    if column.kind == "text":
        values[chosen] = str(probe or "").encode()
    else:  # Large probes differ from value to value, for a function that takes differences.
        values[chosen] = probe + probe // 1000 * (np.arange(chosen.sum()) % 7) ** 2
    return Column.of(values, column.rows, column.width or column.lengths)


def _function(options: FilterMapOptions, code: Code | None) -> Callable[..., Any]:
    code = code or Code()
    if options.fn:
        return function_as_it_was(options.fn, code)
    if code.modules:
        return stored_function("module_file", MODULE_FUNCTION, code)
    return UserFunction.of(options, code.source).load()


def _layout(table: Table, inputs: Mapping[str, stored.Feature]) -> Schema:
    """A feature that was ragged in training is ragged here, whatever these few examples show."""
    features = Schema.of(table).features
    for name, trained in inputs.items():
        found = features.get(name, Feature())
        features[name] = dataclasses.replace(
            found, kind=found.kind or trained.type, varies=not trained.is_dense
        )
    return Schema(table.rows, features)
