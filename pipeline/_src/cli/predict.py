"""`predict`: a `Predictor`'s answers as CSV, and what it has to say of them on stderr."""

import argparse
import logging

import numpy as np
import pandas as pd

from tfx_sequences._src.errors import DataError, OptionError
from tfx_sequences._src.recipe.stored import StoredRecipe, read_recipe
from tfx_sequences._src.sequences.order import describe
from tfx_sequences._src.serving.loaded_model import find_model
from tfx_sequences._src.serving.predictions import OK, Predictions
from tfx_sequences._src.serving.predictor import Predictor
from tfx_sequences._src.time.times import format_times
from tfx_sequences.pipeline._src.cli import recipes
from tfx_sequences.pipeline._src.cli.terminal import printable, say_csv
from tfx_sequences.pipeline._src.cli.workspace import Workspace

_MOST_NAMED = 100

_logger = logging.getLogger("tfx_sequences")


def main(arguments: argparse.Namespace) -> None:
    predictor = Predictor(*_model_and_recipe(arguments))
    predictions = predictor._predictions(
        arguments.table, arguments.all, arguments.long, arguments.max_age, arguments.now
    )
    _warn(predictions)
    if not (predictions.window >= 0).any():
        raise DataError("no sequence has a window to predict from.")
    answered = predictions.only_answered()
    frame = answered.long(raw_ends=True) if arguments.long else answered.wide(raw_ends=True)
    frame = frame.iloc[:, :-1]  # The status.
    say_csv(frame.columns, zip(*(_cells(values) for _, values in frame.items()), strict=True))


def _model_and_recipe(arguments: argparse.Namespace) -> tuple[str, StoredRecipe | None]:
    if not (arguments.config or arguments.example):
        if not arguments.model:
            raise OptionError("pass a CONFIG before the TABLE, or --model.")
        return arguments.model, None
    workspace = Workspace.of(arguments)
    pushed = {"model": arguments.model} if arguments.model else workspace.last_push()
    model = find_model(str(pushed["model"]))
    recipe = read_recipe(model) or recipes.of_push(pushed, workspace.config)
    return model, recipes.reading_as(recipe, workspace.config)


def _warn(predictions: Predictions) -> None:
    troubled = np.flatnonzero(predictions.status != OK)
    keys = predictions.keys
    for line in troubled[:_MOST_NAMED]:
        name = describe(keys, line, list(keys.columns)) or "the sequence"
        verdict = "No prediction" if predictions.window[line] < 0 else "Check the prediction"
        _logger.warning("%s", printable(f"{verdict} for {name}: {predictions.status[line]}."))
    if len(troubled) > _MOST_NAMED:
        _logger.warning("Likewise for %s more.", f"{len(troubled) - _MOST_NAMED:,}")


def _cells(values: pd.Series) -> np.ndarray:
    if isinstance(values.dtype, pd.DatetimeTZDtype):
        cells = np.full(len(values), "", object)
        cells[values.notna()] = format_times(values.dropna().array.asi8).to_pylist()
        return cells
    if isinstance(values.dtype, np.dtype):
        return values.to_numpy()
    return values.to_numpy(object, na_value="")
