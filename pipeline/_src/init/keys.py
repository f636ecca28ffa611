"""Guesses which columns tell the sequences apart. A wrong key mixes them, so doubt is an error."""

import itertools
import re
from collections.abc import Sequence

import numpy as np

from tfx_sequences._src.columnar.hashing import hash_rows
from tfx_sequences._src.errors import DataError, listed, text
from tfx_sequences._src.time.zones import DAY
from tfx_sequences.pipeline._src.init import names
from tfx_sequences.pipeline._src.init.flags import column_list, flag, key_flags, option_flag
from tfx_sequences.pipeline._src.init.sample import TIME_TYPES, ColumnRoles, TableSample
from tfx_sequences.pipeline._src.init.timeline import Timeline
from tfx_sequences.pipeline._src.init.times import time_flags

_FEW_TIES = 0.05
_EVEN = 0.7  # Business days have four usual steps in five, and holidays besides.
_CALENDAR_WORD = r"(mon|tue|wed|thu|fri|sat|sun|jan|feb|mar|apr|may|ju[nl]|aug|sep|oct|nov|dec)"
_CALENDAR_WORD += r"(\w*day|\w*uary|ch|il|e|y|ust|\w*ber)?"
_CLOCK = r"\d\d?:\d\d(:\d\d)?( ?[ap]m)?"
_SHARD = re.compile(r"(?i)(^|/)(part|chunk|shard|batch)[-_.]?\d|\d-of-\d|[0-9a-f]{12}|^\d{6}_\d")


def find_key(roles: ColumnRoles) -> ColumnRoles:
    """Takes or guesses the key, and reads the rows so that it keeps all sequences apart."""
    roles = _with_given_key(roles) if roles.flags.key else _with_guessed_key(roles)
    rows, key = roles.rows, roles.key
    inexact = [n for n in key if n in rows.merged or rows.types[n] in ("float", "bool")]
    roles = roles.reread(column_types={n: "text" for n in inexact if n not in rows.declared})
    for name in key:
        roles = roles if roles.rows.is_complete(name) else _filled(roles, name)
    return roles


def _filled(roles: ColumnRoles, name: str) -> ColumnRoles:
    """Fills the empty cells of one column of a compound key, such as a country's province."""
    rows = roles.rows
    fact = f"{name!r} has no value in {rows.table.rows - rows.present(name):,} rows"
    filler = names.free_name("none", set(map(text, rows.table[name].values.unique().to_pylist())))
    if len(roles.key) == 1 or rows.types[name] != "text":
        rows.check_in_every_file(name)
        raise DataError(
            f"the key {fact}. If those rows are one series, pass "
            f"{option_flag('fill_missing', {name: filler})}. To drop them, pass "
            f"{option_flag('drop_if_missing', [name])}."
        )
    note = f"The key {fact}, where fill_missing puts {filler!r}."
    return roles.reread(fill_missing={name: filler}).noted(note)


def _with_given_key(roles: ColumnRoles) -> ColumnRoles:
    rows = roles.rows
    key = [name for name in column_list(roles.flags.key, rows.types) if name]
    if key == ["none"] and "none" not in rows.types:
        return roles
    if "file" in key and "file" not in rows.types:
        rows = rows.with_file_names()
        key[key.index("file")] = str(rows.file_column)
    rows.require("--key", key)
    return roles.changed(rows=rows, key=key)


def _with_guessed_key(roles: ColumnRoles) -> ColumnRoles:
    rows = roles.rows
    if rows.has_steps_in_headers(roles.time) and (number := rows.parsed.row_number_feature):
        rows = rows.with_file_names() if len(rows.files) > 1 else rows
        return roles.changed(rows=rows, key=[*filter(None, [rows.file_column]), number])
    trial = rows.with_file_names() if len(rows.files) > 1 else rows
    suspects = [name for name in rows.merged if name != roles.time and _repeats(rows, name)]
    trial = trial.reread(column_types=dict.fromkeys(suspects, "text"))
    counters = [name for name in roles.numbering if not _may_number_series(rows, name)]
    inputs = [name for name in roles.known if not names.KEY.ends(name)]
    search = _KeySearch(trial, roles.time, [roles.flags.predicted, *inputs], counters)
    if trial.file_column in (key := search.key()):
        rows = rows.with_file_names()
    return roles.changed(rows=rows, key=key).noted(*search.notes)


def _repeats(rows: TableSample, name: str) -> bool:
    return rows.distinct[name] <= rows.table.rows / 2


def _may_number_series(rows: TableSample, name: str) -> bool:
    """Returns whether row numbers restart many times, and not just in each file."""
    return _repeats(rows, name) and (np.diff(rows.numbers(name)) < 0).sum() >= len(rows.files)


