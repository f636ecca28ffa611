"""Reads a table's first rows as TableExampleGen would, and holds the roles guessed so far."""

import dataclasses
import functools
import glob
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_sequences._src.columnar.block import table_of
from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.engine.in_process import run_stages
from tfx_sequences._src.errors import DataError, OptionError, listed, text, unknown
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.tables.discovery import TableFile, find_tables
from tfx_sequences._src.tables.inference import epochs
from tfx_sequences._src.tables.missing import MISSING, missing_words
from tfx_sequences._src.time.times import parse_times
from tfx_sequences._src.transforms.read import FileParts, TableReading, column_types, merged_values
from tfx_sequences.pipeline._src.init.flags import Flags, column_list, flag
from tfx_sequences.pipeline._src.init.names import free_name
from tfx_sequences.pipeline._src.init.timeline import Timeline

MAX_ROWS = 2_000_000
TIME_TYPES = ("time", *epochs.UNITS)

_DOTTED_CLOCK = re.compile(r"[0-2]\d\.[0-5]\d\.[0-5]\d")  # The reader takes 18.00.00 for a date.


@dataclasses.dataclass(frozen=True)
class TableSample:
    """The first rows of a table, and how they were read.

    Attributes:
        options: The reader's options, as the config will hold them.
        types: Each column's type, in the order of the files' columns.
        merged: The columns in which different cells may have become one value.
        is_whole: Whether these are all the rows of the table.
    """

    path: str
    options: Mapping[str, Any]
    files: list[TableFile]
    table: Table
    types: Mapping[str, str]
    merged: Mapping[str, str]
    is_whole: bool

    def reread(self, gone: Collection[str] = (), **options: Any) -> "TableSample":
        """Reads the rows again with more options, which replace the columns `gone`.

        A dict is merged with the one in force.
        """
        changed = dict(self.options)
        if self.declared:
            changed["column_types"] = {n: t for n, t in self.declared.items() if n not in gone}
        for name, value in options.items():
            changed[name] = {**changed.get(name, {}), **value} if isinstance(value, dict) else value
        changed = {name: value for name, value in changed.items() if value != {}}
        return self if changed == self.options else read_sample(self.path, changed)

    def with_file_names(self) -> "TableSample":
        name = self.file_column or free_name("file", self.types)
        return self.reread(file_name_feature=name)

    @functools.cached_property
    def parsed(self) -> TableOptions:
        return TableOptions.parse(self.options)

    @property
    def file_column(self) -> str | None:
        return self.options.get("file_name_feature")

    @property
    def declared(self) -> Mapping[str, str]:
        return self.options.get("column_types", {})

    @functools.cached_property
    def distinct(self) -> dict[str, int]:
        return {name: len(self.table[name].values.unique()) for name in self.types}

    def of_type(self, *types: str) -> list[str]:
        """Returns the columns of these types that have values, and at most one in each row."""
        return [n for n, t in self.types.items() if t in types and self.table[n].lengths.max() == 1]

    def present(self, name: str) -> int:
        """Returns the number of rows that have a value."""
        return len(self.table[name].values)

    def is_complete(self, name: str) -> bool:
        return self.table[name].width == 1

    def numbers(self, name: str) -> np.ndarray:
        """Returns a column's values, with times as nanoseconds."""
        column = self.table[name]
        if self.types[name] in TIME_TYPES:
            return parse_times(column.values)
        return column.numpy().astype(np.float64 if column.kind == "float" else np.int64)

    def numbers_by_row(self, name: str) -> np.ndarray:
        """Returns what `numbers` does, with NaN for each row that has no value."""
        values = np.full(self.table.rows, np.nan)
        values[self.table[name].lengths > 0] = self.numbers(name)
        return values

    def has_steps_in_headers(self, time: str) -> bool:
        """Returns whether each row of the files is a series, whose headers became `time`."""
        unpivot = self.parsed.unpivot
        return unpivot is not None and time in (unpivot.names_to, unpivot.position_to)

    def texts(self, name: str) -> pa.Array:
        """Returns a text column's values without words such as `NA`, which other types drop."""
        values = self.table[name].values
        words = pa.array(missing_words(self.parsed), values.type)
        return values.filter(pc.invert(pc.is_in(values, words)))

    def all_match(self, name: str, pattern: str) -> bool:
        """Returns whether every value, as text, matches a regular expression."""
        if self.table[name].kind == "text":
            texts = self.texts(name).unique()
        else:
            texts = self.table[name].values.unique().cast(pa.string())
        return bool(pc.all(pc.match_substring_regex(texts, f"(?i)^(?:{pattern})$")).as_py())

    def check_in_every_file(self, name: str) -> None:
        """Refuses a folder in which some files lack a column, since they are other tables."""
        if len(self.files) == 1 or self.is_complete(name):
            return
        rows = self.with_file_names()
        files = rows.table[str(rows.file_column)].numpy()
        having = set(files[rows.table[name].lengths > 0])
        if lacking := sorted(set(files) - having):
            one = next(f for f in self.files if f.name == text(min(having)))
            pattern = flag("--option", f"file_pattern={glob.escape(one.name)}")
            raise DataError(
                f"{name!r} has no value in {listed(lacking, 3)}, so the files seem to hold "
                f"different tables. To read only some, pass a pattern, as in {pattern}. The "
                "config's join can then add the others' columns."
            )

    def require(self, flag: str, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.types:
                raise OptionError(f"{flag}: {unknown('column', name, self.types)}")


@dataclasses.dataclass(frozen=True)
class ColumnRoles:
    """The rows, and the columns that are not features. Each guess returns a fuller copy.

    Attributes:
        numbering: The columns that only number the rows.
        left_out: Other columns that are not measurements, such as those of partition folders.
        notes: The decisions that the user may not expect, each with the way to change it.
    """

    rows: TableSample
    flags: Flags
    time: str = ""
    key: list[str] = dataclasses.field(default_factory=list)
    numbering: Sequence[str] = ()
    left_out: Sequence[str] = ()
    notes: Sequence[str] = ()

    def changed(self, **fields: Any) -> "ColumnRoles":
        return dataclasses.replace(self, **fields)

    def noted(self, *notes: str) -> "ColumnRoles":
        return self.changed(notes=[*self.notes, *notes])

    def reread(self, **options: Any) -> "ColumnRoles":
        return self.changed(rows=self.rows.reread(**options))

    @property
    def taken(self) -> list[str]:
        """The columns that can be neither features, targets nor labels."""
        return [*self.key, self.time, *self.numbering, *self.left_out]

    @property
    def known(self) -> list[str]:
        """The columns whose values the user knows ahead."""
        return column_list(self.flags.known, self.rows.types)

    def free(self, *types: str) -> list[str]:
        """Returns the columns of these types that are not `taken`."""
        return [name for name in self.rows.of_type(*types) if name not in self.taken]

    @functools.cached_property
    def timeline(self) -> Timeline:
        return Timeline.of(self.rows.table, self.key, self.time)


def read_sample(path: str, options: Mapping[str, Any]) -> TableSample:
    """Reads the first rows, and declares a column's type where an error leaves a safe choice."""
    while True:
        try:
            return _read(path, options)
        except DataError as error:
            declared = options.get("column_types", {})
            if error.column in (None, *declared) or not (kind := _harmless_type(error)):
                raise
            options = {**options, "column_types": {**declared, error.column: kind}}


def usual_spellings_in(rows: TableSample) -> list[str]:
    """Returns those usual spellings of a missing value, such as `NA`, that the rows use."""
    reshaping = ("time_columns", "unpivot", "drop_if_missing", "fill_missing")
    plain = {name: value for name, value in rows.options.items() if name not in reshaping}
    reading = TableReading(TableOptions.parse({**plain, "missing_values": []}))
    found: set[str] = set()
    for parts in _first_rows(reading.read(rows.files)):
        arrays = (column.values for _, cells in parts for column in cells.columns.values())
        for values in (array for array in arrays if array.type == pa.string()):
            found.update(values.filter(pc.is_in(values, pa.array(MISSING))).unique().to_pylist())
    return sorted(found)


def _harmless_type(error: DataError) -> str | None:
    """Returns the type that settles an error about a column, if it is safe to choose."""
    if _DOTTED_CLOCK.fullmatch(text(error.value)):
        return "text"
    likeliest = next(iter(error.remedies.get("column_types", [])), None)
    return "float" if likeliest == "float" else None


def _read(path: str, given: Mapping[str, Any]) -> TableSample:
    options = TableOptions.parse(given)
    files, _ = find_tables(
        path, "rows", file_format=options.format_to_find, file_pattern=options.file_pattern
    )
    reading = TableReading(options)
    batches = reading.read(files)
    blocks, counters = run_stages(_first_rows(batches), reading.stages())
    if not sum(map(len, blocks)):
        raise DataError(f"{path} has no rows.")
    table, types = Table.concat([table_of(block) for block in blocks]), column_types(counters)
    return TableSample(
        path=path,
        options={name: value for name, value in given.items() if value != {}},
        files=files,
        table=table,
        types={name: types.get(name, "text") for name in table.columns},
        merged=merged_values(counters),
        is_whole=next(batches, None) is None,
    )


def _first_rows(batches: Iterable[FileParts]) -> Iterator[FileParts]:
    rows = 0
    for parts in batches:
        yield parts
        rows += sum(len(cells.lines) for _, cells in parts)
        if rows >= MAX_ROWS:
            return
