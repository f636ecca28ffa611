"""The base class of each component's work: a line of stages, its report, and its recipe step."""

import abc
import collections
import itertools
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from tfx_sequences._src.columnar.block import Block, coalesce, table_of
from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.columnar.schema import Schema
from tfx_sequences._src.engine import memory
from tfx_sequences._src.engine.counters import Counters
from tfx_sequences._src.engine.routing import Route
from tfx_sequences._src.engine.stages import Barrier, Each, Stage
from tfx_sequences._src.errors import DataError
from tfx_sequences._src.io import examples_folder
from tfx_sequences._src.options.base import ComponentOptions
from tfx_sequences._src.package_code import package_version
from tfx_sequences._src.packed.block import Outline, PackedBlock, tables_with, unpacked
from tfx_sequences._src.recipe import training_statistics
from tfx_sequences._src.recipe.stored import Code, FeatureRole, Step, StoredRecipe
from tfx_sequences._src.report.document import describe_drops, new_report

OptionsT = TypeVar("OptionsT", bound=ComponentOptions)

PACKED = ("packed",)  # The counters have this fact if any of the output is packed.

_logger = logging.getLogger("tfx_sequences")


class Upstream(NamedTuple):
    """What the earlier steps have recorded about an operation's input.

    Attributes:
        merged_values: The features in which they may have merged two distinct values, each with
            an example. Such a feature is unsafe as a key.
    """

    recipe: StoredRecipe = StoredRecipe()
    merged_values: Mapping[str, str] = {}


NO_UPSTREAM = Upstream()


class Summary(NamedTuple):
    """What an operation concludes from its final counters.

    Attributes:
        figures: The statistics under that key of the report, which are specific to the operation.
        attachments: JSON files to store beside the report, by name.
        warnings: Messages to log when the report is made.
        roles: The roles that it assigns. All other features keep theirs.
        fitted: What it has fitted to the data, for the recipe.
        vocabularies: Those that it has counted, by column, as the recipe stores them.
        code: The user's code that it ran.
        other: The recipe of a second table that it read.
        merged_values: Its additions to `Upstream.merged_values`.
        schema: The output's schema, if that is not the one in the counters.
        splits: The output's splits, if they are not the input's.
        why_empty: Explains why a split is empty, where the dropped rows alone do not.
    """

    figures: Mapping[str, Any]
    charts: Sequence[dict[str, Any]] = ()
    attachments: Mapping[str, Any] = {}
    warnings: Sequence[str] = ()
    roles: Mapping[str, FeatureRole] = {}
    fitted: Mapping[str, Any] = {}
    vocabularies: Mapping[str, str] = {}
    code: Code | None = None
    other: StoredRecipe | None = None
    merged_values: Mapping[str, str] = {}
    schema: Schema | None = None
    splits: Sequence[str] | None = None
    why_empty: Callable[[str], str] | None = None


