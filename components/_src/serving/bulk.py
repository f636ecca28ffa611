"""Predicts from stored rows on Beam, and writes the predictions as Parquet files.

The rows are shuffled into *parts* of whole sequences. Each part then goes through the same
`ServedModel` as `Predictor`'s rows do, so no rule about windows or statuses is repeated here.
"""

import copy
import json
import math
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from isal import isal_zlib

from tfx_sequences._src.columnar.block import Block, table_of
from tfx_sequences._src.columnar.columns import Column, Table
from tfx_sequences._src.columnar.hashing import hash_rows
from tfx_sequences._src.columnar.schema import Schema
from tfx_sequences._src.engine import job
from tfx_sequences._src.engine.counters import Counters
from tfx_sequences._src.engine.operation import Operation, Summary, Upstream
from tfx_sequences._src.engine.routing import tables_of
from tfx_sequences._src.engine.scratch import Scratch
from tfx_sequences._src.engine.stages import Barrier, Each, Group, Pinned, Sent, Stage
from tfx_sequences._src.errors import DataError
from tfx_sequences._src.formats import versions
from tfx_sequences._src.io import commits, examples_folder, filesystem
from tfx_sequences._src.io.examples_folder import DataFile
from tfx_sequences._src.options.predict import BulkPredictOptions
from tfx_sequences._src.recipe.stored import StoredRecipe
from tfx_sequences._src.report import charts
from tfx_sequences._src.serving import statuses
from tfx_sequences._src.serving.present import Present
from tfx_sequences._src.serving.regridding import TooManySteps
from tfx_sequences._src.serving.served_model import Request, ServedModel
from tfx_sequences._src.serving.stored_rows import StoredRows

PREDICTIONS = "predictions"  # The output's name, which its files and its report use too.

_PARTS = "parts"
# The memory that one value of a prediction takes, with its share of the other columns.
_BYTES_OF_A_WIDE_VALUE, _BYTES_OF_A_LONG_VALUE = 16, 128
_METADATA = {"tfx_sequences": json.dumps({"format_version": versions.PREDICTIONS.version})}

_Result = TypeVar("_Result")


class OtherTable(NamedTuple):
    """The files and the recipe of a Joiner's other table. Each worker reads all of it."""

    files: Sequence[DataFile]
    recipe: StoredRecipe


class _Loaded(NamedTuple):
    model: ServedModel
    others: list[Table]


class _Partitioning(NamedTuple):
    """The number of parts, and the type of each column that any row has."""

    parts: int
    kinds: Mapping[str, str | None]


# What this process has loaded for its latest job, by the job's id.
_loaded: dict[str, _Loaded] = {}
_loading = threading.Lock()


