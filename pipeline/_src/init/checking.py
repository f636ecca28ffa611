"""Tries a proposed config, by running the real operations on the rows that `init` has read."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfx_sequences._src.columnar.block import table_of
from tfx_sequences._src.columnar.columns import Column, Table
from tfx_sequences._src.engine.in_process import InMemoryRun, run_in_memory
from tfx_sequences._src.engine.operation import Upstream
from tfx_sequences._src.options.regrid import RegridOptions
from tfx_sequences._src.options.window import WindowOptions
from tfx_sequences._src.report.document import describe_drops
from tfx_sequences._src.sequences.runs import has_any
from tfx_sequences._src.transforms.regrid.operation import Regridding
from tfx_sequences._src.transforms.window.operation import Windowing
from tfx_sequences.pipeline._src.init.sample import TableSample

_ANY = "(any feature)"


@dataclasses.dataclass(frozen=True)
class Findings:
    """What SequenceWindower makes of the rows.

    Attributes:
        windows, classes: How many of them each split has. A forecast has no classes.
        evaluated: The number of sequences that have windows in the eval split.
        dropped: A phrase that says what is left out and why.
    """

    sequences: int
    evaluated: int
    gaps: int
    windows: dict[str, int]
    classes: dict[str, int]
    dropped: str

    @property
    def problem(self) -> str | None:
        """Says why no model could be trained and evaluated on these windows, if that is so."""
        for split, count in self.windows.items():
            if not count:
                return f"the {split} split gets no window (left out: {self.dropped})"
            if self.classes.get(split) == 1:
                return f"all windows of the {split} split are of one class"
        return None


def regridded(rows: TableSample, options: Mapping[str, Any]) -> Table:
    return _run(Regridding, RegridOptions.parse(options), rows.table, rows).table()


def count_windows(table: Table, rows: TableSample, options: WindowOptions) -> Findings:
    """Counts the windows. To save time, one feature marks the blank rows and stands for all."""
    has_value = has_any(table, options.values_among(table.features))
    table = table.with_columns({_ANY: Column.of(np.float32([np.nan, 0])[has_value * 1])})
    options = options.model_copy(update={"features": (_ANY,), "missing": "keep"})
    run = _run(Windowing, options, table, rows)
    figures = run.operation.summarize(run.counters).figures
    classes: dict[str, set[Any]] = {}
    for block in run.blocks if options.label else ():
        found = table_of(block)[options.label_name].values.unique().to_pylist()
        classes.setdefault(block.split, set()).update(found)
    return Findings(
        sequences=figures["sequences"],
        evaluated=figures["sequences_by_split"].get("eval", 0),
        gaps=figures["gaps"],
        windows={split: run.counters.counts["rows_out", split] for split in ("train", "eval")},
        classes={split: len(found) for split, found in classes.items()},
        dropped=describe_drops(run.counters.counts_under("dropped")),
    )


def check_features(table: Table, rows: TableSample, options: WindowOptions) -> None:
    """Makes one whole window of each sequence, to raise any error that the features cause."""
    _run(Windowing, options.model_copy(update={"max_windows": 1}), table, rows)


def _run(
    kind: type[Regridding | Windowing], options: Any, table: Table, rows: TableSample
) -> InMemoryRun:
    """Runs an operation in the reader's time zone, which in a pipeline it gets from the recipe."""
    options = options.model_copy(update={"timezone": options.timezone or rows.parsed.timezone})
    return run_in_memory(kind(options, upstream=Upstream(merged_values=rows.merged)), table)
