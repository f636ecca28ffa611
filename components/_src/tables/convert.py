"""Cells as typed columns."""

from collections.abc import Callable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_sequences._src.options.resample import FALSE, TRUE
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.records.columns import TYPES, Column, Table, first_failure
from tfx_sequences._src.records.layout import is_whole
from tfx_sequences._src.records.times import format_times
from tfx_sequences._src.tables.cells import Cells
from tfx_sequences._src.tables.forms import plain_numbers
from tfx_sequences._src.tables.moments import read_moments
from tfx_sequences._src.tables.readings import Reading

_EXPECTED = {
    "int": "an integer within int64",
    "float": "a number within float32",
    "bool": "true or false",
    "epoch_s": "a number of seconds since 1970",
    "epoch_ms": "a number of milliseconds since 1970",
}


def convert(cells: Cells, readings: Mapping[str, Reading], options: TableOptions) -> Table:
    """All rows, but those that `ambiguous_times` drops."""
    table, keep = convert_all(cells, readings, options)
    return table if keep.all() else table.take(np.flatnonzero(keep))


def convert_all(
    cells: Cells, readings: Mapping[str, Reading], options: TableOptions
) -> tuple[Table, np.ndarray]:
    """All rows, and which of them `ambiguous_times` keeps."""
    rows = len(cells.lines)
    columns = dict.fromkeys(readings, Column.missing(rows))
    keep = np.ones(rows, bool)
    for name, column in cells.columns.items():
        if not len(column.values):
            continue
        if readings[name].type == "time":
            moments = read_moments(cells, name, readings[name], options)
            values = moments.texts.cast(TYPES["text"])
            keep[np.repeat(np.arange(rows), column.lengths)[moments.to_drop]] = False
        else:
            values = _converted(cells, name, readings[name])
        columns[name] = Column(values, rows, column.lengths)
    return Table(rows, columns), keep


def _converted(cells: Cells, name: str, reading: Reading) -> pa.Array:
    converter, values = _converter(reading, cells.style), cells.columns[name].values
    try:
        return converter(values)
    except pa.ArrowInvalid:
        place = cells.place(name, first_failure(converter, values, pa.ArrowInvalid))
    raise place.error(f"is not {_EXPECTED[reading.type]}.").advising(
        f'Mend it, list it in missing_values, or pass column_types={{{name!r}: "text"}}.',
        "The column had that type in training. Mend the value, leave it empty, or train again "
        "on such values.",
    )


def _converter(reading: Reading, style: str) -> Callable[[pa.Array], pa.Array]:
    def plain(values: pa.Array) -> pa.Array:
        return plain_numbers(values, reading.marks[style])

    def times(nanoseconds: np.ndarray) -> pa.Array:
        return format_times(nanoseconds).cast(TYPES["text"])

    return {
        "text": lambda values: values.cast(TYPES["text"]),
        "bool": _booleans,
        "int": lambda values: _integers(plain(values)),
        "float": lambda values: _floats(plain(values)),
        "epoch_s": lambda values: times(_scaled(plain(values), 9)),
        "epoch_ms": lambda values: times(_scaled(plain(values), 6)),
    }[reading.type]


def _require(conditions: np.ndarray) -> None:
    if not conditions.all():
        raise pa.ArrowInvalid("a value does not fit")


def _booleans(values: pa.Array) -> pa.Array:
    index = pc.index_in(pc.utf8_lower(values), pa.array([*TRUE, "1", *FALSE, "0"])).fill_null(-1)
    _require(index.to_numpy() >= 0)
    return pc.less_equal(index, len(TRUE)).cast(pa.int64())


def _integers(values: pa.Array) -> pa.Array:
    try:
        return values.cast(pa.int64())
    except pa.ArrowInvalid:  # Such as 12.0 or 1.7e9.
        values = pc.replace_substring_regex(values, r"\.0*$", "")
    powers = pc.match_substring_regex(values, "[eE]")
    floats = values.filter(powers).cast(pa.float64())
    _require(is_whole(floats.to_numpy()))
    exact = pc.if_else(powers, "0", values).cast(pa.int64())
    return pc.replace_with_mask(exact, powers, floats.cast(pa.int64(), safe=False))


def _floats(values: pa.Array) -> pa.Array:
    doubles = values.cast(pa.float64()).to_numpy()
    with np.errstate(over="ignore"):
        floats = doubles.astype(np.float32)
    _require(np.isinf(floats) == np.isinf(doubles))
    return pa.array(floats)


def _scaled(values: pa.Array, digits: int) -> np.ndarray:
    """Decimal numbers times 10^digits, without passing through a float."""
    parts = pc.extract_regex(values, r"^(?P<whole>-?\d+)\.?(?P<fraction>\d*)$")
    _require(parts.is_valid().to_numpy(zero_copy_only=False))
    whole, fraction = parts.flatten()
    fraction = pc.utf8_slice_codeunits(pc.utf8_rpad(fraction, digits, "0"), 0, digits)
    return pc.binary_join_element_wise(whole, fraction, "").cast(pa.int64()).to_numpy()
