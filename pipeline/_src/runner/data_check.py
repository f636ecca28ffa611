"""Finds mistakes in the data that the run would fail on, before TFX starts.

It refuses nothing that the run accepts. A column's type can depend on any row, so only a small
table goes through the first steps. For a large one, only the names of the columns are checked.
"""

import contextlib
import hashlib
import logging
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tfx_sequences._src.engine.in_process import InMemoryRun, run_in_memory
from tfx_sequences._src.errors import DataError, prefixed, unknown
from tfx_sequences._src.io import filesystem
from tfx_sequences._src.options.join import JoinOptions
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.options.window import MASK
from tfx_sequences._src.package_code import package_version
from tfx_sequences._src.tables.discovery import TableFile, find_tables
from tfx_sequences._src.tables.reader import read_reshaped
from tfx_sequences._src.transforms.join.operation import Joining, as_other
from tfx_sequences._src.transforms.read import FileParts, TableReading
from tfx_sequences._src.transforms.regrid.operation import Regridding
from tfx_sequences._src.transforms.window.operation import WindowCounting, Windowing
from tfx_sequences.pipeline._src.config.config import Config, Data, located, table_section
from tfx_sequences.pipeline._src.output_folder import write_whole

_MOST_FILES = 50
_SMALL_BYTES = 4 << 20  # Of all files, as they are stored.
_MOST_CELLS = 2_000_000
_MOST_WINDOW_VALUES = 30_000_000
_PEEK_BYTES = 1 << 16


def check_data(config: Config, passed: Path) -> None:
    """Raises the error that the run would raise, if it is quick to find.

    Args:
        passed: A file that records the last check that passed, so that it is not repeated.
    """
    sections = [config.data, *(join.data for join in config.join)]
    with prefixed(TableOptions.SUBJECT):
        tables = [_Table.of(config, data) for data in sections]
        if not all(0 < len(table.files) <= _MOST_FILES for table in tables):
            return
        files = [file for table in tables for file in table.files]
        versions = [(file, filesystem.state(file.path)) for file in files]
    subject = repr((package_version(), config.model_dump_json(exclude={"model"}), versions))
    digest = hashlib.sha256(subject.encode()).hexdigest().encode()
    if passed.is_file() and passed.read_bytes() == digest:
        return
    with _without_warnings():
        with prefixed(TableOptions.SUBJECT):
            cells = [table.all_cells() if _are_small(files) else None for table in tables]
            columns = list(map(_Table.columns, tables, cells))
        if all(columns):
            _check_names(config, *columns)
        if all(cells):
            _try_steps(config, map(_Table.read, tables, cells), list(tables[0].by_split))
    write_whole(passed, digest)


class _Table(NamedTuple):
    """The files of a `data` section, and how to read them."""

    options: TableOptions
    by_split: dict[str, list[TableFile]]

    @classmethod
    def of(cls, config: Config, data: Data) -> "_Table":
        options = TableOptions.parse(table_section(data))
        return cls(options, _files(config, data, options))

    @property
    def files(self) -> list[TableFile]:
        return [file for some in self.by_split.values() for file in some]

    def all_cells(self) -> list[FileParts] | None:
        """Reads all cells, or returns None if there are too many, as a compressed file may hold."""
        batches, count = [], 0
        for files in self.by_split.values():
            for parts in TableReading(self.options).read(files):
                batches.append(parts)
                count += sum(len(cells.lines) * len(cells.columns) for _, cells in parts)
                if count > _MOST_CELLS:
                    return None
        return batches

    def columns(self, cells: list[FileParts] | None) -> set[str]:
        """Returns the names of the columns, or none if they are not quick to find."""
        if cells is None:
            names = _first_columns(self.files, self.options)
        else:
            names = {name for parts in cells for _, part in parts for name in part.columns}
        return {*names, *self.options.added_features} if names else set()

    def read(self, cells: list[FileParts] | None) -> InMemoryRun:
        run = run_in_memory(TableReading(self.options), cells or [])
        run.report(list(self.by_split))
        return run


