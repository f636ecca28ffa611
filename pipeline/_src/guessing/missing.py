"""Words and numbers that seem to stand for no value, though the reader does not know them."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from tfx_sequences._src.errors import DataError, listed, text
from tfx_sequences.pipeline._src.guessing.flags import Flags, option_flag
from tfx_sequences.pipeline._src.guessing.rows import Rows, usual_spellings_in

NUMBER = r"[-+]?(\d+(,\d{3})*([.,]\d*)?|\.\d+)([eE][-+]?\d+)?"
_MARKER = re.compile(r"-?9{2,}(\.9+)?|-[09]\.9+|-\d0*|-?3276[78]|65535")
_MOST_WORDS = 10


def check_stray_words(rows: Rows, unused: Sequence[str], flags: Flags) -> list[str]:
    """Stops at numbers that a few words have made text. Many words give a note: those are codes."""
    notes, strays = [], {}
    for name in rows.of_type("text"):
        if name not in unused or name in rows.declared:
            continue
        values = rows.table[name].values
        others = values.filter(pc.invert(pc.match_substring_regex(values, f"^{NUMBER}$")))
        if not 0 < len(others) <= 0.1 * len(values):
            continue
        words = [text(word) for word in others.unique().to_pylist()]
        if len(words) <= _MOST_WORDS:
            strays[name] = words
        else:
            notes.append(f"{name!r} is left out, since it has text such as {listed(words, 3)}.")
    if strays:
        words = list(dict.fromkeys(word for found in strays.values() for word in found))
        given = flags.options.get("column_types", {})
        as_text = option_flag("column_types", {**given, **dict.fromkeys(strays, "text")})
        raise DataError(
            f"{listed(strays, 5)} would be left out, for holding {listed(words)} among numbers. "
            f"If that stands for no value, pass {_missing_values(rows, words)} (it replaces the "
            f"usual spellings, so those in the table are listed too). "
            f"To leave it out, pass {as_text}."
        )
    return notes


def check_markers(rows: Rows, features: Sequence[str], answer: str, flags: Flags) -> list[str]:
    """Stops at a number such as -999 in the answer, and gives a note for one elsewhere."""
    markers = {name: marker for name in features if (marker := _marker(rows, name))}
    if not markers:
        return []
    if answer in markers and "missing_values" not in flags.options:
        raise DataError(
            f"{answer!r} often holds {markers[answer]}, far from its other values. If that stands "
            f"for no value, in every column, pass {_missing_values(rows, [markers[answer]])}. "
            f"If it is a true value, pass {_missing_values(rows, [])}."
        )
    numbers = list(dict.fromkeys(markers.values()))
    return [
        f"In {listed(markers, 5)}, {' or '.join(numbers)} recurs far from the other values. If "
        f"that stands for no value, in every column, add {_missing_values(rows, numbers)}."
    ]


def _marker(rows: Rows, name: str) -> str | None:
    """A repeated lowest or highest value that lies far off, and is spelt as markers are."""
    if rows.types[name] not in ("int", "float") or rows.distinct[name] < 5:
        return None
    values = rows.numbers(name)
    values = values[np.isfinite(values)].astype(np.float64)
    for extreme in (values.min(), values.max()) if len(values) else ():
        spelt, rest = f"{extreme:.7g}", values[values != extreme]
        is_repeated = len(values) - len(rest) >= 2
        if _MARKER.fullmatch(spelt) and is_repeated and abs(rest - extreme).min() > 3 * rest.std():
            return spelt
    return None


def _missing_values(rows: Rows, more: Sequence[str]) -> str:
    """The option as advice. What counts as missing now stays so."""
    in_force = rows.options.get("missing_values")
    kept = usual_spellings_in(rows) if in_force is None else in_force
    return option_flag("missing_values", [*more, *kept])
