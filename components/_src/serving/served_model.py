"""`ServedModel`, which takes raw rows through a recipe's steps and a model, and gives statuses."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.engine import memory
from tfx_sequences._src.errors import DataError, OptionError, listed, prefixed
from tfx_sequences._src.options.predict import PredictOptions
from tfx_sequences._src.packed.pack import Pack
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
from tfx_sequences._src.serving.present import Present
from tfx_sequences._src.serving.ranking import CLASSES, MOST_COLUMNS, Classes
from tfx_sequences._src.serving.reading import UNREADABLE, NoRows, RawRows
from tfx_sequences._src.serving.statuses import OK, Faults, unreadable
from tfx_sequences._src.serving.steps import RecipeSteps
from tfx_sequences._src.transforms.leak_probe import (
    PLACEHOLDER_SCALES,
    RowMasks,
    differing_values,
    with_placeholders,
)

_Reduce = Callable[[Outputs], Outputs]


class Request(NamedTuple):
    """The arguments of a prediction, with the tables read."""

    given: Table
    others: list[Table]
    options: PredictOptions
    present: Present


class ServedModel:
    """A SavedModel behind its recipe's `steps`. Every way of predicting goes through it.

    Attributes:
        row_keys: The columns that stand beside each prediction, if the examples are rows.
    """

    def __init__(self, folder: str, recipe: StoredRecipe | None) -> None:
        self._model = LoadedModel(folder)
        with prefixed(folder):
            if recipe is None:
                raise DataError(
                    "this model has no recipe. Export it with Recipe.export, or pass its config to "
                    "`tfx-sequences predict`."
                )
            self._recipe, self.steps = recipe, RecipeSteps(recipe)
            self._classes = Classes(recipe)
            names = [*recipe.with_role("key"), *recipe.with_role("time")]
            self.row_keys = [name for name in names if recipe.features[name].width == 1]
            self._vocabularies = {
                name: recipe.vocabulary(feature.vocabulary)
                for name, feature in recipe.features.items()
                if feature.vocabulary
            }

    @classmethod
    def load(cls, path: str) -> "ServedModel":
        """Loads the model in a folder, or the highest of its numbered versions."""
        folder = find_model(path)
        return cls(folder, read_recipe(folder))

    def warm_up(self) -> None:
        self._model.warm_up()

    def predict(
        self, rows: RawRows, others: Sequence[RawRows | None], options: PredictOptions
    ) -> PredictionLines:
        """Predicts from a whole table, as `Predictor.predict` does."""
        self.check(options)
        given, joined = self.steps.read(rows), self.steps.read_others(others, options.now)
        lines = self.predict_part(Request(given, joined, options, Present(options.now)))
        if not len(lines.status):
            raise self.no_row_left()
        return lines

    def check(self, options: PredictOptions) -> None:
        if options.now is not None and options.max_age is None and not self.steps.uses_now:
            raise OptionError(
                f"now={options.now!r} has an effect only with max_age, "
                "or with a Regridder that sums or counts."
            )
        if options.max_age is not None and not self.steps.windower:
            raise OptionError("max_age has an effect only on a model of windows.")

    def no_row_left(self) -> DataError:
        has_filter = self.steps.row_filters
        return DataError("FilterMapper: it drops every row.") if has_filter else NoRows()

    def predict_part(self, request: Request) -> PredictionLines:
        """Predicts from some whole sequences. Other sequences matter only through `present`."""
        top_k = self._top_k(request.options)
        if windower := self.steps.windower:
            lines = self._for_each_sequence(windower, request, self._reduction(top_k))
        else:
            lines = self._for_each_row(request, self._reduction(top_k))
        classes = self._naming_output(lines, CLASSES) if not top_k else ()
        return dataclasses.replace(
            lines,
            levels=self._naming_output(lines, LEVELS),
            classes=classes if len(classes) else self._classes.values,
            are_ranked=bool(top_k),
        )

    def survey(self, request: Request) -> None:
        """Lets the request's `present` see its rows, without predicting from them."""
        given, others, options, present = request
        windower = self.steps.windower
        table = self.steps.prepare(given, others, self._faults(given), options.all_windows, present)
        if windower and windower.time_kind != "text" and table.rows:
            present.newest(table[windower.options.order_by[0]].numpy().max().item())

    def _faults(self, given: Table) -> Faults | None:
        """Returns None where each row gets a line of its own."""
        if windower := self.steps.windower:
            return Faults(windower.options.sequence_key, given)
        return Faults((), given) if self.steps.uses_now else None

    def needs_survey(self, options: PredictOptions) -> bool:
        """Tells whether the present follows from the newest of all rows."""
        windower = self.steps.windower
        counts_back = options.max_age is not None and windower and windower.time_kind != "text"
        return options.now is None and bool(self.steps.uses_now or counts_back)

    def values_of_a_prediction(self, options: PredictOptions) -> int:
        outputs = self._model.predict(Table(0, {}), self._reduction(self._top_k(options)))
        return sum(math.prod(values.shape[1:]) for values in outputs.values())

    def _top_k(self, options: PredictOptions) -> int | None:
        return options.top_k or (1 if len(self._classes.values) > MOST_COLUMNS else None)

    def _reduction(self, top_k: int | None) -> _Reduce:
        return functools.partial(self._classes.top, top_k) if top_k else self._classes.real

    def _naming_output(self, lines: PredictionLines, name: str) -> Sequence[Any]:
        """Returns an output that is the same for every window, even if there is no window."""
        given: Any = lines.outputs.get(name, ())
        return given[0] if len(given) else self._model.constant(name)

    def _for_each_sequence(
        self, windower: Windower, request: Request, reduce: _Reduce
    ) -> PredictionLines:
        given, others, options, present = request
        o, steps = windower.options, self.steps
        faults = Faults(o.sequence_key, given)
        table = steps.prepare(given, others, faults, options.all_windows, present)
        with prefixed(o.SUBJECT):
            histories = windower.histories(table, options.all_windows, options.long)
        result = self._run_windows(histories.windows, reduce)
        if faults:
            histories.faults = faults.of(histories.keys)
        if (faults or steps.row_filters) and steps.keeps_keys(given, histories.keys):
            histories.add_lost(given.select(o.sequence_key), faults)
        if faults:
            faults.check_shown(histories.keys)
        zone, of_age = o.timezone or steps.reader.options.timezone, None
        if options.max_age is not None:
            of_age = functools.partial(present.of_age, histories.clock, options.max_age, zone)
        lines = lines_of_windows(histories, result, of_age, options.all_windows)
        return dataclasses.replace(lines, targets=self._targets(o.horizon_rows, table))

    def _for_each_row(self, request: Request, reduce: _Reduce) -> PredictionLines:
        given, faults = request.given, self._faults(request.given)
        table = self.steps.prepare(given, request.others, faults, True, request.present)
        if faults:
            faults.check_shown(Table(0, {}))
        if UNREADABLE not in table.columns:  # Rows may have been combined.
            statuses.check_readable(given)
        result = self._run_examples(table, reduce)
        status, window = np.full(table.rows, DROPPED, object), np.full(table.rows, -1)
        status[result.places], window[result.places] = result.status, result.shown
        keys = table.select([name for name in self.row_keys if name in table.columns])
        status = statuses.joined(unreadable(table), status)
        return PredictionLines(keys, status, window, result.outputs)

    def _run_windows(self, windows: Pack | None, reduce: _Reduce) -> ModelOutputs:
        """Cuts out only a block of windows at a time."""
        parts, sizes = [], []
        for table in windows.tables(memory.SIZES.block) if windows else [Table(0, {})]:
            parts.append(self._run_examples(table, reduce))
            sizes.append(table.rows)
        return ModelOutputs.concat(parts, sizes)

    def _run_examples(self, examples: Table, reduce: _Reduce) -> ModelOutputs:
        """Passes the examples through the filters and the model."""
        places, passes = np.arange(examples.rows), np.ones(examples.rows, bool)
        unknown: RowMasks = {}
        for step in self.steps.filters:
            if not examples.rows:
                break
            examples, unknown, keep, _ = step.apply(examples, unknown)
            passes &= keep
            if step.options.per_example and not keep.all():  # It has left nothing to ask about.
                examples = examples.take(np.flatnonzero(keep))
                places, passes = places[keep], passes[keep]
                unknown = {name: rows[keep] for name, rows in unknown.items()}
        passed = {"passes_filter": passes.astype(np.int64)} if self.steps.filters else {}
        outputs, status, withheld = self._call_model(examples, unknown, reduce)
        status = np.where(status == OK, statuses.of_outputs(outputs, len(places)), status)
        shown = np.where(withheld, -1, np.arange(len(places)))
        return ModelOutputs(places, {**passed, **outputs}, status, shown)

    def _call_model(self, examples: Table, unknown: RowMasks, reduce: _Reduce) -> tuple[Any, ...]:
        """Returns the model's outputs, followed by the result of `statuses.of_inputs`."""
        model, trained = self._model, self.steps.raw_features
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
