"""Chooses one type for each column, from the evidence of all files."""

import collections
import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from tfx_sequences._src.errors import DataError, listed, unknown
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.tables.cells import Place
from tfx_sequences._src.tables.inference import epochs
from tfx_sequences._src.tables.inference.forms import (
    BOOLEANS,
    NUMBERS,
    Evidence,
    decimal_marks_in,
    merge_evidence,
)
from tfx_sequences._src.time.times import are_intervals

_TIME_NAME = re.compile(r"(?i)time|date|epoch|stamp|(^|_)(t|ts|at)$")
STORED_AS_TEXT = "stored_as_text"  # A file has stored words such as `NA` with a text type.
EITHER_ORDER = "could have the day or the month first"
CHOOSE_ORDER = "Pass day_first=True or day_first=False."
_NOT_VALUES = {"text", "digits"}


class ColumnReading(NamedTuple):
    """Says how to convert a column's cells.

    Attributes:
        marks: The decimal mark for each style of file whose cells depend on it. An empty mark means
            that nothing settles it, so those cells cannot be read.
        day_first: None if no date shows the order.
        text_because: The cell that turned a column with numbers or times into text.
        intervals: Whether `08:00-09:00` is an interval, rather than a time with an offset. None if
            no cell is like that.
        time_format: A format for `strptime`.
        is_recent: Whether all its epoch times are recent, so that another unit would be noticed.
    """

    type: str
    marks: Mapping[str, str] = {}
    day_first: bool | None = None
    text_because: Place | None = None
    intervals: bool | None = None
    time_format: str | None = None
    is_recent: bool = False

    def mark(self, style: str) -> str:
        return self.marks.get(style, ".")


class Observation(NamedTuple):
    """The evidence of one column in some rows of one style."""

    name: str
    style: str
    evidence: Evidence


def merge_observations(observations: Iterable[Observation]) -> list[Observation]:
    """Returns one observation for each column and style, with the earliest cell of each form."""
    seen = collections.defaultdict(list)
    for name, style, evidence in observations:
        seen[name, style].append(evidence)
    return [Observation(*key, merge_evidence(shown)) for key, shown in seen.items()]


def infer_readings(
    observations: Iterable[Observation], options: TableOptions
) -> dict[str, ColumnReading]:
    """Returns each column's reading, or raises a `DataError` if the cells are ambiguous."""
    seen: dict[str, dict[str, Evidence]] = collections.defaultdict(dict)
    for name, style, evidence in merge_observations(observations):
        # Such text is more likely a list or an address than a number with a decimal comma.
        foreign = {"jsonl": ("decimal,", "either,", "grouped,"), ",": ("grouped,",)}.get(style, ())
        if not (options.decimal and style == ","):
            renamed = ({"text" if f in foreign else f: place} for f, place in evidence.items())
            evidence = merge_evidence(renamed)
        seen[name][style] = evidence
    declared = options.declared_types
    _check_names(seen, options)
    if options.file_name_feature in seen:
        raise DataError(
            f"file_name_feature={options.file_name_feature!r} is a column's name already."
        )

    merged = {name: merge_evidence(styles.values()) for name, styles in seen.items()}
    families = {name: declared.get(name) or _family(merged[name]) for name in seen}
    numeric = {name: seen[name] for name in seen if families[name] not in ("text", "bool", "time")}
    numbers_by_style = {
        style: merge_evidence(styles.get(style, {}) for styles in numeric.values())
        for style in {style for styles in numeric.values() for style in styles}
    }
    dated = merge_evidence(merged[name] for name in seen if families[name] == "time")
    readings = {}
    for name, family in families.items():
        evidence = merged[name]
        if name in numeric:
            marks = {
                style: mark
                for style, own in seen[name].items()
                if (mark := decimal_mark(own, numbers_by_style[style], style, options))
            }
            may_be_epochs = _TIME_NAME.search(name) and epochs.NO_EPOCH not in evidence
            if family in epochs.UNITS or (family == "number" and may_be_epochs):
                _check_one_unit(evidence)
            found = _number_type(name, seen[name], marks) if family == "number" else family
            is_recent = epochs.only_unit(evidence) == found
            readings[name] = ColumnReading(found, marks, is_recent=is_recent)
        elif family == "time":
            readings[name] = time_reading(name, evidence, dated, options)
        else:
            mixed = evidence.keys() & {*NUMBERS, "time"} and name not in declared
            because = evidence.get("text") if mixed else None
            readings[name] = ColumnReading(family, text_because=because)
    return readings


def _check_names(columns: Collection[str], options: TableOptions) -> None:
    for name, parts in options.time_columns.items():
        if columns and name not in columns:
            raise DataError(f"time_columns: no row has all of {listed(parts)}.")
    for name in options.declared_types:
        if name not in columns and name not in options.time_columns:
            option = "column_types" if name in options.column_types else "time_formats"
            raise DataError(f"{option}: " + unknown("column", name, columns))


