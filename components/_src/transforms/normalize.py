"""BatchNormalizer's work: one pass for `scope="window"`, and a fit before it for `"batch"`."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from tfx_sequences._src.columnar.block import Block, table_of
from tfx_sequences._src.columnar.columns import HIDDEN, Column, Table, grouped
from tfx_sequences._src.columnar.exact_sums import ExactMoments, moments_by_group, total_moments
from tfx_sequences._src.columnar.hashing import hash_last_values, hash_rows
from tfx_sequences._src.columnar.schema import Schema
from tfx_sequences._src.columnar.tensors import to_column, to_tensor
from tfx_sequences._src.engine.counters import SAMPLES, Counters, merge_by_key
from tfx_sequences._src.engine.operation import (
    NO_UPSTREAM,
    WITH_SCHEMA,
    Operation,
    Summary,
    Upstream,
    measure_values,
)
from tfx_sequences._src.engine.stages import Barrier, Each, Stage
from tfx_sequences._src.errors import DataError, OptionError, check_limit, unknown
from tfx_sequences._src.formats import versions
from tfx_sequences._src.options.normalize import CENTER, SCALE, NormalizeOptions
from tfx_sequences._src.options.window import KNOWN, MASK
from tfx_sequences._src.packed.block import PackedBlock, unpacked
from tfx_sequences._src.packed.layout import Normalization
from tfx_sequences._src.recipe.inheritance import (
    check_not_categorical,
    declared,
    future_features_of,
)
from tfx_sequences._src.recipe.stored import FeatureRole
from tfx_sequences._src.report import charts
from tfx_sequences._src.tf_ops import fitted_statistics
from tfx_sequences._src.tf_ops.features import (
    check_known,
    check_names,
    history,
    left_alone,
    normalize_with,
)
from tfx_sequences._src.tf_ops.statistics import Measures, settle

_DRAWN_FEATURES = 3

_Moments = dict[str, dict[bytes, ExactMoments]]  # By feature and batch key.


class PooledMeasures(Measures):
    """The statistics that follow from exact moments, with a row for each group."""

    def __init__(self, groups: Sequence[ExactMoments], *, integer: bool) -> None:
        def column(values: Any, dtype: Any = tf.float64) -> tf.Tensor:
            return tf.constant([[value] for value in values], dtype)

        exact = tf.int64 if integer else tf.float64
        self._dtype = tf.int64 if integer else tf.float32
        self.count = column(m.count for m in groups)
        self.min = column((m.min if m.count else 0 for m in groups), exact)
        self.max = column((m.max if m.count else 0 for m in groups), exact)
        self.mean = column(float(m.mean_of(m.total)) for m in groups)
        self.mean_abs = column(float(m.mean_of(m.absolute)) for m in groups)
        self.std = column(math.sqrt(m.mean_of(m.squares) - m.mean_of(m.total) ** 2) for m in groups)


def check_takes_statistics(scope: str) -> None:
    if scope != "batch":
        raise OptionError(
            'statistics has an effect only with scope="batch". With scope="window", each window '
            "has its own."
        )


def _check_statistics(stored: Mapping[str, Any], options: NormalizeOptions) -> None:
    check_takes_statistics(options.scope)
    fitted_statistics.check_stored(stored, options.measured)
    if list(stored["batch_key"]) != list(options.batch_key):
        raise DataError(
            f"the statistics were fitted with batch_key={stored['batch_key']}, not "
            f"{list(options.batch_key)}. Pass the same, or leave statistics out to fit anew."
        )


class Normalizing(Operation[NormalizeOptions]):
    """Normalises examples. Given an earlier run's `statistics`, it applies those and fits none.

    Packed windows are normalised in memory, for the report and the recipe. Their files only gain
    the step, which each reader applies.
    """

    TAKES_PACKS = True

    def __init__(
        self,
        options: NormalizeOptions,
        schema: Schema | None = None,
        statistics: Mapping[str, Any] | None = None,
        upstream: Upstream = NO_UPSTREAM,
    ) -> None:
        super().__init__(options, schema, upstream)
        # Larger blocks pay here: each costs dozens of TensorFlow ops per feature, and no shuffle.
        self.sizes = dataclasses.replace(self.sizes, block=2 * self.sizes.block)
        self._future_features = future_features_of(upstream.recipe.features, options)
        check_not_categorical(upstream.recipe, [*options.features, *options.measured], "normalised")
        self._given = statistics
        if statistics is not None:
            _check_statistics(statistics, options)

    def _stages(self) -> list[Stage]:
        if self._given:
            return [Each(self._apply_given)]
        if self.options.scope == "batch":
            return [Each(self._measure), Barrier(self._fit, self._add_up), Each(self._apply)]
        if self.options.scale is None:  # The result's type may depend on a feature a block lacks.
            return [*WITH_SCHEMA, Each(self._typed), Each(self._normalize)]
        return [Each(self._normalize)]

    def _typed(self, element: tuple[Block, Schema]) -> Iterator[Block]:
        block, schema = element
        if isinstance(block, PackedBlock):  # Its layout has the types.
            yield block
            return
        table = table_of(block)
        absent = [name for name in self.options.measured if not len(table[name].values)]
        typed = {name: Column.missing(table.rows, schema[name].kind) for name in absent}
        yield Block(block.split, table.with_columns(typed))

    def check_splits(self, splits: Sequence[str]) -> None:
        fits = self.options.scope == "batch" and not self._given
        if fits and self.options.fit_split not in splits:
            raise DataError("fit_split: " + unknown("split", self.options.fit_split, splits))

    def _batches(self, block: Block) -> Iterator[tuple[Table, dict[str, Any]]]:
        """Yields the examples in parts, each with the tensors that normalising reads."""
        for part in unpacked(block):
            yield from self._by_length(table_of(part))

    def _by_length(self, table: Table) -> Iterator[tuple[Table, dict[str, Any]]]:
        """Groups the rows by length where padding would be wasteful."""
        o = self.options
        future = [name for found in self._future_features.values() for name in found.names]
        optional = [name for name in (MASK, *future) if name in table.columns]
        names = [*o.features, *o.measured, *o.batch_key, *optional]
        longest = np.maximum.reduce([table[name].lengths for name in names])
        parts = [table]
        if longest.max() * table.rows > 4 * longest.sum() + 2**16:
            parts = [table.take(rows) for _, rows in grouped(np.frexp(longest)[1])]
        for part in parts:
            columns = part.select(names).columns
            yield part, {n: to_tensor(c, c.kind, bool(c.width)) for n, c in columns.items()}

    def _normalize(
        self, block: Block, stored: dict[str, Any] | None = None
    ) -> Iterator[Block | Counters]:
        o, counters = self.options, Counters().add("rows_handled", count=len(block))
        fitted = fitted_statistics.FittedStatistics(stored) if stored else None
        for table, batch in self._batches(block):
            statistics = None
            if fitted:
                statistics, rows = fitted.lookup(batch)
                if o.batch_key:
                    unseen = (np.broadcast_to(rows.numpy(), table.rows) == 0).sum()
                    counters.add("unseen_keys", block.split, count=unseen)
            result = normalize_with(batch, o, self._future_features, statistics)
            changed = {
                name: to_column(name, tensor, table.rows)
                for name, tensor in result.items()
                if tensor is not batch.get(name)
            }
            normalized = table.with_columns(changed)
            counters.absorb(self._observe(table, normalized))
            if isinstance(block, PackedBlock):
                counters.absorb(measure_values(normalized, block.split))
            else:
                yield Block(block.split, normalized)
        if isinstance(block, PackedBlock):
            options = o.model_dump(mode="json", exclude_defaults=True)
            step = Normalization(options, self._future_features, stored)
            yield PackedBlock(block.split, block.pack.with_normalization(step))
        yield counters

    def _observe(self, before: Table, after: Table) -> Counters:
        counters = Counters()
        for name in self.options.features:
            if before[name].kind == "float":
                counters.add("not_finite", name, count=(~np.isfinite(before[name].numpy())).sum())
        for name in self.options.features[:_DRAWN_FEATURES]:
            rows, ranks = _to_draw(before[name], after.select([name, name + CENTER, name + SCALE]))
            drawn = [table[name].take(rows).to_lists().to_pylist() for table in (before, after)]
            counters.samples["windows", name] = [
                (*rank, *(np.array(window[-200:], float).tobytes() for window in pair))
                for rank, *pair in zip(ranks, *drawn, strict=True)
            ]
        return counters

    def _measure(self, block: Block) -> Iterator[Any]:
        o = self.options
        found: list[_Moments] = []
        for table, batch in self._batches(block) if block.split == o.fit_split else ():
            keys = [b""] * table.rows
            if o.batch_key:
                keys = fitted_statistics.key_texts(batch, o.batch_key).numpy()
            encoded = pa.array(keys, pa.large_binary()).dictionary_encode()
            distinct, codes = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
            check_limit("batch keys", len(distinct), "max_batch_keys", o.max_batch_keys)
            for name in o.measured:
                values, real = history(batch, name)
                valid = np.isfinite(values.numpy()) & (True if real is None else real.numpy())
                group = np.repeat(codes.astype(np.int64), valid.sum(axis=1))
                moments = moments_by_group(values.numpy()[valid], group, len(distinct))
                found.append({name: dict(zip(distinct, moments, strict=True))})
        yield block, found

    def _add_up(self, summaries: list[list[_Moments]]) -> list[list[_Moments]]:
        parts = itertools.chain(*summaries)
        totals = merge_by_key(parts, lambda of_feature: merge_by_key(of_feature, total_moments))
        for by_key in totals.values():
            check_limit("batch keys", len(by_key), "max_batch_keys", self.options.max_batch_keys)
        return [[totals]]

    def _fit(self, counters: Counters, summaries: list[list[_Moments]]) -> dict[str, Any]:
        o = self.options
        self._check_schema(counters)
        if not counters.counts["rows_in", o.fit_split]:
            raise DataError(f"fit_split {o.fit_split!r} has no examples to take statistics from.")
        totals = self._add_up(summaries)[0][0]
        keys = sorted(totals[o.measured[0]]) if o.batch_key else []
        features = {}
        for name in o.measured:
            groups = [total_moments(totals[name].values()), *(totals[name][key] for key in keys)]
            is_integer = counters.input_schema[name].kind == "int"
            statistics = settle(PooledMeasures(groups, integer=is_integer), o)
            features[name] = {k: v.numpy()[:, 0].tolist() for k, v in statistics._asdict().items()}
        stored = {
            "format_version": versions.STATISTICS.version,
            "batch_key": list(o.batch_key),
            "keys": [key.decode(errors="surrogateescape") for key in keys],
            "features": features,
        }
        counters.facts["statistics",] = stored
        return stored

    def _apply(self, element: tuple[Block, dict[str, Any]]) -> Iterator[Block | Counters]:
        return self._normalize(*element)

    def _apply_given(self, block: Block) -> Iterator[Block | Counters]:
        return self._normalize(block, dict(self._given or {}))

    def _check_schema(self, counters: Counters) -> None:
        if counters.input_schema.rows:
            o, present = self.options, counters.input_schema.features.keys()
            check_names(present, self._future_features, o.reference)
            check_known(present, o.known_future)
            counters.input_schema.require(o.batch_key)

    def summarize(self, counters: Counters) -> Summary:
        self._check_schema(counters)
        o, recipe = self.options, self.upstream.recipe
        stored = self._given or counters.facts.get(("statistics",), {})
        undeclared = set(counters.input_schema.features).difference(declared(recipe))
        known = [name for name in o.known_future if KNOWN + name not in recipe.with_role("known")]
        roles = {KNOWN + name: FeatureRole("known", name) for name in known}
        added = [name + suffix for name in o.features for suffix in (CENTER, SCALE)]
        roles.update(dict.fromkeys(added, FeatureRole("statistic")))
        return Summary(
            {
                "not_finite": counters.counts_under("not_finite"),
                "batch_keys": len(stored.get("keys", ())),
                "unseen_keys": counters.counts_under("unseen_keys"),
            },
            charts=_sample_charts(counters),
            attachments={fitted_statistics.FILE_NAME: stored} if stored else {},
            warnings=list(left_alone(undeclared, self._future_features)),
            roles=roles,
            fitted={"statistics": stored} if stored else {},
        )


def _to_draw(before: Column, after: Table) -> tuple[np.ndarray, list[list[int]]]:
    """Returns the examples with the least hashes, and those, whatever the order of the rows.

    Hashing all values would be slow, so that only breaks the ties in a hash of the last ones.
    """
    table = after.with_columns({HIDDEN + "before": before})
    coarse = hash_last_values(table)
    rows = np.flatnonzero(coarse <= np.sort(coarse)[:SAMPLES][-1])
    ranks = np.stack([coarse[rows], hash_rows(table.take(rows))])
    least = np.lexsort(ranks[::-1])[:SAMPLES]
    return rows[least], ranks.T[least].tolist()


def _sample_charts(counters: Counters) -> list[dict[str, Any]]:
    return [
        charts.lines(
            f"{name}: sample windows {when}",
            {f"window {i + 1}": np.frombuffer(s[field]) for i, s in enumerate(samples)},
        )
        for (_, name), samples in sorted(counters.samples.items())
        for field, when in ((-2, "before"), (-1, "after"))
    ]
