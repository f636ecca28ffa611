"""Runs a FilterMapper's function on examples that lack values which it always had in training.

The function gets zeros in their place. It is then probed with other placeholders, and every output
that changes with them is marked as unknown.
"""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.columnar.schema import FeatureSchema, Schema
from tfx_sequences._src.errors import prefixed
from tfx_sequences._src.options.filter_map import FilterMapOptions
from tfx_sequences._src.recipe import stored
from tfx_sequences._src.recipe.stored import Code
from tfx_sequences._src.tables.cells import emptied
from tfx_sequences._src.transforms.filter import MODULE_FUNCTION, FilterMapping, UserFunction
from tfx_sequences._src.transforms.leak_probe import (
    PLACEHOLDER_SCALES,
    LeakProbe,
    RowMasks,
    with_placeholders,
)
from tfx_sequences._src.user_code.user_functions import function_as_it_was, stored_function


class Filtered(NamedTuple):
    """What the function made of each example.

    Attributes:
        unknown: The values that depend on placeholders.
        keep: The examples that it keeps. With `per_example`, the others are left empty.
        keep_is_unknown: The examples for which that choice depends on placeholders.
    """

    table: Table
    unknown: RowMasks
    keep: np.ndarray
    keep_is_unknown: np.ndarray


class Filter:
    """Repeats a recipe's FilterMapper step."""

    def __init__(self, step: stored.Step) -> None:
        self.options = FilterMapOptions.parse(step.options)
        self.inputs = step.inputs
        self._after_windows = any(feature.role == "answer" for feature in step.inputs.values())
        # These differ between any two calls, and training found that they leak no label.
        self._random = set(step.learnt.get("random", ()))
        # The sets of missing features for which further probes found nothing new.
        self._one_probe_suffices: set[frozenset[str]] = set()
        with prefixed(self.options.SUBJECT):
            self._mapping = FilterMapping(self.options, None, _function(self.options, step.code))

    def apply(self, table: Table, unknown: RowMasks) -> Filtered:
        """Calls the function. `unknown` marks the values that came from earlier placeholders."""
        inputs = self.inputs
        table = Table(table.rows, {**table.select(list(inputs)).columns, **table.features})
        table = conformed(table, {name: feature.type for name, feature in inputs.items()})
        holes = {name: rows for name, rows in unknown.items() if name in table.columns}
        for name, feature in inputs.items():
            lacking = table[name].lengths == 0
            if lacking.any() and (feature.is_dense or (feature.role == "answer" and lacking.all())):
                holes[name] = lacking | holes.get(name, False)
                blank = table[name].filled(feature.width or 1, feature.type or "float")
                table = with_placeholders(table.with_columns({name: blank}), {name: lacking}, 0)
        apply = functools.partial(self._mapping.apply, schema=_schema(table, inputs))
        with prefixed(self.options.SUBJECT):
            mapped = apply(table)

        names = mapped.table.features.keys() - self._random
        probe = LeakProbe(apply, mapped, names, kept_only=self.options.per_example)
        if holes:
            probe.run(with_placeholders(table, holes, PLACEHOLDER_SCALES[0]))
        if holes and frozenset(holes) not in self._one_probe_suffices:
            found_at_once = len(probe.changed)
            for scale in PLACEHOLDER_SCALES[1:]:
                probe.run(with_placeholders(table, holes, scale))
            if self._after_windows and len(probe.changed) == found_at_once:
                self._one_probe_suffices.add(frozenset(holes))
        return Filtered(mapped.table, probe.changed, mapped.keep, probe.keep_changed)

    def on_rows(self, table: Table) -> Table:
        """Returns the rows that the function keeps or may keep, with unknown values missing."""
        mapped, unknown, keep, keep_is_unknown = self.apply(table, {})
        columns = {n: column for n, column in table.columns.items() if n not in table.features}
        for name, column in mapped.features.items():
            columns[name] = emptied(column, unknown[name]) if name in unknown else column
        keep = keep if self.options.per_example else keep | keep_is_unknown
        return Table(table.rows, columns).take(np.flatnonzero(keep))


def conformed(table: Table, kinds: Mapping[str, str | None]) -> Table:
    """Casts to the types of training, where an integer feature with gaps was float."""
    schema = Schema(0, {name: FeatureSchema(kind) for name, kind in kinds.items() if kind})
    with prefixed("the rows differ from those in training"):
        return schema.conform(table)


def _function(options: FilterMapOptions, code: Code | None) -> Callable[..., Any]:
    code = code or Code()
    if options.fn:
        return function_as_it_was(options.fn, code)
    if code.modules:
        return stored_function("module_file", MODULE_FUNCTION, code)
    return UserFunction.of(options, code.source).load()


def _schema(table: Table, inputs: Mapping[str, stored.Feature]) -> Schema:
    """Describes the table, with each feature ragged if it was ragged in training."""
    features = Schema.of(table).features
    for name, trained in inputs.items():
        found = features.get(name, FeatureSchema())
        features[name] = dataclasses.replace(
            found, kind=found.kind or trained.type, varies=not trained.is_dense
        )
    return Schema(table.rows, features)
