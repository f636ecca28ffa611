"""Stores a pack as tf.Examples, each with a stretch of rows and the windows that end in it.

docs/reference/formats.md lists their features. Text is stored joined, with the size of each value,
since a list of texts takes far longer to parse, and to hold, than all the numbers beside it.
"""

import dataclasses

import numpy as np
import pyarrow as pa

from tfx_sequences._src.columnar.buffer import Records, from_offsets, offsets_and_data
from tfx_sequences._src.columnar.columns import TYPES, Column, Table, places_within
from tfx_sequences._src.columnar.decoding import decode
from tfx_sequences._src.columnar.encoding import encode_to_arrow
from tfx_sequences._src.errors import DataError
from tfx_sequences._src.packed.layout import Form, Layout
from tfx_sequences._src.packed.pack import Pack

ROW_COUNT, LAST, REAL_ROWS, COPIES = "row_count", "last", "real_rows", "copies"
# The prefixes of a series, of a feature of each window, and of what describes either of those.
SERIES, PER_WINDOW, COUNTS, SIZES = "rows/", "windows/", "counts/", "sizes/"
NOT_PACKED = "a record among the packed windows is not packed. Read plain and packed files apart."
_DAMAGED = "its packed windows do not fit their rows, so it has been changed. Write them anew."

# Each record repeats the rows that its first windows share with the record before. Longer records
# repeat fewer, but a reader can then hold fewer records, from fewer sequences, at once.
_SPANS_IN_A_RECORD, _FEWEST_ROWS, _MOST_BYTES = 4, 1024, 4 << 20


def in_stretches(pack: Pack) -> Pack:
    """Divides the windows, which must be in the order of their rows, among records."""
    span = pack.layout.shape.span
    row_bytes = pack.rows.nbytes / pack.rows.rows + pack.per_window.nbytes / len(pack)
    affordable = max(int(_MOST_BYTES / row_bytes), span)
    rows = min(max(_SPANS_IN_A_RECORD * span, _FEWEST_ROWS), affordable)
    _, added = _rows_added(dataclasses.replace(pack, record=np.zeros(len(pack), np.int64)))
    return dataclasses.replace(pack, record=(np.cumsum(added) - added[0]) // rows)


def _ends(pack: Pack) -> np.ndarray:
    return pack.last + (pack.layout.shape.ahead if pack.layout.future else 0)


def _rows_added(pack: Pack) -> tuple[np.ndarray, np.ndarray]:
    """Returns the last row that each window needs, and how many rows it adds to its record."""
    end = _ends(pack)
    start = np.minimum.accumulate(pack.first[::-1])[::-1]
    held = np.where(np.diff(pack.record, prepend=-1) == 0, np.roll(end, 1), -1)
    return end, end - np.maximum(held, start - 1)


def to_records(pack: Pack) -> pa.Array:
    """Encodes a pack that has at least one window. Rows that no window covers are left out."""
    end, added = _rows_added(pack)
    firsts, windows = pack.by_record()
    row_counts = np.add.reduceat(added, firsts)
    covered = np.repeat(end - added + 1, added) + places_within(added)
    rows = np.insert(covered, np.cumsum(row_counts), pack.rows.rows - 1)  # Each ends in a blank.
    ends = np.cumsum(added) - 1 - np.repeat(np.cumsum(row_counts) - row_counts, windows)

    arrays = {LAST: ends - (end - pack.last), REAL_ROWS: pack.real_rows, COPIES: pack.copies}
    columns = {name: Column.of(array, len(firsts), windows) for name, array in arrays.items()}
    columns[ROW_COUNT] = Column.of(row_counts + 1)
    for name, form in pack.layout.series.items():
        columns |= _stored(SERIES + name, form, pack.rows[name].take(rows), row_counts + 1)
    for name, form in pack.layout.per_window.items():
        columns |= _stored(PER_WINDOW + name, form, pack.per_window[name], windows)
    return encode_to_arrow(Table(len(firsts), columns))


def _stored(name: str, form: Form, column: Column, counts: np.ndarray) -> dict[str, Column]:
    """Returns the features that hold a column, given how many of its rows each record has."""
    bounds = column.offsets[np.append(0, np.cumsum(counts))]
    features = {name: Column(column.values, len(counts), np.diff(bounds))}
    if form.width is None:
        features[COUNTS + name] = Column.of(np.array(column.lengths), len(counts), counts)
    if form.type == "text":
        offsets, data = offsets_and_data(column.values)
        features[name] = Column.of(from_offsets(offsets[bounds], data))
        features[SIZES + name] = Column.of(np.diff(offsets), len(counts), np.diff(bounds))
    return features


def from_records(layout: Layout, records: Records) -> Pack:
    """Decodes one or more records of a file with this layout."""
    stored = decode(records)
    row_counts, windows = _integers(stored, ROW_COUNT), stored[LAST].lengths
    if len(row_counts) != stored.rows:
        raise DataError(NOT_PACKED)
    rows, count = int(row_counts.sum()), int(windows.sum())
    series = {n: _restored(stored, SERIES + n, form, rows) for n, form in layout.series.items()}
    per_window = {
        name: _restored(stored, PER_WINDOW + name, form, count)
        for name, form in layout.per_window.items()
    }
    pack = Pack(
        layout,
        Table(rows, series),
        Table(count, per_window),
        last=_integers(stored, LAST) + np.repeat(np.cumsum(row_counts) - row_counts, windows),
        real_rows=_integers(stored, REAL_ROWS),
        copies=_integers(stored, COPIES),
        record=np.repeat(np.arange(stored.rows), windows),
    )
    if len(pack.real_rows) != count or len(pack.copies) != count:
        raise DataError(_DAMAGED)
    stops = np.cumsum(row_counts)[pack.record]
    if ((pack.first < stops - row_counts[pack.record]) | (_ends(pack) >= stops - 1)).any():
        raise DataError(_DAMAGED)
    return pack


def _integers(stored: Table, name: str) -> np.ndarray:
    return stored[name].values.cast(TYPES["int"]).to_numpy()


def _restored(stored: Table, name: str, form: Form, rows: int) -> Column:
    values = stored[name].values
    if form.type == "text":
        offsets, data = offsets_and_data(values)
        sizes = _integers(stored, SIZES + name)
        values = from_offsets(offsets[0] + np.append(0, np.cumsum(sizes)), data)
    elif form.type:
        values = values.cast(TYPES[form.type])  # Without any values, they have no type.
    counts = form.width or _integers(stored, COUNTS + name)
    if len(values) != np.sum(counts) * (rows if form.width else 1):
        raise DataError(_DAMAGED)
    return Column(values, rows, counts)
