"""Finds columns in which different cells, such as `1.1` and `1.10`, may have become one value.

Comparing all cells would need them all in one place. So each part of a table records the spellings
that it uses, and a column is suspect if two of those could write the same value.
"""

import collections
import itertools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from tfx_sequences._src.engine.counters import Counters
from tfx_sequences._src.options.resample import TRUE
from tfx_sequences._src.tables.cells import Cells, Place, matches
from tfx_sequences._src.tables.inference.forms import plain_numbers
from tfx_sequences._src.tables.inference.numerals import Numerals, first_places
from tfx_sequences._src.tables.inference.readings import ColumnReading

_SPELLING = "spelling"
_PROGRAMS_POWER = r"^-?\d(\.\d+)?[eE][-+]\d+$"
# Each of these spellings can write the same number as its counterpart.
_COUNTERPARTS = {"plus": "unsigned", "grouped": "ungrouped", "bare_point": "zero_point"}
# By float32's exponent: the finest power of ten whose multiples it tells apart, inverted.
_STEPS_IN_ONE = 10.0 ** np.floor(-np.log10(2.0) * (np.arange(256) - 150))


class _Spelling(NamedTuple):
    """A way of writing values. `detail` is a number of decimals, or a boolean's word."""

    name: str
    detail: int | str = 0


Spellings = dict[_Spelling, Place]


def spellings(cells: Cells, name: str, reading: ColumnReading) -> Spellings:
    """Returns the first cell of each spelling in a column."""
    values = cells.columns[name].values
    if not len(values) or reading.type not in ("bool", "int", "float"):
        return {}
    if reading.type == "bool":
        words = values.unique().to_pylist()
        return {_Spelling("word", w): cells.place(name, pc.index(values, w).as_py()) for w in words}
    mark = reading.mark(cells.style)
    return number_spellings(cells, name, Numerals(plain_numbers(values, mark)), mark)


def number_spellings(cells: Cells, name: str, numerals: Numerals, mark: str = ".") -> Spellings:
    """Does what `spellings` does, for a column of numbers that is already parsed."""
    ways = _number_ways(numerals)
    if (values := cells.columns[name].values) is not numerals.texts:
        plus, grouped = matches(values, r"^\+"), matches(values, rf"\d[^\d{mark}eE)-]\d")
        ways[_Spelling("plus")], ways[_Spelling("grouped")] = plus, grouped
        ways[_Spelling("unsigned")] &= ~plus
        ways[_Spelling("ungrouped")] &= ~grouped
    return {way: cells.place(name, index) for way, index in first_places(ways).items()}


def spelling_counters(
    columns: Mapping[str, Spellings], readings: Mapping[str, ColumnReading]
) -> Counters:
    """Records the spellings of some columns in counters, from which `notes` reads them."""
    minima = {
        (_SPELLING, name, way): (place.order, place)
        for name, found in columns.items()
        for way, place in found.items()
        if way.name != "too_fine" or readings[name].type == "float"
    }
    return Counters(minima=minima)


def _number_ways(numerals: Numerals) -> dict[_Spelling, np.ndarray]:
    first, decimals, power = numerals.first, numerals.decimals, numerals.has_letters
    digits = numerals.whole_digits + decimals
    zero = first == ord("0")
    odd = numerals.leading_zeros() | (zero & numerals.negative & (digits == 1))
    odd |= numerals.last == ord(".")
    if len(places := np.flatnonzero(power)):
        powers = numerals.texts.take(places)
        odd[places] |= matches(powers, r"[\d.][eE]") & ~matches(powers, _PROGRAMS_POWER)
    ways = {
        _Spelling("odd"): odd,
        _Spelling("unsigned"): ~numerals.negative,
        _Spelling("ungrouped"): numerals.whole_digits > 3,
        _Spelling("bare_point"): first == ord("."),
        _Spelling("zero_point"): zero & numerals.has_point & (numerals.whole_digits == 1),
    }
    if len(places) < len(power):
        fewest = int((decimals[~power] if len(places) else decimals).min())
        ways[_Spelling("decimals", fewest)] = ~power & (decimals == fewest)
    if (padded := ~power & (decimals > 0) & (numerals.last == ord("0"))).any():
        most = int((decimals * padded).max())
        ways[_Spelling("padded", most)] = padded & (decimals == most)
    if (long := digits > 6).any():  # Float32 tells apart all numbers of up to six digits.
        ways[_Spelling("too_fine")] = long & _too_fine(numerals.doubles)
    return ways


def _too_fine(numbers: np.ndarray) -> np.ndarray:
    """Returns which numbers lose digits in float32, beyond the noise in 0.30000000000000004."""
    with np.errstate(invalid="ignore", over="ignore"):
        floats = numbers.astype(np.float32)
        steps = numbers * _STEPS_IN_ONE.take((floats.view(np.uint32) >> 23) & 255)
        return (floats != numbers) & (np.abs(steps - np.rint(steps)) > 1e-7)


def notes(counters: Counters) -> dict[str, str]:
    """Returns a sentence for each suspect column, which names a cell and its place."""
    columns: dict[str, Spellings] = collections.defaultdict(dict)
    for path in sorted(path for path in counters.minima if path[0] == _SPELLING):
        columns[path[1]][path[2]] = counters.minima[path][-1]
    return {name: note for name, ways in columns.items() if (note := _note(ways))}


def _note(ways: Spellings) -> str | None:
    words = [place for way, place in ways.items() if way.name == "word"]
    for one, other in itertools.combinations(words, 2):
        if (one.value.lower() in TRUE) == (other.value.lower() in TRUE):
            return f"{one} and {other.value!r} are read as the same boolean"
    if place := ways.get(_Spelling("too_fine")):
        return f"{place} has more digits than float32 tells apart"
    paired = [name for name, other in _COUNTERPARTS.items() if _Spelling(other) in ways]
    suspects = [_Spelling(name) for name in ("odd", *paired)]
    padded = max((way for way in ways if way.name == "padded"), default=None)
    decimals = [int(way.detail) for way in ways if way.name == "decimals"]
    if padded and min(decimals) < int(padded.detail):
        suspects.append(padded)
    if place := next((ways[way] for way in suspects if way in ways), None):
        return f"{place} is read as a number, which other cells may spell differently"
    return None
