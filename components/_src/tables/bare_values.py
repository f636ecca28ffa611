"""Numbers, times and booleans without the words for no value, and without marks beside them.

In a column of text, `None` and `5 p` are values like any other. So until a column's type is known,
the cells that were changed are kept as they were written.
"""

import functools
import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_sequences._src.columnar.columns import Column
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.tables.cells import MISSING, without_values
from tfx_sequences._src.tables.text_bytes import TextBytes


class Written(NamedTuple):
    """Some rows of a column, and the one text that each had."""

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


def bare_values(column: Column, options: TableOptions) -> tuple[Column, Written | None]:
    """The column as it is unless it is text, and the cells that this has changed, if any."""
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
    return without_values(unmarked, missing), Written(rows, texts.take(places))


@functools.lru_cache(maxsize=16)
def _as_array(words: tuple[str, ...]) -> pa.Array:
    return pa.array(words, pa.string())


def _without_marks(texts: pa.Array, marks: tuple[str, ...]) -> pa.Array:
    """A sign or a bracket stays, on either side of a mark. So does `:` of the cell `: p`."""
    blanks = r"[\s\x{a0}\x{202f}]*"
    mark = "|".join(re.sub(r"[!-/:-@[-`{-~]", r"\\\g<0>", mark) for mark in marks)
    sign, number = "[-+(\N{MINUS SIGN}]?", r"[\d.,](?:.*?\d)??|:"
    return pc.replace_substring_regex(
        texts,
        rf"^({sign})(?:(?:{mark}){blanks})?({sign}(?:{number}))(?:{blanks}(?:{mark}))*(\)?)$",
        r"\1\2\3",
    )
