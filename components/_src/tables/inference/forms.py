"""Classifies cells by the form of their text, and collects the evidence for a column's type."""

import contextlib
import functools
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_sequences._src.options.resample import FALSE, TRUE
from tfx_sequences._src.tables.cells import Cells, Place, TextBytes, matches, with_signs
from tfx_sequences._src.tables.inference import dates, epochs
from tfx_sequences._src.tables.inference.numerals import Numerals, first_places, plain_numerals
from tfx_sequences._src.time.times import interval_evidence

_SIGN = "[-+\N{MINUS SIGN}]?"
_SPACES = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
_LEAD = _SIGN + r"[1-9]\d{0,2}"
_POWER = r"e[-+]?\d+"

# A cell has the first form that fits. Where a later one covers an earlier, seeing the later
# settles what the earlier leaves open.
_FORMS = {
    "integer": _SIGN + r"(0|[1-9]\d{0,17})",
    "long": _SIGN + r"[1-9]\d{18}",
    "digits": _SIGN + r"\d+",
    "spaced": _LEAD + rf"([{_SPACES}]\d{{3}})+",
    "either.": _LEAD + r"\.\d{3}",
    "either,": _LEAD + r",\d{3}",
    "power": _SIGN + rf"(\d+{_POWER}|inf|infinity|nan)",
    "decimal.": _SIGN + rf"(\d+\.\d*|\.\d+)({_POWER})?|{_LEAD}([,{_SPACES}]\d{{2,3}})+\.\d+",
    "decimal,": _SIGN + rf"\d*,\d+({_POWER})?|{_LEAD}([.{_SPACES}]\d{{3}})+,\d+",
    "grouped.": _LEAD + r"(,\d{2,3})+,\d{3}",
    "grouped,": _LEAD + r"(\.\d{3}){2,}",
    "true": "true",
    "false": "false",
    "yes": "|".join(TRUE),
    "no": "|".join(FALSE),
    "time": dates.any_of(dates.PATTERNS),
}
NUMBERS = {name for name in _FORMS if name[-1] in ".,"} | {"integer", "long", "spaced", "power"}
BOOLEANS = {"true", "false", "yes", "no"}
_VALUES = {*NUMBERS, "digits", "time"}
_NAMES = list(_FORMS)

Evidence = dict[str, Place]  # Each form or trait that a column shows, with a cell that has it.


@functools.cache
def _any_form() -> re.Pattern[str]:
    """Compiles a pattern that has one capturing group for each form."""
    groups = "|".join(f"({re.sub(r'[(](?![?])', '(?:', _FORMS[name])})" for name in _NAMES)
    return re.compile(groups.replace(r"\x{202f}", r"\u202f"), re.IGNORECASE | re.ASCII)


def form_of(text: str) -> str:
    match = _any_form().fullmatch(text)
    return _NAMES[match.lastindex - 1] if match and match.lastindex else "text"


def is_value(text: str) -> bool:
    """Returns whether a text is a number or a time, which a column's name rarely is."""
    return form_of(text) in _VALUES


def observe(cells: Cells, name: str, numerals: Numerals | None = None) -> Evidence:
    """Returns a column's evidence. Passing its `plain_numerals` only saves time."""
    values = cells.columns[name].values
    if len(values) and values.type != pa.string():
        return {"text": cells.place(name, 0)}
    found = _forms_in(values) if numerals is None else _plain_forms(numerals)
    if "text" in found and values[found["text"]].as_py().endswith((")", "-")):
        again = _forms_in(with_signs(values))
        found = again if again.keys() <= NUMBERS else found

    if found.keys() == {"time"}:
        found.update(_time_traits(values))
    elif found and cells.typed.get(name) in ("text", "name"):
        found = {"text": 0}
    elif found and found.keys() <= NUMBERS:
        if cells.typed.get(name) == "float":
            found = {"decimal.": 0}
        mark = min(decimal_marks_in(found), default=".")
        with contextlib.suppress(pa.ArrowInvalid):  # A column with both marks is reported later.
            found.update(_sizes(numerals or Numerals(plain_numbers(values, mark)), found))
    return {form: cells.place(name, index) for form, index in found.items()}


def observe_marks(cells: Cells, name: str) -> Evidence:
    """Returns the forms of number in a column that is known to be numeric, ignoring other cells."""
    values = cells.columns[name].values
    if values.type != pa.string() or TextBytes(values).is_within("0", "9"):
        return {}
    if numerals := plain_numerals(values):
        return {form: cells.place(name, at) for form, at in _plain_forms(numerals).items()}
    places = np.flatnonzero(are_numbers(values, ".") | are_numbers(values, ","))
    found = _forms_in(with_signs(values.take(places)))
    return {form: cells.place(name, int(places[at])) for form, at in found.items()}


