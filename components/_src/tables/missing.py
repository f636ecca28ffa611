"""Recognises missing values, and fills them or drops their rows.

A word such as `None` is a missing value among numbers, times and booleans, but an ordinary value in
a column of text. So the cells that are cleaned are also kept as they were written, until the
column's type is known.
"""

import dataclasses
import decimal
import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_sequences._src.columnar.columns import Column, Table
from tfx_sequences._src.errors import prefixed
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.tables.cells import Cells, TextBytes, emptied, with_signs

_ANY_CASE = ("n/a", "n.a.", "#n/a", "#na", "<na>", "null", "(null)", "none", "nil", "missing")
MISSING = (
    *("", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "?", ".", r"\N", "NaT"),
    *("NA", "na", "NaN", "nan", "NAN", "-NaN", "-nan", "#VALUE!", "#DIV/0!", "#NUM!", "#REF!"),
    *(spell(word) for word in _ANY_CASE for spell in (str.lower, str.upper, str.title)),
)
# This matches no code such as 007, and no number whose comma may group thousands.
_NUMBER = r"^[-+]?((0|[1-9]\d*)(\.\d*|,\d\d?|,\d{4,})?|\.\d+)([eE][-+]?\d{1,3})?$"


def without_missing(column: Column, spellings: Sequence[str] | None) -> Column:
    """Empties the rows whose only value is empty, or is one of `spellings`."""
    if column.values.type != pa.string() or not len(column.values):
        return column
    if not spellings:
        return without_values(column, TextBytes(column.values).are_empty())
    missing = pc.is_in(column.values, pa.array(["", *spellings]))
    if numbers := {_number(word) for word in spellings if re.match(_NUMBER, word)}:
        missing = pc.or_(missing, pc.is_in(column.values, _spellings_of(numbers, column.values)))
    return without_values(column, missing.to_numpy(zero_copy_only=False))


def without_values(column: Column, chosen: np.ndarray) -> Column:
    """Empties the rows whose only value is `chosen`. A list keeps all its values."""
    if not chosen.any():
        return column
    if column.width == 1:
        return Column(column.values.filter(pa.array(~chosen)), column.rows, (~chosen).astype(int))
    return emptied(column, (column.count_in_rows(chosen) > 0) & (column.lengths == 1))


def _number(text: str) -> decimal.Decimal:
    return decimal.Decimal(text.replace(",", "."))


def _spellings_of(numbers: set[decimal.Decimal], values: pa.Array) -> pa.Array:
    """Returns the texts in `values` that equal any of `numbers`, such as -999.0 for -999."""
    written = values.unique()
    signed = with_signs(pc.replace_substring(written, "\N{MINUS SIGN}", "-"))
    is_number = pc.match_substring_regex(signed, _NUMBER)
    written, signed = written.filter(is_number), signed.filter(is_number)
    floats = pc.replace_substring(pc.utf8_ltrim(signed, "+"), ",", ".").cast(pa.float64())
    near = np.flatnonzero(np.isin(floats.to_numpy(), [float(number) for number in numbers]))
    equal = [at for at in near if _number(signed[at].as_py()) in numbers]
    return written.take(np.array(equal, np.int64))


class OriginalCells(NamedTuple):
    """The rows of a column that `cleaned_values` changed, and the text that each had."""

    rows: np.ndarray
    texts: pa.Array

    def restored(self, bare: Column) -> Column:
        lengths = np.concatenate([bare.lengths, np.ones(len(self.rows), np.int64)])
        both = Column(pa.concat_arrays([bare.values, self.texts]), len(lengths), lengths)
        source = np.arange(bare.rows)
        source[self.rows] = np.arange(bare.rows, both.rows)
        return both.take(source)


def missing_words(options: TableOptions) -> tuple[str, ...]:
    usual = MISSING if options.missing_values is None else options.missing_values
    return (*usual, *options.also_missing)


def cleaned_values(column: Column, options: TableOptions) -> tuple[Column, OriginalCells | None]:
    """Removes missing-value words and `number_marks`. Also returns the cells that changed."""
    texts = column.values
    if texts.type != pa.string() or not len(texts):
        return column, None
    words = missing_words(options)
    # `missing_values` are gone already, and no usual word ends in a digit.
    is_usual = not (options.also_missing or options.number_marks)
    if is_usual and (options.missing_values is not None or TextBytes(texts).all_end_in_digits()):
        return column, None
    bare = _without_marks(texts, options.number_marks) if options.number_marks else texts
    changed = missing = pc.is_in(bare, _as_array(words)).to_numpy(zero_copy_only=False)
    if options.number_marks:
        changed = missing | pc.not_equal(bare, texts).to_numpy(zero_copy_only=False)
    places = rows = np.flatnonzero(changed)
    if column.width != 1 and len(places):
        rows = np.repeat(np.arange(column.rows), column.lengths)[places]
        alone = column.lengths[rows] == 1
        places, rows = places[alone], rows[alone]
    if not len(places):
        return column, None
    unmarked = Column(bare, column.rows, column.width or column.lengths)
    return without_values(unmarked, missing), OriginalCells(rows, texts.take(places))


@functools.lru_cache(maxsize=16)
def _as_array(words: tuple[str, ...]) -> pa.Array:
    return pa.array(words, pa.string())


def _without_marks(texts: pa.Array, marks: tuple[str, ...]) -> pa.Array:
    """Removes marks around numbers. Signs and brackets stay, and so does the `:` of `: p`."""
    blanks = r"[\s\x{a0}\x{202f}]*"
    mark = "|".join(re.sub(r"[!-/:-@[-`{-~]", r"\\\g<0>", mark) for mark in marks)
    sign, number = "[-+(\N{MINUS SIGN}]?", r"[\d.,](?:.*?\d)??|:"
    return pc.replace_substring_regex(
        texts,
        rf"^({sign})(?:(?:{mark}){blanks})?({sign}(?:{number}))(?:{blanks}(?:{mark}))*(\)?)$",
        r"\1\2\3",
    )


def fill_or_drop_missing(cells: Cells, options: TableOptions) -> Cells:
    """Applies `fill_missing` and `drop_if_missing`. `NA` counts only under a declared type."""
    if not len(cells.lines):
        return cells
    cells = dataclasses.replace(cells, columns=dict(cells.columns))
    for name, kind in options.declared_types.items():
        if kind != "text" and name in cells.columns:
            cells.columns[name], _ = cleaned_values(cells.columns[name], options)
    with prefixed(f"{cells.path}: fill_missing"):
        for name, text in options.fill_missing.items():
            cells.columns[name] = fill_empty_rows(cells.required(name), text)
    keep = np.ones(len(cells.lines), bool)
    with prefixed(f"{cells.path}: drop_if_missing"):
        for name in options.drop_if_missing:
            keep &= cells.required(name).lengths > 0
    if keep.all():
        return cells
    rows = np.flatnonzero(keep)
    return dataclasses.replace(
        cells,
        lines=cells.lines[rows],
        columns=dict(Table(len(keep), cells.columns).take(rows).columns),
        skipped={**cells.skipped, "rows_missing_a_value": len(keep) - len(rows)},
    )


def fill_empty_rows(column: Column, text: str) -> Column:
    lengths = np.maximum(column.lengths, 1)
    own = np.repeat(column.lengths > 0, lengths)
    places = pa.array(np.cumsum(own) - 1, mask=~own)
    values = column.values if len(column.values) else pa.array([], pa.string())
    return Column(values.take(places).fill_null(text), column.rows, lengths)
