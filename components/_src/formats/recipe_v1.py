"""Upgrades version 1 of `recipe.json` as it is read.

Where a rule has changed, the upgrade records the old one among the step's fitted values, so that
serving repeats the step as the model was trained.
"""

import copy
from typing import Any

# Version 1's spellings of a missing value. They must not follow changes to the reader.
_ANY_CASE = ("n/a", "n.a.", "#n/a", "#na", "<na>", "null", "(null)", "none", "nil", "missing")
_MISSING_IN_TEXT_TOO = [
    *("", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "?", ".", r"\N", "NaT"),
    *("NA", "na", "NaN", "nan", "NAN", "-NaN", "-nan", "#VALUE!", "#DIV/0!", "#NUM!", "#REF!"),
    *(spell(word) for word in _ANY_CASE for spell in (str.lower, str.upper, str.title)),
]


def upgraded(recipe: Any) -> Any:
    """Returns a recipe's JSON in the current version. Anything else is returned unchanged."""
    if not (isinstance(recipe, dict) and recipe.get("format_version") == 1):
        return recipe
    recipe = {**copy.deepcopy(recipe), "format_version": 2}
    steps = recipe.get("steps")
    for step in steps if isinstance(steps, list | tuple) else ():
        fitted = step.setdefault("learnt", {}) if isinstance(step, dict) else None
        if isinstance(fitted, dict) and (upgrade := _UPGRADES.get(str(step.get("component")))):
            upgrade(fitted)
    return recipe


def _windower(fitted: dict[str, Any]) -> None:
    if smallest := fitted.pop("smallest_step", None):
        fitted["typical_steps"] = [smallest, None]


def _reader(fitted: dict[str, Any]) -> None:
    fitted["missing_values"] = _MISSING_IN_TEXT_TOO
    fitted.setdefault("dialects", [{"encoding": "cp1252"}])


def _regridder(fitted: dict[str, Any]) -> None:
    fitted["version_1"] = True  # No option reproduces its hours and its sums.


_UPGRADES = {"TableExampleGen": _reader, "Regridder": _regridder, "SequenceWindower": _windower}