def _files(config: Config, data: Data, options: TableOptions) -> dict[str, list[TableFile]]:
    """Finds each split's files. It finds none if a span must be chosen, which takes TFX."""
    splits = data.input_config.splits if data.input_config else None
    patterns = {"rows": "*"} if splits is None else {s.name: s.pattern for s in splits}
    if data.range_config or any("{" in pattern for pattern in patterns.values()):
        return {}
    base = located(config, data.input_base)
    return {
        split: find_tables(base, split, pattern, options.format_to_find, options.file_pattern)[0]
        for split, pattern in patterns.items()
    }


def _are_small(files: Sequence[TableFile]) -> bool:
    paths = [file.path for file in files]
    return all(map(os.path.isfile, paths)) and sum(map(os.path.getsize, paths)) <= _SMALL_BYTES


def _first_columns(files: Sequence[TableFile], options: TableOptions) -> set[str] | None:
    """Reads the columns' names. It returns None for JSON Lines and for workbooks.

    JSON's lines may differ from each other, and a workbook can only be read whole.
    """
    if any(file.format in ("jsonl", "workbook") for file in files):
        return None
    columns: set[str] = set()
    for file in files:
        for cells in read_reshaped(file, options, _PEEK_BYTES):
            columns.update(cells.columns)
            if len(cells.lines):
                break
    return columns


def _check_names(config: Config, columns: set[str], *joined: set[str]) -> None:
    for join, other in zip(config.join, joined, strict=True):
        _require(f"{join.SUBJECT}: examples", join.places, columns)
        _require(f"{join.SUBJECT}: other", [*join.other_places, *(join.features or ())], other)
        columns = {*columns, *join.features_added(other)}
    if regrid := config.regrid:
        aggregated = regrid.aggregate if isinstance(regrid.aggregate, dict) else ()
        _require(regrid.SUBJECT, [*regrid.sequence_key, regrid.time, *aggregated], columns)
        columns = {*columns, *filter(None, [regrid.count_feature])}
    w = config.windows
    _require(w.SUBJECT, [*w.input_columns(()), *w.label_columns], columns)
    if (normalize := config.normalize) and not config.filter:  # A filter may add features.
        names = [*normalize.features, normalize.reference, *normalize.batch_key]
        written = [f.name for f in w.features_written(columns) if f.name != MASK or w.has_padding]
        _require(normalize.SUBJECT, names, written)


def _require(step: str, names: Iterable[str | None], present: Collection[str]) -> None:
    for name in names:
        if name is not None and name not in present:
            raise DataError(f"{step}: {unknown('feature', name, present)}")


def _try_steps(config: Config, tables: Iterator[InMemoryRun], splits: list[str]) -> None:
    """Runs the steps up to windowing in memory, as far as their output is small enough."""
    run = next(tables)
    for join, other in zip(config.join, tables, strict=True):
        joining = Joining(
            JoinOptions.parse(join._options), None, run.downstream(), other.downstream()
        )
        run = run_in_memory(joining, [*run.blocks, *map(as_other, other.blocks)])
        run.report(splits)
    if regrid := config.regrid:
        most_rows = sum(map(len, run.blocks)) * (1 + regrid.max_fill)
        if most_rows * len(run.counters.output_schema.features) > _MOST_WINDOW_VALUES:
            return
        run = run_in_memory(Regridding(regrid, upstream=run.downstream()), run.blocks)
        run.report(splits)
    windows = config.windows.model_copy(update={"packed": config._packs})
    upstream = run.downstream()
    lists = len([*windows.targets, *windows.known_future, *windows.calendar]) + 1
    if (
        sum(map(len, run.blocks)) * (windows.length + windows.horizon_rows) * lists
        <= _MOST_WINDOW_VALUES
    ):
        run_in_memory(WindowCounting(windows, upstream=upstream), run.blocks).report(splits)
        newest_only = windows.model_copy(update={"max_windows": 1})
        run_in_memory(Windowing(newest_only, upstream=upstream), run.blocks)


@contextlib.contextmanager
def _without_warnings() -> Iterator[None]:
    """Silences the warnings, since the run will give them."""
    logger = logging.getLogger("tfx_sequences")
    before, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = before
