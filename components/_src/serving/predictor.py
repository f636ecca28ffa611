"""`Predictor`, which turns raw rows into a DataFrame of predictions."""

import dataclasses
import datetime
import functools
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.errors import DataError, OptionError, listed, prefixed
from tfx_sequences._src.options.base import Options, Positive
from tfx_sequences._src.recipe.stored import StoredRecipe, read_recipe
from tfx_sequences._src.serving import statuses
from tfx_sequences._src.serving.filters import conformed
from tfx_sequences._src.serving.histories import Windower
from tfx_sequences._src.serving.loaded_model import LoadedModel, Outputs, find_model
from tfx_sequences._src.serving.predictions import (
    DROPPED,
    LEVELS,
    ModelOutputs,
    PredictionLines,
    lines_of_windows,
)
from tfx_sequences._src.serving.ranking import MOST_COLUMNS, Classes
from tfx_sequences._src.serving.reading import UNREADABLE, RawRows
from tfx_sequences._src.serving.statuses import OK, Faults, unreadable
from tfx_sequences._src.serving.steps import RecipeSteps
from tfx_sequences._src.transforms.leak_probe import (
    PLACEHOLDER_SCALES,
    RowMasks,
    differing_values,
    with_placeholders,
)

_Reduce = Callable[[Outputs], Outputs]


class _Ranks(Options):
    top_k: Positive | None


class _Request(NamedTuple):
    """The arguments of a prediction, with the tables read. `reduce` applies any `top_k`."""

    given: Table
    others: list[Table]
    reduce: _Reduce
    all_windows: bool
    with_times: bool
    max_age: Any
    now: Any


class Predictor:
    """Predicts from raw rows, by repeating the recipe that an exported model was trained with.

    The steps run in this process, without Beam or TFX. If the recipe has a FilterMapper, making a
    `Predictor` runs that function's module, so load only models that you trust.

    Args:
        model_dir: A SavedModel from `Recipe.export` or from the configured pipeline. Given a folder
            of numbered versions, such as Pusher's, it loads the highest.
    """

    def __init__(self, model_dir: str | os.PathLike[str]) -> None:
        folder = find_model(os.fspath(model_dir))
        self._model = ServedModel(folder, read_recipe(folder))

    def predict(
        self,
        rows: RawRows,
        *,
        others: Sequence[RawRows | None] = (),
        all_windows: bool = False,
        long: bool = False,
        top_k: int | None = None,
        max_age: str | float | datetime.timedelta | None = None,
        now: str | float | datetime.datetime | None = None,
    ) -> pd.DataFrame:
        """Returns, for each sequence, its keys, `window_end`, the model's outputs and a `status`.

        The status is `"ok"` if the prediction is from the sequence's newest row, and training had
        windows like this one. Otherwise it says what is wrong, and the prediction may be missing.

        Args:
            rows: A table's path, a DataFrame or an Arrow table, with the columns of training.
                Columns that hold only labels may be left out.
            others: The other table of each Joiner, in order, given as `rows` is. One that gives
                only labels may be left out.
            all_windows: Whether to predict from every row that ends a window, and not only the
                newest.
            long: Whether to give a forecast as one row for each key, `time` and `target`.
            top_k: Gives a classifier's likeliest classes, as a row for each `rank`, with its
                `class` as the label's column holds it. With over 10,000 classes, the default is 1.
            max_age: Flags a sequence whose newest window ends longer than this before `now`. It is
                a duration such as `"2h"`, or a number if the times are numbers.
            now: The time that `max_age` counts back from. By default it is the present, or the
                newest time if the times are numbers. It also tells a Regridder which summed steps
                are over.
        """
        predictions = self._model.predict(
            rows,
            others,
            all_windows=all_windows,
            with_times=long,
            top_k=top_k,
            max_age=max_age,
            now=now,
        )
        return predictions.long() if long else predictions.wide()


