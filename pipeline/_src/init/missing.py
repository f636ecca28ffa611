"""Finds words and numbers that seem to mean a missing value, but that the reader does not know."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_sequences._src.errors import DataError, listed, text
from tfx_sequences._src.tables.cells import matches
from tfx_sequences.pipeline._src.init.flags import option_flag
from tfx_sequences.pipeline._src.init.sample import ColumnRoles, TableSample, usual_spellings_in

NUMBER = r"[-+]?(?:\d+(?:,\d{3})*(?:[.,]\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_MARKED = (
    r"-?(?P<before>(?:[$<>~]|€|£|¥)?)\s*"
    rf"(?P<number>{NUMBER}|[-+]?[\d.]+,\d+)\s*"
    r"(?P<after>[^\d\s]{0,8})"
)
_MARKER = re.compile(r"-?9{2,}(\.9+)?|-[09]\.9+|-\d0*|-?3276[78]|65535")
_MOST_WORDS = 10
_MOST_STATES = 100  # This applies beside numbers with fractions, which cannot be codes.
_FEWEST_NUMBERS = 0.05


def check_stray_words(roles: ColumnRoles) -> None:
    """Asks about numeric columns that stray words or marks have turned into text."""
    rows, settled = roles.rows, {*roles.key, roles.time, roles.flags.label, *roles.rows.declared}
    texts = [name for name in rows.of_type("text") if name not in settled]
    strays = {name: found for name in texts if (found := _strays(rows, name))}
    if not strays:
        return
    words = list(dict.fromkeys(word for words, _ in strays.values() for word in words))
    marks = list(dict.fromkeys(mark for _, marks in strays.values() for mark in marks))
    facts, effects, advice = [], [], []
    if words:
        facts.append(f"{listed(words, 10)} among numbers")
        effects.append("read such words as missing values")
        advice.append(option_flag("also_missing", [*rows.parsed.also_missing, *words]))
    if marks:
        facts.append(f"{listed(marks)} beside numbers")
        effects.append("remove such marks")
        advice.append(option_flag("number_marks", [*rows.parsed.number_marks, *marks]))
    as_text = roles.flags.types_flag(dict.fromkeys(strays, "text"))
    # A wide table has nothing but its values.
    otherwise = "" if rows.parsed.unpivot else f" If it is text, pass {as_text}."
    raise DataError(
        f"{listed(strays, 5)} would be read as text, because of {' and '.join(facts)}. "
        f"To {' and '.join(effects)}, pass {' '.join(advice)}.{otherwise}"
    )


def _strays(rows: TableSample, name: str) -> tuple[list[str], list[str]] | None:
    """Returns the cells without a number, and the marks beside one, such as the `p` of `101.2 p`.

    It returns None if the column holds text, or codes such as `A12`.
    """
    counts = pc.value_counts(rows.texts(name))
    cells, counts = counts.field("values"), counts.field("counts").to_numpy()
    is_reading = matches(cells, f"^{_MARKED}$")
    is_rare = counts[is_reading].sum() < _FEWEST_NUMBERS * counts.sum()
    if is_rare and is_reading.sum() < _MOST_WORDS:
        return None
    parts = pc.extract_regex(cells.filter(pa.array(is_reading)), f"^{_MARKED}$")
    beside = pa.concat_arrays([parts.field("before"), parts.field("after")])
    marks = [text(mark) for mark in beside.unique().to_pylist() if mark]
    if len(cells) <= _MOST_WORDS and not matches(cells, f"^{NUMBER}$").any():  # As 1st and 2nd.
        return None
    words = cells.filter(pa.array(~is_reading))
    has_fractions = matches(parts.field("number"), r"[.,]").any()
    if len(marks) > _MOST_WORDS or len(words) > (_MOST_STATES if has_fractions else _MOST_WORDS):
        return None
    return (list(map(text, words.to_pylist())), marks) if marks or len(words) else None


def check_markers(roles: ColumnRoles, features: Sequence[str], predicted: str) -> list[str]:
    """Asks about a number such as -999 in the predicted column. Returns a note for any other."""
    rows = roles.rows
    markers = {name: found for name in features if (found := _marker(rows, name))}
    if not markers:
        return []
    if (marker := markers.get(predicted)) and "missing_values" not in roles.flags.options:
        raise DataError(
            f"{predicted!r} often holds {marker}, far from its other values. If that means a "
            f"missing value in every column, pass {missing_values_flags(rows, [marker])}. "
            f"If it is a true value, pass {missing_values_flags(rows, [])}."
        )
    numbers = list(dict.fromkeys(markers.values()))
    return [
        f"In {listed(markers, 5)}, {' or '.join(numbers)} recurs far from the other values. If "
        f"that means a missing value in every column, add {missing_values_flags(rows, numbers)}."
    ]


def _marker(rows: TableSample, name: str) -> str | None:
    """Returns a repeated extreme value that lies far from the rest, and looks like -999."""
    if rows.types[name] not in ("int", "float") or rows.distinct[name] < 5:
        return None
    values = rows.numbers(name)
    values = values[np.isfinite(values)].astype(np.float64)
    for extreme in (values.min(), values.max()) if len(values) else ():
        written, rest = f"{extreme:.7g}", values[values != extreme]
        is_marker = len(values) - len(rest) >= 2 and _MARKER.fullmatch(written)
        if is_marker and abs(rest - extreme).min() > 3 * rest.std():
            return written
    return None


def missing_values_flags(rows: TableSample, more: Sequence[str]) -> str:
    """Formats `missing_values`. It replaces the usual words, so those in use are added again."""
    options = rows.parsed
    advice = option_flag("missing_values", [*more, *(options.missing_values or ())])
    if options.missing_values is None and (usual := usual_spellings_in(rows)):
        advice += " " + option_flag("also_missing", [*options.also_missing, *usual])
    return advice
