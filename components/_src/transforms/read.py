"""TableExampleGen's work: it reads all files as text, decides the types, and converts the cells."""

import collections
import itertools
import pickle
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfx_sequences._src.columnar.block import Block, widened
from tfx_sequences._src.columnar.columns import Column, Table
from tfx_sequences._src.engine.counters import Counters
from tfx_sequences._src.engine.operation import Operation, Summary
from tfx_sequences._src.engine.stages import Barrier, Each, Stage
from tfx_sequences._src.errors import DataError
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.report import charts
from tfx_sequences._src.tables import portions
from tfx_sequences._src.tables.cells import Cells, Place, join_key
from tfx_sequences._src.tables.discovery import TableFile
from tfx_sequences._src.tables.inference import collisions, repeated_hours
from tfx_sequences._src.tables.inference.conversion import (
    ConvertedRows,
    ObservedCells,
    observe_cells,
)
from tfx_sequences._src.tables.inference.fitted import FittedReadings
from tfx_sequences._src.tables.inference.readings import (
    ColumnReading,
    Observation,
    infer_readings,
    merge_observations,
)
from tfx_sequences._src.tables.portions import Portion, portions_of
from tfx_sequences._src.tables.reader import TableSource, read_cells
from tfx_sequences._src.tables.readers.text import Section

_MOST_LISTED = 1000
_MOST_DIALECTS = 5
_FAULT = ("fault",)

FileParts = list[tuple[TableFile, Cells]]


class _AlikeCells(NamedTuple):
    """Consecutive cells of the same form, with the name and the number of rows of each file."""

    split: str
    file_names: list[str]
    rows: list[int]
    waiting: ObservedCells


class _Evidence(NamedTuple):
    """What some rows show of the types. `start`, their first file and line, orders the columns."""

    start: tuple[str, int]
    seen: list[Observation]


def _condense(summaries: list[_Evidence]) -> list[_Evidence]:
    in_order = sorted(summaries, key=lambda summary: summary.start)
    seen = merge_observations(each for summary in in_order for each in summary.seen)
    return [_Evidence(first.start, seen) for first in in_order[:1]]


_Scans = dict[tuple[TableFile, int], portions.PortionScan | None]  # By file and portion.
_Sections = dict[TableFile, list[Section | None]]


def _uncut_among(sources: Sequence[TableSource]) -> list[Portion]:
    return [source for source in sources if isinstance(source, Portion) and source.syntax]


def _find_rows(counters: Counters, summaries: list[_Scans]) -> _Sections:
    by_file = collections.defaultdict(list)
    for (file, _), scan in sorted(pair for scans in summaries for pair in scans.items()):
        by_file[file].append(scan)
    return {file: portions.exact_sections(scans) for file, scans in by_file.items()}


def _cut(element: tuple[Sequence[TableSource], _Sections]) -> Iterator[Sequence[TableSource]]:
    sources, sections = element
    cut = [
        p._replace(extent=sections[p.file][p.number], syntax=None) for p in _uncut_among(sources)
    ]
    yield cut or sources  # A portion has a group to itself.


def _bytes_of(column: Column) -> int:
    """Estimates a column's size. Empty cells count, or many sparse columns would swell a block."""
    return column.values.get_total_buffer_size() + (column.rows if column.width is None else 0)


class _TypedRows(NamedTuple):
    split: str
    runs: list[ConvertedRows]


def _note_changes(
    typed: _TypedRows,
) -> Iterator[tuple[_TypedRows, list[repeated_hours.NearClockChange]]]:
    yield typed, [each for run in typed.runs for each in run.near_changes]


def _infer(counters: Counters, summaries: list[list[repeated_hours.NearClockChange]]) -> set[Place]:
    inferred = repeated_hours.infer(itertools.chain(*summaries))
    if inferred.unclear:
        raise repeated_hours.unclear_error(min(inferred.unclear, key=lambda place: place.order))
    return inferred.second


def _apply_inferred(element: tuple[_TypedRows, set[Place]]) -> Iterator[_TypedRows]:
    typed, second = element
    yield typed._replace(runs=[run.with_second_passes(second) for run in typed.runs])


def _join(typed: _TypedRows) -> Iterator[Block | Counters]:
    counters = Counters()
    for run in typed.runs:
        counters.add("rows_handled", count=run.table.rows)
        for reason, rows in run.dropped.items():
            counters.add("dropped", reason, count=np.count_nonzero(rows))
    yield counters
    yield Block(typed.split, Table.concat([run.kept() for run in typed.runs]))