def time_reading(
    name: str, own: Evidence, others: Evidence, options: TableOptions
) -> ColumnReading:
    # A format under the name of a part is that part's, and has been applied.
    if name in options.time_formats and name not in options.time_columns.get(name, ()):
        return ColumnReading("time", time_format=options.time_formats[name])
    intervals = are_intervals(own) if any("interval" in trait for trait in own) else None
    return ColumnReading("time", day_first=_day_first(own, others, options), intervals=intervals)


def _family(evidence: Evidence) -> str:
    families = {
        "number": evidence.keys() & NUMBERS,
        "bool": evidence.keys() & BOOLEANS,
        "time": evidence.keys() & {"time"},
        "text": evidence.keys() & _NOT_VALUES,
    }
    found = [family for family, forms in families.items() if forms]
    if found == ["bool"] and families["bool"] in ({"yes"}, {"no"}):
        return "text"  # "F" alone is as likely a unit or a sex.
    if not found:
        return "text" if STORED_AS_TEXT in evidence else "number"
    return "text" if len(found) > 1 else found[0]


def decimal_mark(own: Evidence, others: Evidence, style: str, options: TableOptions) -> str | None:
    """Returns a column's decimal mark. It is None if no cell shows it, and no cell needs it."""
    shown = decimal_marks_in(own)
    if style in ("parquet", "jsonl"):
        return None
    if options.decimal:
        for mark in shown.keys() - {options.decimal}:
            raise shown[mark].error(
                f"is not a number with decimal={options.decimal!r}.", decimal=[mark]
            )
        return options.decimal
    if len(shown) > 1:
        raise _contradiction(shown[","], f"has a decimal comma, but {shown['.']} has a point")
    elsewhere = {form[-1] for form in others if form.startswith("decimal")}
    # Where commas divide the cells, a point is a decimal point, unless something says otherwise.
    if style == "," and "either." in own and "either," not in own and not shown:
        elsewhere.add(".")
    if len(settled := shown.keys() or elsewhere) == 1:
        return next(iter(settled))
    if unsure := own.get("either,") or own.get("either."):
        raise unsure.error(
            'could be a fraction or a number of thousands. Pass decimal="." or decimal=",".',
            decimal=[".", ","],
        )
    return None


def _contradiction(place: Place, problem: str) -> DataError:
    advice = f'Correct one, or pass column_types={{{place.column!r}: "text"}}.'
    return place.error(f"{problem}. {advice}", column_types=["text"])


def _check_one_unit(evidence: Evidence) -> None:
    units = sorted(epochs.UNITS.keys() & evidence.keys(), key=lambda unit: evidence[unit].order)
    if len(units) > 1 and epochs.BETWEEN_UNITS not in evidence:
        first, second = (evidence[unit] for unit in units[:2])
        raise second.error(
            f"is a time in {epochs.UNITS[units[1]].name}, but {first} is in "
            f"{epochs.UNITS[units[0]].name}. Write all in one unit, or pass "
            f'column_types={{{first.column!r}: "int"}} if they are not times.',
            column_types=["int"],
        )


def _number_type(name: str, styles: Mapping[str, Evidence], marks: Mapping[str, str]) -> str:
    evidence = merge_evidence(styles.values())
    fractional = {"power", "decimal.", "decimal,"} & evidence.keys() or any(
        f"either{marks.get(style, '.')}" in own for style, own in styles.items()
    )
    if not fractional:
        return "int" if evidence else "float"
    if "rounded" not in evidence:
        return "float"
    if "fraction" not in evidence:
        return "int"
    epoch = epochs.only_unit(evidence)
    if epoch and _TIME_NAME.search(name):
        return epoch
    if epoch:
        raise evidence["rounded"].error(
            f"looks like a time, which float32 would round. Pass column_types={{{name!r}: "
            f'"{epoch}"}} if it is one, or "float" if rounding is fine.',
            column_types=[epoch, "float"],
        )
    if "rounded_integer" in evidence:
        raise evidence["rounded_integer"].error(
            f"would be rounded, since {evidence['fraction'].value!r} makes the column float32. "
            f'Pass column_types={{{name!r}: "float"}} if that is fine, or "text".',
            column_types=["float", "text"],
        )
    return "float"


def _day_first(own: Evidence, others: Evidence, options: TableOptions) -> bool | None:
    if options.day_first is not None:
        return options.day_first
    if "year_first" in own:
        raise own["year_first"].error(
            "seems to have the year first, in two digits. Pass its format in time_formats, "
            'such as "%y-%m-%d", or day_first=True if that is the day.',
            time_formats=[],
            day_first=[True],
        )
    if "day_first" in own and "month_first" in own:
        problem = f"has the month first, but {own['day_first']} has the day first"
        raise _contradiction(own["month_first"], problem)
    for evidence in (own, others if "either_order" in own else {}):
        if ("day_first" in evidence) != ("month_first" in evidence):
            return "day_first" in evidence
    if "either_order" in own:
        raise own["either_order"].error(f"{EITHER_ORDER}. {CHOOSE_ORDER}", day_first=[True, False])
    return True if "dotted" in own else None