class Operation(abc.ABC, Generic[OptionsT]):
    """Turns blocks of examples into other blocks. Subclasses supply `_stages` and `summarize`."""

    # Whether serialised records are passed on as they came, without being encoded again.
    KEEPS_RECORDS: ClassVar[bool] = False
    # Whether the stages take packed blocks. If not, they are given the same windows as plain ones.
    TAKES_PACKS: ClassVar[bool] = False

    def __init__(
        self, options: OptionsT, schema: Schema | None = None, upstream: Upstream = NO_UPSTREAM
    ) -> None:
        self.name = options.SUBJECT
        self.options = options
        self.schema = schema or Schema()
        self.upstream = upstream
        self.sizes = memory.SIZES

    @abc.abstractmethod
    def _stages(self) -> list[Stage]:
        """Returns the stages of the work, which count each input row once as `rows_handled`."""

    @abc.abstractmethod
    def summarize(self, counters: Counters) -> Summary:
        """Derives the operation's share of the report and the recipe. It has no side effects."""

    def check_splits(self, splits: Sequence[str]) -> None:
        """Raises an error if the options name a split that the input lacks."""

    def read(self, files: Sequence[Any]) -> Iterator[Any]:
        """Turns some files of one split into the input of `stages`. By default, Examples."""
        size, limit = self.sizes.block, self.options.max_record_bytes
        blocks = (b for file in files for b in examples_folder.read_blocks(file, size, limit))
        taken = (part for block in blocks for part in self._as_taken(block))
        for kind, some in itertools.groupby(taken, type):
            yield from some if kind is PackedBlock else coalesce(some, size)  # noqa: B031

    def portions(self, file: Any, size: int) -> Sequence[Any]:
        """Divides a file of `size` bytes into portions that can be read independently."""
        return [file]

    def before_reading(self, groups: Sequence[Sequence[Any]]) -> list[Stage]:
        """Returns stages that prepare each group of files and portions for `read`."""
        return []

    def stages(self) -> list[Stage]:
        return [Each(self._admit), *self._stages(), Each(self._release)]

    def _as_taken(self, block: Block) -> Iterator[Block]:
        """Yields a block's examples as the stages take them. Only plain ones can be cast."""
        if isinstance(block, PackedBlock) and self.TAKES_PACKS:
            tables = Outline(block).tables() if self.schema.features else ()
            if all(self.schema.conform(table) is table for table in tables):
                return iter([block])
        return map(self._conform, unpacked(block, self.sizes.block))

    def _conform(self, block: Block) -> Block:
        """Casts a block to the schema's types, and drops its records unless they are kept."""
        records = block._records if self.KEEPS_RECORDS else None
        return Block(block.split, self.schema.conform(table_of(block)), records, block._sequential)

    def report(self, counters: Counters, splits: Sequence[str]) -> dict[str, Any]:
        """Checks the final counters, logs any warnings, and returns `report.json`'s content."""
        rows_in = {split: counters.counts["rows_in", split] for split in splits}
        if (handled := counters.counts["rows_handled",]) != sum(rows_in.values()):
            raise DataError(
                f"{sum(rows_in.values()):,} rows were read, but {handled:,} reached the last "
                "step. The Beam runner lost or repeated work."
            )
        self.check_splits(splits)
        summary, dropped = self.summarize(counters), counters.counts_under("dropped")
        for warning in summary.warnings:
            _logger.warning("%s: %s", self.name, warning)
        rows_out = {split: counters.counts["rows_out", split] for split in summary.splits or splits}
        empty = next((split for split, rows in rows_out.items() if not rows), None)
        if empty is not None and not self.options.allow_empty:
            why = "its input has no rows"
            if rows_in[empty] if list(rows_in) == list(rows_out) else any(rows_in.values()):
                why = summary.why_empty(empty) if summary.why_empty else describe_drops(dropped)
            raise DataError(
                f"split {empty!r} comes out empty: {why}. If no later step needs its examples, "
                "pass allow_empty=True."
            )
        return new_report(
            self.name,
            options=self.options.model_dump(mode="json"),
            rows_in=rows_in,
            rows_out=rows_out,
            dropped=dropped,
            features_in=counters.input_schema.describe(),
            figures=dict(summary.figures),
            charts=list(summary.charts),
        )

    def downstream(self, counters: Counters) -> Upstream:
        """Returns what the next operation is told, with this step added to the recipe."""
        before, summary = self.upstream.recipe, self.summarize(counters)
        step = Step(
            component=self.name,
            options=self.options.model_dump(mode="json", exclude_defaults=True),
            inputs=before.describe(counters.input_schema, {}),
            learnt=dict(summary.fitted),
            code=summary.code,
            other=summary.other,
        )
        values = None if self.KEEPS_RECORDS else _seen_in_training(counters)
        features = before.describe(summary.schema or counters.output_schema, summary.roles, values)
        steps = (*before.steps, step)
        used = {feature.vocabulary for feature in features.values()}
        vocabularies = {**before.vocabularies, **summary.vocabularies}
        recipe = StoredRecipe(
            package_version=package_version(),
            steps=steps,
            features=features,
            vocabularies={name: one for name, one in vocabularies.items() if name in used},
        )
        return Upstream(recipe, {**self.upstream.merged_values, **summary.merged_values})

    def _route(self, name: str) -> Route:
        return Route(name, self.sizes.pieces)

    def _admit(self, block: Block) -> Iterator[Block | Counters]:
        if not isinstance(block, Block):
            raise DataError(f"expected blocks, got {type(block).__name__}. Apply ToBlocks first.")
        if not len(block):
            return
        for taken in self._as_taken(block):
            counters = Counters(input_schema=Outline(taken).schema() + self.schema)
            yield counters.add("rows_in", taken.split, count=len(taken))
            yield taken

    def _release(self, block: Block) -> Iterator[Block | Counters]:
        if not len(block):
            return
        if not self.KEEPS_RECORDS:
            outline = Outline(block)
            yield from (measure_values(table, block.split) for table in outline.tables())
            yield _count_changes(block, schema := outline.schema())
            yield Counters(output_schema=schema)
        if isinstance(block, PackedBlock):
            yield Counters(facts={PACKED: True})
        yield Counters().add("rows_out", block.split, count=len(block))
        yield block


def measure_values(table: Table, split: str) -> Counters:
    """Measures the value ranges of some output, for the recipe."""
    maxima = {
        ("seen", split, name, what): value
        for name in table.features
        for what, value in training_statistics.measured(table, name).items()
    }
    return Counters(maxima=maxima)


def _count_changes(block: Block, schema: Schema) -> Counters:
    """Counts how much large integers change, which tells whether float32 would blur them."""
    steps = block.pack.layout.normalizations if isinstance(block, PackedBlock) else ()
    centred = {name for step in steps for name in step.changes}  # Witnesses may not show these.
    counters = Counters()
    for name, feature in schema.features.items():
        if feature.kind == "int" and feature.width != 1 and (feature.inexact or name in centred):
            for table in tables_with(block, [name]):
                for magnitude, count in training_statistics.count_changes(table, name).items():
                    counters.add("changes", block.split, name, magnitude, count=count)
    return counters


def _seen_in_training(counters: Counters) -> dict[str, dict[str, Any]]:
    """Describes each feature's values in the split `train`, or in all if there is none."""
    has_train = counters.counts["rows_out", "train"] > 0
    measured: dict[str, dict[str, Any]] = collections.defaultdict(dict)
    for path, value in counters.maxima.items():
        if path[0] == "seen" and (path[1] == "train" or not has_train):
            name, what = path[2:]
            measured[name][what] = max(value, measured[name].get(what, value))
    changes: dict[str, collections.Counter[int]] = collections.defaultdict(collections.Counter)
    for split, by_name in counters.counts_under("changes").items():
        for name, counts in by_name.items() if split == "train" or not has_train else ():
            changes[name].update(counts)
    return {n: training_statistics.described(found, changes[n]) for n, found in measured.items()}


def _wait(block: Block) -> Iterator[tuple[Block, None]]:
    yield block, None


def _input_schema(counters: Counters, summaries: list[None]) -> Schema:
    return counters.input_schema


# These stages pair each block with the schema of the whole data set.
WITH_SCHEMA: list[Stage] = [Each(_wait), Barrier(_input_schema, lambda nothing: nothing[:1])]
