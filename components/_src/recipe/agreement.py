"""Merges the recipes of several spans, and refuses spans that were made in different ways."""

import collections
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tfx_sequences._src.columnar.vocabulary import Vocabulary
from tfx_sequences._src.errors import DataError, listed
from tfx_sequences._src.formats.recipe_v1 import has_version_1_rules
from tfx_sequences._src.options.regrid import FILLS_TO_NEWEST, UNFINISHED_STEP
from tfx_sequences._src.options.times import NO_GAPS, duration
from tfx_sequences._src.recipe.stored import Feature, Step, StoredRecipe
from tfx_sequences._src.time import zones

# These options decide which examples there are and their split, but not what an example means.
_MAY_DIFFER = frozenset(
    [
        *("split_at", "split_each_sequence", "ties", "shuffle", "seed", "counts", "module_file"),
        *("allow_empty", "max_record_bytes", "max_output_bytes", "max_window_values"),
        *("max_batch_keys", "max_classes", "max_copies", "min_coverage", "packed"),
    ]
)
_WINTER_AND_SUMMER = np.array(["2024-01-15", "2024-07-15"], "M8[ns]").view(np.int64)
_READER = "TableExampleGen"  # A table may be saved differently each day, and hold the same.
_REMAKE = "Make them in one way, or leave one out."


def agreed(recipes: Mapping[str, StoredRecipe]) -> StoredRecipe:
    """Returns the last recipe, with the statistics and class counts of all. Keys are for errors."""
    # A span without examples knows no features, so it is never taken as the last.
    *others, (last_name, last) = sorted(recipes.items(), key=lambda item: bool(item[1].features))
    for name, recipe in others:
        for difference in _differences(recipe, last):
            raise DataError(f"{name} and {last_name} were made differently: {difference}")
    steps, features = list(last.steps), last.features
    for _, recipe in others:
        features = _merged_features(features, recipe.features)
        for from_end, other in enumerate(reversed(_compared_steps(recipe)), start=1):
            step = steps[-from_end]
            fitted = _merged_fitted(step.learnt, other.learnt)
            inputs = _merged_features(step.inputs, other.inputs)
            steps[-from_end] = step.model_copy(update={"inputs": inputs, "learnt": fitted})
    vocabularies = _merged_vocabularies([*(recipe for _, recipe in others), last])
    merged = {"steps": tuple(steps), "features": features, "vocabularies": vocabularies}
    return last.model_copy(update=merged)


def _merged_vocabularies(recipes: Sequence[StoredRecipe]) -> dict[str, str]:
    """Adds up the spans' counts of each of the last recipe's categorical columns."""
    merged, windows = dict(recipes[-1].vocabularies), recipes[-1].window_options
    for name in merged:
        having = [recipe for recipe in recipes if name in recipe.vocabularies]
        if windows and any(recipe.vocabularies[name] != merged[name] for recipe in having):
            total = Vocabulary.total(recipe.vocabulary(name) for recipe in having)
            merged[name] = total.commonest(windows.max_vocabulary).stored()
    return merged


def _differences(first: StoredRecipe, second: StoredRecipe) -> Iterator[str]:
    """Yields a message for each way in which the steps differ, with its remedy."""
    steps = _compared_steps(first), _compared_steps(second)
    names = [[step.component for step in some] for some in steps]
    if names[0] != names[1]:
        yield f"one went through {listed(names[0])}, the other {listed(names[1])}. {_REMAKE}"
        return
    for one, other in zip(*steps, strict=True):
        ours, theirs = _meaningful_options(one), _meaningful_options(other)
        for option in sorted({*ours, *theirs}):
            if ours.get(option, ...) != theirs.get(option, ...):
                first_value, second_value = _quoted(ours, option), _quoted(theirs, option)
                values = f"{first_value} in one, and {second_value} in the other"
                yield f"{one.component}'s {option} is {values}. {_REMAKE}"
        if one.other and other.other and one.other.steps and other.other.steps:
            yield from (f"of the joined tables, {d}" for d in _differences(one.other, other.other))
        if one.code and other.code and not one.code.is_like(other.code):
            yield f"{one.component}'s code was edited between them. {_REMAKE}"
        if one.learnt.get("statistics") != other.learnt.get("statistics"):
            yield (
                f"{one.component} fitted other statistics on each. Give every span the same ones, "
                "through its statistics channel."
            )


