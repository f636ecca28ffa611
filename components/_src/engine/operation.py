"""What every operation has: a straight line of stages, checks of the counts, and a report."""

import abc
import collections
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Generic, TypeVar

from tfx_sequences._src.columnar.block import Block, coalesce, table_of
from tfx_sequences._src.columnar.schema import Schema
from tfx_sequences._src.engine import memory
from tfx_sequences._src.engine.counters import Counters
from tfx_sequences._src.engine.routing import Route
from tfx_sequences._src.engine.stages import Barrier, Each, Stage
from tfx_sequences._src.errors import DataError
from tfx_sequences._src.io.examples_folder import read_blocks
from tfx_sequences._src.options.base import ComponentOptions
from tfx_sequences._src.options.regrid import RegridOptions
from tfx_sequences._src.options.window import WindowOptions
from tfx_sequences._src.package_code import package_version
from tfx_sequences._src.recipe import following, seen
from tfx_sequences._src.recipe.code import Code
from tfx_sequences._src.recipe.roles import Part
from tfx_sequences._src.recipe.stored import Step, StoredRecipe
from tfx_sequences._src.report import document

OptionsT = TypeVar("OptionsT", bound=ComponentOptions)


class Operation(abc.ABC, Generic[OptionsT]):
    """Blocks in, blocks out, and a report."""

    KEEPS_RECORDS: ClassVar[bool] = False

    def __init__(self, options: OptionsT, schema: Schema | None = None) -> None:
        self.name = options.SUBJECT
        self.options = options
        self.schema = schema or Schema()
        self.sizes = memory.SIZES
        # For each feature in which reading a table may have made one value of two, such a cell.
        self.merged_values: Mapping[str, str] = {}
        self.input_recipe = StoredRecipe()

    def follow(self, recipe: StoredRecipe) -> None:
        """Tells it how its input was made, before it runs."""
        self.input_recipe = recipe
        if isinstance(self.options, WindowOptions | RegridOptions):
            self.options = following.after(recipe, self.options)

    @abc.abstractmethod
    def _stages(self) -> list[Stage]:
        """The work. Its last stage counts each input row that reaches it as `rows_handled`."""

    def portions(self, file: Any, size: int) -> Sequence[Any]:
        """A file of `size` bytes as parts that `read` takes apart from each other."""
        return [file]

    def before_reading(self, groups: Sequence[Sequence[Any]]) -> list[Stage]:
        """Stages that turn each of these groups of files and portions into what `read` takes."""
        return []

    def read(self, files: Sequence[Any]) -> Iterator[Any]:
        """The first stage's input, from files of one split."""
        size, limit = self.sizes.block, self.options.max_record_bytes
        blocks = (block for file in files for block in read_blocks(file, size, limit))
        return coalesce(map(self._conformed, blocks), size)

    def _route(self, name: str) -> Route:
        return Route(name, self.sizes.pieces)

    def stages(self) -> list[Stage]:
        return [Each(self._admit), *self._stages(), Each(self._release)]

    def _admit(self, block: Block) -> Iterator[Block | Counters]:
        if not isinstance(block, Block):
            raise DataError(f"expected blocks, got {type(block).__name__}. Apply ToBlocks first.")
        if not len(block):
            return
        block = self._conformed(block)
        counters = Counters(input_schema=Schema.of(table_of(block)) + self.schema)
        yield counters.add("rows_in", block.split, count=len(block))
        yield block

    def _conformed(self, block: Block) -> Block:
        """With the schema's types, and without its records unless they are needed."""
        records = block._records if self.KEEPS_RECORDS else None
        return Block(block.split, self.schema.conform(table_of(block)), records, block._sequential)

    def _release(self, block: Block) -> Iterator[Block | Counters]:
        if len(block):
            counters = Counters() if self.KEEPS_RECORDS else _described(block)
            yield counters.add("rows_out", block.split, count=len(block))
            yield block

    def check_splits(self, splits: Sequence[str]) -> None:
        """Refuses options that name a split which the input lacks."""

    def output_splits(self, splits: Sequence[str]) -> list[str]:
        return list(splits)

    def figures(self, counters: Counters) -> dict[str, Any]:
        """The report's figures that are this operation's own."""
        return {}

    def charts(self, counters: Counters) -> list[dict[str, Any]]:
        return []

    def attachments(self, counters: Counters) -> dict[str, Any]:
        """JSON files to store beside the report, by name."""
        return {}

    def parts(self, counters: Counters) -> dict[str, Part]:
        """The features whose part this operation decides. The others keep theirs."""
        return {}

    def learnt(self, counters: Counters) -> dict[str, Any]:
        """What it has taken from the data, for the recipe."""
        return {}

    def code(self) -> Code | None:
        """The user's code that it runs, if any."""
        return None

    def output_schema(self, counters: Counters) -> Schema:
        """Records that are passed on as they came are not decoded again to be described."""
        return counters.input_schema if self.KEEPS_RECORDS else counters.output_schema

    def recipe(self, counters: Counters) -> StoredRecipe:
        """The input's recipe, with this step added."""
        before = self.input_recipe
        step = Step(
            component=self.name,
            options=self.options.model_dump(mode="json", exclude_defaults=True),
            inputs=before.describe(counters.input_schema, {}),
            learnt=self.learnt(counters),
            code=self.code(),
        )
        values = None if self.KEEPS_RECORDS else _seen_in_training(counters)
        features = before.describe(self.output_schema(counters), self.parts(counters), values)
        steps = (*before.steps, step)
        return StoredRecipe(package_version=package_version(), steps=steps, features=features)

    def why_empty(self, split: str, counters: Counters) -> str:
        """Why a split that had rows has none now."""
        return document.describe_drops(counters.counts_under("dropped"))

    def report(self, counters: Counters, splits: Sequence[str]) -> dict[str, Any]:
        """Checks the final counters, and describes it."""
        rows_in = {split: counters.counts["rows_in", split] for split in splits}
        if (handled := counters.counts["rows_handled",]) != sum(rows_in.values()):
            raise DataError(
                f"{sum(rows_in.values()):,} rows were read, but {handled:,} reached the last "
                "step. The Beam runner lost or repeated work."
            )
        self.check_splits(splits)
        figures = self.figures(counters)
        rows_out = {
            split: counters.counts["rows_out", split] for split in self.output_splits(splits)
        }
        if not self.options.allow_empty:
            for split in [split for split, rows in rows_out.items() if not rows]:
                fed = rows_in[split] if list(rows_in) == list(rows_out) else any(rows_in.values())
                why = self.why_empty(split, counters) if fed else "its input has no rows"
                raise DataError(
                    f"split {split!r} comes out empty: {why}. Pass allow_empty=True to accept that."
                )
        return document.new_report(
            self.name,
            options=self.options.model_dump(mode="json"),
            rows_in=rows_in,
            rows_out=rows_out,
            dropped=counters.counts_under("dropped"),
            features_in=counters.input_schema.describe(),
            figures=figures,
            charts=self.charts(counters),
        )


def _described(block: Block) -> Counters:
    table = table_of(block)
    maxima = {
        ("seen", block.split, name, what): figure
        for name in table.features
        for what, figure in seen.measured(table, name).items()
    }
    return Counters(maxima=maxima, output_schema=Schema.of(table))


def _seen_in_training(counters: Counters) -> dict[str, dict[str, Any]]:
    """If no split is named train, all of them count."""
    has_train = counters.counts["rows_out", "train"] > 0
    figures: dict[str, dict[str, Any]] = collections.defaultdict(dict)
    for path, figure in counters.maxima.items():
        if path[0] == "seen" and (path[1] == "train" or not has_train):
            name, what = path[2:]
            figures[name][what] = max(figure, figures[name].get(what, figure))
    return {name: seen.described(found) for name, found in figures.items()}


def _wait(block: Block) -> Iterator[tuple[Block, None]]:
    yield block, None


def _layout(counters: Counters, summaries: list[None]) -> Schema:
    return counters.input_schema


# Pairs each block with the layout of the whole data set.
WITH_SCHEMA: list[Stage] = [Each(_wait), Barrier(_layout, lambda nothing: nothing[:1])]
