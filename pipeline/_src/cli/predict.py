"""The `predict` command: predictions as CSV, and a warning for each status that is not ok."""

import argparse
import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfx_sequences._src.errors import DataError, OptionError, prefixed
from tfx_sequences._src.formats.pushed import recipe_of_push
from tfx_sequences._src.options.predict import PredictOptions
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.recipe.stored import StoredRecipe, read_recipe
from tfx_sequences._src.sequences.order import describe
from tfx_sequences._src.serving.loaded_model import find_model
from tfx_sequences._src.serving.predictions import PredictionLines, plain_values
from tfx_sequences._src.serving.reading import RowReader
from tfx_sequences._src.serving.served_model import ServedModel
from tfx_sequences._src.serving.statuses import OK
from tfx_sequences._src.tables.inference.fitted import FittedReadings
from tfx_sequences.pipeline._src.cli.terminal import printable, say_csv
from tfx_sequences.pipeline._src.cli.workspace import Workspace
from tfx_sequences.pipeline._src.config.config import Config, located, section, table_section

_MOST_NAMED = 100

_logger = logging.getLogger("tfx_sequences")


def main(arguments: argparse.Namespace) -> None:
    options = PredictOptions.from_arguments({**vars(arguments), "all_windows": arguments.all})
    predictions = _model(arguments).predict(arguments.table, arguments.other, options)
    _warn(predictions)
    if not (predictions.window >= 0).any():
        raise DataError("no sequence has a window to predict from.")
    columns = predictions.only_predicted().columns(options.long)
    say_csv(columns, zip(*map(plain_values, columns.values()), strict=True))


def _model(arguments: argparse.Namespace) -> ServedModel:
    if not (arguments.config or arguments.example):
        if not arguments.model:
            raise OptionError("pass a CONFIG before the TABLE, or --model.")
        return ServedModel.load(arguments.model)
    workspace = Workspace.of(arguments)
    pushed = {"model": arguments.model} if arguments.model else workspace.last_push()
    folder = find_model(str(pushed["model"]))
    recipe = read_recipe(folder) or _recipe_of_push(pushed, workspace.config, arguments.table)
    # The config says how today's tables are written. Their types stay those of training.
    first, *others = recipe.steps
    if first.component == TableOptions.SUBJECT:
        first = first.model_copy(update={"options": table_section(workspace.config.data)})
    return ServedModel(folder, recipe.model_copy(update={"steps": (first, *others)}))


def _recipe_of_push(pushed: Mapping[str, Any], current: Config, table: str) -> StoredRecipe:
    """Builds a recipe from what was recorded at the push, and from the config and the table."""
    trained = Config.parse(pushed["config"]) if "config" in pushed else current
    if trained.join:
        raise DataError("a model with a join needs its recipe. Export it with Recipe.export.")
    steps = filter(None, [trained.data, trained.regrid, trained.windows, trained.filter])
    options = {step.SUBJECT: section(step) for step in steps}
    if trained.filter and trained.filter.module_file:
        options["FilterMapper"]["module_file"] = located(current, trained.filter.module_file)
    if not (pushed.get("recipe") or "table" in pushed):
        reading = TableOptions.parse(table_section(current.data))
        reader = RowReader(reading, FittedReadings(), trained.windows.label_columns)
        with prefixed(reading.SUBJECT):
            pushed = {**pushed, "table": reader.detect_columns(table)}
    return StoredRecipe.parse(recipe_of_push(pushed, options, trained.task.targets))


def _warn(predictions: PredictionLines) -> None:
    troubled = np.flatnonzero(predictions.status != OK)
    keys = predictions.keys
    for line in troubled[:_MOST_NAMED]:
        name = describe(keys, line, list(keys.columns)) or "the sequence"
        verdict = "No prediction" if predictions.window[line] < 0 else "Check the prediction"
        _logger.warning("%s", printable(f"{verdict} for {name}: {predictions.status[line]}."))
    if len(troubled) > _MOST_NAMED:
        _logger.warning("Likewise for %s more.", f"{len(troubled) - _MOST_NAMED:,}")
