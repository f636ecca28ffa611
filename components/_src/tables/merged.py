"""Finds columns in which different cells may have become one number or boolean.

Comparing all cells would need all of them in one place. So each part of a table notes its ways of
spelling, and a column is suspect if two of them could write the same value.
"""

import collections
import itertools
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_sequences._src.engine.tally import Tally
from tfx_sequences._src.options.resample import TRUE
from tfx_sequences._src.tables.cells import Cells, Place
from tfx_sequences._src.tables.forms import plain_numbers
from tfx_sequences._src.tables.readings import Reading

_SPELLING = "spelling"
_PROGRAMS_POWER = r"^-?\d(\.\d+)?[eE][-+]\d+$"
# Ways of spelling that can write the same number as their counterparts.
_COUNTERPARTS = {"plus": "unsigned", "grouped": "ungrouped", "bare_point": "zero_point"}
# By float32's exponent: the finest power of ten whose multiples it tells apart, inverted.
_STEPS_IN_ONE = 10.0 ** np.floor(-np.log10(2.0) * (np.arange(256) - 150))


class _Way(NamedTuple):
    """A way of spelling. `detail` is a number of decimals, or a boolean's word."""

    name: str
    detail: int | str = 0


def spellings(cells: Cells, name: str, reading: Reading) -> Tally:
    """The first cell for each way in which a column is spelt."""
    values = cells.columns[name].values
    if not len(values) or reading.type not in ("bool", "int", "float"):
        return Tally()
    if reading.type == "bool":
        words = values.unique().to_pylist()
        found = {_Way("word", word): pc.index(values, word).as_py() for word in words}
    else:
        found = _number_ways(values, reading, reading.marks[cells.style])
    tally = Tally()
    for way, index in found.items():
        place = cells.place(name, index)
        # By length first, so that line 9 comes before line 10.
        tally.minima[_SPELLING, name, way] = (place.path, len(place.line), place)
    return tally


def _number_ways(values: pa.Array, reading: Reading, mark: str) -> dict[_Way, int]:
    plain = plain_numbers(values, mark)
    text = _Bytes(plain)
    point = pc.find_substring(plain, ".").to_numpy()
    decimals = np.where(point < 0, 0, text.lengths - point - 1)
    negative = text.at(0) == ord("-")
    first, second = text.at(negative), text.at(negative + 1)
    whole_digits = np.where(point < 0, text.lengths, point) - negative

    power = np.zeros(len(plain), bool)
    odd = (first == ord("0")) & ((whole_digits > 1) | (negative & (text.lengths == 2)))
    odd |= point == text.lengths - 1
    if text.has_letters:
        power = _matches(plain, "[a-zA-Z]")
        odd |= _matches(plain, r"[\d.][eE]") & ~_matches(plain, _PROGRAMS_POWER)
    plus = grouped = np.zeros(len(plain), bool)
    if plain is not values:
        plus = _matches(values, r"^\+")
        grouped = _matches(values, rf"\d[^\d{mark}eE)-]\d")
    ways = {
        _Way("odd"): odd,
        _Way("plus"): plus,
        _Way("unsigned"): ~plus & ~negative,
        _Way("grouped"): grouped,
        _Way("ungrouped"): ~grouped & (whole_digits > 3),
        _Way("bare_point"): first == ord("."),
        _Way("zero_point"): (first == ord("0")) & (second == ord(".")),
    }
    if not power.all():
        fewest = int(decimals[~power].min())
        ways[_Way("decimals", fewest)] = ~power & (decimals == fewest)
    if (padded := ~power & (decimals > 0) & (text.at(text.lengths - 1) == ord("0"))).any():
        most = int(decimals[padded].max())
        ways[_Way("padded", most)] = padded & (decimals == most)
    # Float32 tells apart all numbers of up to six digits.
    if reading.type == "float" and (long := text.lengths - negative - (point >= 0) > 6).any():
        ways[_Way("too_fine")] = long & _too_fine(plain.cast(pa.float64()).to_numpy())
    return {way: int(chosen.argmax()) for way, chosen in ways.items() if chosen.any()}


class _Bytes:
    """Texts as bytes, which NumPy examines much faster than a regular expression does."""

    def __init__(self, texts: pa.Array) -> None:
        _, offsets, data = texts.buffers()
        bounds = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset)
        self._data, self._starts = np.frombuffer(data, np.uint8), bounds[:-1]
        self.lengths = np.diff(bounds)
        self.has_letters = self._data[bounds[0] : bounds[-1]].max() > ord("9")

    def at(self, positions: np.ndarray | int) -> np.ndarray:
        """A byte of each text: its last, if it is shorter."""
        return self._data[self._starts + np.minimum(positions, self.lengths - 1)]


def _matches(texts: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)


def _too_fine(numbers: np.ndarray) -> np.ndarray:
    """Which have digits that float32 loses, beyond the noise in 0.30000000000000004."""
    floats = numbers.astype(np.float32)
    steps = numbers * _STEPS_IN_ONE[(floats.view(np.uint32) >> 23) & 255]
    with np.errstate(invalid="ignore"):
        return (floats != numbers) & (np.abs(steps - np.rint(steps)) > 1e-7)


def notes(tally: Tally) -> dict[str, str]:
    """For each suspect column, a phrase that names a cell and its place."""
    columns: dict[str, dict[_Way, Place]] = collections.defaultdict(dict)
    for path in sorted(path for path in tally.minima if path[0] == _SPELLING):
        columns[path[1]][path[2]] = tally.minima[path][-1]
    return {name: note for name, ways in columns.items() if (note := _note(ways))}


def _note(ways: dict[_Way, Place]) -> str | None:
    words = [place for way, place in ways.items() if way.name == "word"]
    for one, other in itertools.combinations(words, 2):
        if (one.value.lower() in TRUE) == (other.value.lower() in TRUE):
            return f"{_cell(one)} and {other.value!r} are read as the same boolean"
    if place := ways.get(_Way("too_fine")):
        return f"{_cell(place)} has more digits than float32 tells apart"
    suspects = [_Way("odd")]
    suspects += [_Way(name) for name, other in _COUNTERPARTS.items() if _Way(other) in ways]
    padded = max((way for way in ways if way.name == "padded"), default=None)
    if padded and min(way for way in ways if way.name == "decimals") < _Way(
        "decimals", padded.detail
    ):
        suspects.append(padded)
    if place := next((ways[way] for way in suspects if way in ways), None):
        return f"{_cell(place)} is read as a number, which other cells may spell differently"
    return None


def _cell(place: Place) -> str:
    return f"{place.value!r} ({place.path}, {place.line})"