class _KeySearch:
    """Tries keys on the rows. Exact copies of a row show nothing, so they count only once."""

    def __init__(
        self, rows: TableSample, time: str, named: Sequence[str | None], counters: list[str]
    ) -> None:
        self.rows, self.time = rows, time
        self.notes: list[str] = []
        content = rows.table.select([name for name in rows.types if name not in counters])
        _, firsts = np.unique(hash_rows(content), return_index=True)
        self.table = content.take(np.sort(firsts))
        self.folders = list(dict.fromkeys(n for file in rows.files for n, _ in file.partitions))
        readings = (rows.options.get("unpivot") or {}).get("values_to")
        barred = {time, *named, *counters, *self.folders, rows.file_column, readings}
        columns = [n for n in rows.of_type("text", "int", "bool", "float") if n not in barred]
        possible = sorted(filter(self._could_be_key, columns), key=self._rank)
        self.candidates = [name for name in possible if rows.present(name) >= rows.table.rows / 2]
        # Text may be sparse, as provinces are beside countries.
        exact = {*rows.of_type("text"), *(n for n in self.candidates if rows.types[n] != "float")}
        self.exact_candidates = [name for name in possible if name in exact]
        self.few_ties = 0 if rows.has_steps_in_headers(time) else _FEW_TIES
        self._timelines: dict[frozenset[str], Timeline] = {}

    def key(self) -> list[str]:
        key = [name for name in self.folders if self._is_series_folder(name)]
        if (unpivot := self.rows.parsed.unpivot) and not self.rows.has_steps_in_headers(self.time):
            key.append(unpivot.names_to)
        from_columns = self._against_ties(key)
        if self._files_are_series(key + from_columns):
            key.append(str(self.rows.file_column))
            from_columns = self._against_ties(key)
        key += from_columns
        for name in self.candidates:
            if name not in key and self._separates_further(key, name):
                key.append(name)
        self._check_ties(key)
        return key

    def _timeline(self, key: Sequence[str]) -> Timeline:
        if frozenset(key) not in self._timelines:
            self._timelines[frozenset(key)] = Timeline.of(self.table, key, self.time)
        return self._timelines[frozenset(key)]

    def _could_be_key(self, name: str) -> bool:
        rows = self.rows
        if not _repeats(rows, name):
            return False
        if rows.distinct[name] == 1 and rows.is_complete(name):
            return not rows.is_whole and self._is_named(name)  # Later rows may have other values.
        is_of_time = names.CALENDAR.is_in(name) or names.TIME.ends(name)
        is_of_time = is_of_time or rows.all_match(name, f"{_CALENDAR_WORD}|{_CLOCK}")
        return self._is_named(name) or not is_of_time

    def _is_named(self, name: str) -> bool:
        return names.KEY.ends(name) and not names.LABEL.ends(name)

    def _is_plausible(self, name: str) -> bool:
        """Returns whether a column looks like a key, whatever it does to the times."""
        is_text = self.rows.types[name] == "text"
        return self._is_named(name) or (is_text and not names.LABEL.ends(name))

    def _rank(self, name: str) -> tuple[bool, bool, bool, bool, int]:
        rows = self.rows
        return (
            not self._is_plausible(name),
            not rows.is_complete(name),
            not self._is_named(name),
            rows.types[name] == "float",
            rows.distinct[name],
        )

    def _is_series_folder(self, name: str) -> bool:
        is_period = names.CALENDAR.is_in(name) or names.TIME.is_in(name) or names.BATCH.ends(name)
        is_column = name in self.rows.types and name != self.time
        return is_column and not is_period and self.rows.types[name] not in TIME_TYPES

    def _against_ties(self, key: list[str]) -> list[str]:
        """Returns the fewest further columns under which rows seldom share a time."""
        if self._timeline(key).tie_share <= self.few_ties:
            return []
        for columns in (self.exact_candidates, self.candidates):  # Floats are the last resort.
            for size, most in ((1, 12), (2, 6), (3, 5), (4, 5)):
                tried = [list(more) for more in itertools.combinations(columns[:most], size)]
                if fitting := [more for more in tried if self._fits(key, more)]:
                    return max(fitting, key=lambda more: self._merit(key, more))
        return []

    def _fits(self, key: list[str], more: list[str]) -> bool:
        timeline = self._timeline(key + more)
        if timeline.tie_share > self.few_ties or len(timeline.starts) > len(timeline.times) / 2:
            return False
        # A measurement also tells rows apart, but leaves no even steps.
        is_even = timeline.evenness >= _EVEN
        if all(map(self._is_plausible, more)):
            return is_even or all(map(self._is_named, more)) or timeline.ties == 0
        return is_even and timeline.usual_steps > self._timeline(key).usual_steps

    def _merit(self, key: list[str], more: list[str]) -> tuple[bool, int]:
        return all(map(self._is_plausible, more)), self._timeline(key + more).usual_steps

    def _files_are_series(self, key: list[str]) -> bool:
        """Returns whether the files hold different series, rather than periods or shards."""
        file, paths = self.rows.file_column, [file.name for file in self.rows.files]
        if not file or len(paths) == 1:
            return False
        joined, apart = self._timeline(key), self._timeline([*key, file])
        if len(apart.starts) == len(joined.starts):
            return not key and not self.rows.is_whole and not self._are_periods(paths)
        if all(_SHARD.search(path) for path in paths):
            return False
        changes = joined.changes(self.table, file)
        seams = len(apart.starts) - len(joined.starts)
        if changes.sum() > 2 * seams + 0.02 * self.table.rows:  # Their times interleave.
            return not self._are_overlapping_periods(joined, apart, paths)
        are_adjacent = np.median(np.diff(joined.times)[changes]) <= 3 * joined.usual_step
        if are_adjacent or self._are_periods(paths):
            self.notes.append(
                "The files follow one another in time, so they are read as periods of the same "
                f"series. If each is a series of its own, add {key_flags([*key, 'file'])}."
            )
            return False
        return True

    def _are_periods(self, paths: Sequence[str]) -> bool:
        """Returns whether the file names differ only in dates."""
        undated = {re.sub(r"(19|20)\d\d([-_/.]?(q\d|\d\d?))*", "", path.lower()) for path in paths}
        return len(undated) == 1

    def _are_overlapping_periods(self, joined: Timeline, apart: Timeline, paths: list[str]) -> bool:
        """Returns whether each file repeats the end of the one before, with few corrections."""
        file = self.rows.file_column
        content = hash_rows(self.table.select([n for n in self.table.columns if n != file]))
        repeated = len(content) - len(np.unique(content))
        begin_apart = len(np.unique(apart.times[apart.starts])) >= len(paths)
        return begin_apart and repeated > 0 and repeated >= 0.9 * (joined.ties - apart.ties)

    def _separates_further(self, key: list[str], name: str) -> bool:
        """Returns whether a column divides the sequences further, though few rows share a time."""
        if not self._is_plausible(name):
            return False
        if self.rows.distinct[name] == 1:
            return True
        before, after = self._timeline(key), self._timeline([*key, name])
        added = len(after.starts) - len(before.starts)
        if not added or len(after.starts) > len(after.times) / 2:
            return False
        if before.ties and not after.ties and after.usual_steps > before.usual_steps:
            return True
        take_turns = before.changes(self.table, name).sum() > added
        if take_turns and after.evenness >= 0.9 and after.usual_step > 1.5 * before.usual_step:
            # Hours of the day and days of the week take turns too, in any language.
            if after.usual_step in (DAY, 7 * DAY) and not self._is_named(name):
                raise self._doubt(key, [name])
            return True
        if take_turns and before.evenness >= _EVEN:
            return False  # It is a state that comes and goes within a regular series.
        if self._is_named(name):
            return True
        raise self._doubt(key, [name])

    def _check_ties(self, key: list[str]) -> None:
        timeline = self._timeline(key)
        # Rows that are each a series are never combined, so no advice here may offer that.
        if timeline.tie_share <= _FEW_TIES or self.rows.has_steps_in_headers(self.time):
            return
        others = [name for name in self.candidates if name not in key and self._is_plausible(name)]
        if helpful := [n for n in others if self._timeline([*key, n]).ties < timeline.ties]:
            raise self._doubt(key, helpful)
        rows_at_a_time = np.diff(np.flatnonzero(np.r_[True, np.diff(timeline.times) != 0, True]))
        is_stacked = (rows_at_a_time == np.median(rows_at_a_time)).mean() >= 0.8
        if np.median(rows_at_a_time) > 1 and is_stacked:
            raise DataError(
                f"{timeline.ties:,} rows share a value of {self.time!r} with a different row, and "
                "no column tells them apart. If columns name the series, pass each as --key; if "
                f"one holds the rest of the time, pass {flag('--time', self.time + ',COLUMN')}. "
                f"Only if they are readings of one series, pass {key_flags(key)} "
                f"{time_flags(self.rows, self.time)} to combine them."
            )

    def _doubt(self, key: list[str], columns: list[str]) -> DataError:
        return DataError(
            f"the rows do not show whether {listed(columns, 5)} names separate series. "
            f"If it does, pass {key_flags([*key, columns[0]])}. Only if it describes the rows of "
            f"one series, pass {key_flags(key)}."
        )
