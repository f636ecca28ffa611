"""Builds a recipe for a model that carries none, from `pushed.json` and the pipeline's config.

A user's own `run_fn` may export such a model, and `pushed.json` then holds its examples' recipe.
Release 0.1.0 had no recipes, and stored only the table's types and the filter's inputs.
"""

from collections.abc import Mapping, Sequence
from typing import Any

Json = Mapping[str, Any]

_FUTURE = "future_"
_FEATURE_TYPES = {"int": "int", "bool": "int", "float": "float"}  # Other columns are text.
_UNDESCRIBED = {"role": "static", "type": None, "width": None, "optional": True}


def recipe_of_push(pushed: Json, options: Mapping[str, Json], targets: Sequence[str]) -> Json:
    """Returns the JSON of a recipe in which every step names the inputs that serving needs.

    Args:
        pushed: The content of `pushed.json`. It must have a `recipe` or a `table`.
        options: The options of the steps between the table and BatchNormalizer, by component.
        targets: The columns that the model forecasts.
    """
    recipe = pushed.get("recipe") or {"format_version": 1, "steps": _steps(pushed, options)}
    outputs = {_FUTURE + n: {**_UNDESCRIBED, "role": "answer", "future_of": n} for n in targets}
    features = {**outputs, **recipe.get("features", {})}
    return {**recipe, "model_answers": list(outputs), "features": features}


def _steps(pushed: Json, options: Mapping[str, Json]) -> list[Json]:
    table = pushed["table"]
    steps: list[Json] = [_step("TableExampleGen", {}, {}) | {"learnt": table}]
    types = {name: _FEATURE_TYPES.get(kind, "text") for name, kind in table["types"].items()}
    if file_names := options["TableExampleGen"].get("file_name_feature"):
        types[file_names] = "text"
    if regrid := options.get("Regridder"):
        steps.append(_step("Regridder", regrid, {}))
        types = _types_after_regridding(types, regrid)
    windows = options["SequenceWindower"]
    steps.append(_step("SequenceWindower", windows, dict.fromkeys(types, _UNDESCRIBED)))
    if "FilterMapper" in options:
        inputs = _labels(windows, types, table.get("widths", {}))
        for name, found in pushed.get("filter_input", {}).items():
            form = {
                "type": found["type"],
                "width": found["width"],
                "optional": found["missing"] > 0,
            }
            inputs[name] = {**inputs.get(name, _UNDESCRIBED), **form}
        steps.append(_step("FilterMapper", options["FilterMapper"], inputs))
    return steps


def _step(component: str, options: Json, inputs: Json) -> dict[str, Any]:
    return {"component": component, "options": options, "inputs": inputs}


def _types_after_regridding(types: Mapping[str, str], regrid: Json) -> dict[str, str]:
    places = [*regrid.get("sequence_key", ()), regrid["order_by"][0]]
    aggregates = regrid.get("aggregate", "mean")
    if isinstance(aggregates, str):
        aggregates = {name: aggregates for name in types if name not in places}
    after = {name: kind for name, kind in types.items() if name in (*places, *aggregates)}
    for name in after.keys() & aggregates.keys():
        if aggregates[name] == "count":
            after[name] = "int"
        elif aggregates[name] == "mean" and after[name] == "int":
            after[name] = "float"
    return {**after, regrid["count_feature"]: "int"} if regrid.get("count_feature") else after


def _labels(windows: Json, types: Mapping[str, str], widths: Mapping[str, int]) -> dict[str, Json]:
    """Describes the targets and the label that the windows had in training."""

    def label(column: str, rows: int) -> Json:
        width = rows * (widths.get(column) or 1)
        return {"role": "answer", "type": types.get(column, "int"), "width": width}

    labels = {_FUTURE + n: label(n, windows["horizon"]) for n in windows.get("targets", ())}
    if windows.get("label"):
        labels[windows.get("label_name", "label")] = label(windows["label"], 1)
    return labels