class ServedModel:
    """A SavedModel behind its recipe's steps, shared by `Predictor` and the command line."""

    def __init__(self, folder: str, recipe: StoredRecipe | None) -> None:
        self._model = LoadedModel(folder)
        with prefixed(folder):
            if recipe is None:
                raise DataError(
                    "this model has no recipe. Export it with Recipe.export, or pass its config to "
                    "`tfx-sequences predict`."
                )
            self._recipe, self._steps = recipe, RecipeSteps(recipe)
            self._classes = Classes(recipe)
            self._vocabularies = {
                name: recipe.vocabulary(feature.vocabulary)
                for name, feature in recipe.features.items()
                if feature.vocabulary
            }

    def predict(
        self,
        rows: RawRows,
        others: Sequence[RawRows | None],
        *,
        all_windows: bool,
        with_times: bool,
        top_k: Any,
        max_age: Any,
        now: Any,
    ) -> PredictionLines:
        """Predicts as `Predictor.predict` does. `with_times` also finds the horizon's times."""
        if now is not None and max_age is None and not self._steps.uses_now:
            raise OptionError(
                f"now={now!r} has an effect only with max_age, "
                "or with a Regridder that sums or counts."
            )
        windower = self._steps.windower
        if max_age is not None and not windower:
            raise OptionError("max_age has an effect only on a model of windows.")
        top_k = _Ranks.parse({"top_k": top_k}).top_k
        top_k = top_k or (1 if len(self._classes.values) > MOST_COLUMNS else None)
        reduce = functools.partial(self._classes.top, top_k) if top_k else self._classes.real
        given, joined = self._steps.read(rows), self._steps.read_others(others, now)
        request = _Request(given, joined, reduce, all_windows, with_times, max_age, now)
        if windower:
            lines = self._for_each_sequence(windower, request)
        else:
            lines = self._for_each_row(request)
        if not len(lines.outputs.get(LEVELS, [None])):
            lines = dataclasses.replace(lines, levels=self._model.constant(LEVELS))
        return dataclasses.replace(lines, classes=self._classes.values, are_ranked=bool(top_k))

    def _for_each_sequence(self, windower: Windower, request: _Request) -> PredictionLines:
        given, others, reduce, all_windows, with_times, max_age, now = request
        o = windower.options
        faults = Faults(o.sequence_key, given)
        table = self._steps.prepare(given, others, faults, all_windows, now)
        if not table.rows:
            raise DataError("FilterMapper: it drops every row.")

        with prefixed(o.SUBJECT):
            histories = windower.histories(table, all_windows, with_times)
        result = self._run_examples(histories.windows, reduce)
        if faults:
            histories.faults = faults.of(histories.keys)
        if (faults or self._steps.row_filters) and self._steps.keeps_keys(given, histories.keys):
            histories.add_lost(given.select(o.sequence_key), faults)
        if faults:
            faults.check_shown(histories.keys)
        zone = o.timezone or self._steps.reader.options.timezone
        of_age = functools.partial(statuses.of_age, histories.clock, max_age, now, zone)
        lines = lines_of_windows(
            histories, result, None if max_age is None else of_age, all_windows
        )
        return dataclasses.replace(lines, targets=self._targets(o.horizon_rows, table))

    def _for_each_row(self, request: _Request) -> PredictionLines:
        given = request.given
        table = self._steps.prepare(given, request.others, None, True, request.now)
        if UNREADABLE not in table.columns:  # Rows may have been combined.
            statuses.check_readable(given)
        result = self._run_examples(table, request.reduce)
        status, window = np.full(table.rows, DROPPED, object), np.full(table.rows, -1)
        status[result.places], window[result.places] = result.status, result.shown
        names = [*self._recipe.with_role("key"), *self._recipe.with_role("time")]
        keys = table.select([name for name in names if table[name].width == 1])
        status = statuses.joined(unreadable(table), status)
        return PredictionLines(keys, status, window, result.outputs)

    def _run_examples(self, examples: Table, reduce: _Reduce) -> ModelOutputs:
        """Passes the examples through the filters and the model."""
        places, passes = np.arange(examples.rows), np.ones(examples.rows, bool)
        unknown: RowMasks = {}
        for step in self._steps.filters:
            if not examples.rows:
                break
            examples, unknown, keep, _ = step.apply(examples, unknown)
            passes &= keep
            if step.options.per_example and not keep.all():  # It has left nothing to ask about.
                examples = examples.take(np.flatnonzero(keep))
                places, passes = places[keep], passes[keep]
                unknown = {name: rows[keep] for name, rows in unknown.items()}
        passed = {"passes_filter": passes.astype(np.int64)} if self._steps.filters else {}
        outputs, status, withheld = self._call_model(examples, unknown, reduce)
        status = np.where(status == OK, statuses.of_outputs(outputs, len(places)), status)
        shown = np.where(withheld, -1, np.arange(len(places)))
        return ModelOutputs(places, {**passed, **outputs}, status, shown)

    def _call_model(self, examples: Table, unknown: RowMasks, reduce: _Reduce) -> tuple[Any, ...]:
        """Returns the model's outputs, followed by the result of `statuses.of_inputs`."""
        model, trained = self._model, self._steps.raw_features
        inputs = self._recipe.model_inputs or list(filter(model.input_kind, examples.features))
        if inputs:
            if leaked := [name for name in inputs if name in unknown]:
                raise _leak_error(leaked)
            examples, unknown = examples.select(inputs), {}
        kinds = {
            name: model.input_kind(name) or (trained[name].type if name in trained else None)
            for name in examples.features
        }
        examples = conformed(examples, kinds)
        status, withheld = statuses.of_inputs(examples, trained, self._vocabularies)
        if withheld.any():  # The model refuses a whole batch if one example lacks an input.
            dense = {n: f for n, f in trained.items() if f.is_dense and n in examples.columns}
            examples = examples.with_columns(
                {n: examples[n].filled(f.width or 1, kinds[n] or "float") for n, f in dense.items()}
            )
        outputs = model.predict(examples, reduce)
        if unknown and examples.rows:  # Only trying tells whether this model reads them.
            probed = with_placeholders(examples, unknown, PLACEHOLDER_SCALES[0])
            others = model.predict(probed, reduce)
            if any(differing_values(outputs[name], others[name]).any() for name in outputs):
                raise _leak_error(list(unknown))
        return outputs, status, withheld

    def _targets(self, horizon: int, rows: Table) -> list[str]:
        """Names a forecast's targets. One with several values in a row gets a name for each."""
        names = []
        for label in self._recipe.model_answers:
            feature = self._recipe.features.get(label)
            if horizon and feature and (target := feature.future_of):
                count = (feature.width or 0) // horizon or rows[target].width or 1
                names += [target] if count == 1 else [f"{target}_{n + 1}" for n in range(count)]
        return names


def _leak_error(names: list[str]) -> DataError:
    return DataError(
        f"the filter makes the model's input {listed(names)} from labels, which are unknown. "
        "If those values are known ahead, list their column in SequenceWindower's known_future "
        "instead of targets. Then train again."
    )
