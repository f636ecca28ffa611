"""Finds a line among a delimited file's rows that is another header, a title or a note.

As a row, it would make text of every column, and the rows below it might have other columns.
"""

from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_sequences._src.errors import DataError, listed
from tfx_sequences._src.tables import forms
from tfx_sequences._src.tables.cells import comment_mark
from tfx_sequences._src.tables.text_bytes import TextBytes

COLUMNS_LOOKED_AT = 30


class StrayHeaders:
    """For one file.

    Args:
        value_columns: the places of the columns that begin with numbers or times.
        missing: the words that stand for no value.
    """

    def __init__(
        self, header: Sequence[str], value_columns: Sequence[int], missing: Collection[str]
    ) -> None:
        self._header, self._value_columns = header[:COLUMNS_LOOKED_AT], value_columns
        self._names = {name.lower() for name in self._header if name}
        self._missing = {"", *missing}
        self._has_values = any(forms.is_value(self._header[at]) for at in value_columns)

    def check(self, path: str, arrays: Sequence[pa.Array], lines: np.ndarray) -> None:
        arrays = arrays[:COLUMNS_LOOKED_AT]
        if not len(rows := self._suspects(arrays)):
            return
        cells = list(zip(*(array.take(rows).to_pylist() for array in arrays), strict=True))
        for row in filter(self._is_stray, dict.fromkeys(cells)):
            at_row = int(rows[cells.index(row)])
            if self._continues_a_series(arrays, at_row):
                continue
            as_text = {self._header[at]: "text" for at in self._value_columns if row[at]}
            if_data = f" If it is data, pass column_types={as_text}." if as_text else ""
            mark = comment_mark(row[0])
            comment = f'comment="{mark}"' if mark else "its first word as comment"
            raise DataError(
                f"{path}, line {lines[at_row]} looks like a header, not like data: "
                f"{listed(row, 6)}. Save it and the rows below it as a file of their own. If it "
                f"is a note, pass {comment}.{'' if self._has_values else if_data}",
                value=row[0],
                remedies={"comment": [mark] if mark else [], "column_types": []},
            )

    def _suspects(self, arrays: Sequence[pa.Array]) -> np.ndarray:
        """Rules out nearly all rows of data, without a loop over them."""
        if len(arrays) < 2:
            return np.zeros(0, np.int64)
        if self._has_values or not self._value_columns:
            is_name = pc.is_in(pc.utf8_lower(arrays[0]), pa.array(self._names, pa.string()))
            return np.flatnonzero(is_name.to_numpy(zero_copy_only=False))
        rows = np.arange(len(arrays[0]))
        for at in self._value_columns:
            rows = rows[~TextBytes(arrays[at]).look_like_numbers()[rows]]
            if not len(rows):
                return rows
        missing = pa.array(self._missing)
        empty = [pc.is_in(arrays[at].take(rows), missing) for at in self._value_columns]
        return rows[~np.logical_and.reduce([e.to_numpy(zero_copy_only=False) for e in empty])]

    def _continues_a_series(self, arrays: Sequence[pa.Array], row: int) -> bool:
        """Whether it shares a text that is no column's name, such as a key, with the row above."""
        texts = [array for at, array in enumerate(arrays) if at not in self._value_columns]
        shared = {a[row].as_py().lower() for a in texts if row and a[row] == a[row - 1]}
        return bool(shared - self._names - {""})

    def _is_stray(self, row: Sequence[str]) -> bool:
        if self._has_values:  # Such as years, and the next header has other ones.
            return row[0].lower() == self._header[0].lower()
        names = self._names & {cell.lower() for cell in row}
        if len(names) > len(row) / 2:
            return True
        if any(cell[:1].isdigit() or forms.is_value(cell) for cell in row):
            return False
        words = {row[at] for at in self._value_columns} - self._missing
        is_title = row[0] in words and not any(row[1:])
        return len(words) > 1 or bool(words and names) or is_title
