"""Reading the earlier version of `recipe.json`.

Where a rule has changed, the upgrade notes the old one among what the step has learnt, so that the
step is repeated as the model was trained.
"""

import copy
from typing import Any

# Version 1's words for no value, which stay as they are whatever the reader's become.
_ANY_CASE = ("n/a", "n.a.", "#n/a", "#na", "<na>", "null", "(null)", "none", "nil", "missing")
_MISSING_IN_TEXT_TOO = [
    *("", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "?", ".", r"\N", "NaT"),
    *("NA", "na", "NaN", "nan", "NAN", "-NaN", "-nan", "#VALUE!", "#DIV/0!", "#NUM!", "#REF!"),
    *(spell(word) for word in _ANY_CASE for spell in (str.lower, str.upper, str.title)),
]


def upgraded(recipe: Any) -> Any:
    """The JSON of a recipe in the present version. Whatever is no recipe is left to be refused."""
    if not (isinstance(recipe, dict) and recipe.get("format_version") == 1):
        return recipe
    recipe = {**copy.deepcopy(recipe), "format_version": 2}
    steps = recipe.get("steps")
    for step in steps if isinstance(steps, list | tuple) else ():
        learnt = step.setdefault("learnt", {}) if isinstance(step, dict) else None
        if isinstance(learnt, dict) and (upgrade := _UPGRADES.get(str(step.get("component")))):
            upgrade(learnt)
    return recipe


def _windower(learnt: dict[str, Any]) -> None:
    if smallest := learnt.pop("smallest_step", None):
        learnt["typical_steps"] = [smallest, None]


def _reader(learnt: dict[str, Any]) -> None:
    learnt["missing_values"] = _MISSING_IN_TEXT_TOO
    learnt.setdefault("dialects", [{"encoding": "cp1252"}])


def _regridder(learnt: dict[str, Any]) -> None:
    learnt["version_1"] = True  # No option gives its hours and its sums.


_UPGRADES = {"TableExampleGen": _reader, "Regridder": _regridder, "SequenceWindower": _windower}
