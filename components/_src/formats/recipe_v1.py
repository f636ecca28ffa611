"""Upgrades version 1 of `recipe.json` as it is read.

Where a rule has changed, the upgrade records the old one among the step's fitted values, so that
serving repeats the step as the model was trained.
"""

import copy
from collections.abc import Mapping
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
        if isinstance(step, dict) and isinstance(step.setdefault("learnt", {}), dict):
            _record_old_rules(step.get("component"), step["learnt"])
    return recipe


def _record_old_rules(component: Any, fitted: dict[str, Any]) -> None:
    if component == "TableExampleGen":
        fitted["missing_values"] = _MISSING_IN_TEXT_TOO
        fitted.setdefault("dialects", [{"encoding": "cp1252"}])
    elif component == "Regridder":
        fitted["version_1"] = True
    elif component == "SequenceWindower" and (smallest := fitted.pop("smallest_step", None)):
        fitted["typical_steps"] = [smallest, None]


def reader_defaults(fitted: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the options of a TableExampleGen step whose defaults have changed since it ran."""
    return {"missing_values": fitted.get("missing_values")}


def has_version_1_rules(fitted: Mapping[str, Any]) -> bool:
    """Tells whether a Regridder step followed version 1's rules, which no option reproduces.

    Hours were counted in UTC, no sum was incomplete, and each feature settled its own ties.
    """
    return bool(fitted.get("version_1"))