class Predicting(Operation[BulkPredictOptions]):
    """Turns blocks of raw rows, of all splits alike, into Arrow tables of predictions."""

    def __init__(
        self,
        options: BulkPredictOptions,
        upstream: Upstream,
        model: str,
        others: Sequence[OtherTable],
    ) -> None:
        super().__init__(options, None, upstream)
        self._model, self._others = model, others
        self._id, self._present = uuid.uuid4().hex, Present(options.now)

    def _load(self) -> _Loaded:
        with _loading:
            if self._id not in _loaded:
                _loaded.clear()
                model, limit = ServedModel.load(self._model), self.options.max_record_bytes
                stored = [
                    StoredRows(examples_folder.read_tables(files, limit), recipe)
                    for files, recipe in self._others
                ]
                _loaded[self._id] = _Loaded(
                    model, model.steps.read_others(stored, self.options.now)
                )
            return _loaded[self._id]

    def stages(self) -> list[Stage]:
        return [Each(self._admit), *self._stages()]

    def _stages(self) -> list[Stage]:
        model = self._load().model
        model.check(self.options)
        model.steps.typed(StoredRows([], self.upstream.recipe))  # This checks the recipe early.
        if not (model.steps.windower or model.row_keys):
            raise DataError(
                "the model's examples are rows without a key or a time, so its predictions could "
                'not be told apart. Export it after recipe.with_roles({"id": "key"}).'
            )

        def each(function: Callable[[Any], Iterator[Any]]) -> Each:
            has_filter = model.steps.filters or model.steps.row_filters
            return Each(Pinned(function) if has_filter else function)

        surveying: list[Stage] = [each(self._survey), Barrier(_total_present, _condensed)]
        return [
            Each(self._bring_to_trained_types),
            Barrier(self._plan_parts),
            Each(self._scatter),
            *self._route(_PARTS).stages(),
            Each(self._gather),
            *(surveying if model.needs_survey(self.options) else []),
            each(self._predict),
        ]

    def _bring_to_trained_types(self, block: Block) -> Iterator[Any]:
        stored = StoredRows([table_of(block)], self.upstream.recipe)
        table = self._load().model.steps.typed(stored)
        counters = Counters().add("dropped", "rows_missing_a_value", count=len(block) - table.rows)
        yield counters.add("rows_handled", count=len(block) - table.rows)
        yield table, (Schema.of(table), table.nbytes)

    def _plan_parts(self, counters: Counters, blocks: list[tuple[Schema, int]]) -> _Partitioning:
        """Makes as many parts as keep the rows of each, with their predictions, small."""
        o, model = self.options, self._load().model
        schema, windower = sum((schema for schema, _ in blocks), Schema()), model.steps.windower
        lines = schema.rows / (windower.options.length if windower and not o.all_windows else 1)
        each = _BYTES_OF_A_LONG_VALUE if o.long or o.top_k else _BYTES_OF_A_WIDE_VALUE
        size = sum(size for _, size in blocks) + lines * model.values_of_a_prediction(o) * each
        kinds = {name: feature.kind for name, feature in schema.features.items()}
        return _Partitioning(max(math.ceil(size / self.sizes.group), 1), kinds)

    def _hashes(self, table: Table, seed: int = 0) -> np.ndarray:
        """Returns a hash that is equal for rows that must be in one part."""
        return hash_rows(table.select(self._load().model.steps.grouping_columns()), seed)

    def _scatter(self, element: tuple[Table, _Partitioning]) -> Iterator[Sent]:
        table, (parts, _) = element
        numbers = (self._hashes(table) % np.uint64(parts)).astype(np.int64)
        return self._route(_PARTS).send(table, numbers, parts)

    def _gather(self, group: Group) -> Iterator[Any]:
        table = Table.concat(tables_of(group))
        lacking = {n: kind for n, kind in group.plan.kinds.items() if not table[n].kind}
        table = table.with_columns({n: Column.missing(table.rows, k) for n, k in lacking.items()})
        yield Counters().add("rows_handled", count=table.rows)
        yield table, self._present

    def _survey(self, element: tuple[Table, Present]) -> Iterator[tuple[Table, Present]]:
        table, present = element[0], copy.deepcopy(element[1])
        list(self._in_halves(self._load().model.survey, table, present))
        yield table, present

    def _predict(self, element: tuple[Table, Present]) -> Iterator[pa.Table | Counters]:
        table, present = element[0], copy.deepcopy(element[1])
        for lines in self._in_halves(self._load().model.predict_part, table, present):
            if not len(lines.status):
                continue
            predictions = _as_arrow(lines.columns(self.options.long))
            counters = Counters().add("rows_out", PREDICTIONS, count=predictions.num_rows)
            counters.add("predicted", count=np.count_nonzero(lines.window >= 0))
            counters.add("lines", count=len(lines.status))
            for finding, count in statuses.count_findings(lines.status).items():
                counters.add("status", finding, count=count)
            yield counters.add("columns", predictions.schema.to_string(show_schema_metadata=False))
            yield predictions

    def _in_halves(
        self, work: Callable[[Request], _Result], table: Table, present: Present, depth: int = 0
    ) -> Iterator[_Result]:
        """Works on a part, or on halves of it if a Regridder would make too many rows of it."""
        model, others = self._load()
        try:
            yield work(Request(model.steps.admit(table), others, self.options, present))
        except TooManySteps:
            hashes = self._hashes(table, depth + 1)
            is_low = hashes <= hashes.min() + (hashes.max() - hashes.min()) // np.uint64(2)
            if is_low.all():
                raise
            for half in (is_low, ~is_low):
                part = table.take(np.flatnonzero(half))
                yield from self._in_halves(work, part, present, depth + 1)

    def summarize(self, counters: Counters) -> Summary:
        counts, found = counters.counts, counters.counts_under("status")
        found = {statuses.OK: found.pop(statuses.OK, 0), **found}
        figures = {
            "model": self._model,
            "predictions": counts["predicted",],
            "without_prediction": counts["lines",] - counts["predicted",],
            "statuses": found,
        }
        return Summary(
            figures,
            charts=[charts.bars("Statuses", {name: {"rows": n} for name, n in found.items()})],
            splits=[PREDICTIONS],
            why_empty=lambda split: str(self._load().model.no_row_left()).rstrip("."),
        )

    def run(
        self, driver: job.Driver, files: Sequence[DataFile], splits: Sequence[str], uri: str
    ) -> dict[str, Any]:
        """Writes all the predictions to the folder `uri`, or none, and returns the report."""
        with job.scratch_in(uri) as scratch:
            shards, counters = job.run_on_files(driver, self, files, scratch, _write_parquet)
            if len(counters.counts_under("columns")) > 1:
                raise DataError("the model's outputs change their shape with the rows it is given.")
            report = self.report(counters, splits)
            paths = job.files_by_split(shards, report["rows_out"])[PREDICTIONS]
            names = {
                path: f"{PREDICTIONS}-{number:05d}-of-{len(paths):05d}.parquet"
                for number, path in enumerate(paths)
            }
            old = {e.name for e in filesystem.entries(uri) if e.name.startswith(PREDICTIONS)}
            commits.commit(scratch.folder, names, old - set(names.values()))
        _loaded.pop(self._id, None)
        return report


def _condensed(presents: list[Present]) -> list[Present]:
    total = copy.deepcopy(presents[0])
    for present in presents[1:]:
        total.absorb(present)
    return [total]


def _total_present(counters: Counters, presents: list[Present]) -> Present:
    return _condensed(presents)[0]


def _as_arrow(columns: Mapping[str, Any]) -> pa.Table:
    """Makes null of NaN. Text keeps its type even where every value is missing."""
    arrays = {
        name: pa.array(values, pa.string() if values.dtype == object else None, from_pandas=True)
        for name, values in columns.items()
    }
    # Otherwise pandas would read integers as floats if one is missing, and round large keys.
    integers = {n: pd.array([], "Int64") for n, array in arrays.items() if array.type == pa.int64()}
    for_pandas = pa.Schema.from_pandas(pd.DataFrame(integers), preserve_index=False).metadata
    return pa.table(arrays, metadata={**for_pandas, **_METADATA})


def _write_parquet(scratch: Scratch, predictions: pa.Table) -> Iterator[job.Shard]:
    file = pa.BufferOutputStream()
    # Predictions seldom repeat, so looking for repeats in them would only take time.
    repeating = [field.name for field in predictions.schema if not pa.types.is_floating(field.type)]
    pq.write_table(predictions, file, version="2.6", use_dictionary=repeating)
    content = file.getvalue().to_pybytes()
    filesystem.write(path := scratch.new_path(f"shard-{isal_zlib.crc32(content):08x}"), content)
    yield job.Shard(PREDICTIONS, path, predictions.num_rows)