class TableReading(Operation[TableOptions]):
    """Reads tables. `passed_over` gives the report the files that were not selected, and why."""

    def __init__(self, options: TableOptions, passed_over: Mapping[str, str] | None = None) -> None:
        super().__init__(options)
        self._passed_over = dict(sorted((passed_over or {}).items())[:_MOST_LISTED])

    def portions(self, file: TableFile, size: int) -> Sequence[TableSource]:
        return portions_of(file, size, self.options, self.sizes.block * 3 // 2) or [file]

    def before_reading(self, groups: Sequence[Sequence[TableSource]]) -> list[Stage]:
        if not any(map(_uncut_among, groups)):
            return []
        return [Each(self._scan), Barrier(_find_rows), Each(_cut)]

    def _scan(self, sources: Sequence[TableSource]) -> Iterator[tuple[Any, _Scans]]:
        uncut = _uncut_among(sources)
        yield sources, {(p.file, p.number): portions.scan_portion(p, self.options) for p in uncut}

    def read(self, files: Sequence[TableSource]) -> Iterator[Any]:
        """Yields `FileParts`. A later portion's error waits, so that the file's first is raised."""
        try:
            yield from self._parts(files)
        except DataError as error:
            portion = files[0]
            if not (isinstance(portion, Portion) and portion.number):
                raise
            file = portion.file
            yield Counters(minima={_FAULT: (file.path, portion.number, pickle.dumps(error))})
            yield [(file, Cells(file.path, file.format, np.zeros(0), {}))]  # It leads to `_decide`.

    def _parts(self, files: Sequence[TableSource]) -> Iterator[FileParts]:
        size, parts, held = self.sizes.block // 2, [], 0
        names: dict[str, set[str]] = collections.defaultdict(set)  # By format.
        for source in files:
            if isinstance(source, Portion) and source.extent is None:
                continue
            file = source.file if isinstance(source, Portion) else source
            for cells in read_cells(source, self.options, size):
                names[file.format].update(cells.columns)
                self.options.check_width(len(names[file.format]), file.format)
                parts.append((file, cells))
                held += sum(map(_bytes_of, cells.columns.values()))
                if held >= widened(size, len(cells.columns), most_times=4):
                    yield parts
                    parts, held = [], 0
        if parts:
            yield parts

    def _admit(self, parts: Any) -> Iterator[Any]:
        counters = Counters()
        for file, cells in parts:
            counters.add("rows_in", file.split, count=len(cells.lines))
            for reason, count in cells.skipped.items():
                counters.add("dropped", reason, count=count)
            encoding = cells.dialect.get("encoding")
            found = cells.style if encoding is None else f"{cells.style!r}, {encoding}"
            if cells.dialect:
                counters.add("dialect", tuple(cells.dialect.items()), count=len(cells.lines))
            counters.add("rows_by_dialect", found, count=len(cells.lines))
        yield counters
        yield parts

    def _stages(self) -> list[Stage]:
        stages: list[Stage] = [
            Each(self._observe),
            Barrier(self._decide, _condense),
            Each(self._convert),
        ]
        if self.options.ambiguous_times == "infer":
            stages += [Each(_note_changes), Barrier(_infer), Each(_apply_inferred)]
        return [*stages, Each(_join)]

    def _observe(self, parts: FileParts) -> Iterator[tuple[list[_AlikeCells], _Evidence]]:
        runs, seen = [], []
        filled = [(file, cells) for file, cells in parts if cells.columns or len(cells.lines)]
        for _, group in itertools.groupby(filled or parts[:1], lambda part: join_key(part[1])):
            files, like = zip(*group, strict=True)
            waiting, shown = observe_cells(like, self.options)
            rows = [len(cells.lines) for cells in like]
            runs.append(_AlikeCells(files[0].split, [file.name for file in files], rows, waiting))
            seen += shown
        first = next((cells for _, cells in parts if len(cells.lines)), parts[0][1])
        yield runs, _Evidence((first.path, int(first.lines[:1].sum())), merge_observations(seen))

    def _decide(self, counters: Counters, summaries: list[_Evidence]) -> dict[str, ColumnReading]:
        if fault := counters.minima.get(_FAULT):
            raise pickle.loads(fault[-1])
        (summary,) = _condense(summaries)
        in_json = {each.name for each in summary.seen if each.style == "jsonl"}
        self.options.check_width(len(in_json), "jsonl")
        self.options.check_width(len({each.name for each in summary.seen}))
        readings = infer_readings(summary.seen, self.options)
        for name, reading in readings.items():
            counters.facts["reading", name] = reading
            if place := reading.text_because:
                counters.facts["text_because", name] = str(place.error("is no number or time."))
        return readings

    def _convert(
        self, element: tuple[list[_AlikeCells], dict[str, ColumnReading]]
    ) -> Iterator[_TypedRows | Counters]:
        runs, readings = element
        counters, converted = Counters(), []
        for run in runs:
            typed = run.waiting.converted(readings, self.options, counters)
            if name := self.options.file_name_feature:
                source = np.repeat(np.arange(len(run.rows)), run.rows)
                names = Column.of(np.array(run.file_names, object)).take(source)
                typed = typed._replace(table=typed.table.with_columns({name: names}))
            converted.append(typed)
        yield counters
        yield _TypedRows(runs[0].split, converted)

    def summarize(self, counters: Counters) -> Summary:
        decisions, notes = _decisions(counters), counters.facts_under("text_because")
        rows, features = counters.output_schema.rows, counters.output_schema.features
        missing = {
            name: rows - f.present for name, f in sorted(features.items()) if f.present < rows
        }
        merged_cells = merged_values(counters)
        return Summary(
            {
                "files": counters.counts["files",],
                "passed_over": self._passed_over,
                "rows_by_dialect": counters.counts_under("rows_by_dialect"),
                "types": dict(decisions.types),
                "day_first": decisions.day_first,
                "text_because": notes,
                "merged_values": merged_cells,
                "missing": missing,
            },
            charts=[charts.bars("Missing values", {n: {"missing": c} for n, c in missing.items()})],
            warnings=[f"a column is read as text. {note}" for note in notes.values()],
            fitted=decisions._asdict(),
            merged_values=merged_cells,
        )


def column_types(counters: Counters) -> dict[str, str]:
    """Returns the type that was decided for each column."""
    return dict(_decisions(counters).types)


def _decisions(counters: Counters) -> FittedReadings:
    rows = counters.counts_under("dialect")
    commonest = sorted(rows, key=lambda dialect: -rows[dialect])[:_MOST_DIALECTS]
    return FittedReadings.of(counters.facts_under("reading"), list(map(dict, commonest)))


def merged_values(counters: Counters) -> dict[str, str]:
    """Returns an example cell for each column whose detected type may have merged two values."""
    return collisions.notes(counters)
