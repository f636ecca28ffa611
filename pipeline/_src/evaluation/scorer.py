"""Scores files of raw windows in large batches, for the Evaluator and for the Trainer."""

import collections
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from concurrent import futures

import numpy as np

from tfx_sequences._src.columnar.block import Block
from tfx_sequences._src.columnar.columns import Table, grouped
from tfx_sequences._src.engine.threads import usable_cores
from tfx_sequences._src.errors import DataError
from tfx_sequences._src.io import examples_folder
from tfx_sequences._src.options.base import Options
from tfx_sequences._src.packed.block import example_bytes, examples_at
from tfx_sequences._src.serving.loaded_model import DamagedModel, LoadedModel
from tfx_sequences.pipeline._src.config.scoring import ScoringOptions
from tfx_sequences.pipeline._src.counting import count
from tfx_sequences.pipeline._src.evaluation.blocks import Blocks, BlockSums
from tfx_sequences.pipeline._src.evaluation.learnt import are_new
from tfx_sequences.pipeline._src.evaluation.slices import OVERALL, SliceKey, by_sequence
from tfx_sequences.pipeline._src.tasks.base import PredictedWindows, Sums, add_sums
from tfx_sequences.pipeline._src.tasks.registry import create_task
from tfx_sequences.pipeline._src.training_record import Refit, read_record

_BATCH_BYTES, _MOST_IN_A_BATCH = 2 << 20, 4096  # A larger batch leaves the processor's cache.
_FEW_CELLS = 48  # Adding up the sums of so many is faster than making the sums again.


class EvaluationPlan(Options):
    """What is known of a split and a model before the windows are scored."""

    scoring: ScoringOptions
    blocks: Blocks = Blocks()
    is_sliced: bool = False
    baseline_won: bool = False


@dataclasses.dataclass(frozen=True)
class Comparison:
    """Holds the sums of the new and the last pushed model, on windows that neither has learnt.

    Attributes:
        refit: the last pushed model's record, if it has learnt from an eval split.
        failure: why it could not be evaluated on some of the windows, if so.
    """

    windows: int = 0
    new: BlockSums = dataclasses.field(default_factory=BlockSums)
    previous: BlockSums = dataclasses.field(default_factory=BlockSums)
    refit: Refit | None = None
    failure: str = ""

    def __add__(self, other: "Comparison") -> "Comparison":
        return Comparison(
            self.windows + other.windows,
            self.new + other.new,
            self.previous + other.previous,
            self.refit or other.refit,
            max(self.failure, other.failure),
        )


@dataclasses.dataclass(frozen=True)
class SliceTotals:
    """Holds a task's sums over some windows of one slice. Only `OVERALL` has several blocks."""

    windows: int = 0
    sums: BlockSums = dataclasses.field(default_factory=BlockSums)
    comparison: Comparison | None = None  # Only `OVERALL` has one.

    def __add__(self, other: "SliceTotals") -> "SliceTotals":
        comparisons = [one for one in (self.comparison, other.comparison) if one]
        comparison = sum(comparisons, Comparison()) if comparisons else None
        return SliceTotals(self.windows + other.windows, self.sums + other.sums, comparison)


