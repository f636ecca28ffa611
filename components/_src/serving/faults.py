"""Faults in the rows of single sequences, which become a status and spoil no other sequence."""

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from tfx_sequences._src.columnar.classes import single_values
from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.columnar.hashing import hash_rows
from tfx_sequences._src.errors import DataError, quoted, text
from tfx_sequences._src.sequences.blanks import has_any
from tfx_sequences._src.serving.predictions import OK
from tfx_sequences._src.serving.reading import UNREADABLE
from tfx_sequences._src.time.times import ISO_8601


def unreadable(table: Table) -> np.ndarray:
    """A status for each row, which names a cell that did not fit its column's type."""
    status = np.full(table.rows, OK, object)
    column = table[UNREADABLE]
    status[column.lengths > 0] = [f"unreadable value: {text(cell)}" for cell in column.numpy()]
    return status


class Faults:
    """The first fault in each sequence's rows.

    Args:
        keys: the features that tell sequences apart.
    """

    def __init__(self, keys: Sequence[str]) -> None:
        self._keys = keys
        self._by_hash: dict[int, str] = {}

    def __bool__(self) -> bool:
        return bool(self._by_hash)

    def note_unreadable(self, table: Table) -> None:
        if UNREADABLE in table.columns:
            self._note(table, unreadable(table))

    def without_placeless(self, table: Table, names: Sequence[str], time: str | None) -> Table:
        """Notes and leaves out the rows that lack one of these keys and order values.

        A row without any other value is no fault, as a spreadsheet's last lines are none.

        Args:
            time: the one among them that holds times as text which nothing has read yet, if any.
        """
        status = None
        for name in (name for name in names if name in table.columns):
            column, lacking = single_values(name, table[name])
            wrong = lacking
            if name == time and column.kind == "text":
                is_time = pc.match_substring_regex(column.values, ISO_8601)
                wrong = ~is_time.to_numpy(zero_copy_only=False)
            if wrong.any():
                status = np.full(table.rows, OK, object) if status is None else status
                cells = column.numpy()[wrong]
                status[wrong] = [f"unreadable value: {quoted(c)} in {name!r}" for c in cells]
                status[lacking] = f"a row has no value for {name!r}"
        if status is None:
            return table
        others = table.features.keys() - set(names)
        is_blank = ~has_any(table, others) & bool(others) & (status == OK).any()
        self._note(table, np.where(is_blank, OK, status))
        if (status != OK).all():
            raise DataError(
                f"no row has a place in a sequence: {next(iter(self._by_hash.values()))}."
            )
        return table.take(np.flatnonzero(status == OK))

    def of(self, keys: Table) -> np.ndarray:
        """A status for each row of keys."""
        return np.array([self._by_hash.get(each, OK) for each in hash_rows(keys).tolist()], object)

    def check_shown(self, keys: Table) -> None:
        """Raises a fault that no line has, as when a filter changes the keys."""
        shown = set(hash_rows(keys).tolist())
        for key, status in self._by_hash.items():
            if key not in shown:
                raise DataError(f"{status}. Mend it, or leave the row out.")

    def _note(self, table: Table, status: np.ndarray) -> None:
        rows = np.flatnonzero(status != OK)
        hashes = hash_rows(table.select(self._keys).take(rows))
        for key, fault in zip(hashes.tolist(), status[rows], strict=True):
            self._by_hash.setdefault(key, fault)