def check_same_features(recipes: Mapping[str, StoredRecipe]) -> None:
    """Refuses spans that one parser cannot read. A span without examples has no features."""
    filled = [(name, recipe.features) for name, recipe in recipes.items() if recipe.features]
    for name, features in filled[:-1]:
        last_name, last = filled[-1]
        for feature in sorted({*features, *last}):
            one, other = _type_and_width(features.get(feature)), _type_and_width(last.get(feature))
            if one != other:
                raise DataError(
                    f"feature {feature!r} is {one} in {name}, but {other} in {last_name}. "
                    "TableExampleGen's column_types, or a schema, keeps types alike in all spans."
                )


def _type_and_width(feature: Feature | None) -> str:
    if feature is None:
        return "absent"
    return f"{feature.type or 'float'}[{feature.width or 'any number'}]"


def _compared_steps(recipe: StoredRecipe) -> list[Step]:
    return [step for step in recipe.steps if step.component != _READER]


def _meaningful_options(step: Step) -> dict[str, Any]:
    """Returns the options that affect what an example means."""
    irrelevant = {*_MAY_DIFFER, *([] if _zone_matters(step) else ["timezone"])}
    options = {name: value for name, value in step.options.items() if name not in irrelevant}
    return {name: value for name, value in options.items() if (name, value) != ("max_gap", NO_GAPS)}


def _zone_matters(step: Step) -> bool:
    """Tells whether the step's time zone gives another calendar or grid than UTC would."""
    zone, length = step.options.get("timezone"), duration(step.options.get("step"))
    if not zone or zone == "UTC":
        return False
    if not length:
        return "calendar" in step.options
    if not (size := length.nanoseconds) or size >= zones.DAY:
        return True
    offsets = zones.to_wall_clock(_WINTER_AND_SUMMER, zone) - _WINTER_AND_SUMMER
    return bool((offsets % size).any()) and not has_version_1_rules(step.learnt)


def _quoted(options: Mapping[str, Any], option: str) -> str:
    default = "UTC" if option == "timezone" else "its default"
    return repr(options[option]) if option in options else default


def _merged_features(
    ours: Mapping[str, Feature], theirs: Mapping[str, Feature]
) -> dict[str, Feature]:
    """Returns our features, with statistics that cover the other span's values too."""

    def merged(feature: Feature, other: Feature) -> Feature:
        either = {
            "optional": feature.optional or other.optional,
            "has_nan": feature.has_nan or other.has_nan,
            "blurred": feature.blurred or other.blurred,
            "low": _of_both(min, feature.low, other.low),
            "high": _of_both(max, feature.high, other.high),
            "most_missing": _of_both(max, feature.most_missing, other.most_missing),
            "has_constant": _of_both(max, feature.has_constant, other.has_constant),
        }
        return feature.model_copy(update=either)

    return {name: merged(feature, theirs.get(name, feature)) for name, feature in ours.items()}


def _of_both(choose: Callable[[Any, Any], Any], one: Any, other: Any) -> Any:
    """Combines two statistics. One that is unknown for either span is unknown for both."""
    return None if one is None or other is None else choose(one, other)


def _merged_fitted(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> dict[str, Any]:
    """Merges what one step has fitted on two spans."""
    fitted = dict(ours)
    if "readings" in theirs:  # A short span may not show a Regridder how regular its rows are.
        fitted.setdefault("readings", theirs["readings"])
        fitted = {k: v for k, v in fitted.items() if k not in (FILLS_TO_NEWEST, UNFINISHED_STEP)}
    if "classes" in ours:
        totals = fitted["classes"] = {}
        for split, classes in (*ours["classes"].items(), *theirs["classes"].items()):
            for name, counts in classes.items():
                totals.setdefault(split, {}).setdefault(name, collections.Counter()).update(counts)
    if "typical_steps" in theirs:
        fitted = fitted or dict(theirs)
        least, most = theirs["typical_steps"]
        low, high = fitted.get("typical_steps", (least, most))
        fitted["typical_steps"] = [_of_both(min, low, least), _of_both(max, high, most)]
        fitted["closed"] = [  # A time of the week is closed if it is so in both.
            [max(start, other_start), min(stop, other_stop)]
            for start, stop in fitted.get("closed", ())
            for other_start, other_stop in theirs.get("closed", ())
            if max(start, other_start) < min(stop, other_stop)
        ]
    return fitted