class Scorer:
    """Turns each batch of a file's raw windows into totals: overall, and for each sequence."""

    def __init__(self, plan: EvaluationPlan, model: str, previous: str | None = None) -> None:
        self._plan, self._task = plan, create_task(plan.scoring)
        self._model_path, self._previous_path = model, previous
        self._models: dict[str, LoadedModel] = {}
        self._failure = ""

    def overall(self, files: Sequence[examples_folder.DataFile]) -> BlockSums:
        found = (totals for file in files for key, totals in self.score(file) if key == OVERALL)
        return sum(found, SliceTotals()).sums

    def score(self, file: examples_folder.DataFile) -> Iterator[tuple[SliceKey, SliceTotals]]:
        threads = futures.ThreadPoolExecutor(usable_cores())
        try:
            for block in examples_folder.read_all([file], examples_folder.ANY_SIZE):
                size = min(_BATCH_BYTES // example_bytes(block) + 1, _MOST_IN_A_BATCH)
                batches = np.split(np.arange(len(block)), range(size, len(block), size))
                score = functools.partial(self._score_batch, block)
                if not self._models:  # The first batch loads the models, so it goes alone.
                    yield from score(batches.pop())
                for found in threads.map(score, batches):
                    yield from found
        finally:
            threads.shutdown(cancel_futures=True)

    def _score_batch(self, block: Block, places: np.ndarray) -> list[tuple[SliceKey, SliceTotals]]:
        plan, windows = self._plan, examples_at(block, places)
        count(windows.rows)
        if not (is_labelled := self._task.can_evaluate(windows)).any():
            return []
        windows = windows if is_labelled.all() else windows.take(np.flatnonzero(is_labelled))
        predictions = self._predict(self._model_path, windows)
        sequences = list(by_sequence(windows, plan.scoring.sequence_key)) if plan.is_sliced else []
        numbers = np.zeros(windows.rows, int)
        for number, (_, rows) in enumerate(sequences):
            numbers[rows] = number
        blocks = plan.blocks.numbers(windows, plan.scoring)
        of_sequence, *by_block = self._sums_by(predictions, numbers, *blocks)
        comparison = self._compare(windows, predictions) if self._previous_path else Comparison()
        return [
            (OVERALL, SliceTotals(windows.rows, BlockSums(*by_block), comparison)),
            *(
                (key, SliceTotals(len(rows), BlockSums({0: of_sequence[number]})))
                for number, (key, rows) in enumerate(sequences)
            ),
        ]

    def _sums_by(self, predictions: PredictedWindows, *ways: np.ndarray) -> list[dict[int, Sums]]:
        """Returns the sums of each group, for several ways to number the windows' groups."""

        def sums_by(numbers: np.ndarray) -> dict[int, Sums]:
            return {at: self._task.sums(predictions.take(rows)) for at, rows in grouped(numbers)}

        sizes = [way.max() + 1 for way in ways]
        cells, cell_of = np.unique(np.ravel_multi_index(ways, sizes), return_inverse=True)
        if len(cells) > _FEW_CELLS:
            return list(map(sums_by, ways))
        totals: list[dict[int, Sums]] = [collections.defaultdict(dict) for _ in ways]
        for cell, sums in sums_by(cell_of).items():
            for by_group, at in zip(totals, np.unravel_index(cells[cell], sizes), strict=True):
                by_group[int(at)] = add_sums(by_group[int(at)], sums)
        return list(map(dict, totals))

    def _predict(self, path: str, windows: Table) -> PredictedWindows:
        if path not in self._models:
            self._models[path] = LoadedModel(path)
        scored = windows.select(self._task.scored_features)
        return PredictedWindows(scored, self._models[path].predict(windows))

    @functools.cached_property
    def _refit(self) -> Refit | None:
        return read_record(self._previous_path or "").refit

    def _compare(self, windows: Table, predictions: PredictedWindows) -> Comparison:
        """Scores the last pushed model, unless it was made for other windows or another task."""
        if self._failure:
            return Comparison(failure=self._failure)
        try:
            if refit := self._refit:
                rows = np.flatnonzero(are_new(windows, refit.learnt_until, self._plan.scoring))
                windows, predictions = windows.take(rows), predictions.take(rows)
                refit = refit.model_copy(update={"learnt_until": {}})  # It goes with every batch.
            if not windows.rows:
                return Comparison(refit=refit)
            blocks = self._plan.blocks.numbers(windows, self._plan.scoring)
            previous = self._predict(self._previous_path or "", windows)
            new, old = (BlockSums(*self._sums_by(one, *blocks)) for one in (predictions, previous))
            return Comparison(windows.rows, new, old, refit)
        except Exception as error:
            is_unreadable = isinstance(error, DamagedModel) or not isinstance(error, DataError)
            if self._task.options.must_beat_previous and is_unreadable:
                raise  # A model that could not be read may still be the better one.
            self._failure = str(error)
            return Comparison(failure=self._failure)