def observe_times(cells: Cells, name: str) -> Evidence:
    """Returns the evidence of a column that is declared to hold times."""
    values = cells.columns[name].values
    found = _time_traits(values) if values.type == pa.string() else {}
    return {trait: cells.place(name, index) for trait, index in found.items()}


def _time_traits(values: pa.Array) -> dict[str, int]:
    return {**dates.order_evidence(values), **interval_evidence(values)}


def _forms_in(values: pa.Array) -> dict[str, int]:
    """Returns the index of the first value of each form. It stops at the first that is text."""
    found: dict[str, int] = {}
    rest, places = values, np.arange(len(values))
    while len(rest) and "text" not in found:
        form = form_of(rest[0].as_py())
        if form in found:  # Python's and Arrow's patterns disagree on it.
            form = "text"
        found[form] = int(places[0])
        if form != "text":
            other = ~matches(rest, f"(?i)^(?:{_FORMS[form]})$")
            rest, places = rest.filter(pa.array(other)), places[other]
    return found


def _plain_forms(numerals: Numerals) -> dict[str, int]:
    """Returns what `_forms_in` would, without using a regular expression."""
    if numerals.integers is not None:
        return {"integer": 0}
    point, power = numerals.has_point, numerals.has_letters
    either = (numerals.decimals == 3) & (numerals.whole_digits <= 3) & (numerals.first > ord("0"))
    either &= ~power
    forms = {
        "integer": ~point & ~power,
        "either.": either,
        "power": ~point & power,
        "decimal.": point & ~either,
    }
    found = first_places(forms)
    if found.get("either.", -1) > found.get("decimal.", len(point)):
        del found["either."]
    return found


def decimal_marks_in(evidence: Mapping[str, Any]) -> dict[str, Any]:
    """Returns each decimal mark that some form proves, with that form's cell."""
    return {f[-1]: place for f, place in evidence.items() if f.startswith(("decimal", "grouped"))}


def merge_evidence(many: Iterable[Evidence]) -> Evidence:
    """Joins evidence. Where several show the same form, the earliest cell is kept."""
    shown = [pair for evidence in many for pair in evidence.items()]
    merged: Evidence = {}
    for form, place in sorted(shown, key=lambda pair: pair[1].order):
        merged.setdefault(form, place)
    return merged


def _sizes(numerals: Numerals, found: dict[str, int]) -> dict[str, int]:
    """Returns the traits of numbers that show whether float32 would round an id or a time."""
    numbers = np.abs(numerals.doubles)
    traits = {
        "fraction": (numbers != np.floor(numbers)) | ~(numbers < 2.0**63),
        **epochs.traits(numbers),
    }
    if (large := numbers > 2**24).any() and (large := large & np.isfinite(numbers)).any():
        with np.errstate(over="ignore"):
            is_inexact = numbers.astype(np.float32) != numbers
        traits["rounded"] = large & (is_inexact | (numbers > 2**53))
        whole = ~numerals.has_point & ~numerals.has_letters
        if found.keys() != {"decimal."}:  # Otherwise they are a Parquet file's floats.
            traits["rounded_integer"] = traits["rounded"] & whole
            for at in np.flatnonzero(whole & (numbers >= 2.0**63)):
                if not -(2**63) <= int(numerals.texts[at].as_py()) < 2**63:
                    return {"digits": int(at)}
    return first_places(traits)


def are_numbers(values: pa.Array, mark: str) -> np.ndarray:
    """Returns which texts are numbers with this decimal mark, or without any if `mark` is empty."""
    unmarked = ["digits", "spaced", "power"]
    marked = ["either.", "either,", f"decimal{mark}", f"grouped{mark}"] if mark else []
    pattern = "|".join(_FORMS[name] for name in (*unmarked, *marked))
    return matches(with_signs(values), f"(?i)^(?:{pattern})$")


def plain_numbers(values: pa.Array, mark: str) -> pa.Array:
    """Rewrites numbers as programs write them: ungrouped, with a point, and no sign but `-`."""
    is_plain = mark != "," and TextBytes(values).is_within("-", "z")
    if is_plain and not pc.any(pc.ends_with(values, "-")).as_py():
        return values
    values = with_signs(values)
    values = pc.replace_substring_regex(
        values, rf"^\+|[{_SPACES}{'.' if mark == ',' else ','}]", ""
    )
    return pc.replace_substring(pc.replace_substring(values, ",", "."), "\N{MINUS SIGN}", "-")
